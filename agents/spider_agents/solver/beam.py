"""One level of the solver's beam search. It reads every card, so no agent may call it."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.kernel import (
    COLUMNS,
    DEAL,
    KING,
    MAX_MOVES,
    STRIDE,
    Hashes,
    State,
    StateBytes,
    as_state,
    copy_state,
    count_bits,
    empty_columns,
    insert,
    int64,
    jit_entry,
    kernel,
    list_moves,
    local_record,
    mix,
    play,
    rank_of,
    uint64,
    unmake,
    unpack_move,
    won,
)


class Costs(NamedTuple):
    """How much work a position still holds. Tuned on validation deals."""

    join: int = 13  # a card on the next rank of another suit
    gap: int = 15  # a card on any other
    blocking: int = 5  # and more if a lower card lies under it
    king: int = 8  # and more for a king
    floor: int = 10  # a column's lowest card, unless it is a king
    face_down: int = 2
    first_empty: int = -20
    more_empty: int = -12
    move: int = 9  # each move spent; more gives shorter lines, and fewer of them


JOIN, GAP, BLOCKING, BURIED_KING, FLOOR, FACE_DOWN, FIRST_EMPTY, MORE_EMPTY, MOVE = range(len(Costs._fields))
NODE = np.dtype(
    [("hash", "u8"), ("parent", "i4"), ("cost", "i2"), ("move", "i2"), ("depth", "i2"), ("stage", "u2")], align=True
)
Nodes: TypeAlias = NDArray[np.void]
MAX_LINE_LENGTH = 400
STAGES = 2**14
WON = -(2**15)
_new_work = local_record(np.dtype([("hashes", "u8", COLUMNS), ("costs", "i8", COLUMNS), ("moves", "i2", MAX_MOVES)]))


@kernel
def _weigh(state: State, column: int, costs: NDArray[np.int64]) -> tuple[int, int]:
    """A column's cost and hash. Which column it is matters only while cards are still to be dealt."""
    cards, hidden = state.cards[column], int64(state.hidden[column])
    value = uint64(1 + hidden + 256 * (column + 1) * (state.deals_left > 0))
    cost, below, lowest = costs[FACE_DOWN] * hidden, 0, KING
    for height in range(int64(state.height[column])):
        card = int64(cards[uint64(height)])
        rank = rank_of(card)
        if height == 0:
            cost += costs[FLOOR] * (rank != KING)
        else:
            descends = int64(rank_of(below) == rank + 1)
            cost += descends * (below != card + 1) * costs[JOIN]
            cost += (1 - descends) * (
                costs[GAP] + costs[BLOCKING] * (rank > lowest) + costs[BURIED_KING] * (rank == KING)
            )
        value = value * STRIDE + uint64(card)
        below, lowest = card, min(lowest, rank)
    return cost, mix(value)


@kernel
def _weigh_all(state: State, costs: NDArray[np.int64], work: Any) -> tuple[int, int]:
    cost, total = 0, mix(uint64(state.deals_left) + STRIDE)
    for column in range(COLUMNS):
        work.costs[column], work.hashes[column] = _weigh(state, column, costs)
        cost, total = cost + work.costs[column], total + work.hashes[column]
    return cost, total


@kernel
def _stage(state: State, empties: int) -> int:
    """A short hash of what can never be undone. Its low two bits count the empty columns, up to 2."""
    value = uint64(state.completed)
    for column in range(COLUMNS):
        value = value * uint64(31) + uint64(state.hidden[column])
    return int64(mix(value) % uint64(STAGES)) & ~3 | min(empties, 2)


@jit_entry
def expand(states: StateBytes, parents: Nodes, costs: NDArray[np.int64], children: Nodes) -> tuple[int, int]:
    """List the children of `states`, as far as there is room: those of moves from the front, of deals from the back.

    Returns where the first end and the second begin.
    """
    work, dealt, front, back = _new_work(), _new_work(), 0, len(children)
    for parent in range(len(states)):
        if front + MAX_MOVES > back:
            break
        state, depth = as_state(states[parent]), parents[parent].depth + 1
        before, total = _weigh_all(state, costs, work)
        for index in range(list_moves(state, work.moves, state.deals_left > 0) if depth <= MAX_LINE_LENGTH else 0):
            move = int64(work.moves[index])
            change = play(state, move)
            if move == DEAL:
                back -= 1
                child = children[back]
                cost, child.hash = _weigh_all(state, costs, dealt)
            else:
                child = children[front]
                front += 1
                src, dst, _ = unpack_move(move)
                (src_cost, src_hash), (dst_cost, dst_hash) = _weigh(state, src, costs), _weigh(state, dst, costs)
                cost = before - work.costs[src] - work.costs[dst] + src_cost + dst_cost
                child.hash = total - work.hashes[src] - work.hashes[dst] + src_hash + dst_hash
            empties = count_bits(empty_columns(state))
            cost += costs[FIRST_EMPTY] * min(empties, 1) + costs[MORE_EMPTY] * min(max(empties - 1, 0), 2)
            child.parent, child.move, child.depth, child.stage = parent, move, depth, _stage(state, empties)
            child.cost = WON if won(state) else cost + costs[MOVE] * depth
            unmake(state, change)
    return front, back


@jit_entry
def select(
    nodes: Nodes,
    order: NDArray[np.intp],
    transpositions: Hashes,
    quotas: NDArray[np.int64],
    taken: NDArray[np.int32],
    most: int,
) -> int:
    """Move to the front of `order`, which is best first, the nodes to keep, and return how many.

    Those are new ones, within `quotas` for each count of empty columns, and at `most` so many of a stage. `quotas` and
    `taken`, zeros for each stage, are used up.
    """
    count = 0
    for index in order:
        node = nodes[index]
        if quotas[node.stage & 3] and taken[node.stage] < most and insert(transpositions, node.hash):
            quotas[node.stage & 3] -= 1
            taken[node.stage] += 1
            order[count] = index
            count += 1
    return count


@jit_entry
def play_out(states: StateBytes, children: Nodes, results: StateBytes) -> None:
    for index in range(len(children)):
        copy_state(as_state(results[index]), as_state(states[children[index].parent]))
        play(as_state(results[index]), int64(children[index].move))


@jit_entry
def rebuild(
    start: StateBytes, parents: NDArray[np.int32], moves: NDArray[np.int16], first: int, states: StateBytes
) -> None:
    """The tables of a tree's nodes from `first` on. Node 0 is `start`."""
    path = _new_work().moves
    for index in range(len(states)):
        state, node, depth = as_state(states[index]), first + index, 0
        while node:
            path[depth], node, depth = moves[node], int64(parents[node]), depth + 1
        copy_state(state, as_state(start))
        for step in range(depth - 1, -1, -1):
            play(state, int64(path[step]))
