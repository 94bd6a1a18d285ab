"""The rules, one drawn position each, and the faults that other Spider programs have shipped."""

import numpy as np
import pytest

from positions import cards, column, endgame, position
from spider_gym import DEAL, UNDO, Game, IllegalMove, Move, Scoring


def refusal(game, move):
    """Why a move is refused. It must change nothing."""
    before = game.to_dict(), game.replay().moves
    with pytest.raises(IllegalMove) as caught:
        game.play(move)
    assert (game.to_dict(), game.replay().moves) == before
    return str(caught.value)


def test_a_card_goes_on_any_card_one_rank_higher():
    game = position("|2C 6S", "7S", "7H", "8S", "6H", "5S")
    assert [move for move in game.legal_moves() if move.src == 0] == [Move(0, 1, 1), Move(0, 2, 1)]
    assert refusal(game, Move(0, 3, 1)) == (
        "cannot put 6S from column 0 on 8S in column 3: a card goes on one that is one rank higher"
    )


def test_nothing_goes_on_an_ace():
    game = position("AS", "2S", "KS")
    assert "nothing goes on an ace" in refusal(game, Move(1, 0, 1))
    assert all(move.dst != 0 for move in game.legal_moves())


def test_a_king_goes_only_to_an_empty_column():
    game = position("|2C KS", "AS", "")
    assert [move for move in game.legal_moves() if move.src == 0] == [Move(0, 2, 1)]
    assert "a king goes only to an empty column" in refusal(game, Move(0, 1, 1))


def test_a_run_moves_as_one_piece_and_so_does_any_top_part():
    game = position("|2C 9S..6S", "TH", "9H", "8D", "7C")
    assert [move for move in game.legal_moves() if move.src == 0] == [(0, 1, 4), (0, 2, 3), (0, 3, 2), (0, 4, 1)]
    game.play(Move(0, 2, 3))
    assert (column(game, 0), column(game, 2)) == (cards("|2C 9S"), cards("9H 8S..6S"))


def test_a_change_of_suit_breaks_a_run():
    game = position("TH 9S 8S", "JS")
    assert refusal(game, Move(0, 1, 3)) == "cannot move 3 cards from column 0: 9S on TH breaks the suit"


def test_a_gap_breaks_a_run():
    game = position("TS 8S", "JS")
    assert refusal(game, Move(0, 1, 2)) == "cannot move 2 cards from column 0: 8S on TS breaks the sequence"


@pytest.mark.parametrize("drawing", ["AH KS", "AS KS", "AD KH"])
def test_a_run_does_not_wrap_from_ace_to_king(drawing):
    assert "breaks the sequence" in refusal(position(drawing, ""), Move(0, 1, 2))


def test_a_face_down_card_is_no_part_of_a_run():
    game = position("|9S 8S 7S", "TH", "")
    assert [move for move in game.legal_moves() if move.src == 0] == [Move(0, 2, 1), Move(0, 2, 2)]
    assert refusal(game, Move(0, 1, 3)) == "cannot move 3 cards from column 0: it has 2 face up"


def test_a_face_down_king_completes_no_run():
    game = position("|KS QS..2S", "AS")
    game.play(Move(1, 0, 1))
    assert (game.completed, column(game, 0)) == (0, cards("|KS QS..AS"))


def test_any_card_or_run_goes_to_any_empty_column():
    game = position("9H 5S..3S", "", "")
    assert [move for move in game.legal_moves() if move.src == 0] == [(0, to, n) for to in (1, 2) for n in (1, 2, 3)]


def test_a_whole_column_goes_to_an_empty_column():
    game = position("KS..JS", "")
    game.play(Move(0, 1, 3))
    assert (column(game, 0), column(game, 1)) == ([], cards("KS..JS"))


def test_a_column_does_not_move_onto_itself_and_an_empty_one_does_not_move():
    game = position("7S 6S", "")
    assert refusal(game, Move(0, 0, 1)) == "cannot move 1 card from column 0 to itself"
    assert refusal(game, Move(1, 0, 1)) == "cannot move 1 card from column 1: it is empty"


def test_an_uncovered_card_flips():
    game = position("|2C |4H 6S", "7H")
    assert game.play(Move(0, 1, 1)) == (("4H",), ())
    assert column(game, 0) == cards("|2C 4H")


def test_a_plain_move_reveals_and_completes_nothing():
    outcome = position("4H 6S", "7H").play(Move(0, 1, 1))
    assert (outcome.revealed, outcome.completed) == ((), ())


def test_a_whole_run_lifts_and_the_cards_under_both_columns_flip():
    game = position("|4H KS..5S", "|9D 4S..AS")
    outcome = game.play(Move(1, 0, 4))
    assert (outcome.revealed, outcome.completed) == (("4H", "9D"), ("S",))
    assert (game.completed, column(game, 0), column(game, 1)) == (1, ["4H"], ["9D"])


def test_a_king_to_ace_of_mixed_suits_stays():
    game = position("KS..5S", "4H..AH")
    game.play(Move(1, 0, 4))
    assert (game.completed, len(column(game, 0))) == (0, 13)


def test_a_buried_run_lifts_when_it_is_uncovered():
    game = position("|4H KS..AS 6D", "7D")
    assert game.completed == 0
    assert game.play(Move(0, 1, 1)) == (("4H",), ("S",))


def test_lifts_repeat_until_none_applies():
    game = position("|4H KD..AD KS..2S", "|9C KH..AH AS")
    outcome = game.play(Move(1, 0, 1))
    assert (outcome.revealed, sorted(outcome.completed)) == (("4H", "9C"), ["D", "H", "S"])
    assert game.score == 799


def test_flips_and_lifts_apply_on_loading():
    game = position("|2C |4H KD..AD KS..AS", "|7H |8H")
    assert (column(game, 0), column(game, 1)) == (cards("|2C 4H"), cards("|7H 8H"))
    assert (game.view().foundations, game.score) == (("S", "D"), 700)


def test_a_deal_puts_one_face_up_card_on_each_column():
    game = Game(4, 0)
    before = game.to_dict()
    assert game.play(DEAL).revealed == tuple(before["stock"][:10])
    after = game.to_dict()
    assert after["columns"] == [[*pile, card] for pile, card in zip(before["columns"], before["stock"], strict=False)]
    assert after["stock"] == before["stock"][10:]


def test_there_are_five_deals():
    game = Game(4, 0)
    for left in range(5, 0, -1):
        assert (game.deals_left, game.legal_moves()[-1]) == (left, DEAL)
        game.play(DEAL)
    assert DEAL not in game.legal_moves()
    assert refusal(game, DEAL) == "cannot deal: the stock is empty"


def test_no_deal_while_a_column_is_empty():
    game = position("5S", "6S", "7S", "", stock="AS")
    assert DEAL not in game.legal_moves()
    assert refusal(game, DEAL) == "cannot deal: column 3 is empty"


def test_a_deal_can_complete_a_run():
    game = position("|4H KS..2S", stock="AS")
    outcome = game.play(DEAL)
    assert (game.completed, column(game, 0)) == (1, ["4H"])
    assert (outcome.revealed[0], outcome.revealed[10:], outcome.completed) == ("AS", ("4H",), ("S",))


def test_eight_runs_win():
    game = endgame("KS..2S", "AS")
    assert (game.completed, game.won) == (7, False)
    game.play(Move(1, 0, 1))
    assert (game.completed, game.won, game.legal_moves()) == (8, True, [])
    assert "the game is won" in refusal(game, DEAL)


def test_one_move_can_lift_all_eight_runs():
    game = endgame("KS..AS " * 7 + "KS..2S", "AS", suits=1)
    start = game.to_dict()
    assert game.play(Move(1, 0, 1)).completed == ("S",) * 8
    assert (game.won, game.score) == (True, 1299)
    game.pop()
    assert game.to_dict() == start


def test_a_column_reaches_83_cards_in_play():
    # Five face-down cards, and a king-to-ace of mixed suits on the first face-up card and on each of five dealt.
    game = position("|2C |3C |4C |5C |6C " + "KS..2S AH KH..2H AS " * 2 + "KD..2D AC KD..3D", "2D", "AC")
    game.play(Move(1, 0, 1))
    game.play(Move(2, 0, 1))
    assert len(column(game, 0)) == len(game.view().columns[0]) + 5 == 83


def test_with_stock_left_and_fewer_than_ten_cards_the_game_cannot_be_won():
    game = endgame("KS", "QS JS", stock="TS..AS")
    assert game.legal_moves()
    assert game.is_stuck()


class TestScore:
    def test_it_starts_at_500_and_a_move_or_a_deal_costs_one(self):
        assert Game(1, 0).score == 500
        game = position("6S", "|2C 7H", "|2D 8H", stock="AS")
        game.play(Move(1, 2, 1))
        assert game.score == 499
        game.play(DEAL)
        assert game.score == 498

    def test_a_run_earns_100_and_undo_takes_it_back_and_costs_one(self):
        game = position("KS..2S", "AS")
        game.play(Move(1, 0, 1))
        assert game.score == 599
        game.undo()
        assert game.score == 498

    def test_it_has_no_floor(self):
        game = position("KS", "")
        for _ in range(300):
            game.play(Move(0, 1, 1))
            game.play(Move(1, 0, 1))
        assert game.score == -100

    def test_each_event_can_be_priced(self):
        scoring = Scoring(start=7, move=-2, deal=-30, undo=-400, run=5000)
        assert Game(1, 0, scoring=scoring).score == 7
        game, scores = position("|4H KS..2S", "|2C 6H", "7H", stock="AS", scoring=scoring), []
        for move in (Move(1, 2, 1), DEAL, UNDO, UNDO):
            game.play(move)
            scores.append(game.score)
        assert scores == [5, 4975, -425, -825]

    @pytest.mark.parametrize("points", [0.5, "1", None, True, 10**7])
    def test_points_are_whole_numbers(self, points):
        with pytest.raises(ValueError, match="Scoring's move must be a whole number"):
            Scoring(move=points)


class TestGoingBack:
    def test_undo_restores_a_flip_and_a_lifted_run(self):
        game = position("|4H KS..5S", "|9D 4S..AS")
        before = game.to_dict()
        game.play(Move(1, 0, 4))
        assert game.undo() == ((), ())
        assert game.to_dict() == before | {"score": 498}

    def test_undo_restores_a_deal_that_lifted_a_run(self):
        game = position("|4H KS..2S", stock="AS")
        before = game.to_dict()
        game.play(DEAL)
        game.play(UNDO)
        assert game.to_dict() == before | {"score": 498}

    def test_undo_goes_on_back_to_the_start_and_no_further(self):
        game = Game(2, 3)
        before = game.to_dict()
        for move in (DEAL, DEAL, UNDO, DEAL, UNDO, UNDO):
            game.play(move)
        assert game.to_dict() == before | {"score": 494}
        assert refusal(game, UNDO) == "cannot undo: there is no move to take back"

    def test_a_win_can_be_undone(self):
        game = endgame("KS..2S", "AS")
        game.play(Move(1, 0, 1))
        game.undo()
        assert (game.won, column(game, 1)) == (False, ["AS"])

    def test_undo_is_never_listed(self):
        game = Game(1, 0)
        game.play(DEAL)
        assert UNDO not in game.legal_moves()

    def test_pop_takes_back_a_move_or_an_undo_with_its_score(self):
        game = position("|4H KS..5S", "|9D 4S..AS")
        before = game.to_dict()
        game.play(Move(1, 0, 4))
        after = game.to_dict()
        game.undo()
        game.pop()
        assert game.to_dict() == after
        game.pop()
        assert (game.to_dict(), game.replay().moves) == (before, [])
        with pytest.raises(IllegalMove, match="no move has been played"):
            game.pop()


class TestStuck:
    ACES = ("|* AS", "AS", "AH", "AH", "AD", "AD", "AC", "AC")

    def test_no_move_at_all_is_stuck(self):
        game = position(*self.ACES, "KS", "KH")
        assert (game.legal_moves(), game.is_stuck()) == ([], True)

    def test_moves_that_only_go_round_are_stuck(self):
        game = position(*self.ACES, "|2C 7H 6S", "|2D 7D")
        assert (game.legal_moves(), game.is_stuck()) == ([Move(8, 9, 1)], True)

    def test_a_deal_is_a_way_out(self):
        assert not position(*self.ACES, "KS", "KH", stock="5S").is_stuck()

    def test_a_reveal_two_moves_away_is_a_way_out(self):
        game = position(*self.ACES[:7], "|3C 8C", "|2C 7H 6S", "|2D 7D")
        before = game.to_dict()
        assert not game.is_stuck()
        assert (game.to_dict(), game.replay().moves) == (before, [])

    def test_a_run_is_a_way_out(self):
        assert not endgame("KS..8S 3S..AS", "7S..4S").is_stuck()

    def test_splitting_a_run_to_fill_the_empty_columns_is_a_way_out(self):
        assert not endgame("KS..4S", "KH..8H", stock="3S..AS 7H..AH").is_stuck()

    def test_a_won_game_is_not_stuck(self):
        game = endgame()
        assert (game.won, game.is_stuck()) == (True, False)

    def test_columns_count_in_any_order(self):
        # Nine cards over ten numbered columns have far more than 100,000 arrangements, and 256 unordered ones.
        stock = "4S..AS KH..AH KD..AD"
        assert endgame("KS..5S", stock=stock).is_stuck()

    def test_the_answer_is_false_past_100000_positions(self):
        # Both are dead: no column can be cleared, and no run has its ace. The second has more ways to go round.
        few = position("|* KS", "KS", "KH QH", "KH", "KD", "KD", "KC", "KC", "AS", "AH")
        many = position("|* KS", "KS..JS", "KH..9H", "KH..7H", "KD..6D", "KD..5D", "KC..4C", "KC..3C", "AS", "AH")
        assert (few.is_stuck(), many.is_stuck()) == (True, False)


@pytest.mark.parametrize(
    ("move", "cause"),
    [
        (Move(0, 10, 1), "there is no column 10"),
        (Move(-1, 0, 1), "there is no column -1"),
        (Move(0, 1, 0), "a move takes at least one"),
        (Move(0, 1, 17), "it has 1 face up"),
        (Move(0, 1, 2**70), "it has 1 face up"),
        (Move(0, 1, 1.0), "is not a move"),
        (Move(False, True, 1), "is not a move"),
        ((0, 1), "is not a move"),
        ("0->1", "is not a move"),
        (None, "is not a move"),
        (1, "is not a move"),
    ],
)
def test_what_is_no_move_is_refused(move, cause):
    assert cause in refusal(position("6S", "7S"), move)


@pytest.mark.parametrize("move", [(0, 1, 1), [0, 1, 1], np.array([0, 1, 1]), Move(*np.uint8([0, 1, 1]))])
def test_a_move_may_be_any_three_whole_numbers(move):
    game = position("6S", "7S")
    game.play(move)
    assert game.replay().moves == [Move(0, 1, 1)]
