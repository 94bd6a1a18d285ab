"""The relational network's inputs: numbers from 0 to 1 about each piece, each move and the table.

A *home* for a piece is a top card one rank above its base, and a *guest* is a top piece that it would be a home for.
Its *parent* and its *child* are a home and a guest of its own suit, on top or buried.

No input names a suit or a column. Stored weights go by the order of these fields, so other inputs need another
architecture's name.
"""

from typing import Annotated, TypeAlias

from spider_gym.core._numba.jit import int64, kernel
from spider_gym.core._numba.records import Vector, dtype_of, local_record
from spider_gym.core._numba.simd import count_bits
from spider_gym.core.observations import MAX_PIECES, Piece, Pieces
from spider_gym.core.state import COLUMNS, DEALS, KING, PACK, RUN, RUNS, card_of

Float: TypeAlias = Annotated[float, "f4"]
NO_PIECE = -1
_RANK_SLOTS = 16  # Rank 0 stands under an ace and rank 14 over a king. No piece has either.


class Digging:
    """What it takes to move some top pieces off a column, each to a home or else to an empty column."""

    needs: Annotated[Vector[float], "f4", 3]  # more than 0, 1, 2 empty columns at once
    fills: Annotated[Vector[float], "f4", 2]  # more than 0, 1 of them stay filled
    possible: Float  # the table has that many
    free: Float  # it has, and none stays filled


class Neighbours:
    """The pieces that fit on one side of a piece: its homes, or its guests."""

    on_top: Annotated[Vector[float], "f4", 2]  # more than 0, 1
    in_suit_on_top: Float
    in_suit_reachable: Float  # digging can uncover one
    in_suit_showing: Float
    unseen: Float  # cards of that rank / 8
    unseen_in_suit: Float  # / 2


DIGGING, NEIGHBOURS = dtype_of(Digging), dtype_of(Neighbours)


class PieceFeatures:
    low: Annotated[Vector[float], "f4", KING + 1]  # one-hot; the first marks an empty column
    high: Annotated[Vector[float], "f4", KING]
    length: Float  # / 6
    single: Float
    above: Annotated[Vector[float], "f4", 3]  # more than 0, 1, 2 pieces lie on it
    breaks: Annotated[Vector[float], "f4", 2]
    below: Float  # / 6
    lies_on: Annotated[Vector[float], "f4", 4]  # one-hot: nothing, a face-down card, the next rank, another rank
    face_down: Float  # / 5
    any_face_down: Float
    uncover: Annotated[Digging, DIGGING]  # the pieces above it
    clear: Annotated[Digging, DIGGING]  # all of the column's pieces
    removable: Float  # the pieces above it, and itself
    removable_free: Float
    homes: Annotated[Neighbours, NEIGHBOURS]
    guests: Annotated[Neighbours, NEIGHBOURS]
    suit_showing: Float  # ranks of its suit that are face up / 13
    suit_whole: Float  # all 13 are
    suit_reachable: Float  # ranks of its suit that digging can uncover / 13
    empties: Annotated[Vector[float], "f4", 2]
    stock_dealt: Float
    suits: Float  # / 4


class MoveFeatures:
    in_suit: Float
    whole: Float  # the whole piece moves
    merges: Float  # both
    lengthens: Float  # the cards end in a longer piece than they left
    count: Float  # / 6
    joined: Float  # the length of the piece that they end in / 13
    completes: Float
    to_empty: Float
    takes_last_empty: Float
    king_to_empty: Float
    empties_source: Float
    between_empties: Float  # a whole column goes to an empty one, which changes nothing
    reveals: Float
    reversible: Float
    # The piece that is left on top of the source, after the move.
    left_has_home: Float
    left_has_parent: Float
    left_has_guest: Float
    left_has_child: Float
    # The target's top card, which the move covers.
    covers_last_home: Float  # of its rank, while another top piece could use it
    covers_parent: Float  # of another top piece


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
def _more_than(count: int, out: Vector[float]) -> None:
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
    out.unseen = summary.unseen[rank] * (1 / RUNS)
    out.unseen_in_suit = min(seen.unseen[suit, rank - 1], 2) * 0.5 if 1 <= rank <= KING else 0.0


@kernel
def describe_piece(seen: Pieces, summary: Summary, entry: int, upper: int, column: int, out: PieceFeatures) -> None:
    """`upper` is the piece that lies on this one, or NO_PIECE. `out` is zeroed."""
    piece, empties, bottom = seen.pieces[entry], summary.empties, summary.bottom[column]
    low, high, suit = int64(piece.low), int64(piece.high), int64(piece.suit)
    _more_than(empties, out.empties)
    out.stock_dealt, out.suits, out.low[low] = seen.deals_left == 0, seen.suits * 0.25, 1.0
    if low == 0:
        return
    out.high[max(high, 1) - 1], out.length, out.single = 1.0, (high - low + 1) * (1 / 6), low == high
    _more_than(piece.above, out.above)
    _more_than(piece.breaks, out.breaks)
    out.below = min(piece.below, 12) * (1 / 6)
    out.face_down, out.any_face_down = min(piece.face_down, 5) * 0.2, piece.face_down > 0
    under = summary.beneath[entry]
    out.lies_on[int64(piece.face_down > 0) if under == NO_PIECE else 3 - (seen.pieces[under].low == high + 1)] = 1.0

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
    out.suit_showing, out.suit_whole = showing * (1 / RUN), showing == RUN
    out.suit_reachable = count_bits(summary.reachable >> card_of(0, suit) & 0xFFFF) * (1 / RUN)


@kernel
def _describe_left(seen: Pieces, src: int, dst: int, left: Piece, low: int, out: MoveFeatures) -> None:
    """The piece `left`, from the rank `low` up, against the other top pieces once the move is made."""
    moved = seen.pieces[src]
    for column in range(COLUMNS):
        top = moved if column == dst else seen.pieces[column]
        is_home = (column != src) & (top.low == left.high + 1)
        is_guest = (column != src) & (column != dst) & (top.low > 0) & (top.high + 1 == low)
        out.left_has_home = max(out.left_has_home, 1.0 * is_home)  # Before Numba 0.66, `max` takes no bool.
        out.left_has_parent = max(out.left_has_parent, 1.0 * (is_home & (top.suit == left.suit)))
        out.left_has_guest = max(out.left_has_guest, 1.0 * is_guest)
        out.left_has_child = max(out.left_has_child, 1.0 * (is_guest & (top.suit == left.suit)))


@kernel
def describe_move(seen: Pieces, summary: Summary, src: int, dst: int, part: int, out: MoveFeatures) -> None:
    """A move of `part` cards, or with -1 of as many as the target takes. A test holds the count to the kernel's."""
    source, target = seen.pieces[src], seen.pieces[dst]
    length, to_empty, under = source.high - source.low + 1, target.low == 0, summary.beneath[src]
    count = part if part > 0 else length if to_empty else target.low - source.low
    whole, in_suit = count == length, (target.suit == source.suit) & (not to_empty)
    joined = count + in_suit * (target.high - target.low + 1)
    out.in_suit, out.whole, out.merges, out.lengthens = in_suit, whole, in_suit & whole, joined > length
    out.count, out.joined, out.completes = count * (1 / 6), joined * (1 / RUN), joined == RUN
    out.to_empty, out.takes_last_empty = to_empty, to_empty & (summary.empties == 1)
    out.king_to_empty = to_empty & whole & (source.high == KING)
    if not whole:
        out.reversible = 1.0
        _describe_left(seen, src, dst, source, source.low + count, out)
    elif under != NO_PIECE:
        out.reversible = seen.pieces[under].low == source.high + 1
        _describe_left(seen, src, dst, seen.pieces[under], int64(seen.pieces[under].low), out)
    elif source.face_down:
        out.reveals = 1.0
    else:
        out.reversible, out.empties_source, out.between_empties = 1.0, not to_empty, to_empty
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
