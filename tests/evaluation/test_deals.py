import json

import numpy as np
import pytest

from spider_agents.evaluation import held_out_deal
from spider_gym import DEAL, Game, Games, UsageError


def forms(game):
    record = game.to_dict()
    return [game, record, json.dumps(record), Game.from_dict(record), Games.of([game])[0]]


@pytest.mark.parametrize("suits", [1, 2, 4])
@pytest.mark.parametrize(
    ("deal", "expected"), [(0, 0), (9_999, 9_999), (19_999, 19_999), (20_000, None), (2**32, None)]
)
def test_a_held_out_deal_is_recognised_in_every_form(suits, deal, expected):
    game = Game(suits, deal)
    starts = [deal, np.int64(deal), game.view(), game.view().to_dict(), *forms(game)]
    for move in (game.legal_moves()[0], DEAL, DEAL):
        game.play(move)
        starts += forms(game.copy())
    assert [held_out_deal(start) for start in starts] == [expected] * len(starts)


def test_the_same_face_up_cards_over_other_hidden_ones_are_another_deal():
    assert held_out_deal(Game(1, 5).view().sample(np.random.default_rng(0))) is None


def test_a_view_in_mid_game_matches_no_deal():
    game = Game(1, 5)
    game.play(DEAL)
    assert held_out_deal(game.view()) is None


def test_no_position_of_other_games_is_taken_for_a_held_out_one():
    rng = np.random.default_rng(0)
    games = Games.of([Game(1, 2**32 + deal) for deal in range(100)])
    for _ in range(10):
        assert {held_out_deal(game) for game in games} == {None}
        games.playout(20, rng, "greedy")


@pytest.mark.parametrize("start", [-1, 1.5, None, "{", {"columns": []}])
def test_what_is_no_start_is_refused(start):
    with pytest.raises(UsageError):
        held_out_deal(start)
