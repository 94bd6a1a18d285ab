"""What a search is given: its parameters, and its memory.

`search_params` shares a budget between the root search and the chance samples. A `Workspace` is allocated once, and
holds the tree, its priority queue, the transposition table and the column cache.
"""

from typing import Annotated, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.movegen import MAX_MACROS
from spider_agents.planner.nnue.accumulator import ColumnCache, ColumnIds, count_cached
from spider_gym.core._numba.jit import int64, kernel, uint64
from spider_gym.core._numba.records import Vector, dtype_of, local_record, record_view
from spider_gym.core.hashing import Hashes
from spider_gym.core.state import COLUMNS

BUDGETS = {"fast": 2_500, "default": 35_000, "strong": 800_000}
MAX_BUDGET = 4_000_000
MAX_EXTENSION = 4  # A search that has found a line may spend this many times its budget.
MAX_CANDIDATES = 16
# The root budget is multiplied by this factor, by the deals left: after the last deal, search gains tens of times more
# than in the opening. The sample budget uses the same factor, capped at MAX_SAMPLE_SHARE.
STAGE_SHARES, MAX_SAMPLE_SHARE = (4.0, 2.5, 1.5, 1.0, 0.4, 0.4), 2
_MAX_TREE = 1_200_000  # positions
_GIVE_UP_AFTER, _GIVE_UP_BUDGETS = 20_000, 24  # positions, and so many budgets more
WIN_WEIGHT = 0.5
_SAMPLES_A_CANDIDATE = 26  # two rounds through the ranks, on average
_MIN_SAMPLE_BUDGET = 100

MAX_DEPTH = 120  # macro moves
MAX_LINE_LENGTH = MAX_DEPTH + COLUMNS + 1  # with a deal, and the moves that fill the columns for it
_MAX_PATH_NODES = 100_000
SLACK = 2 * MAX_MACROS  # spare nodes or columns, so that a node always gets all of its children


class SearchParams:
    """Costs are in utility, of which a card revealed or a link in suit is about 0.03."""

    budget: Annotated[int, "i8"]  # positions for the root search to evaluate
    move_cost: Annotated[float, "f8"]
    move_cost_per_logit: Annotated[float, "f8"]  # about so much is added for each unit of the root's logit
    deal_cost: Annotated[float, "f8"]  # how much better than the best reveal a deal must look
    win_weight: Annotated[float, "f8"]  # the win output's share of the utility; the value has the rest
    candidates: Annotated[int, "i8"]  # lines that enter successive halving
    sample_budget: Annotated[int, "i8"]  # of the search from each chance sample
    macro_moves: Annotated[int, "i8"]  # 0 leaves the plain moves alone
    # `begin_decision` sets the rest.
    moves_per_point: Annotated[float, "f8"]  # the later moves that a point of the handcrafted evaluation saves
    max_win_output: Annotated[float, "f8"]  # A higher one adds no utility.
    min_share: Annotated[float, "f8"]  # the least share of the budget that a search gets, however sure of a win


PARAMS = dtype_of(SearchParams)
ParamsBytes: TypeAlias = NDArray[np.uint8]  # one SearchParams, as Python holds it
as_params, new_params = record_view(SearchParams), local_record(SearchParams)
_DEFAULTS = {
    "move_cost": 0.002,
    "move_cost_per_logit": 0.004,
    "deal_cost": 0.1,
    "win_weight": WIN_WEIGHT,
    "macro_moves": True,
    "max_win_output": np.inf,
    "min_share": 1,
}


def search_params(budget: int, **changes: float) -> ParamsBytes:
    """Past some thousands of positions the root search gains less than chance samples do, so they get the rest."""
    root = min(budget, 4000 + budget // 8, _MAX_TREE // MAX_EXTENSION)
    candidates = min(max(round(((budget - root) / 800) ** (1 / 3)), 2), MAX_CANDIDATES)
    sample_budget = (budget - root) // (_SAMPLES_A_CANDIDATE * (candidates - 1))
    if sample_budget < _MIN_SAMPLE_BUDGET or changes.get("candidates") == 1:
        root, candidates, sample_budget = budget, 1, 0
    values = _DEFAULTS | {"budget": root, "candidates": candidates, "sample_budget": sample_budget} | changes
    params = np.zeros(1, PARAMS)
    for name, value in values.items():
        params[name] = value
    return params.view(np.uint8)


def whole_budget(params: ParamsBytes) -> int:
    """About how many positions a decision evaluates, in the root search and from chance samples."""
    given = params.view(PARAMS)[0]
    return int(given["budget"] + _SAMPLES_A_CANDIDATE * (given["candidates"] - 1) * given["sample_budget"])


def tree_capacity(params: ParamsBytes) -> int:
    """The positions that a decision may need. With no leaf among so many, the planner gives up."""
    given = params.view(PARAMS)[0]
    return min(_GIVE_UP_AFTER + _GIVE_UP_BUDGETS * int(max(given["budget"], given["sample_budget"])), _MAX_TREE)


class TreeNode:
    """A position, and the line that leads to it. It is a *leaf* if that line may end here: at a reveal, run or deal."""

    parent: Annotated[int, "i4"]
    macro: Annotated[int, "i4"]  # the move from the parent
    utility: Annotated[float, "f4"]  # of the line that ends here, less its costs; NOT_A_LEAF if none does
    value: Annotated[float, "f4"]  # the network's two outputs
    win_output: Annotated[float, "f4"]
    handcrafted: Annotated[float, "f4"]  # evaluation, in points
    priority: Annotated[float, "f4"]  # before the novelty penalty
    heap_first: Annotated[int, "i4"]  # in its bucket's pairing heap: the first node under it
    heap_next: Annotated[int, "i4"]  # and the next one beside it
    entered_at: Annotated[int, "i4"]  # the bucket's visit count when the node got its QueueEntry
    columns: Annotated[ColumnIds, "u2", COLUMNS]
    lifted: Annotated[int, "u2"]  # as `lifted_runs` counts them
    moves: Annotated[int, "i2"]  # plain moves from the root
    bucket: Annotated[int, "u2"]  # its novelty bucket
    depth: Annotated[int, "u1"]
    dealing: Annotated[int, "u1"]  # whether the line that ends here goes on to a deal


class Bucket:
    best: Annotated[int, "i4"]  # of its nodes that wait for their children, or 0
    visits: Annotated[int, "i4"]


class PathNode:
    """A position in the search for a shorter line."""

    parent: Annotated[int, "i4"]
    move: Annotated[int, "i2"]
    depth: Annotated[int, "i2"]
    bound: Annotated[int, "i2"]  # the fewest moves that can be left


class QueueEntry:
    priority: Annotated[float, "f4"]
    node: Annotated[int, "i4"]


class Workspace(NamedTuple):
    """A search's memory: at most 110 bytes a position, and 160 MB of columns."""

    nodes: Vector[TreeNode]  # the root first
    queue: Vector[QueueEntry]  # a binary heap
    transpositions: Hashes
    buckets: Vector[Bucket]
    cache: ColumnCache
    excluded: Vector[int]  # macro moves that the root may not play
    line: Vector[int]  # the chosen line's macro moves
    path_nodes: Vector[PathNode]

    @classmethod
    def of(cls, params: ParamsBytes, min_capacity: int) -> Self:
        """A search gives up once it has filled the capacity, in positions, and found no leaf."""
        given = params.view(PARAMS)[0]
        size = max(MAX_EXTENSION * int(max(given["budget"], given["sample_budget"])), min_capacity) + SLACK
        return cls.sized(size, size // 2 + 2 * SLACK)

    @classmethod
    def sized(cls, size: int, columns: int) -> Self:
        """For so many nodes and cached columns, each with its SLACK."""
        return cls(
            np.empty(size, dtype_of(TreeNode)),
            np.empty(size, dtype_of(QueueEntry)),
            np.empty(2 << size.bit_length(), np.uint64),
            np.empty(2**16, dtype_of(Bucket)),
            ColumnCache.of(columns),
            np.empty(MAX_MACROS, np.int32),
            np.empty(MAX_LINE_LENGTH, np.int32),
            np.empty(min(size, _MAX_PATH_NODES), dtype_of(PathNode)),
        )


@kernel
def capacity(workspace: Workspace) -> int:
    return len(workspace.nodes) - SLACK


@kernel
def is_cache_full(workspace: Workspace) -> bool:
    """Whether the next node's children might not find room for their columns, which ends a search."""
    return count_cached(workspace.cache) + SLACK >= len(workspace.cache.columns)


@kernel
def cleared_tables(workspace: Workspace, positions: int) -> tuple[Hashes, Vector[Bucket]]:
    """As much of `transpositions` and `buckets` as so many positions need. Each size is a power of two."""
    size = 1
    while size < 2 * positions + MAX_MACROS:
        size *= 2
    transpositions, buckets = workspace.transpositions[:size], workspace.buckets[: size // 4]
    for slot in range(len(transpositions)):
        transpositions[slot] = 0
    for slot in range(len(buckets)):
        buckets[slot].best = buckets[slot].visits = 0
    return transpositions, buckets


@kernel
def push(queue: Vector[QueueEntry], size: int, priority: float, node: int) -> int:
    """Add a node to a binary heap of `size` entries, and return the new size."""
    at = size
    while at and queue[uint64(at - 1 >> 1)].priority < priority:
        queue[uint64(at)], at = queue[uint64(at - 1 >> 1)], at - 1 >> 1
    queue[uint64(at)].priority, queue[uint64(at)].node = priority, node
    return size + 1


@kernel
def pop(queue: Vector[QueueEntry], size: int) -> tuple[float, int]:
    """Remove the best of `size`, and return its priority and its node."""
    best, last, at = (queue[0].priority, int64(queue[0].node)), queue[size - 1], 0
    while 2 * at + 1 < size - 1:
        child = 2 * at + 1
        child += queue[uint64(child + 1)].priority > queue[uint64(child)].priority
        if queue[uint64(child)].priority <= last.priority:
            break
        queue[uint64(at)], at = queue[uint64(child)], child
    queue[at] = last
    return best
