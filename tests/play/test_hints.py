"""The classic hint, and where a tapped card goes."""

import collections
import random

import pytest

from positions import endgame, playable, position, reshuffled
from spider_app.play.table import Hints, best_spot
from spider_gym import DEAL, Game, Move
from spider_gym.core import calls
from spider_gym.game import state_of


def follow(game, choose=lambda offered: offered[0], visits=1):
    """Play hints until there is none. None may lead back to a position, or leave too few cards to deal on."""
    hints, seen = Hints(), collections.Counter()
    while offered := hints.at(view := game.view()):
        seen[view.key()] += 1
        assert seen[view.key()] <= visits and hints.at(view) == offered
        game.play(move := choose(offered))
        hints.after(move)
        assert move == DEAL or not calls.is_short_of_cards(state_of(game))
    return game


def test_a_tap_prefers_the_longest_run_of_its_suit_then_any_card_then_an_empty_column():
    assert best_spot(position("5S", "", "6H", "6S", "7S 6S").view(), 0, 1) == Move(0, 4, 1)
    assert best_spot(position("5S", "", "6H").view(), 0, 1) == Move(0, 2, 1)
    assert best_spot(position("", "9S 5S", "").view(), 1, 1) == Move(1, 2, 1)
    assert best_spot(position("5S", "9H").view(), 0, 1) is None


def test_hints_put_a_build_in_suit_first_and_name_one_empty_column():
    game = position("|2C 5S", "6H", "9D 8C", "|3C 9C", "", "")
    hints = Hints().at(game.view())
    assert hints[0] == Move(2, 3, 1)
    assert Move(0, 1, 1) in hints
    assert {move.dst for move in hints} & {4, 5} == {4}


@pytest.mark.parametrize(("suits", "deal"), [(2, 69), (4, 311), *((1, deal) for deal in range(10_000, 10_005))])
def test_following_the_hints_never_loops(suits, deal):
    assert follow(Game(suits, deal)).deals_left == 0


def test_following_any_of_the_hints_never_loops():
    """A lesser hint can empty a column that must be filled again, once, on the way to the deal."""
    assert sum(follow(game, random.Random(0).choice, visits=2).won for game in playable(range(60))) > 10


def test_no_hint_lifts_a_run_that_leaves_too_few_cards_to_deal_on():
    assert follow(endgame("KS..2S", "AS", "KS..JS", stock="AS 2S 3S 4S 5S 6S 7S 8S 9S TS", suits=1)).won
    assert follow(Game(1, 10_819)).won


def test_a_column_is_not_emptied_only_to_be_filled_again():
    game = position("|* 9H", "8C", "KS", "KS", "KH", "KH", "KD", "KD", "KC", "KC", stock="2S")
    assert Move(1, 0, 1) in game.legal_moves() and Hints().at(game.view()) == [DEAL]


def test_the_hidden_cards_change_no_hint():
    game, ours, theirs = Game(2, 10_000), Hints(), Hints()
    while offered := ours.at(game.view()):
        assert theirs.at(reshuffled(game, game.move_count).view()) == offered
        game.play(offered[0])
        ours.after(offered[0])
        theirs.after(offered[0])
    assert game.deals_left == 0
