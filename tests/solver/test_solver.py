import math

import pytest

import spider_agents
from positions import endgame, midgame, position
from spider_agents.solver import search as solver
from spider_gym import DEAL, Game
from spider_gym.kernel import state_of


@pytest.mark.parametrize("game", [Game(1, 10_000), Game(2, 10_000), Game(4, 10_000), midgame(1, 10_001, 5)])
def test_the_line_wins_and_the_game_is_left_as_it_was(game):
    before = game.to_dict()
    line = spider_agents.solve(game, seconds=300)
    assert game.to_dict() == before
    for move in line:
        game.play(move)
    assert game.won
    assert len(line) < 180


def test_the_shortest_endings_are_found():
    assert spider_agents.solve(endgame("KS..8S", "7S..AS")) == [(1, 0, 7)]
    assert spider_agents.solve(endgame("KS..AS")) == []


def test_many_empty_columns_are_filled_for_a_deal_and_a_run_is_left_unlifted_for_it():
    game = endgame("KS..2S", "AS", "KS..JS", stock="AS 2S 3S 4S 5S 6S 7S 8S 9S TS", suits=1)
    assert len(spider_agents.solve(game, seconds=60)) <= 27


@pytest.mark.parametrize("deal", [10_000, 10_001, 10_002])
def test_the_late_positions_of_a_fair_agents_win_are_solved(deal):
    [result] = spider_agents.evaluate(spider_agents.make("heuristic"), 1, [deal]).games
    assert result.won
    last_deal = max(index for index, move in enumerate(result.replay.moves) if move == DEAL)
    for index in (last_deal - 8, last_deal + 1):
        assert spider_agents.solve(result.replay.at(index), seconds=60)


def test_a_tangled_endgame_that_the_planner_wins_is_solved():
    columns = ["TS 9S", "|9H KS TH", "|8H |6H |QH |QS |6S KH QH 9H 8H 2S AH JH TH 7H 6H 5S..3S", "", "", "AS"]
    columns += ["JS..5S KS QS JH", "|2S KH JS 5H..AH 7S", "5H..3H 4S 3S 2H", "AS 8S 7H"]
    start = state_of(endgame(*columns, suits=2))
    assert solver._BeamSearch(start, 2000, solver._costs(1), math.inf, by_tops=True).run(0)


def test_a_game_with_too_few_cards_to_deal_on_is_known_to_be_lost():
    game = endgame("KS..JS", stock="TS..AS", suits=1)
    assert "too few cards" in solver.why_unwinnable(game)
    assert spider_agents.solve(game, seconds=1e9) is None


def test_only_the_first_call_warms_up(monkeypatch):
    game, widths, beam = endgame("KS..8S", "7S..AS"), [], solver._BeamSearch
    spider_agents.solve(game)
    monkeypatch.setattr(solver, "_BeamSearch", lambda *args, **more: widths.append(args[1]) or beam(*args, **more))
    spider_agents.solve(game)
    assert len(widths) == 1


def test_no_line_is_none():
    stuck = position("|* KS", "KH", "KD", "KC", "AS", "AH", "AD", "AC", "AS", "AH")
    assert spider_agents.solve(stuck) is None
    assert spider_agents.solve(Game(4, 10_000), seconds=1e-9) is None


@pytest.mark.parametrize(
    ("game", "seconds", "message"), [(Game(1, 0).view(), 1, "needs a Game"), (Game(1, 0), 0, "above 0")]
)
def test_bad_arguments_are_named(game, seconds, message):
    with pytest.raises(ValueError, match=message):
        spider_agents.solve(game, seconds)
