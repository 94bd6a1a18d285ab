"""Positions as records, and copies of games."""

import copy
import json
import pickle

import pytest

from positions import cards, endgame
from spider_gym import DEAL, Game, Move, Scoring


def test_moves_and_unknown_keys_are_ignored():
    record = Game(2, 7).to_dict()
    game = Game.from_dict(record | {"moves": ["deal"], "source": "elsewhere", "number": 2**70})
    assert (game.to_dict(), game.replay().moves) == (record, [])


def test_loading_leaves_the_record_alone():
    record = {"columns": [cards("|KS..AS")] + [[]] * 9, "stock": []}
    kept = copy.deepcopy(record)
    assert Game.from_dict(record).to_dict()["columns"][0][-1] == "AS"
    assert record == kept


def test_a_pack_keeps_its_letters():
    game = endgame("KC..2C", "AC", "KH..2H", "AH", suits=2)
    game.play(Move(1, 0, 1))
    assert (game.suits, sorted(game.view().foundations)) == (2, list("CCCCHHH"))


def test_missing_runs_count_as_completed_and_score_100_each():
    game = endgame("KS..2S", "AS", "KH..2H", "AH")
    assert (game.completed, game.score) == (6, 1100)
    assert endgame("KS..2S", "AS", scoring=Scoring(start=0, run=3)).score == 21


def test_a_stated_score_is_kept_and_runs_that_lift_on_loading_add_to_it():
    assert Game.from_dict(Game(1, 0).to_dict() | {"score": -7}).score == -7
    assert Game.from_dict({"columns": [cards("KS..AS")] + [[]] * 9, "stock": [], "score": 3}).score == 103


def test_a_loaded_column_holds_all_104_cards():
    game = endgame("AS 2S 3S 4S 5S 6S 7S 8S 9S TS JS QS KS " * 8, suits=1)
    before = game.to_dict()
    assert len(before["columns"][0]) == 104
    game.play(Move(0, 9, 1))
    game.pop()
    assert game.to_dict() == before


def with_column(record, pile):
    return record | {"columns": [pile(record["columns"][0]), *record["columns"][1:]]}


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda r: with_column(r, lambda pile: [*pile, "5S"]), "too many 5S: 5, and a 2-suit pack has 4"),
        (lambda r: with_column(r, lambda pile: pile[1:]), "not a pack less whole runs: 3 of .. instead of 4"),
        (lambda r: with_column(r, lambda pile: pile[::-1]), "column 0: face-down .. lies on face-up"),
        (lambda r: with_column(r, lambda pile: [*pile, "10S"]), "column 0: '10S' is not a card"),
        (lambda r: with_column(r, lambda pile: [*pile, 5]), "column 0: 5 is not a card"),
        (lambda r: with_column(r, lambda pile: ["Ts", *pile]), "write Ts as TS if face up, ts if face down"),
        (lambda r: with_column(r, lambda pile: ["??", *pile[1:]]), "a Game needs every card"),
        (lambda r: with_column(r, lambda pile: [*pile, "5D"]), '"suits": 2, but it has cards of S, H, D'),
        (lambda r: with_column(r, " ".join), "column 0 must be a list"),
        (lambda r: with_column(r, lambda pile: pile * 1000), "at most 104 cards"),
        (lambda r: r | {"columns": r["columns"][:9]}, "a list of 10 lists"),
        (lambda r: r | {"stock": r["stock"][1:]}, "0, 10, 20, 30, 40 or 50 cards, not 49"),
        (lambda r: r | {"stock": r["stock"] + r["stock"][:10]}, "50 cards, not 60"),
        (lambda r: {"columns": r["columns"]}, '"stock" must be a list'),
        (lambda r: r | {"suits": 3}, "suits must be 1, 2 or 4"),
        (lambda r: r | {"score": "500"}, '"score" must be a whole number'),
        (lambda r: r | {"score": 2**64}, '"score" must be a whole number'),
        (lambda r: r | {"foundations": ["S"]}, '"foundations" do not match its cards'),
        (lambda r: r | {"foundations": ["SH"]}, '"foundations" must be a list of suit letters'),
        (json.dumps, "a position must be a dict"),
    ],
)
def test_an_impossible_position_is_refused_with_its_cause(spoil, cause):
    with pytest.raises(ValueError, match=cause):
        Game.from_dict(spoil(Game(2, 7).to_dict()))


@pytest.mark.parametrize("clone", [Game.copy, copy.copy, copy.deepcopy, lambda game: pickle.loads(pickle.dumps(game))])
def test_a_copy_has_the_history_and_goes_its_own_way(clone):
    game = Game(2, 7, scoring=Scoring(deal=-5))
    game.play(DEAL)
    before, other = game.to_dict(), clone(game)
    assert (other.deal, other.scoring, other.to_dict()) == (7, game.scoring, before)
    other.play(DEAL)
    other.pop()
    other.pop()
    assert (other.score, game.to_dict(), game.replay().moves) == (500, before, [DEAL])
