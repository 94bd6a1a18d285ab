"""The planner: fair, legal, never looping, and quick to see what macro moves make plain."""

import hashlib
import pickle
import random

import numpy as np
import pytest

import spider_agents
from positions import endgame, midgame, playable, position
from spider_agents import planner, tensors
from spider_agents.planner import checkpoints
from spider_agents.planner.checkpoints import calibrated, calibration_at
from spider_agents.planner.decision import MAX_THREADS, extra_workspaces
from spider_agents.planner.movegen import MAX_MACROS
from spider_agents.planner.workspace import BUDGETS, MAX_BUDGET, search_params, whole_budget
from spider_agents.training.planner_network import first_weights
from spider_app.cli import main
from spider_gym import DEAL, Game, Replay


@pytest.fixture(scope="module")
def agent():
    return spider_agents.make("planner", budget=300)


def follow(game, moves):
    """Play moves, and return what each revealed or completed."""
    return [any(game.play(move)) for move in moves]


@pytest.mark.parametrize(("suits", "floor"), [(1, 45), (2, 29), (4, 11)])
def test_whole_games_are_legal_and_win_more_than_a_dead_network_can(agent, suits, floor):
    dead = planner.Planner(first_weights(np.random.default_rng(0)), search_params(300))
    results = [spider_agents.evaluate(player, suits, range(10_100, 10_150)) for player in (dead, agent)]
    for result in results:
        assert {name for name, count in result.endings.items() if count} <= {"won", "gave up", "no moves"}
    assert results[0].wins < floor <= results[1].wins


@pytest.mark.parametrize(
    ("budget", "deals", "digest"),
    [(300, 5, "4cba2a1a5165ace4"), ("fast", 2, "53c52f10974c35d3"), (12_000, 1, "a9fd6c90fe5e4641")],
)
def test_the_bundled_weights_play_the_recorded_games(budget, deals, digest):
    """The published figures stand only while these moves do. The largest budget uses successive halving."""
    agent, played = spider_agents.make("planner", budget=budget), []
    for game in (Game(suits, 10_000 + deal) for suits in (1, 2, 4) for deal in range(deals)):
        while moves := agent.advise(game.view()).moves:
            follow(game, moves)
            played += [-1 if move == DEAL else list(move) for move in moves]
    assert hashlib.sha256(str(played).encode()).hexdigest()[:16] == digest


def test_every_line_makes_progress_and_stops_at_the_first_new_card(agent):
    lines = 0
    for game in playable(range(150)):
        while moves := agent.advise(game.view()).moves:
            outcomes = [game.play(move) for move in moves]
            assert not any(outcome.revealed for outcome in outcomes[:-1])
            assert any(map(any, outcomes))
            lines += 1
    assert lines > 300


def with_unseen_shuffled(start, later):
    """The start of a game, with the cards that the view `later` has yet to see in another order."""
    record = start.to_dict()
    places = [(pile, at) for pile, hidden in zip(record["columns"], later.hidden, strict=True) for at in range(hidden)]
    places += [(record["stock"], -1 - at) for at in range(10 * later.deals_left)]
    cards = random.Random(0).sample([pile[at] for pile, at in places], len(places))
    for (pile, at), card in zip(places, cards, strict=True):
        pile[at] = card.upper() if at < 0 else card.lower()
    return Game.from_dict(record)


@pytest.mark.parametrize(("budget", "deals"), [(300, 8), (7000, 1)])
def test_two_games_get_the_same_moves_until_they_show_different_cards(budget, deals):
    def play(game):
        return spider_agents.evaluate(spider_agents.make("planner", budget=budget), 4, [game]).games[0].replay

    for deal in range(10_000, 10_000 + deals):
        one, shared = play(Game(4, deal)), 10 + 7 * (deal % 8)
        other = play(with_unseen_shuffled(Game(4, deal), one.at(shared).view()))
        assert one.moves[: shared + 1] == other.moves[: shared + 1]
        assert one.moves != other.moves


def test_earlier_calls_change_no_advice(agent):
    for deal in range(20):
        view = midgame(4, 10_000 + deal).view()
        assert agent.advise(view) == pickle.loads(pickle.dumps(agent)).advise(view)


def test_successive_halving_changes_some_lines_and_keeps_them_legal():
    weights = checkpoints.read(tensors.BUNDLED / "planner.safetensors")[0]
    plain, wary = (planner.Planner(weights, search_params(200, candidates=count, sample_budget=20)) for count in (1, 5))
    changed = set()
    for game in [*(Game(suits, 10_000 + deal) for suits in (2, 4) for deal in range(4)), *playable(range(60))]:
        while moves := wary.advise(game.view()).moves:
            if moves != plain.advise(game.view()).moves:
                changed.add("deal" if moves[-1] == DEAL else "reveal")
            assert any(follow(game, moves))
    assert changed == {"deal", "reveal"}


@pytest.mark.parametrize("threads", [2, 5])
def test_threads_change_no_advice(threads):
    alone, shared = (spider_agents.make("planner", budget=12_000, threads=count) for count in (1, threads))
    for game in (Game(4, 10_000 + threads), *playable(range(10))):
        while (advice := alone.advise(game.view())).moves:
            assert shared.advise(game.view()) == advice
            follow(game, advice.moves)
        assert shared.advise(game.view()) == advice


def test_a_sample_too_large_for_a_threads_workspace_is_searched_again(monkeypatch):
    monkeypatch.setattr("spider_agents.planner.decision._CACHED_COLUMNS", 15)
    alone, shared = (spider_agents.make("planner", budget=35_000, threads=count) for count in (1, 4))
    for deal in range(10_000, 10_012):
        assert shared.advise(Game(4, deal).view()) == alone.advise(Game(4, deal).view())


@pytest.mark.parametrize("threads", [0, 9, 1.5, "two"])
def test_a_bad_count_of_threads_is_named(threads):
    with pytest.raises(ValueError, match="threads must be"):
        spider_agents.make("planner", threads=threads)


def test_a_larger_budget_is_given_a_larger_chance():
    stored = checkpoints.read(tensors.BUNDLED / "planner.safetensors")[1]
    chances = [calibrated(0.5, *calibration_at(stored, budget)[2]) for budget in BUDGETS.values()]
    assert chances == sorted(set(chances))
    del stored["calibration_gain"]  # as the first release bundled them
    assert np.array_equal(calibration_at(stored, 300_000), stored["calibration"])


def size_of(arrays):
    return sum(map(size_of, arrays)) if isinstance(arrays, tuple) else arrays.nbytes


@pytest.mark.parametrize("budget", [1, 3000, 6000, 7000, *BUDGETS.values(), MAX_BUDGET])
def test_a_budget_is_shared_out_whole_and_bounds_the_memory(budget):
    agent = spider_agents.make("planner", budget=budget)
    agent.advise(position("|* KS", *["AS"] * 2, *["AH"] * 2, *["AD"] * 2, *["AC"] * 2, "KS").view())
    assert whole_budget(search_params(budget)) == pytest.approx(budget, rel=0.01)
    assert size_of(agent._ready) < 400e6
    assert size_of(agent._ready) + size_of(extra_workspaces(search_params(budget), MAX_THREADS)) < 500e6


def positions_searched(agent, view):
    nodes = agent._engine().workspace.nodes
    nodes["utility"] = np.nan
    agent.advise(view)
    return np.isfinite(nodes["utility"]).sum()


def test_the_budget_goes_to_the_last_stage_and_to_open_games():
    agent, sizes = spider_agents.make("planner", budget=1000), {"opening": [], "last": [], "sure": []}
    for game in (Game(4, 10_000 + deal) for deal in range(20)):
        while (advice := agent.advise(game.view())).moves:
            if game.deals_left in (0, 5):
                kind = "opening" if game.deals_left else "sure" if advice.chance > 0.995 else "last"
                sizes[kind].append(positions_searched(agent, game.view()))
            follow(game, advice.moves)
    opening, last, sure = map(np.mean, sizes.values())
    assert last > 4 * opening
    assert last > 2 * sure


def test_a_tree_stays_inside_a_workspace_that_is_small_for_its_budget(monkeypatch):
    monkeypatch.setattr("spider_agents.planner.agent.tree_capacity", lambda _: 0)
    agent, sizes = spider_agents.make("planner", budget=1000), []
    for game in (Game(4, 10_000 + deal) for deal in range(8)):
        while moves := agent.advise(game.view()).moves:
            sizes.append(positions_searched(agent, game.view()))
            follow(game, moves)
    assert 4000 <= max(sizes) < 4000 + MAX_MACROS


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


def test_a_sequence_of_four_suits_moves_through_two_empty_columns_as_one_macro_move():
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
    weights, stored, _ = checkpoints.read(
        pytestconfig.rootpath / "tests/fixtures/planner-run-v1/checkpoint.safetensors"
    )
    assert np.array_equal(checkpoints.named(weights)["hidden_stage"], stored["hidden_stage"])
    assert weights.size == 270_872
