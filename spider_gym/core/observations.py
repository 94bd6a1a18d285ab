"""The observations that the native step writes: their layouts, writers and bounds.

"cards" lists the face-up cards. "pieces" lists the *pieces*, which are the maximal face-up same-suit runs. "features"
is written by features.py. Each has an open form, for `open_cards`, which appends the face-down cards and the stock.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spider_gym.core._numba.jit import int64, kernel, uint64
from spider_gym.core._numba.records import Matrix, Vector, dtype_of, local_record, record_view
from spider_gym.core._numba.simd import LANES, copy_lanes, lowest_bit, spread_bits
from spider_gym.core.features import COLUMN, FEATURES, TABLE_FEATURES, ColumnFeatures, TableFeatures, write_features
from spider_gym.core.information_set import count_unseen
from spider_gym.core.rules import run_below
from spider_gym.core.state import (
    COLUMNS,
    DEALS,
    EVERY_COLUMN,
    HIGHEST_CARD,
    KING,
    PACK,
    RUNS,
    STOCK,
    State,
    card_of,
    rank_of,
    suit_of,
)

MAX_PIECES = PACK + COLUMNS - 1  # A loaded position can hold every card in one column, beside nine empty ones.
# The upper bounds of the fields that hold no card, and of a Piece's fields.
_MAX_COUNTS = {"face_up": PACK, "face_down": PACK, "deals_left": DEALS, "suits": 4, "count": MAX_PIECES}
_MAX_COUNTS |= {"foundations": RUNS, "completed": RUNS, "unseen": RUNS}
_MAX_PIECE = (3, KING, KING, COLUMNS - 1, PACK - 1, PACK - 1, PACK - 1, PACK - 1)


class Cards:
    cards: Annotated[Vector[int], "i1", PACK]  # the face-up cards, column after column, each bottom first; then zeros
    face_up: Annotated[Vector[int], "i1", COLUMNS]
    face_down: Annotated[Vector[int], "i1", COLUMNS]
    deals_left: Annotated[int, "i1"]
    suits: Annotated[int, "i1"]
    foundations: Annotated[Vector[int], "i1", 4]  # the lifted runs of each suit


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


class OpenCards(Cards):
    hidden: Annotated[Vector[int], "i1", PACK]  # packed like `cards`
    stock: Annotated[Vector[int], "i1", STOCK]  # the next card to be dealt first


class OpenPieces(Pieces):
    hidden: Annotated[Vector[int], "i1", PACK]
    stock: Annotated[Vector[int], "i1", STOCK]


class OpenFeatures:
    columns: Annotated[Vector[ColumnFeatures], COLUMN, COLUMNS]
    table: Annotated[TableFeatures, TABLE_FEATURES]
    hidden: Annotated[Matrix[float], "f4", (PACK, 2)]
    stock: Annotated[Matrix[float], "f4", (STOCK, 2)]


class Encoding(NamedTuple):
    layout: np.dtype[Any]
    high: NDArray[Any]  # flat, of the observation's dtype; every low bound is 0
    write: Callable[[State, NDArray[Any]], None]


CARDS, PIECES = dtype_of(Cards), dtype_of(Pieces)
OPEN_CARDS, OPEN_PIECES, OPEN_FEATURES = dtype_of(OpenCards), dtype_of(OpenPieces), dtype_of(OpenFeatures)
_as_cards, as_pieces, _new_scan = record_view(Cards), record_view(Pieces), local_record(_Scan)
_as_open_cards, _as_open_pieces = record_view(OpenCards), record_view(OpenPieces)
_as_open_features = record_view(OpenFeatures)


@kernel
def write_cards(state: State, out: NDArray[np.int8]) -> None:
    # Blocks spill past the cards into the counts, which are therefore written last.
    for at in range(0, PACK, LANES):
        spread_bits(out, at, 0)
    at = 0
    for column in range(COLUMNS):
        start = int64(state.hidden[column])
        count = int64(state.height[column]) - start
        copy_lanes(out, at, state.cards[column], start)
        copied = LANES
        while copied < count:
            copy_lanes(out, at + copied, state.cards[column], start + copied)
            copied += LANES
        at += count
    spread_bits(out, at, 0)
    seen = _as_cards(out)
    for column in range(COLUMNS):
        seen.face_up[column] = state.height[column] - state.hidden[column]
        seen.face_down[column] = state.hidden[column]
    seen.deals_left, seen.suits = state.deals_left, state.suits
    for suit in range(4):
        seen.foundations[suit] = 0
    for run in range(int64(state.completed)):
        seen.foundations[state.foundations[run]] += 1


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
def _write_pieces(state: State, out: NDArray[np.int8]) -> None:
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


@kernel
def _hidden_card(state: State, index: int) -> int:
    """The face-down cards counted column after column, bottom first; 0 past the last."""
    for column in range(COLUMNS):
        if index < state.hidden[column]:
            return int64(state.cards[column, index])
        index -= state.hidden[column]
    return 0


@kernel
def _stock_card(state: State, index: int) -> int:
    index += STOCK - COLUMNS * state.deals_left
    return int64(state.stock[index]) if index < STOCK else 0


@kernel
def _write_unseen(state: State, seen: OpenCards | OpenPieces) -> None:
    for index in range(PACK):
        seen.hidden[index] = _hidden_card(state, index)
    for index in range(STOCK):
        seen.stock[index] = _stock_card(state, index)


@kernel
def _write_open_cards(state: State, out: NDArray[np.int8]) -> None:
    write_cards(state, out)
    _write_unseen(state, _as_open_cards(out))


@kernel
def _write_open_pieces(state: State, out: NDArray[np.int8]) -> None:
    _write_pieces(state, out)
    _write_unseen(state, _as_open_pieces(out))


@kernel
def _write_card(card: int, out: Vector[float]) -> None:
    out[0], out[1] = rank_of(card) / KING, suit_of(card) / 3


@kernel
def _write_open_features(state: State, out: NDArray[np.float32]) -> None:
    write_features(state, out)
    seen = _as_open_features(out)
    for index in range(PACK):
        _write_card(_hidden_card(state, index), seen.hidden[index])
    for index in range(STOCK):
        _write_card(_stock_card(state, index), seen.stock[index])


def _counts(layout: np.dtype[Any], write: Callable[..., None]) -> Encoding:
    high = np.empty(layout.itemsize, np.int8)
    for name in layout.names or ():
        high.view(layout)[name] = _MAX_PIECE if name == "pieces" else _MAX_COUNTS.get(name, HIGHEST_CARD)
    return Encoding(layout, high, write)


def _shares(layout: np.dtype[Any], write: Callable[..., None]) -> Encoding:
    return Encoding(layout, np.ones(layout.itemsize // 4, np.float32), write)


# By name: the fair observation, and the one with `open_cards`.
ENCODINGS = {
    "cards": (_counts(CARDS, write_cards), _counts(OPEN_CARDS, _write_open_cards)),
    "features": (_shares(FEATURES, write_features), _shares(OPEN_FEATURES, _write_open_features)),
    "pieces": (_counts(PIECES, _write_pieces), _counts(OPEN_PIECES, _write_open_pieces)),
}
