"""What a player sees."""

import pickle
from collections import Counter

import numpy as np
import pytest

from positions import cards, endgame, midgame, playable, position
from spider_gym import DEAL, UNDO, Game, IllegalMove, Move, Scoring, View


def test_a_view_has_what_a_player_sees():
    game = position("|2C |3C 9H 8S", "", "KD..AD 4H", stock="AS")
    game.play(Move(2, 1, 1))
    view = game.view()
    assert (view.columns[:3], view.hidden[:3]) == ((("9H", "8S"), ("4H",), ()), (2, 0, 0))
    assert (view.deals_left, view.suits, view.foundations, view.score) == (1, 4, ("D",), 599)
    assert view.legal_moves() == game.legal_moves()
    assert not hasattr(view, "deal")


def test_a_view_stays_as_it_was_when_the_game_goes_on():
    game = Game(2, 7)
    view = game.view()
    game.play(DEAL)
    assert view == Game(2, 7).view() != game.view()


def test_the_text_has_a_line_for_each_column():
    game = endgame("|AS |2S KS..JS", "", "TS..3S")
    assert str(game) == str(game.view())
    assert str(game).splitlines()[:5] == [
        "suits 4 | score 1200 | deals left 0 | runs 7/8 SHHDDCC",
        "0: ?? ?? KS QS JS",
        "1: (empty)",
        "2: TS 9S 8S 7S 6S 5S 4S 3S",
        "3: (empty)",
    ]


def test_a_view_keeps_no_trace_of_what_was_played_and_taken_back():
    game = position("|4H KS..2S", stock="AS")
    before = pickle.dumps(game.view())
    game.play(DEAL)
    game.pop()
    assert pickle.dumps(game.view()) == before


class TestRecords:
    def test_a_table_copied_from_another_program_needs_no_more_than_its_cards(self):
        columns = [["??"] * (5 if at < 4 else 4) + [top] for at, top in enumerate(cards("KS..9S 5H..AH"))]
        view = View.from_dict({"suits": 2, "columns": columns, "stock": ["??"] * 50})
        assert (view.score, view.deals_left, view.legal_moves()[0]) == (500, 5, Move(1, 0, 1))

    def test_the_suit_count_is_not_guessed_when_unseen_cards_could_hide_more(self):
        record = {"columns": [["??"] * 102 + ["KS", "KH"]] + [[]] * 9, "stock": []}
        with pytest.raises(ValueError, match='add "suits"'):
            View.from_dict(record)
        assert (View.from_dict(record | {"suits": 4}).suits, View.from_dict(record | {"letters": "SH"}).suits) == (4, 2)

    @pytest.mark.parametrize(
        ("pile", "cause"),
        [
            (["??"] * 13, "its uncovered card flips face up"),
            (["??"] * 10 + ["KS"], "11 cards are not a pack of 104 less whole runs"),
            (["??"] * 25 + ["KS"], "say which runs are completed"),
            (["KS", "??"], r"face-down \?\? lies on face-up KS"),
            (["??"] * 98 + ["KS"] * 3, "too many KS"),
        ],
    )
    def test_an_impossible_view_is_refused(self, pile, cause):
        record = {"suits": 4, "columns": [pile] + [[]] * 9, "stock": []}
        if "uncovered" in cause:
            record["foundations"] = list("SHHDDCC")
        with pytest.raises(ValueError, match=cause):
            View.from_dict(record)


class TestSample:
    def test_a_sample_is_a_legal_game_that_fits_the_view(self):
        rng = np.random.default_rng(0)
        for game in [Game(1, 0), midgame(2, 2), midgame(4, 3), *playable(range(60))]:
            sample = game.view().sample(rng)
            assert Game.from_dict(sample.to_dict()).view() == sample.view() == game.view()
            assert (sample.deal, sample.replay().moves) == (None, [])

    def test_a_sample_keeps_the_scoring(self):
        sample = Game(1, 0, scoring=Scoring(deal=-9)).view().sample(np.random.default_rng(0))
        sample.play(DEAL)
        assert sample.score == 491

    def test_every_order_of_the_unseen_cards_is_as_likely(self):
        view, rng = endgame("|AS |2S KS", "|3S |4S QS..5S").view(), np.random.default_rng(0)
        records = (view.sample(rng).to_dict()["columns"] for _ in range(4800))
        orders = Counter((*columns[0][:2], *columns[1][:2]) for columns in records)
        assert len(orders) == 24
        assert sum((count - 200) ** 2 / 200 for count in orders.values()) < 57  # chi-squared(23) at p = 0.0001

    def test_each_unseen_card_is_as_likely_in_the_stock_as_face_down(self):
        view, rng = endgame("|AS |2S KS", stock="QS..3S").view(), np.random.default_rng(0)
        records = (view.sample(rng).to_dict() for _ in range(2400))
        counts = Counter(pair for r in records for pair in enumerate(map(str.upper, r["columns"][0][:2] + r["stock"])))
        assert len(counts) == 144
        assert sum((count - 200) ** 2 / 200 for count in counts.values()) < 205

    def test_a_sample_needs_a_generator(self):
        with pytest.raises(ValueError, match="default_rng"):
            Game(1, 0).view().sample(0)


class TestKey:
    def test_it_ignores_the_order_of_columns_the_score_and_the_hidden_cards(self):
        one = endgame("|AS |2S KS", "QS..3S").view()
        other = endgame("", "QS..3S", "", "|2S |AS KS", scoring=Scoring(start=0)).view()
        assert len({one.key(), other.key()}) == 1

    def test_it_tells_visible_positions_apart(self):
        games = [
            endgame("|AS |2S KS", "QS..3S"),
            endgame("|AS KS", "|2S QS..3S"),
            endgame("|AS |2S KS QS", "JS..3S"),
            endgame("|AS 2S KS", "QS..3S"),
            endgame("|AH |2H KH", "QH..3H"),
            endgame("|AS |2S KS", "QS..3S", suits=1),
            endgame("|AS |2S KS", stock="QS..3S"),
            endgame("|AS |2S KS", stock="QS..3S", suits=2),
        ]
        assert len({game.view().key() for game in games}) == len(games)


class TestActions:
    @pytest.fixture
    def view(self):
        return position("|2C 9S..6S", "8H", "", "", stock="AS").view()

    def test_the_ranks_fix_the_count_and_an_empty_column_takes_the_whole_run(self, view):
        assert [view.to_move(action) for action in (1, 2, 3)] == [Move(0, 1, 2), Move(0, 2, 4), Move(0, 3, 4)]

    def test_100_deals(self):
        view = Game(1, 0).view()
        assert (view.to_move(100), view.to_action(DEAL)) == (DEAL, 100)

    def test_part_of_a_run_goes_to_the_leftmost_empty_column(self, view):
        assert [view.to_move(action) for action in (101, 102, 103)] == [Move(0, 2, 1), Move(0, 2, 2), Move(0, 2, 3)]
        with pytest.raises(IllegalMove, match="a split takes less than the whole run, which has 4"):
            view.to_move(104)

    def test_part_of_a_run_to_another_empty_column_needs_the_full_actions(self, view):
        with pytest.raises(ValueError, match="has no compact action"):
            view.to_action(Move(0, 3, 2))
        assert view.to_action(Move(0, 3, 2), "full") == 212
        with pytest.raises(IllegalMove, match="needs 3 empty columns, and the table has 2"):
            view.to_move(321)

    def test_the_last_full_action_splits_the_last_column_to_the_ninth_empty_one(self):
        view = endgame(*[""] * 9, "|AS KS..2S").view()
        assert (view.to_move(1090), view.to_action(Move(9, 8, 11), "full")) == (Move(9, 8, 11), 1090)

    def test_masks_are_int8_of_211_or_1091(self, view):
        assert [(mask.dtype, len(mask)) for mask in (view.action_mask(), view.action_mask("full"))] == [
            (np.int8, 211),
            (np.int8, 1091),
        ]

    @pytest.mark.parametrize(
        ("call", "cause"),
        [
            (lambda view: view.to_move(100), "action 100 is masked: cannot deal: column 2 is empty"),
            (lambda view: view.to_move(10), "action 10 is masked: cannot put 8H"),
            (lambda view: view.to_move(1091), "from 0 to 1,090"),
            (lambda view: view.to_move(211, "compact"), "from 0 to 210"),
            (lambda view: view.to_move(-1), "from 0 to"),
            (lambda view: view.to_action(Move(0, 1, 1)), "cannot put 6S"),
            (lambda view: view.to_action(UNDO), "undo=True"),
            (lambda view: view.action_mask("all"), "actions must be one of"),
            (lambda view: view.observe("pixels"), "observation must be one of"),
        ],
    )
    def test_a_refusal_names_its_cause(self, view, call, cause):
        with pytest.raises(ValueError, match=cause):
            call(view)


class TestMoveText:
    @pytest.fixture
    def view(self):
        return position("5H", "7D", "|2C 9S..6S", "8D", "|2D 5S", "4C", "", "9H").view()

    def test_every_legal_move_is_read_back_from_its_text(self):
        for game in [Game(2, 7), *playable(range(10))]:
            moves = game.legal_moves()
            assert [game.view().parse_move(str(move)) for move in moves] == moves

    @pytest.mark.parametrize(
        "text",
        [
            "2->7 x3",
            "2->7",
            "2 7",
            "2-7",
            "2 - 7",
            " 2 → 7.\n",
            "2, 7, 3",
            "[2, 7, 3]",
            "`2 to 7`",
            "2->7 (3 cards)",
            "Move 3 cards from column 2 to column 7",
            "move 3 cards 2->7",
            "x3 2->7",
            "3x 2->7",
            "2->7x3",
            "<move>2 7</move>",
            "from 2 to 7",
            "Move(src=2, dst=7, count=3)",
            "3\N{MULTIPLICATION SIGN} 2->7",
            "Answer: 2->7",
            "0->1 is tempting, but no.\n\n**Final answer:** 2->7 x3\nGood luck!",
            "Answer: 0->1\nWait. The answer is:\n`2 to 7`",
            "<think>" + "Answer: deal? " * 5000 + "</think>\n2->7",
            "I could deal. <ANSWER>\n2->7\n</ANSWER>",
            "Reply in <answer> tags: <answer>Answer: 2->7</answer>",
            r"So \boxed{2->7}.",
            r"Answer: $\boxed{2 \rightarrow 7 \times 3}$",
            r"<answer>\boxed{\text{2} \to \text{7}}</answer>",
        ],
    )
    def test_common_spellings_are_read(self, view, text):
        assert view.parse_move(text) == Move(2, 7, 3)

    def test_without_a_count_the_whole_run_goes_to_an_empty_column(self, view):
        assert (view.parse_move("2->6"), view.parse_move("2->6 x1")) == (Move(2, 6, 4), Move(2, 6, 1))

    def test_deal_is_read_in_any_case(self):
        assert Game(1, 0).view().parse_move("**Deal**.") is DEAL

    @pytest.mark.parametrize(
        "text",
        ["", "2", "undo", "do not deal", "2->7 or 2->3", "9S to 9H", "-2 7", "2->-7", "2->7 x-3", "2.7", None, 27],
    )
    def test_other_text_is_refused(self, view, text):
        with pytest.raises(IllegalMove, match=r'cannot read .* write "2->7"'):
            view.parse_move(text)

    @pytest.mark.parametrize("text", ["2<-6", "2 ← 6", "2<->6", "2 <= 6", r"\boxed{2 \leftarrow 6}", "Answer: 2<-6"])
    def test_an_arrow_that_points_back_is_not_read_forwards(self, view, text):
        with pytest.raises(IllegalMove, match="cannot read"):
            view.parse_move(text)

    @pytest.mark.parametrize("text", ["Answer: 2->7 or 2->6", "2->7. Answer: none", "<answer>2->7", r"\boxed{} 2->7"])
    def test_an_unclear_answer_is_not_guessed_from_the_rest(self, view, text):
        with pytest.raises(IllegalMove, match="cannot read"):
            view.parse_move(text)

    def test_long_text_is_refused_in_a_short_message(self, view):
        with pytest.raises(IllegalMove, match="cannot read") as caught:
            view.parse_move("2->" + "7" * 10**6)
        assert len(str(caught.value)) < 200

    @pytest.mark.parametrize(
        ("text", "cause"),
        [("2->10", "no column 10"), ("0->1", "cannot put 5H"), ("2->7 x2", "cannot put 7S"), ("deal", "cannot deal")],
    )
    def test_an_illegal_move_is_refused_with_its_rule(self, view, text, cause):
        with pytest.raises(IllegalMove, match=cause):
            view.parse_move(text)
