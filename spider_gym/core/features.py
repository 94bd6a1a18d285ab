"""The "features" observation: what a player would notice about each column, as numbers from 0 to 1.

Words used here: a *piece* is a face-up same-suit run, and its *base* is its highest card. A *sequence* is pieces that
descend in rank without a gap; inside it they meet at *joins*, and sequences meet at *breaks*. A *home* for a piece is
another column whose top card takes its base. Only the top card's `suit` depends on what the suits are called.
"""

from typing import Any

import numpy as np
from numpy import int64
from numpy.typing import NDArray

from spider_gym.core.cards import KING, rank_of, suit_of
from spider_gym.core.jit import kernel
from spider_gym.core.lanes import record_view
from spider_gym.core.rules import can_deal, run_below
from spider_gym.core.state import COLUMNS, DEALS, PACK, RUN, RUNS, Table

_COLUMN_NUMBERS = (
    "empty",
    "face_down",  # / 5
    "all_face_up",
    "face_up",  # / 26
    "movable",  # the top piece's length / 12
    # What the top piece lies on: one of four.
    "on_face_down",
    "on_nothing",
    "on_join",
    "on_break",
    "sequence_length",  # the top sequence's cards / 13
    "sequence_joins",  # / 4
    "joins",  # in the whole column / 8
    "breaks",  # / 5
    "king_at_bottom",  # the lowest face-up card is a king
    # Where the column's cards could go.
    "home",
    "home_in_suit",
    "lengthens",  # the top piece, or part of it, makes a longer piece on another column
    "improves",  # it lengthens, or the piece has a home and does not lie on a join
    "sequence_home",
    "homeless",  # sequences in the column that have no home / 4
    "clearable",  # every face-up piece has a home
    "partner_buried",  # the card that continues the top piece in suit is one piece down in another column
    # What could come to it.
    "wanted",  # the top card is a home for another top piece
    "wanted_in_suit",
    "wanted_by_buried",  # in suit, by a piece that is one down
    # The second piece, which a move of the top one uncovers.
    "second_length",  # / 12
    "second_home",
    "second_home_in_suit",
    "second_wanted",
    "second_wanted_in_suit",
    "second_is_king",  # its base is a king
    # The rest of the pack.
    "suit_showing",  # how many ranks of the top card's suit are face up anywhere / 13
    "unseen_homes",  # unseen cards one rank above the base / 8
    "unseen_guests",  # unseen cards one rank below the top card / 8
)
COLUMN = np.dtype(
    [("suit", "f4", 4), ("rank", "f4", RUN), ("base_rank", "f4", RUN), *((name, "f4") for name in _COLUMN_NUMBERS)]
)
TABLE_FEATURES = np.dtype(
    [
        ("deals_left", "f4", DEALS + 1),  # one-hot
        ("empty_columns", "f4", 5),  # one-hot: 0, 1, 2, 3, more
        ("suits", "f4", 3),  # one-hot: 1, 2, 4
        ("unseen", "f4", RUN),  # of each rank / 8
        ("completed", "f4"),  # / 8
        ("face_down", "f4"),  # / 44
        ("on_table", "f4"),  # cards / 104
        ("can_deal", "f4"),
        ("improving", "f4"),  # columns with `improves` / 4
    ]
)
FEATURES = np.dtype([("columns", COLUMN, COLUMNS), ("table", TABLE_FEATURES)])
_COLUMN_SIZE = COLUMN.itemsize // 4
_as_column, _as_summary = record_view(COLUMN), record_view(TABLE_FEATURES)
_ANY_SUIT = 0x0001_0001_0001_0001  # Sets of cards are bit masks by card code; this spreads a rank over the suits.


@kernel
def _share(count: int, most: int) -> float:
    return min(count / most, 1.0)


@kernel
def _has_rank(cards: int, rank: int) -> bool:
    return cards & _ANY_SUIT << rank != 0


@kernel
def _has_card(cards: int, card: int) -> bool:
    return cards >> card & 1 != 0


@kernel
def _piece(table: Table, column: int, height: int) -> tuple[int, int, int]:
    """The length, top card and base of the piece that ends at `height`; zeros if no face-up card is there."""
    length = run_below(table, column, height)
    if length == 0:
        return 0, 0, 0
    top = int64(table.cards[column, height - 1])
    return length, top, top + length - 1


@kernel
def _describe_top(table: Table, column: int, out: Any, notes: NDArray[np.int64]) -> None:
    """The top two pieces, and how they relate to those of the other columns."""
    height = int64(table.height[column])
    length, top, base = _piece(table, column, height)
    second, second_top, second_base = _piece(table, column, height - length)
    tops = bases = buried_tops = buried_bases = 0
    for other in range(COLUMNS):
        if other != column:
            tops, bases = tops | notes[4 * other], bases | notes[4 * other + 1]
            buried_tops, buried_bases = buried_tops | notes[4 * other + 2], buried_bases | notes[4 * other + 3]
            their_top = int64(table.cards[other, table.height[other] - 1]) if table.height[other] else 0
            if top < their_top <= base + 1 and their_top + table.movable[other] - 1 > base:
                out.lengthens = 1.0
    out.suit[suit_of(top)] = out.rank[rank_of(top) - 1] = out.base_rank[rank_of(base) - 1] = 1.0
    out.movable = length / (RUN - 1)
    out.on_nothing = height == length
    out.on_face_down = height > length and second == 0
    out.on_join = rank_of(second_top) == rank_of(base) + 1
    out.on_break = second > 0 and not out.on_join
    out.home, out.home_in_suit = _has_rank(tops, rank_of(base) + 1), _has_card(tops, base + 1)
    out.improves = out.lengthens > 0 or (out.home > 0 and out.on_join == 0)
    out.partner_buried = _has_card(buried_tops, base + 1)
    out.wanted, out.wanted_in_suit = _has_rank(bases, rank_of(top) - 1), _has_card(bases, top - 1)
    out.wanted_by_buried = _has_card(buried_bases, top - 1)
    if second:
        out.second_length = _share(second, RUN - 1)
        out.second_home = _has_rank(tops, rank_of(second_base) + 1)
        out.second_home_in_suit = _has_card(tops, second_base + 1)
        out.second_wanted = _has_rank(bases, rank_of(second_top) - 1)
        out.second_wanted_in_suit = _has_card(bases, second_top - 1)
        out.second_is_king = rank_of(second_base) == KING
    _describe_depth(table, column, out, tops)


@kernel
def _describe_depth(table: Table, column: int, out: Any, tops: int) -> None:
    """All the face-up pieces, top down. `tops` is the set of the other columns' top cards."""
    height, hidden = int64(table.height[column]), int64(table.hidden[column])
    joins = sequences = homeless = 0
    clearable, left = True, height
    while left > hidden:
        length, _, base = _piece(table, column, left)
        left -= length
        housed = _has_rank(tops, rank_of(base) + 1)
        clearable &= housed
        if left > hidden and rank_of(table.cards[column, left - 1]) == rank_of(base) + 1:
            joins += 1
            continue
        if sequences == 0:
            out.sequence_length, out.sequence_joins, out.sequence_home = (height - left) / RUN, _share(joins, 4), housed
        sequences += 1
        homeless += not housed
    out.face_down, out.all_face_up, out.face_up = _share(hidden, 5), hidden == 0, _share(height - hidden, 2 * RUN)
    out.joins, out.breaks, out.homeless = _share(joins, 8), _share(sequences - 1, 5), _share(homeless, 4)
    out.clearable, out.king_at_bottom = clearable, rank_of(table.cards[column, hidden]) == KING


@kernel
def write_features(table: Table, out: NDArray[np.float32], notes: NDArray[np.int64]) -> None:
    """`notes` is scratch: for each column, the top and the base of its top two pieces, each as a set of one card."""
    for index in range(len(out)):
        out[index] = 0.0
    summary = _as_summary(out[COLUMNS * _COLUMN_SIZE :])
    for rank in range(RUN):
        summary.unseen[rank] = (RUNS - table.completed) / RUNS
    showing = empties = face_down = on_table = improving = 0
    for column in range(COLUMNS):
        height = int64(table.height[column])
        length, top, base = _piece(table, column, height)
        second, second_top, second_base = _piece(table, column, height - length)
        notes[4 * column], notes[4 * column + 1] = int64(length > 0) << top, int64(length > 0) << base
        notes[4 * column + 2], notes[4 * column + 3] = int64(second > 0) << second_top, int64(second > 0) << second_base
        for index in range(int64(table.hidden[column]), height):
            showing |= 1 << int64(table.cards[column, index])
            summary.unseen[rank_of(table.cards[column, index]) - 1] -= 1 / RUNS
        empties += height == 0
        face_down += table.hidden[column]
        on_table += height
    for column in range(COLUMNS):
        features = _as_column(out[column * _COLUMN_SIZE :])
        length, top, base = _piece(table, column, int64(table.height[column]))
        if length == 0:
            features.empty = 1.0
            continue
        _describe_top(table, column, features, notes)
        improving += features.improves > 0
        ranks = 0
        for rank in range(1, KING + 1):
            ranks += _has_card(showing, top - rank_of(top) + rank)
        features.suit_showing = ranks / RUN
        features.unseen_homes = summary.unseen[rank_of(base)] if rank_of(base) < KING else 0.0
        features.unseen_guests = summary.unseen[rank_of(top) - 2] if rank_of(top) > 1 else 0.0
    summary.deals_left[table.deals_left] = summary.empty_columns[min(empties, 4)] = 1.0
    summary.suits[table.suits // 2] = 1.0
    summary.completed, summary.face_down = table.completed / RUNS, _share(face_down, 44)
    summary.on_table, summary.can_deal, summary.improving = on_table / PACK, can_deal(table), _share(improving, 4)
