"""A position's accumulator: refreshed from its ten cached columns, or updated from the two that a move changed."""

from typing import Annotated

from spider_agents.planner.nnue.columns import CachedColumn, ColumnCache, ColumnIds, clear, count_cached, id_of
from spider_agents.planner.nnue.features import ACCUMULATOR_SIZE, accumulate_runs, accumulate_unseen, lifted_runs
from spider_agents.planner.nnue.network import Network, NetworkOutputs, as_accumulator, forward
from spider_agents.planner.nnue.simd import CACHE_LINE, add, exchange
from spider_gym.kernel import COLUMNS, State, Vector, kernel, local_record, noinline, uint64

_KEPT_COLUMNS = 256  # from one position to the next; more would not stay in the processor's cache
_TILE = 256  # sums that stay in registers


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


@noinline
def load_position(state: State, network: Network, cache: ColumnCache, ids: ColumnIds, unseen: AccumulatorState) -> None:
    """Write a state's columns to `ids`, and its unseen cards to a zeroed accumulator. Earlier ids may go stale."""
    if count_cached(cache) > _KEPT_COLUMNS:
        clear(cache)
    for place in range(COLUMNS):
        ids[place] = id_of(cache, state, place, network)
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
def evaluate(state: State, network: Network, cache: ColumnCache) -> NetworkOutputs:
    """The outputs for a concealed state, from scratch."""
    ids, unseen, position = new_position().ids, new_accumulator_state(), new_accumulator_state()
    load_position(state, network, cache, ids, unseen)
    refresh(position, state, network, cache.columns, ids, lifted_runs(state), unseen)
    return propagate(state, network, position)
