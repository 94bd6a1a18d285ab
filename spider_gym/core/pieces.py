"""The "pieces" observation: all that a player sees, as a list of *pieces*, the maximal face-up same-suit runs."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from spider_gym.core._numba.jit import int64, kernel, uint64
from spider_gym.core._numba.records import Matrix, Vector, dtype_of, local_record, record_view
from spider_gym.core._numba.simd import LANES, lowest_bit
from spider_gym.core.cards import HIGHEST_CARD, KING, card_of, rank_of, suit_of
from spider_gym.core.information_set import count_unseen
from spider_gym.core.rules import run_below
from spider_gym.core.state import COLUMNS, EVERY_COLUMN, PACK, State

MAX_PIECES = PACK + COLUMNS - 1  # A loaded position can hold every card in one column, beside nine empty ones.


class Piece:
    suit: Annotated[int, "i1"]
    low: Annotated[int, "i1"]  # the rank of its top card; 0 where there is no piece
    high: Annotated[int, "i1"]  # the rank of its base
    column: Annotated[int, "i1"]
    above: Annotated[int, "i1"]  # how many pieces lie on it: its depth
    below: Annotated[int, "i1"]  # how many lie under it
    breaks: Annotated[int, "i1"]  # how often the ranks break between it and the top of the column
    face_down: Annotated[int, "i1"]  # the column's face-down cards


PIECE = dtype_of(Piece)


class Pieces:
    # Entry c is the top piece of column c, even an empty one. The buried pieces follow by depth, and then zeros.
    pieces: Annotated[Vector[Piece], PIECE, MAX_PIECES]
    count: Annotated[int, "i1"]  # the entries in use
    deals_left: Annotated[int, "i1"]
    suits: Annotated[int, "i1"]
    completed: Annotated[int, "i1"]
    unseen: Annotated[Matrix[int], "i1", (4, KING)]  # the copies of each card that are face down or in the stock


class _Scan:
    """How far down each column the listing has come."""

    height: Annotated[Vector[int], "u1", LANES]
    latest: Annotated[Vector[int], "u1", LANES]  # the entry of its latest piece
    unseen: Annotated[Vector[int], "i1", HIGHEST_CARD + 1]


PIECES = dtype_of(Pieces)
as_pieces, _new_scan = record_view(Pieces), local_record(_Scan)


@kernel
def _list_piece(state: State, column: int, scan: _Scan, seen: Pieces, entry: int) -> None:
    """List the column's next piece down."""
    piece, height = seen.pieces[entry], int64(scan.height[column])
    top, length = int64(state.cards[column, uint64(height - 1)]), run_below(state, column, height)
    piece.suit, piece.low, piece.high = suit_of(top), rank_of(top), rank_of(top) + length - 1
    piece.column, piece.face_down = column, state.hidden[column]
    if entry >= COLUMNS:
        upper = seen.pieces[scan.latest[column]]
        piece.above, piece.breaks = upper.above + 1, upper.breaks + (upper.high + 1 != piece.low)
    scan.height[column], scan.latest[column] = height - length, entry


@kernel
def write_pieces(state: State, out: NDArray[np.int8]) -> None:
    for index in range(len(out)):
        out[index] = 0
    seen, scan = as_pieces(out), _new_scan()
    unfinished = 0  # a bit for each column that has more pieces
    for column in range(COLUMNS):
        seen.pieces[column].column = scan.latest[column] = column
        scan.height[column] = state.height[column]
        if state.height[column] > state.hidden[column]:
            _list_piece(state, column, scan, seen, column)
        unfinished |= int64(scan.height[column] > state.hidden[column]) << column
    count = COLUMNS
    while unfinished:
        layer = unfinished
        while layer:
            column = lowest_bit(layer)
            _list_piece(state, column, scan, seen, count)
            unfinished &= EVERY_COLUMN ^ int64(scan.height[column] == state.hidden[column]) << column
            layer &= layer - 1
            count += 1
    for entry in range(count):
        piece = seen.pieces[entry]
        piece.below = seen.pieces[scan.latest[piece.column]].above - piece.above
    seen.count, seen.deals_left, seen.suits, seen.completed = count, state.deals_left, state.suits, state.completed
    count_unseen(state, scan.unseen)
    for suit in range(4):
        for rank in range(KING):
            seen.unseen[suit, rank] = scan.unseen[card_of(rank + 1, suit)]
