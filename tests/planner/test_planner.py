"""The planner: fair, legal, never looping, and quick to see what compound moves make plain."""

import pickle

import numpy as np
import pytest

import spider_agents
from positions import endgame, midgame, playable, position, reshuffled
from spider_agents import tensors
from spider_agents.planner import agent as planner
from spider_agents.planner.workspace import TERMS
from spider_app.cli import main
from spider_gym import DEAL, Game, Replay


@pytest.fixture(scope="module")
def agent():
    return spider_agents.make("planner", budget=300)


def follow(game, moves):
    """Play moves, and return what each revealed or completed."""
    return [any(game.play(move)) for move in moves]


@pytest.mark.parametrize("suits", [1, 2, 4])
def test_whole_games_are_legal_and_end_in_a_win_or_with_no_way_on(agent, suits):
    result = spider_agents.evaluate(agent, suits, range(10_100, 10_130))
    assert {name for name, count in result.endings.items() if count} <= {"won", "gave up", "no moves"}
    assert result.wins >= {1: 20, 2: 8, 4: 0}[suits]


def test_every_line_makes_progress_and_stops_at_the_first_new_card(agent):
    lines = 0
    for game in playable(range(150)):
        while moves := agent.advise(game.view()).moves:
            outcomes = [game.play(move) for move in moves]
            assert not any(outcome.revealed for outcome in outcomes[:-1])
            assert any(map(any, outcomes))
            lines += 1
    assert lines > 300


@pytest.mark.parametrize("budget", [300, 7000])
def test_shuffling_the_hidden_cards_changes_no_advice(budget):
    used, fresh = (spider_agents.make("planner", budget=budget) for _ in range(2))
    used.advise(Game(2, 10_000).view())
    for deal in range(20):
        game = midgame(4, 10_000 + deal)
        assert used.advise(game.view()) == fresh.advise(reshuffled(game, deal).view())


def test_looking_ahead_changes_some_lines_and_keeps_them_legal():
    weights = planner.read(tensors.BUNDLED / "planner.safetensors")[0]
    plain, wary = (planner.Planner(weights, planner.search_terms(200, rivals=count, glance=20)) for count in (1, 5))
    changed = set()
    for game in [*(Game(suits, 10_000 + deal) for suits in (2, 4) for deal in range(4)), *playable(range(60))]:
        while moves := wary.advise(game.view()).moves:
            if moves != plain.advise(game.view()).moves:
                changed.add("deal" if moves[-1] == DEAL else "reveal")
            assert any(follow(game, moves))
    assert changed == {"deal", "reveal"}


@pytest.mark.parametrize("budget", [1, 3000, 6000, 7000, *planner.BUDGETS.values(), planner.MAX_POSITIONS])
def test_a_budget_is_shared_out_whole_and_bounds_the_memory(budget):
    terms, agent = planner.search_terms(budget).view(TERMS)[0], spider_agents.make("planner", budget=budget)
    agent.advise(position("|* KS", *["AS"] * 2, *["AH"] * 2, *["AD"] * 2, *["AC"] * 2, "KS").view())
    assert terms["budget"] + 26 * (terms["rivals"] - 1) * terms["glance"] == pytest.approx(budget, rel=0.01)
    assert sum(array.nbytes for array in agent._ready[1]) < 400e6


def test_every_move_is_one_of_the_compact_actions(agent):
    splits = 0
    for game in [*(Game(suits, 10_000 + deal) for suits in (1, 2) for deal in range(60)), *playable(range(300))]:
        while moves := agent.advise(game.view()).moves:
            for move in moves:
                splits += game.view().to_action(move) > 100
                game.play(move)
    assert splits > 20


def test_it_takes_only_a_view(agent):
    with pytest.raises(ValueError, match="only a View"):
        agent.advise(Game(1, 10_000))


def test_a_sequence_of_four_suits_moves_through_two_empty_columns_in_one_step():
    game = position("|* 9S 8H 7D 6C", "TS", "", "", "AS", "AH", "AD", "AC", "AS", "AH")
    moves = spider_agents.make("planner", budget=1).advise(game.view()).moves
    assert follow(game, moves) == [False] * (len(moves) - 1) + [True]
    assert moves[-1] == (0, 1, 1)  # the nine, at last


def test_empty_columns_are_filled_by_splitting_a_run_before_a_deal(agent):
    game = endgame("KS..2S", "KH..TH", stock="AS 9H..AH")
    moves = agent.advise(game.view()).moves
    assert moves[-1] == DEAL
    follow(game, moves)
    assert game.deals_left == 0


def test_it_gives_up_when_stuck_and_says_that_there_is_no_chance(agent):
    game = position("|* KS", *(f"{rank}{suit}" for rank, suit in zip("KKKAAAAAA", "HDCSHDCSH", strict=True)))
    assert game.is_stuck()
    assert agent.advise(game.view()) == ([], 0.0)
    agent.reset(0)
    assert agent.act(game.view()) is None


def test_it_looks_again_when_its_line_is_not_followed(agent):
    game = next(g for g in playable(range(50)) if len(agent.advise(g.view()).moves) > 2)
    agent.reset(0)
    first = agent.act(game.view())
    assert agent.act(game.view()) == first


def test_its_replays_carry_its_chance_to_win_also_through_a_results_file(tmp_path):
    command = ["eval", "planner@200", "--suits", "1", "--games", "1", "--validation", "--results", str(tmp_path / "r")]
    for folder in ("played", "resumed"):
        assert main([*command, "--save-replays", str(tmp_path / folder)]) == 0
    played, resumed = (Replay.load(next((tmp_path / folder).rglob("*.json"))) for folder in ("played", "resumed"))
    assert len(played.annotations) > 20
    assert all(0 <= note["value"] <= 1 for note in played.annotations.values())
    assert resumed == played


def test_a_used_planner_is_small_to_pickle_and_plays_the_same(agent):
    view = Game(2, 10_000).view()
    advice, packed = agent.advise(view), pickle.dumps(agent)
    assert len(packed) < 1_200_000
    assert pickle.loads(packed).advise(view) == advice


@pytest.mark.parametrize("budget", [0, "quick", 1.5, 10**9, True])
def test_a_bad_budget_names_the_good_ones(budget):
    with pytest.raises(ValueError, match="fast, default, strong"):
        spider_agents.make("planner", budget=budget)


def test_a_policys_weights_are_not_a_planners():
    with pytest.raises(ValueError, match="not a spider-gym-planner file"):
        spider_agents.make("planner", path=tensors.BUNDLED / "ppo.safetensors")


def test_version_1_weights_load_whole(pytestconfig):
    weights, stored, _ = planner.read(pytestconfig.rootpath / "tests/fixtures/planner-run-v1/checkpoint.safetensors")
    assert np.array_equal(planner.named(weights)["hidden_stage"], stored["hidden_stage"])
    assert weights.size == 270_872
