"""Each distinct column that a search meets is stored once, with its share of the network's sums.

A position is then ten numbers, and its hash is the sum of its columns', so their order makes no difference. A column's
hash is a polynomial of its cards, which gives the hashes after a move without making it.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.nnue.features import SUMS_SIZE, Weights, lifted_runs, link_column
from spider_agents.planner.nnue.network import as_short_sums
from spider_agents.planner.nnue.simd import LINE
from spider_gym.kernel import (
    LANES,
    PACK,
    RUN,
    STATE,
    STRIDE,
    State,
    Vector,
    as_state,
    copy_lanes,
    int64,
    kernel,
    mix,
    move_cards,
    noinline,
    rank_of,
    record_view,
    resolve,
    uint64,
)

_FIELDS = [
    ("sums", "i2", SUMS_SIZE),
    ("key", "u8"),  # the hash that it is found by: that of its cards before any flip or lift
    ("mixed", "u8"),  # its part of a position's hash
    ("base", "u8"),  # a hash of what lies under the top sequence
    ("under_joins", "u8"),  # a bit for each card of the top sequence that has another suit on it
    ("hand", "f4"),
    ("slot", "u4"),
    ("lifted", "u2"),  # the runs that lifted off it as it was made, as `rows.lifted_runs` counts them
    ("ends", "u2"),  # bit n: the top n cards are whole pieces of the top sequence
    ("followed", "u1"),  # whether it flipped or lifted
    ("height", "u1"),
    ("hidden", "u1"),
    ("length", "u1"),  # of the top sequence, which descends in any suits
    ("top", "u1"),  # card, or 0
    ("pieces", "u1", LANES),  # how many its top 0, 1, 2, ... cards make
    ("without", "u8", RUN + 1),  # its hash without those cards
    ("cards", "u1", PACK + LANES),
]
COLUMN = np.dtype([*_FIELDS, ("padding", "u1", -np.dtype(_FIELDS, align=True).itemsize % LINE)], align=True)
MAX_COLUMNS = 2**16
# Column 0 is never used, so that 0 can mark a free slot.
INDEX = np.dtype([("count", "i8"), ("bench", "u1", STATE.itemsize), ("slots", "u2", 2 * MAX_COLUMNS)], align=True)
Columns: TypeAlias = NDArray[np.void]
Column: TypeAlias = Any
Index: TypeAlias = Any
as_index = record_view(INDEX)
_POWERS = np.array([pow(int(STRIDE), count, 2**64) for count in range(RUN + 1)], np.uint64)
_LAST_SLOT = uint64(2 * MAX_COLUMNS - 1)


@kernel
def forget(columns: Columns, index: Index) -> None:
    for number in range(1, index.count + 1):
        index.slots[columns[number].slot] = 0
    index.count = 0


@kernel
def _hash(state: State, column: int, height: int) -> int:
    value = mix(uint64(state.hidden[column]) + STRIDE)
    for at in range(int64(state.hidden[column]), height):
        value = value * STRIDE + uint64(state.cards[column, uint64(at)]) + uint64(1)
    return value


@kernel
def key_after(column: Column, leaving: int, other: Column, arriving: int) -> int:
    """A column's key once its top `leaving` cards have made way for the top `arriving` cards of another."""
    rest = column.without[uint64(leaving)] - other.without[uint64(arriving)]
    return rest * _POWERS[uint64(arriving)] + other.without[0]


@kernel
def _slot_of(columns: Columns, index: Index, key: int) -> int:
    slot = mix(key) & _LAST_SLOT
    while index.slots[slot] and columns[index.slots[slot]].key != key:
        slot = slot + uint64(1) & _LAST_SLOT
    return slot


@kernel
def _copy_cards(target: Vector[int], source: Vector[int], height: int) -> None:
    for at in range(0, height, LANES):
        copy_lanes(target, at, source, at)


@kernel
def put(column: Column, state: State, place: int) -> None:
    state.height[place], state.hidden[place] = column.height, column.hidden
    _copy_cards(state.cards[place], column.cards, int64(column.height))


@noinline
def _store(column: Column, index: Index, key: int, slot: int, weights: Weights) -> None:
    """Let the bench's first column flip and lift, and describe it."""
    bench = as_state(index.bench)
    bench.completed = 0
    column.key, column.slot, column.followed = key, slot, resolve(bench, 0) != 0
    cards, height, hidden = bench.cards[0], int64(bench.height[0]), int64(bench.hidden[0])
    column.lifted, column.height, column.hidden = lifted_runs(bench), height, hidden
    _copy_cards(column.cards, cards, height)
    length, ends, under_joins = min(height - hidden, 1), 0, 0
    column.pieces[1], column.top = length, cards[uint64(height - 1)] if length else 0
    while length < height - hidden:
        above, card = int64(cards[uint64(height - length)]), int64(cards[uint64(height - 1 - length)])
        if rank_of(card) != rank_of(above) + 1:
            break
        join = int64(card != above + 1)
        column.pieces[uint64(length + 1)] = column.pieces[uint64(length)] + join
        ends, under_joins, length = ends | join << length, under_joins | join << card, length + 1
    column.length, column.ends, column.under_joins = length, (ends | 1 << length) & ~1, under_joins
    value = _hash(bench, 0, height - length)
    column.base = mix(value + uint64(height == 0))
    for count in range(length, 0, -1):
        column.without[uint64(count)] = value
        value = value * STRIDE + uint64(cards[uint64(height - count)]) + uint64(1)
    column.without[0], column.mixed = value, mix(value)
    for at in range(SUMS_SIZE):
        column.sums[at] = 0
    column.hand = link_column(bench, 0, weights, as_short_sums(column.sums), False)
    index.count += 1
    index.slots[slot] = index.count


@kernel
def number_of(columns: Columns, index: Index, state: State, place: int, weights: Weights) -> int:
    """Of a table's column."""
    key, bench = _hash(state, place, int64(state.height[place])), as_state(index.bench)
    slot = _slot_of(columns, index, key)
    if index.slots[slot] == 0:
        bench.height[0], bench.hidden[0] = state.height[place], state.hidden[place]
        _copy_cards(bench.cards[0], state.cards[place], int64(state.height[place]))
        _store(columns[index.count + 1], index, key, slot, weights)
    return index.slots[slot]


@kernel
def number_after(
    columns: Columns, index: Index, column: Column, leaving: int, other: Column, arriving: int, weights: Weights
) -> int:
    """Of the column that `key_after` describes."""
    key, bench = key_after(column, leaving, other, arriving), as_state(index.bench)
    slot = _slot_of(columns, index, key)
    if index.slots[slot] == 0:
        put(column, bench, 0)
        put(other, bench, 1)
        bench.height[0] -= leaving
        move_cards(bench, 1, 0, arriving)
        _store(columns[index.count + 1], index, key, slot, weights)
    return index.slots[slot]
