"""The "features" observation: what a player would notice about each column, as numbers from 0 to 1.

Words used here: a *piece* is a face-up same-suit run, and its *base* is its highest card. A *sequence* is pieces that
descend in rank without a gap; inside it they meet at *joins*, and sequences meet at *breaks*. A *home* for a piece is
another column whose top card takes its base. Only the top card's `suit` depends on what the suits are called.
"""

from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.core._numba.jit import int64, kernel, uint64
from spider_gym.core._numba.records import Vector, dtype_of, local_record, record_view
from spider_gym.core._numba.simd import LANES, count_bits, lanes_within
from spider_gym.core.rules import can_deal, empty_columns, run_below
from spider_gym.core.state import COLUMNS, DEALS, EVERY_COLUMN, KING, PACK, RUN, RUNS, State, card_of, rank_of, suit_of

Float: TypeAlias = Annotated[float, "f4"]


class ColumnFeatures:
    suit: Annotated[Vector[float], "f4", 4]  # one-hot, of the top card
    rank: Annotated[Vector[float], "f4", RUN]
    base_rank: Annotated[Vector[float], "f4", RUN]  # one-hot, of the top piece's base
    empty: Float
    face_down: Float  # / 5
    all_face_up: Float
    face_up: Float  # / 26
    movable: Float  # the top piece's length / 12
    # What the top piece lies on: one of four.
    on_face_down: Float
    on_nothing: Float
    on_join: Float
    on_break: Float
    sequence_length: Float  # the top sequence's cards / 13
    sequence_joins: Float  # / 4
    joins: Float  # in the whole column / 8
    breaks: Float  # / 5
    king_at_bottom: Float  # the lowest face-up card is a king
    # Where the column's cards could go.
    home: Float
    home_in_suit: Float
    lengthens: Float  # the top piece, or part of it, makes a longer piece on another column
    improves: Float  # it lengthens, or the piece has a home and does not lie on a join
    sequence_home: Float
    homeless: Float  # sequences in the column that have no home / 4
    clearable: Float  # every face-up piece has a home
    partner_buried: Float  # the card that continues the top piece in suit is one piece down in another column
    # What could come to it.
    wanted: Float  # the top card is a home for another top piece
    wanted_in_suit: Float
    wanted_by_buried: Float  # in suit, by a piece that is one down
    # The second piece, which a move of the top one uncovers.
    second_length: Float  # / 12
    second_home: Float
    second_home_in_suit: Float
    second_wanted: Float
    second_wanted_in_suit: Float
    second_is_king: Float  # its base is a king
    # The rest of the pack.
    suit_showing: Float  # how many ranks of the top card's suit are face up anywhere / 13
    unseen_homes: Float  # unseen cards one rank above the base / 8
    unseen_guests: Float  # unseen cards one rank below the top card / 8


class TableFeatures:
    deals_left: Annotated[Vector[float], "f4", DEALS + 1]  # one-hot
    empty_columns: Annotated[Vector[float], "f4", 5]  # one-hot: 0, 1, 2, 3, more
    suits: Annotated[Vector[float], "f4", 3]  # one-hot: 1, 2, 4
    unseen: Annotated[Vector[float], "f4", RUN]  # of each rank / 8
    completed: Float  # / 8
    face_down: Float  # / 44
    on_table: Float  # cards / 104
    can_deal: Float
    improving: Float  # columns with `improves` / 4


class _Notes:
    """For each column, the top card and the base of its top piece and of its second; 0 where there is no such piece."""

    tops: Annotated[Vector[int], "u1", LANES]
    bases: Annotated[Vector[int], "u1", LANES]
    base_ranks: Annotated[Vector[int], "u1", LANES]
    second_tops: Annotated[Vector[int], "u1", LANES]
    second_bases: Annotated[Vector[int], "u1", LANES]
    seen: Annotated[Vector[int], "u1", LANES]  # for each rank, how many are face up


COLUMN, TABLE_FEATURES = dtype_of(ColumnFeatures), dtype_of(TableFeatures)
FEATURES = np.dtype([("columns", COLUMN, COLUMNS), ("table", TABLE_FEATURES)])
_COLUMN_SIZE = COLUMN.itemsize // 4
_as_column, _as_summary, _new_notes = record_view(ColumnFeatures), record_view(TableFeatures), local_record(_Notes)


@kernel
def _share(count: int, most: int) -> float:
    return min(count, most) * (1 / most)


@kernel
def _among(values: Vector[int], value: int, columns: int) -> bool:
    """Whether one of `columns`, a bit each, has `value`."""
    return lanes_within(values, value, 1) & columns != 0


@kernel
def _describe_top(state: State, column: int, notes: _Notes, others: int, out: ColumnFeatures) -> None:
    """The top two pieces, and how they relate to those of `others`, the other columns that have cards."""
    height, length = int64(state.height[column]), int64(state.movable[column])
    top, base = int64(notes.tops[column]), int64(notes.bases[column])
    second_top, second_base = int64(notes.second_tops[column]), int64(notes.second_bases[column])
    has_second = second_top > 0
    on_join = rank_of(second_top) == rank_of(base) + 1
    home = _among(state.rank, rank_of(base) + 1, others)
    lengthens = lanes_within(notes.tops, top + 1, length) & lanes_within(notes.bases, base + 1, RUN) & others != 0
    out.suit[suit_of(top)] = out.rank[rank_of(top) - 1] = out.base_rank[rank_of(base) - 1] = 1.0
    out.movable = _share(length, RUN - 1)
    out.on_nothing, out.on_face_down = height == length, (height > length) & (second_top == 0)
    out.on_join, out.on_break = on_join, has_second & (not on_join)
    out.home, out.home_in_suit = home, _among(notes.tops, base + 1, others)
    out.lengthens, out.improves = lengthens, lengthens | (home & (not on_join))
    out.partner_buried = _among(notes.second_tops, base + 1, others)
    out.wanted, out.wanted_in_suit = (
        _among(notes.base_ranks, rank_of(top) - 1, others),
        _among(notes.bases, top - 1, others),
    )
    out.wanted_by_buried = (top > 1) & _among(notes.second_bases, top - 1, others)
    others *= has_second
    out.second_length = _share(second_base - second_top + has_second, RUN - 1)
    out.second_home = _among(state.rank, rank_of(second_base) + 1, others)
    out.second_home_in_suit = _among(notes.tops, second_base + 1, others)
    out.second_wanted = _among(notes.base_ranks, rank_of(second_top) - 1, others)
    out.second_wanted_in_suit = _among(notes.bases, second_top - 1, others)
    out.second_is_king = rank_of(second_base) == KING


@kernel
def _describe_depth(state: State, column: int, notes: _Notes, others: int, out: ColumnFeatures) -> int:
    """All the face-up cards, bottom up, without a branch to mispredict. Returns them as a set, a bit for each code."""
    cards, height, hidden = state.cards[column], int64(state.height[column]), int64(state.hidden[column])
    below = showing = joins = sequences = homeless = stranded = sequence_length = sequence_joins = sequence_home = 0
    for index in range(hidden, height):
        card = int64(cards[uint64(index)])
        descends = int64(rank_of(below) == rank_of(card) + 1)
        is_base, housed = below != card + 1, _among(state.rank, rank_of(card) + 1, others)
        joins += descends & is_base
        sequences += 1 - descends
        homeless += (1 - descends) & (not housed)
        stranded += is_base & (not housed)
        sequence_length = descends * sequence_length + 1
        sequence_joins = descends * (sequence_joins + is_base)
        sequence_home = descends * sequence_home + (1 - descends) * housed
        notes.seen[rank_of(card)] += 1
        showing |= 1 << card
        below = card
    out.face_down, out.all_face_up, out.face_up = _share(hidden, 5), hidden == 0, _share(height - hidden, 2 * RUN)
    out.sequence_length, out.sequence_joins = _share(sequence_length, RUN), _share(sequence_joins, 4)
    out.joins, out.breaks, out.homeless = _share(joins, 8), _share(sequences - 1, 5), _share(homeless, 4)
    out.sequence_home, out.clearable = sequence_home, stranded == 0
    out.king_at_bottom = rank_of(cards[hidden]) == KING
    return showing


@kernel
def _take_notes(state: State, notes: _Notes) -> None:
    for column in range(COLUMNS):
        height, length = int64(state.height[column]), int64(state.movable[column])
        second = run_below(state, column, height - length)
        top = state.cards[column, uint64(height - 1)] if length else 0
        second_top = state.cards[column, uint64(height - length - 1)] if second else 0
        notes.tops[column], notes.bases[column] = top, top + max(length - 1, 0)
        notes.second_tops[column], notes.second_bases[column] = second_top, second_top + max(second - 1, 0)
        notes.base_ranks[column] = rank_of(notes.bases[column])


@kernel
def write_features(state: State, out: NDArray[np.float32]) -> None:
    for index in range(len(out)):
        out[index] = 0.0
    notes, summary = _new_notes(), _as_summary(out[COLUMNS * _COLUMN_SIZE :])
    _take_notes(state, notes)
    filled = EVERY_COLUMN & ~empty_columns(state)
    showing = face_down = on_table = improving = 0
    for column in range(COLUMNS):
        features, others = _as_column(out[column * _COLUMN_SIZE :]), filled & ~(1 << column)
        if state.height[column] == 0:
            features.empty = 1.0
            continue
        _describe_top(state, column, notes, others, features)
        showing |= _describe_depth(state, column, notes, others, features)
        improving += features.improves > 0
        face_down += state.hidden[column]
        on_table += state.height[column]
    for rank in range(RUN):
        summary.unseen[rank] = _share(RUNS - state.completed - notes.seen[rank + 1], RUNS)
    for column in range(COLUMNS):
        if state.height[column]:
            features = _as_column(out[column * _COLUMN_SIZE :])
            top, base_rank = int64(notes.tops[column]), int64(notes.base_ranks[column])
            features.suit_showing = _share(count_bits(showing >> card_of(0, suit_of(top)) & 0xFFFF), RUN)
            features.unseen_homes = summary.unseen[min(base_rank, KING - 1)] * (base_rank < KING)
            features.unseen_guests = summary.unseen[max(rank_of(top) - 2, 0)] * (rank_of(top) > 1)
    summary.deals_left[state.deals_left] = summary.empty_columns[min(COLUMNS - count_bits(filled), 4)] = 1.0
    summary.suits[state.suits // 2] = 1.0
    summary.completed, summary.face_down = _share(state.completed, RUNS), _share(face_down, 44)
    summary.on_table, summary.can_deal, summary.improving = (
        _share(on_table, PACK),
        can_deal(state),
        _share(improving, 4),
    )
