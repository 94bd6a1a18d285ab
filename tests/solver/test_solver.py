import pytest

import spider_agents
from positions import endgame, midgame, position
from spider_agents.solver import search as solver
from spider_gym import Game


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


def test_only_the_first_call_warms_up(monkeypatch):
    game, widths, beam = endgame("KS..8S", "7S..AS"), [], solver._Beam
    spider_agents.solve(game)
    monkeypatch.setattr(solver, "_Beam", lambda *arguments: widths.append(arguments[1]) or beam(*arguments))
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
