"""A position's accumulator: refreshed from its ten cached columns, or updated from the two that a move changed.

Each distinct column that a search meets is cached once, with its share of the accumulator. A position is then ten
column ids, and its hash is the sum of its columns' hashes, so their order makes no difference. A *sequence* is face-up
cards that descend by one rank, in any suits.

The kernel's `column_hash` is a Zobrist hash, which takes a step for each card moved. The hash here is a polynomial of
the cards, so `key_after` is one multiplication, which saves 5% of a game's time. A test holds this hash to `View.key`.
"""

from typing import Annotated, Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.nnue.features import (
    ACCUMULATOR_SIZE,
    accumulate_column,
    accumulate_runs,
    accumulate_unseen,
    lifted_runs,
)
from spider_agents.planner.nnue.network import Network, NetworkOutputs, as_accumulator, forward
from spider_agents.planner.nnue.simd import CACHE_LINE, add, aligned, exchange
from spider_gym.core._numba.jit import int64, kernel, noinline, uint64
from spider_gym.core._numba.records import Vector, dtype_of, local_record, record_view
from spider_gym.core._numba.simd import LANES, copy_lanes
from spider_gym.core.deals import STRIDE, mix
from spider_gym.core.rules import move_cards, resolve
from spider_gym.core.state import COLUMNS, PACK, RUN, STATE, State, as_state, rank_of

_MAX_CACHED = 2**16
ColumnIds: TypeAlias = Vector[int]  # a position: ten indices into the cache
_POWERS: Vector[int] = np.array([pow(int(STRIDE), count, 2**64) for count in range(RUN + 1)], np.uint64)
_LAST_SLOT = uint64(2 * _MAX_CACHED - 1)
_KEPT_COLUMNS = 256  # from one position to the next; more would not stay in the processor's cache
_TILE = 256  # sums that stay in registers


class CachedColumn:
    accumulator: Annotated[Vector[int], "i2", ACCUMULATOR_SIZE]
    key: Annotated[int, "u8"]  # the hash that it is found by: that of its cards before any flip or lift
    position_part: Annotated[int, "u8"]  # of a position's hash
    bucket_part: Annotated[int, "u8"]  # of a position's novelty bucket: a hash of what lies under the top sequence
    under_joins: Annotated[int, "u8"]  # a bit for each card of the top sequence that has another suit on it
    handcrafted: Annotated[float, "f4"]
    slot: Annotated[int, "u4"]
    lifted: Annotated[int, "u2"]  # the runs that lifted off it as it was made, as `lifted_runs` counts them
    piece_ends: Annotated[int, "u2"]  # bit n: the top n cards are whole pieces of the top sequence
    progressed: Annotated[int, "u1"]  # whether it flipped or lifted
    height: Annotated[int, "u1"]
    hidden: Annotated[int, "u1"]
    sequence: Annotated[int, "u1"]  # the top sequence's length
    top: Annotated[int, "u1"]  # card, or 0
    pieces: Annotated[Vector[int], "u1", LANES]  # how many its top 0, 1, 2, ... cards make
    without: Annotated[Vector[int], "u8", RUN + 1]  # its hash without those cards
    cards: Annotated[Vector[int], "u1", PACK + LANES]


class _Index:
    count: Annotated[int, "i8"]
    scratch: Annotated[Vector[int], "u1", STATE.itemsize]  # a State, in whose first column a new one is made
    slots: Annotated[Vector[int], "u2", 2 * _MAX_CACHED]  # open addressing; 0 is a free slot, and no column's id


def _in_whole_cache_lines(layout: np.dtype[Any]) -> np.dtype[Any]:
    fields = [(name, layout[name]) for name in layout.names or ()]
    return np.dtype([*fields, ("padding", "u1", -layout.itemsize % CACHE_LINE)], align=True)


_CACHED_COLUMN, _as_index = _in_whole_cache_lines(dtype_of(CachedColumn)), record_view(_Index)


class ColumnCache(NamedTuple):
    """The columns met so far. They hold accumulators, so a cache serves one network."""

    columns: Vector[CachedColumn]
    index_bytes: NDArray[np.uint8]

    @classmethod
    def of(cls, capacity: int) -> Self:
        return cls(aligned(min(capacity, _MAX_CACHED), _CACHED_COLUMN), np.zeros(dtype_of(_Index).itemsize, np.uint8))


class AccumulatorState:
    """An int16 accumulator, with the two other sums that the network reads."""

    accumulator: Annotated[Vector[int], "i2", ACCUMULATOR_SIZE]
    handcrafted: Annotated[float, "f8"]
    empties: Annotated[int, "i8"]


class _Tile:
    sums: Annotated[Vector[int], "i2", _TILE]


class _Position:
    ids: Annotated[ColumnIds, "u2", COLUMNS]


new_accumulator_state = local_record(AccumulatorState, CACHE_LINE)
new_position, _new_tile = local_record(_Position), local_record(_Tile, CACHE_LINE)


@kernel
def count_cached(cache: ColumnCache) -> int:
    return _as_index(cache.index_bytes).count


@kernel
def clear(cache: ColumnCache) -> None:
    index = _as_index(cache.index_bytes)
    for column_id in range(1, index.count + 1):
        index.slots[cache.columns[column_id].slot] = 0
    index.count = 0


@kernel
def _hash(state: State, place: int, height: int) -> int:
    value = mix(uint64(state.hidden[place]) + STRIDE)
    for at in range(int64(state.hidden[place]), height):
        value = value * STRIDE + uint64(state.cards[place, uint64(at)]) + uint64(1)
    return value


@kernel
def key_after(column: CachedColumn, leaving: int, other: CachedColumn, arriving: int) -> int:
    """A column's key once its top `leaving` cards have made way for the top `arriving` cards of another."""
    rest = column.without[uint64(leaving)] - other.without[uint64(arriving)]
    return rest * _POWERS[uint64(arriving)] + other.without[0]


@kernel
def hashes_of(cache: ColumnCache, ids: ColumnIds) -> tuple[int, int]:
    """The hashes of a position and of its novelty bucket."""
    position = bucket = uint64(0)
    for place in range(COLUMNS):
        column = cache.columns[ids[place]]
        position, bucket = position + column.position_part, bucket + column.bucket_part
    return position, bucket


@kernel
def _probe(columns: Vector[CachedColumn], index: _Index, key: int) -> int:
    """The slot that holds a key, or the free one where it belongs."""
    slot = mix(key) & _LAST_SLOT
    while index.slots[slot] and columns[index.slots[slot]].key != key:
        slot = slot + uint64(1) & _LAST_SLOT
    return slot


@kernel
def _copy_cards(target: Vector[int], source: Vector[int], height: int) -> None:
    for at in range(0, height, LANES):
        copy_lanes(target, at, source, at)


@kernel
def _put(column: CachedColumn, state: State, place: int) -> None:
    state.height[place], state.hidden[place] = column.height, column.hidden
    _copy_cards(state.cards[place], column.cards, int64(column.height))


@kernel
def _describe_sequence(column: CachedColumn, cards: Vector[int], height: int, hidden: int) -> None:
    """Write what the move generator needs to know of the top sequence."""
    length, ends, under_joins = min(height - hidden, 1), 0, 0
    column.pieces[1], column.top = length, cards[uint64(height - 1)] if length else 0
    while length < height - hidden:
        above, card = int64(cards[uint64(height - length)]), int64(cards[uint64(height - 1 - length)])
        if rank_of(card) != rank_of(above) + 1:
            break
        join = int64(card != above + 1)
        column.pieces[uint64(length + 1)] = column.pieces[uint64(length)] + join
        ends, under_joins, length = ends | join << length, under_joins | join << card, length + 1
    column.sequence, column.piece_ends, column.under_joins = length, (ends | 1 << length) & ~1, under_joins


@kernel
def _write_hashes(column: CachedColumn, scratch: State) -> None:
    height, length = int64(column.height), int64(column.sequence)
    value = _hash(scratch, 0, height - length)
    column.bucket_part = mix(value + uint64(height == 0))
    for count in range(length, 0, -1):
        column.without[uint64(count)] = value
        value = value * STRIDE + uint64(scratch.cards[0, uint64(height - count)]) + uint64(1)
    column.without[0], column.position_part = value, mix(value)


@noinline
def _insert(column: CachedColumn, index: _Index, key: int, slot: int, network: Network) -> None:
    """Let the scratch state's first column flip and lift, and store the result."""
    scratch = as_state(index.scratch)
    scratch.completed = 0
    column.key, column.slot, column.progressed = key, slot, resolve(scratch, 0) != 0
    height, hidden = int64(scratch.height[0]), int64(scratch.hidden[0])
    column.lifted, column.height, column.hidden = lifted_runs(scratch), height, hidden
    _copy_cards(column.cards, scratch.cards[0], height)
    _describe_sequence(column, scratch.cards[0], height, hidden)
    _write_hashes(column, scratch)
    for at in range(ACCUMULATOR_SIZE):
        column.accumulator[at] = 0
    column.handcrafted = accumulate_column(scratch, 0, network, as_accumulator(column.accumulator))
    index.count += 1
    index.slots[slot] = index.count


@kernel
def _id_of(cache: ColumnCache, state: State, place: int, network: Network) -> int:
    """The id of one of a state's columns, which is cached if it is new."""
    index, key = _as_index(cache.index_bytes), _hash(state, place, int64(state.height[place]))
    slot = _probe(cache.columns, index, key)
    if index.slots[slot] == 0:
        scratch = as_state(index.scratch)
        scratch.height[0], scratch.hidden[0] = state.height[place], state.hidden[place]
        _copy_cards(scratch.cards[0], state.cards[place], int64(state.height[place]))
        _insert(cache.columns[index.count + 1], index, key, slot, network)
    return index.slots[slot]


@kernel
def id_after(
    cache: ColumnCache, column: CachedColumn, leaving: int, other: CachedColumn, arriving: int, network: Network
) -> int:
    """The id of the column that `key_after` describes, which is cached if it is new."""
    index, key = _as_index(cache.index_bytes), key_after(column, leaving, other, arriving)
    slot = _probe(cache.columns, index, key)
    if index.slots[slot] == 0:
        scratch = as_state(index.scratch)
        _put(column, scratch, 0)
        _put(other, scratch, 1)
        scratch.height[0] -= leaving
        move_cards(scratch, 1, 0, arriving)
        _insert(cache.columns[index.count + 1], index, key, slot, network)
    return index.slots[slot]


@noinline
def load_position(state: State, network: Network, cache: ColumnCache, ids: ColumnIds, unseen: AccumulatorState) -> None:
    """Write a state's columns to `ids`, and its unseen cards to a zeroed accumulator. Earlier ids may go stale."""
    if count_cached(cache) > _KEPT_COLUMNS:
        clear(cache)
    for place in range(COLUMNS):
        ids[place] = _id_of(cache, state, place, network)
    unseen.handcrafted = accumulate_unseen(state, network, as_accumulator(unseen.accumulator))


@noinline
def refresh(
    target: AccumulatorState,
    root: State,
    network: Network,
    columns: Vector[CachedColumn],
    ids: ColumnIds,
    lifted: int,
    unseen: AccumulatorState,
) -> None:
    """Sum the accumulator of a position that shows no card that `root` does not."""
    for start in range(0, ACCUMULATOR_SIZE, _TILE):
        tile = _new_tile().sums
        add(_TILE, tile, unseen.accumulator[start:])
        for place in range(COLUMNS):
            add(_TILE, tile, columns[ids[place]].accumulator[start:])
        for at in range(_TILE):
            target.accumulator[uint64(start + at)] = tile[at]
    accumulate_runs(root, lifted, network, as_accumulator(target.accumulator))
    target.empties, target.handcrafted = 0, unseen.handcrafted
    for place in range(COLUMNS):
        target.empties += columns[ids[place]].height == 0
        target.handcrafted += columns[ids[place]].handcrafted


@kernel
def update(
    after: AccumulatorState,
    before: AccumulatorState,
    src: CachedColumn,
    dst: CachedColumn,
    new_src: CachedColumn,
    new_dst: CachedColumn,
) -> None:
    """The incremental update, for a move that lifts no run."""
    exchange(
        ACCUMULATOR_SIZE,
        after.accumulator,
        before.accumulator,
        src.accumulator,
        dst.accumulator,
        new_src.accumulator,
        new_dst.accumulator,
    )
    after.empties = before.empties + (new_src.height == 0) - (dst.height == 0)
    kept = before.handcrafted - src.handcrafted - dst.handcrafted
    after.handcrafted = kept + new_src.handcrafted + new_dst.handcrafted


@noinline
def propagate(root: State, network: Network, position: AccumulatorState) -> NetworkOutputs:
    return forward(root, network, as_accumulator(position.accumulator), position.empties, position.handcrafted)


@noinline
def outputs_of(state: State, network: Network, cache: ColumnCache) -> NetworkOutputs:
    """The network's outputs for a concealed state, from scratch."""
    ids, unseen, position = new_position().ids, new_accumulator_state(), new_accumulator_state()
    load_position(state, network, cache, ids, unseen)
    refresh(position, state, network, cache.columns, ids, lifted_runs(state), unseen)
    return propagate(state, network, position)
