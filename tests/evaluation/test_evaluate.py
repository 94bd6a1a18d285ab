import json

import gymnasium
import pytest

from spider_agents import evaluate, make
from spider_gym import DEAL, UNDO, Game, Games, IllegalMove, Move

DEALS = range(10_000, 10_010)


def first_legal(view):
    return view.legal_moves()[0]


class SeedKeeper:
    def __init__(self):
        self.seeds = []

    def reset(self, seed):
        self.seeds.append(seed)

    def act(self, view):
        return None


class Shuffler:
    patience = None

    def reset(self, seed):
        pass

    def act(self, view):
        return first_legal(view)


def test_the_figures_are_those_of_the_replays():
    result = evaluate(make("greedy"), suits=1, deals=DEALS)
    finals = [game.replay.final() for game in result.games]
    won, lost = [game.score for game in finals if game.won], [game.score for game in finals if not game.won]
    assert [game.deal for game in finals] == list(DEALS)
    assert result.win_rate == len(won) / 10
    assert result.interval[0] < result.win_rate < result.interval[1]
    assert result.mean_score_won == pytest.approx(sum(won) / len(won))
    assert result.mean_score_lost == pytest.approx(sum(lost) / len(lost))
    assert result.mean_runs == pytest.approx(sum(game.completed for game in finals) / 10)
    assert result.mean_moves == pytest.approx(sum(len(game.replay.moves) for game in result.games) / 10)
    assert (result.endings["won"], sum(result.endings.values())) == (len(won), 10)
    assert {(game.replay.agent, game.replay.ending == game.ending) for game in result.games} == {("greedy", True)}
    assert json.loads(json.dumps(result.summary(), allow_nan=False)) == result.summary()


def test_giving_up_at_once_scores_500_and_wins_nothing():
    result = evaluate(lambda view: None, deals=DEALS)
    assert (result.win_rate, result.mean_score_lost, result.mean_score_won) == (0, 500, None)
    assert result.endings["gave up"] == 10


def test_an_agents_seed_comes_from_the_seed_and_the_index_and_not_the_deal():
    def seeds(deals, seed):
        agent = SeedKeeper()
        evaluate(agent, deals=deals, seed=seed)
        return agent.seeds

    assert seeds([1, 2, 3], 0) == seeds([70, 80, 90], 0)
    assert len({*seeds([1, 2, 3], 0), *seeds([1, 2, 3], 1)}) == 6


@pytest.mark.parametrize(("patience", "max_steps"), [(100, 1000), (7, 40), (None, 150)])
def test_games_end_where_the_environment_ends_them(patience, max_steps):
    result = evaluate(make("random"), 4, range(10_000, 10_025), patience=patience, max_steps=max_steps)
    envs = gymnasium.make_vec(
        "spider_gym:SpiderSolitaire-v0", 1, suits=4, patience=patience, max_episode_steps=max_steps, record=True
    )
    for game in result.games:
        envs.reset(options={"deal": game.deal})
        ends = [any(envs.step([envs.game(0).view().to_action(move)])[2:4]) for move in game.replay.moves]
        assert ends.index(True) == game.moves - 1
        assert envs.replay(0).ending == game.ending
    assert len({game.ending for game in result.games}) > 1


def test_an_agent_may_state_its_own_patience_and_the_caller_has_the_last_word():
    assert evaluate(first_legal, deals=DEALS).endings["patience"] > 0
    assert evaluate(Shuffler(), deals=DEALS, max_steps=300).endings["patience"] == 0
    assert evaluate(Shuffler(), deals=DEALS, patience=20).endings["patience"] > 0


@pytest.mark.parametrize(
    ("agent", "reason"),
    [
        (lambda view: Move(0, 0, 1), "to itself"),
        (lambda view: 17, "17 is not a move: if it is an action"),
        (lambda view: DEAL if view.deals_left == 5 else UNDO, "cannot play UNDO"),
        (lambda view: view.parse_move(f"I would move the {str(view).split()[-1]}"), "cannot read"),
    ],
)
def test_an_illegal_move_raises_or_forfeits(agent, reason):
    with pytest.raises(IllegalMove, match=f"2-suit deal 10000: .*{reason}.*forfeit"):
        evaluate(agent, deals=DEALS)
    result = evaluate(agent, deals=DEALS, on_illegal="forfeit")
    assert (result.endings["illegal"], result.win_rate) == (10, 0)
    assert reason in result.games[0].error


def test_a_batch_of_games_is_played_as_its_list_is_and_a_view_is_refused():
    games = [Game(1, deal) for deal in DEALS[:2]]
    listed, batched = (evaluate(make("greedy"), deals=deals) for deals in (games, Games.of(games)))
    assert [game.replay.moves for game in batched.games] == [game.replay.moves for game in listed.games]
    with pytest.raises(ValueError, match=r"view\.sample"):
        evaluate(make("greedy"), deals=[games[0].view()])


def test_a_text_agent_plays_as_well_as_any():
    greedy = make("greedy")

    class Talker:
        reset = greedy.reset

        def act(self, view):
            move = greedy.act(view)
            return move and view.parse_move(str(move))

    spoken, direct = evaluate(Talker(), 1, DEALS), evaluate(greedy, 1, DEALS)
    assert [game.replay.moves for game in spoken.games] == [game.replay.moves for game in direct.games]
    assert spoken.agent == "Talker"


def test_an_agents_own_error_is_no_forfeit_and_says_where_it_happened():
    with pytest.raises(ZeroDivisionError) as caught:
        evaluate(lambda view: 1 / 0, deals=[12_345], on_illegal="forfeit")
    assert "move 1 of 2-suit deal 12345" in caught.value.__notes__[0]


def test_a_deal_that_is_played_again_and_again_counts_as_one():
    once, often = (evaluate(make("greedy"), 1, [10_001] * count) for count in (1, 8))
    assert (often.wins, often.interval) == (8 * once.wins, pytest.approx(once.interval))
    game = Game(1, 10_001)
    forms = [10_001, game, Game.from_dict(game.to_dict() | {"score": 0})]
    assert evaluate(make("greedy"), deals=forms).interval == pytest.approx(once.interval)


@pytest.mark.parametrize(
    ("deals", "words"),
    [
        (range(3), "benchmark 0 to 2"),
        ([10_005, 10_001], "2 of validation 10,001 to 10,005"),
        ([9_999, 10_000], "9,999 to 10,000"),
        ([7, 7], "benchmark 7"),
        ([Game.from_pysol(1, 2), 7], "2 positions"),
    ],
)
def test_an_evaluation_says_which_deals_it_played(deals, words):
    assert evaluate(lambda view: None, deals=deals).deals == words


def test_records_are_plain_with_one_for_each_game():
    result = evaluate(make("greedy"), 1, DEALS[:2], max_steps=3)
    assert json.loads(json.dumps(result.to_records()))[1] == {
        **{"agent": "greedy", "suits": 1, "deal": 10_001, "won": False, "runs": 0, "score": 497, "moves": 3},
        **{"seconds": result.games[1].seconds, "ending": "step limit", "error": None},
        **{"patience": 100, "max_steps": 3, "open_cards": False, "undo": False},
    }


def test_on_game_is_told_of_each_game():
    told = []
    assert list(evaluate(make("greedy"), deals=DEALS, on_game=told.append).games) == told


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"agent": "greedy"}, r"make\('greedy'\)"),
        ({"agent": Shuffler}, "give an instance"),
        ({"agent": type("Half", (), {"act": first_legal})()}, r"no reset\(seed\)"),
        ({"agent": None}, "not an agent"),
        ({"suits": 3}, "1, 2 or 4"),
        ({"suits": [1, 2]}, "1, 2 or 4"),
        ({"deals": 100}, r"range\(100\)"),
        ({"deals": []}, "must list 1 to"),
        ({"deals": [-1]}, "deal number"),
        ({"deals": range(10**30)}, "at most 1,000,000"),
        ({"seed": -1}, "seed must be"),
        ({"workers": 0}, "workers must be"),
        ({"on_illegal": "skip"}, "'raise', 'forfeit'"),
        ({"patience": 0}, "patience"),
        ({"max_steps": 1.5}, "max_steps"),
        ({"on_game": True}, "on_game"),
        ({"concurrency": 0}, "concurrency must be"),
        ({"concurrency": 2, "workers": 2}, "give only one kind"),
        ({"results": True}, "results must be"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        evaluate(**{"agent": first_legal} | arguments)
