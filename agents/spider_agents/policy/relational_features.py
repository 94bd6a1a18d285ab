"""The relational network's inputs: facts about each piece, each move and the table.

Those of pieces and moves are flags and counts under 16, which keeps a batch small. The network scales the counts.

A *home* for a piece is a top card one rank above its base, and a *guest* is a top piece that it would be a home for.
Its *parent* and its *child* are a home and a guest of its own suit, on top or buried.

No input names a suit or a column. Stored weights go by the order of these fields, so other inputs need another
architecture's name.
"""

from collections.abc import Iterator
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.core._numba.jit import int64, kernel
from spider_gym.core._numba.records import Vector, dtype_of, local_record
from spider_gym.core._numba.simd import count_bits
from spider_gym.core.observations import MAX_PIECES, Piece, Pieces
from spider_gym.core.state import COLUMNS, DEALS, KING, PACK, RUN, RUNS, card_of

Float: TypeAlias = Annotated[float, "f4"]
Nibble: TypeAlias = Annotated[int, "u1"]
NO_PIECE = -1
_RANK_SLOTS = 16  # Rank 0 stands under an ace and rank 14 over a king. No piece has either.


class Digging:
    """What it takes to move some top pieces off a column, each to a home or else to an empty column."""

    needs: Annotated[Vector[int], "u1", 3]  # more than 0, 1, 2 empty columns at once
    fills: Annotated[Vector[int], "u1", 2]  # more than 0, 1 of them stay filled
    possible: Nibble  # the table has that many
    free: Nibble  # it has, and none stays filled


class Neighbours:
    """The pieces that fit on one side of a piece: its homes, or its guests."""

    on_top: Annotated[Vector[int], "u1", 2]  # more than 0, 1
    in_suit_on_top: Nibble
    in_suit_reachable: Nibble  # digging can uncover one
    in_suit_showing: Nibble
    unseen: Nibble  # cards of that rank
    unseen_in_suit: Nibble


DIGGING, NEIGHBOURS = dtype_of(Digging), dtype_of(Neighbours)


class PieceFeatures:
    low: Annotated[Vector[int], "u1", KING + 1]  # one-hot; the first marks an empty column
    high: Annotated[Vector[int], "u1", KING]
    length: Nibble
    single: Nibble
    above: Annotated[Vector[int], "u1", 3]  # more than 0, 1, 2 pieces lie on it
    breaks: Annotated[Vector[int], "u1", 2]
    below: Nibble
    lies_on: Annotated[Vector[int], "u1", 4]  # one-hot: nothing, a face-down card, the next rank, another rank
    face_down: Nibble
    any_face_down: Nibble
    uncover: Annotated[Digging, DIGGING]  # the pieces above it
    clear: Annotated[Digging, DIGGING]  # all of the column's pieces
    removable: Nibble  # the pieces above it, and itself
    removable_free: Nibble
    homes: Annotated[Neighbours, NEIGHBOURS]
    guests: Annotated[Neighbours, NEIGHBOURS]
    suit_showing: Nibble  # ranks of its suit that are face up
    suit_whole: Nibble  # all 13 are
    suit_reachable: Nibble  # ranks of its suit that digging can uncover
    empties: Annotated[Vector[int], "u1", 2]
    stock_dealt: Nibble
    suits: Nibble


class MoveFeatures:
    in_suit: Nibble
    whole: Nibble  # the whole piece moves
    merges: Nibble  # both
    lengthens: Nibble  # the cards end in a longer piece than they left
    count: Nibble
    joined: Nibble  # the length of the piece that they end in
    completes: Nibble
    to_empty: Nibble
    takes_last_empty: Nibble
    king_to_empty: Nibble
    empties_source: Nibble
    between_empties: Nibble  # a whole column goes to an empty one, which changes nothing
    reveals: Nibble
    reversible: Nibble
    # The piece that is left on top of the source, after the move.
    left_has_home: Nibble
    left_has_parent: Nibble
    left_has_guest: Nibble
    left_has_child: Nibble
    # The target's top card, which the move covers.
    covers_last_home: Nibble  # of its rank, while another top piece could use it
    covers_parent: Nibble  # of another top piece


_RANGES = {"length": 6, "below": 6, "count": 6, "face_down": 5, "unseen": RUNS, "unseen_in_suit": 2, "suits": 4}
_RANGES |= {"suit_showing": RUN, "suit_reachable": RUN, "joined": RUN}


def _divisors(record: type) -> NDArray[np.float32]:
    """What brings each feature to about 1, by the name of its field at any depth."""

    def listed(layout: np.dtype[Any]) -> Iterator[int]:
        for name in layout.names or ():
            yield from listed(layout[name]) if layout[name].names else [_RANGES.get(name, 1)] * layout[name].itemsize

    return np.array(list(listed(dtype_of(record))), np.float32)


DIVISORS = {"piece": _divisors(PieceFeatures), "pair": _divisors(MoveFeatures)}  # by the layer that reads them


class TableFeatures:
    deals_left: Annotated[Vector[float], "f4", DEALS + 1]  # one-hot
    empties: Annotated[Vector[float], "f4", 5]  # more than 0 to 4
    suits: Annotated[Vector[float], "f4", 3]  # one-hot: 1, 2, 4
    completed: Annotated[Vector[float], "f4", RUNS]  # more than 0 to 7
    unseen: Annotated[Vector[float], "f4", KING]  # of each rank / 8
    face_down: Float  # / 22
    all_face_up: Float
    pieces: Float  # / 32
    on_table: Float  # cards / 104
    few_cards: Float  # a lift would leave too few for the next deal


class Summary:
    """What the features of one position's pieces and moves share."""

    beneath: Annotated[Vector[int], "i1", MAX_PIECES]  # the entry of the piece that each lies on, or NO_PIECE
    # For each piece, the empty columns that digging down to it and removing it needs, and those that stay filled.
    needs: Annotated[Vector[int], "i1", MAX_PIECES]
    fills: Annotated[Vector[int], "i1", MAX_PIECES]
    bottom: Annotated[Vector[int], "i1", COLUMNS]  # the entry of each column's lowest piece
    empties: Annotated[int, "i8"]
    tops: Annotated[Vector[int], "i1", _RANK_SLOTS]  # how many top pieces have this low rank
    bases: Annotated[Vector[int], "i1", _RANK_SLOTS]  # and this high one
    unseen: Annotated[Vector[int], "i1", _RANK_SLOTS]
    # Sets of cards, a bit for each code: the pieces' low cards, their high cards, and all their cards.
    lows_on_top: Annotated[int, "i8"]
    lows_reachable: Annotated[int, "i8"]
    lows: Annotated[int, "i8"]
    highs_on_top: Annotated[int, "i8"]
    highs_reachable: Annotated[int, "i8"]
    highs: Annotated[int, "i8"]
    reachable: Annotated[int, "i8"]
    showing: Annotated[int, "i8"]


class _Digger:
    homes: Annotated[Vector[int], "i1", _RANK_SLOTS]  # top cards of each rank in the other columns
    parked: Annotated[Vector[int], "i1", _RANK_SLOTS]  # pieces in empty columns, by the rank of the home that they need


new_summary, _new_digger = local_record(Summary), local_record(_Digger)


@kernel
def _more_than(count: int, out: Vector[Any]) -> None:
    for index in range(len(out)):
        out[index] = count > index


@kernel
def _dig(seen: Pieces, column: int, summary: Summary) -> None:
    """Move a column's pieces off one by one, in thought. A parked piece goes on to a home as soon as there is one."""
    digger, parked, needs = _new_digger(), 0, 0
    for rank in range(_RANK_SLOTS):
        digger.homes[rank], digger.parked[rank] = summary.tops[rank], 0
    digger.homes[seen.pieces[column].low] -= 1
    entry = column
    while entry != NO_PIECE:
        piece = seen.pieces[entry]
        if digger.homes[piece.high + 1] > 0:
            digger.homes[piece.high + 1] -= 1
        else:
            digger.parked[piece.high + 1] += 1
            parked += 1
            needs = max(needs, parked)
        if digger.parked[piece.low]:
            digger.parked[piece.low] -= 1
            parked -= 1
        else:
            digger.homes[piece.low] += 1
        summary.needs[entry], summary.fills[entry] = needs, parked
        entry = int64(summary.beneath[entry])


@kernel
def summarize(seen: Pieces, summary: Summary) -> None:
    summary.empties = 0
    for rank in range(_RANK_SLOTS):
        summary.tops[rank] = summary.bases[rank] = summary.unseen[rank] = 0
    for suit in range(4):
        for rank in range(KING):
            summary.unseen[rank + 1] += seen.unseen[suit, rank]
    for column in range(COLUMNS):
        top = seen.pieces[column]
        summary.beneath[column], summary.bottom[column] = NO_PIECE, column
        summary.empties += top.low == 0
        summary.tops[top.low] += top.low > 0
        summary.bases[top.high] += top.low > 0
    for entry in range(COLUMNS, seen.count):
        column = int64(seen.pieces[entry].column)
        summary.beneath[summary.bottom[column]], summary.beneath[entry] = entry, NO_PIECE
        summary.bottom[column] = entry
    summary.lows_on_top = summary.lows_reachable = summary.lows = summary.reachable = 0
    summary.highs_on_top = summary.highs_reachable = summary.highs = summary.showing = 0
    for column in range(COLUMNS):
        _dig(seen, column, summary)
        entry, needs = column if seen.pieces[column].low else NO_PIECE, 0
        while entry != NO_PIECE:
            piece = seen.pieces[entry]
            low, high = 1 << card_of(piece.low, piece.suit), 1 << card_of(piece.high, piece.suit)
            on_top, reachable = entry == column, needs <= summary.empties
            summary.lows_on_top |= low * on_top
            summary.highs_on_top |= high * on_top
            summary.lows_reachable |= low * reachable
            summary.highs_reachable |= high * reachable
            summary.reachable |= (2 * high - low) * reachable
            summary.lows |= low
            summary.highs |= high
            summary.showing |= 2 * high - low
            entry, needs = int64(summary.beneath[entry]), int64(summary.needs[entry])


@kernel
def _describe_digging(needs: int, fills: int, empties: int, out: Digging) -> None:
    _more_than(needs, out.needs)
    _more_than(fills, out.fills)
    out.possible, out.free = needs <= empties, (needs <= empties) & (fills == 0)


@kernel
def _describe_unseen(seen: Pieces, summary: Summary, rank: int, suit: int, out: Neighbours) -> None:
    out.unseen = summary.unseen[rank]
    out.unseen_in_suit = min(seen.unseen[suit, rank - 1], 2) if 1 <= rank <= KING else 0


@kernel
def describe_piece(seen: Pieces, summary: Summary, entry: int, upper: int, column: int, out: PieceFeatures) -> None:
    """`upper` is the piece that lies on this one, or NO_PIECE. `out` is zeroed."""
    piece, empties, bottom = seen.pieces[entry], summary.empties, summary.bottom[column]
    low, high, suit = int64(piece.low), int64(piece.high), int64(piece.suit)
    _more_than(empties, out.empties)
    out.stock_dealt, out.suits, out.low[low] = seen.deals_left == 0, seen.suits, 1
    if low == 0:
        return
    out.high[max(high, 1) - 1], out.length, out.single = 1, high - low + 1, low == high
    _more_than(piece.above, out.above)
    _more_than(piece.breaks, out.breaks)
    out.below = min(piece.below, 12)
    out.face_down, out.any_face_down = min(piece.face_down, 5), piece.face_down > 0
    under = summary.beneath[entry]
    out.lies_on[int64(piece.face_down > 0) if under == NO_PIECE else 3 - (seen.pieces[under].low == high + 1)] = 1

    if upper == NO_PIECE:
        _describe_digging(0, 0, empties, out.uncover)
    else:
        _describe_digging(summary.needs[upper], summary.fills[upper], empties, out.uncover)
    _describe_digging(summary.needs[bottom], summary.fills[bottom], empties, out.clear)
    out.removable = summary.needs[entry] <= empties
    out.removable_free = (summary.needs[entry] <= empties) & (summary.fills[entry] == 0)

    own_top, homes, guests = seen.pieces[column], out.homes, out.guests
    parent, child = card_of(high + 1, suit), card_of(low - 1, suit)
    _more_than(summary.tops[high + 1] - (own_top.low == high + 1), homes.on_top)
    _more_than(summary.bases[low - 1] - (own_top.high == low - 1), guests.on_top)
    homes.in_suit_on_top, guests.in_suit_on_top = summary.lows_on_top >> parent & 1, summary.highs_on_top >> child & 1
    homes.in_suit_reachable = summary.lows_reachable >> parent & 1
    guests.in_suit_reachable = summary.highs_reachable >> child & 1
    homes.in_suit_showing, guests.in_suit_showing = summary.lows >> parent & 1, summary.highs >> child & 1
    _describe_unseen(seen, summary, high + 1, suit, homes)
    _describe_unseen(seen, summary, low - 1, suit, guests)

    showing = count_bits(summary.showing >> card_of(0, suit) & 0xFFFF)
    out.suit_showing, out.suit_whole = showing, showing == RUN
    out.suit_reachable = count_bits(summary.reachable >> card_of(0, suit) & 0xFFFF)


@kernel
def _describe_left(seen: Pieces, src: int, dst: int, left: Piece, low: int, out: MoveFeatures) -> None:
    """The piece `left`, from the rank `low` up, against the other top pieces once the move is made."""
    moved = seen.pieces[src]
    home = parent = guest = child = False
    for column in range(COLUMNS):
        top = moved if column == dst else seen.pieces[column]
        is_home = (column != src) & (top.low == left.high + 1)
        is_guest = (column != src) & (column != dst) & (top.low > 0) & (top.high + 1 == low)
        in_suit = top.suit == left.suit
        home, parent = home | is_home, parent | (is_home & in_suit)
        guest, child = guest | is_guest, child | (is_guest & in_suit)
    out.left_has_home, out.left_has_parent, out.left_has_guest, out.left_has_child = home, parent, guest, child


@kernel
def describe_move(seen: Pieces, summary: Summary, src: int, dst: int, part: int, out: MoveFeatures) -> None:
    """A move of `part` cards, or with -1 of as many as the target takes. A test holds the count to the kernel's."""
    source, target = seen.pieces[src], seen.pieces[dst]
    length, to_empty, under = source.high - source.low + 1, target.low == 0, summary.beneath[src]
    count = part if part > 0 else length if to_empty else target.low - source.low
    whole, in_suit = count == length, (target.suit == source.suit) & (not to_empty)
    joined = count + in_suit * (target.high - target.low + 1)
    out.in_suit, out.whole, out.merges, out.lengthens = in_suit, whole, in_suit & whole, joined > length
    out.count, out.joined, out.completes = count, joined, joined == RUN
    out.to_empty, out.takes_last_empty = to_empty, to_empty & (summary.empties == 1)
    out.king_to_empty = to_empty & whole & (source.high == KING)
    if not whole:
        out.reversible = 1
        _describe_left(seen, src, dst, source, source.low + count, out)
    elif under != NO_PIECE:
        out.reversible = seen.pieces[under].low == source.high + 1
        _describe_left(seen, src, dst, seen.pieces[under], int64(seen.pieces[under].low), out)
    elif source.face_down:
        out.reveals = 1
    else:
        out.reversible, out.empties_source, out.between_empties = 1, not to_empty, to_empty
    if not to_empty:
        out.covers_last_home = (summary.tops[target.low] == 1) & (summary.bases[target.low - 1] > whole)
        out.covers_parent = (summary.highs_on_top >> card_of(target.low - 1, target.suit) & 1) & (not in_suit)


@kernel
def describe_table(seen: Pieces, summary: Summary, out: TableFeatures) -> None:
    face_down, on_table = 0, PACK - RUN * seen.completed - COLUMNS * seen.deals_left
    for column in range(COLUMNS):
        face_down += seen.pieces[column].face_down
    out.deals_left[seen.deals_left] = out.suits[seen.suits // 2] = 1.0
    _more_than(summary.empties, out.empties)
    _more_than(seen.completed, out.completed)
    for rank in range(KING):
        out.unseen[rank] = summary.unseen[rank + 1] * (1 / RUNS)
    out.face_down, out.all_face_up = face_down * (1 / 22), face_down == 0
    out.pieces, out.on_table = (seen.count - summary.empties) * (1 / 32), on_table * (1 / PACK)
    out.few_cards = (seen.deals_left > 0) & (on_table < RUN + COLUMNS)
