"""A search's terms and its memory."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.movegen import MAX_STEPS, Steps
from spider_agents.planner.nnue.columns import COLUMN, INDEX, MAX_COLUMNS, Columns
from spider_agents.planner.nnue.simd import aligned
from spider_gym.kernel import COLUMNS, Hashes, StateBytes, int64, kernel, local_record, record_view, uint64

MAX_BUDGETS = 4  # that one search spends, once a line has an end
DEEPEST = 120  # steps in a line
MAX_LINE_LENGTH = DEEPEST + COLUMNS + 1  # with a deal
SLACK = 2 * MAX_STEPS  # nodes or columns: an expansion is never cut short
TERMS = np.dtype(
    [
        ("budget", "i8"),  # positions to value
        ("move_cost", "f8"),  # in value, of which a card revealed or a link in suit is about 0.03
        ("haste", "f8"),  # is added to that for each unit of the logit of the chance to win; less at four suits
        ("deal_cost", "f8"),  # how much better than the best reveal a deal must look
        ("chance_share", "f8"),  # of a position's value; the rest is its worth
        ("rivals", "i8"),  # lines to look ahead from
        ("glance", "i8"),  # the budget of each search that does so
        ("compound", "i8"),  # whether steps may be compound moves
    ]
)
NODE = np.dtype(
    [
        ("parent", "i4"),
        ("step", "i4"),
        ("value", "f4"),  # of the line that ends here, or NONE
        ("worth", "f4"),  # the two outputs that it is made of
        ("chance", "f4"),
        ("columns", "u2", COLUMNS),
        ("lifted", "u2"),  # as `rows.lifted_runs` counts them
        ("moves", "i2"),
        ("kind", "u2"),  # a hash of all that lies under the top sequences
        ("crowd", "u2"),  # the visits to its kind that its priority allows for
        ("depth", "u1"),
        ("dealing", "u1"),  # whether the line that ends here goes on to a deal
    ],
    align=True,
)
WON, NONE = 1e4, -1e18
Terms: TypeAlias = Any
Node: TypeAlias = Any
as_terms, new_terms = record_view(TERMS), local_record(TERMS)


class Room(NamedTuple):
    """At most 90 bytes a position, and 160 MB of columns. The columns hold sums, so it serves one set of weights."""

    nodes: NDArray[np.void]
    queue: NDArray[np.void]  # a binary heap of the nodes to go on from
    transpositions: Hashes
    visits: NDArray[np.uint16]  # by kind
    columns: Columns
    lookup: StateBytes  # one INDEX
    line: Steps

    @classmethod
    def of(cls, terms: StateBytes, least: int) -> "Room":
        """For searches on these terms, which look at `least` positions before they give up."""
        given = terms.view(TERMS)[0]
        size = max(MAX_BUDGETS * int(max(given["budget"], given["glance"])), least) + SLACK
        return cls(
            np.empty(size, NODE),
            np.empty(size, [("priority", "f4"), ("node", "i4")]),
            np.empty(2 << size.bit_length(), np.uint64),
            np.empty(2**16, np.uint16),
            aligned(min(size // 2 + 2 * SLACK, MAX_COLUMNS), COLUMN),
            np.zeros(INDEX.itemsize, np.uint8),
            np.empty(MAX_LINE_LENGTH, np.int32),
        )


@kernel
def most_positions(room: Room) -> int:
    return len(room.nodes) - SLACK


@kernel
def cleared_sets(room: Room, positions: int) -> tuple[Hashes, NDArray[np.uint16]]:
    """As much of `transpositions` and `visits` as so many positions need."""
    size = 1
    while size < 2 * positions + MAX_STEPS:
        size *= 2
    transpositions, visits = room.transpositions[:size], room.visits[: size // 4]
    for slot in range(len(transpositions)):
        transpositions[slot] = 0
    for slot in range(len(visits)):
        visits[slot] = 0
    return transpositions, visits


@kernel
def push(queue: Any, size: int, priority: float, node: int) -> int:
    """Returns the new size."""
    at = size
    while at and queue[uint64(at - 1 >> 1)].priority < priority:
        queue[uint64(at)], at = queue[uint64(at - 1 >> 1)], at - 1 >> 1
    queue[uint64(at)].priority, queue[uint64(at)].node = priority, node
    return size + 1


@kernel
def pop(queue: Any, size: int) -> tuple[float, int]:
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
