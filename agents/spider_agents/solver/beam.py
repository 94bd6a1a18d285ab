"""One level of the solver's beam search. It reads every card, so no agent may call it."""

from typing import Annotated, NamedTuple, TypeAlias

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
    Vector,
    as_state,
    copy_state,
    count_bits,
    dtype_of,
    empty_columns,
    insert,
    int64,
    is_short_of_cards,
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

MAX_DEPTH = 400
BUCKETS = 2**16
EMPTIES_BITS = 3  # of a bucket: how many columns are empty, up to 2
WINNING_COST = -(2**15)


class Costs(NamedTuple):
    """How much work a position still holds. Tuned on validation deals."""

    off_suit: int = 13  # a card on the next rank of another suit
    gap: int = 15  # a card on any other
    blocking: int = 5  # and more if a lower card lies under it
    king: int = 8  # and more for a king
    bottom: int = 10  # a column's lowest card, unless it is a king
    face_down: int = 2
    first_empty: int = -20
    more_empty: int = -12
    move: int = 9  # each move spent; more gives shorter lines, and fewer of them


class BeamNode:
    hash: Annotated[int, "u8"]
    parent: Annotated[int, "i4"]
    cost: Annotated[int, "i2"]
    move: Annotated[int, "i2"]  # that leads here from the parent
    depth: Annotated[int, "i2"]
    bucket: Annotated[int, "u2"]


class _Columns:
    """Each column's share of a position's cost and hash."""

    costs: Annotated[Vector[int], "i8", COLUMNS]
    hashes: Annotated[Vector[int], "u8", COLUMNS]


BEAM_NODE = dtype_of(BeamNode)
BeamNodes: TypeAlias = NDArray[np.void]
_new_columns = local_record(_Columns)


@kernel
def _evaluate_column(state: State, column: int, costs: Costs) -> tuple[int, int]:
    """A column's cost and hash. Which column it is matters only while cards are still to be dealt.

    The hash rides on the cost's loop: the kernel's `column_hash` in its place made `solve` a fifth slower.
    """
    cards, hidden = state.cards[column], int64(state.hidden[column])
    key = uint64(1 + hidden + 256 * (column + 1) * (state.deals_left > 0))
    cost, below, lowest = costs.face_down * hidden, 0, KING
    for height in range(int64(state.height[column])):
        card = int64(cards[uint64(height)])
        rank = rank_of(card)
        if height == 0:
            cost += costs.bottom * (rank != KING)
        else:
            descends = int64(rank_of(below) == rank + 1)
            cost += descends * (below != card + 1) * costs.off_suit
            cost += (1 - descends) * (costs.gap + costs.blocking * (rank > lowest) + costs.king * (rank == KING))
        key = key * STRIDE + uint64(card)
        below, lowest = card, min(lowest, rank)
    return cost, mix(key)


@kernel
def _evaluate(state: State, costs: Costs, columns: _Columns) -> tuple[int, int]:
    """The cost of the cards, and the position's hash."""
    cost, key = 0, uint64(0)
    for column in range(COLUMNS):
        columns.costs[column], columns.hashes[column] = _evaluate_column(state, column, costs)
        cost, key = cost + columns.costs[column], key + columns.hashes[column]
    return cost, key


@kernel
def _reevaluate(state: State, costs: Costs, before: _Columns, cost: int, key: int, move: int) -> tuple[int, int]:
    """`_evaluate` just after a move, from the results before it."""
    src, dst, _ = unpack_move(move)
    for column in (src, dst):
        column_cost, column_key = _evaluate_column(state, column, costs)
        cost, key = cost + column_cost - before.costs[column], key + column_key - before.hashes[column]
    return cost, key


@kernel
def _bucket(state: State, empties: int, by_tops: bool) -> int:
    """The novelty bucket: a short hash of what can never be undone, with the empty columns in its low bits.

    `by_tops` adds the top cards' ranks, in any order. Moving cards to and fro between equal ranks keeps those.
    """
    value = uint64(state.completed)
    for column in range(COLUMNS):
        value = value * uint64(31) + uint64(state.hidden[column])
    for column in range(COLUMNS if by_tops else 0):
        value += mix(uint64(state.rank[column]) + STRIDE)
    return int64(mix(value) % uint64(BUCKETS)) & ~EMPTIES_BITS | min(empties, 2)


@jit_entry
def expand(
    states: StateBytes,
    parents: BeamNodes,
    costs: Costs,
    by_tops: bool,
    filling: bool,
    moves: NDArray[np.int16],
    children: BeamNodes,
) -> tuple[int, int]:
    """List the children of `states`, as many as fit: those of moves from the front, those of deals from the back.

    While `filling`, a move must leave fewer columns empty. Returns where the front ends and the back begins.
    """
    before, dealt, front, back = _new_columns(), _new_columns(), 0, len(children)
    for parent in range(len(states)):
        if front + MAX_MOVES > back:
            break
        state, depth = as_state(states[parent]), parents[parent].depth + 1
        parent_cost, parent_key = _evaluate(state, costs, before)
        max_empties = count_bits(empty_columns(state)) - 1 if filling else COLUMNS
        for index in range(list_moves(state, moves, state.deals_left > 0) if depth <= MAX_DEPTH else 0):
            move = int64(moves[index])
            change = play(state, move)
            empties = count_bits(empty_columns(state))
            if not is_short_of_cards(state) and (move == DEAL or empties <= max_empties):
                if move == DEAL:
                    back -= 1
                    child: BeamNode = children[back]
                    cost, child.hash = _evaluate(state, costs, dealt)
                else:
                    child, front = children[front], front + 1
                    cost, child.hash = _reevaluate(state, costs, before, parent_cost, parent_key, move)
                cost += costs.first_empty * min(empties, 1) + costs.more_empty * min(max(empties - 1, 0), 2)
                child.cost = WINNING_COST if won(state) else cost + costs.move * depth
                child.parent, child.move, child.depth = parent, move, depth
                child.bucket = _bucket(state, empties, by_tops)
            unmake(state, change)
    return front, back


@jit_entry
def select(
    nodes: BeamNodes,
    order: NDArray[np.intp],
    transpositions: Hashes,
    quotas: NDArray[np.int64],
    visits: NDArray[np.int16],
    max_visits: int,
) -> int:
    """Move to the front of `order`, which is best first, the nodes to keep, and return how many.

    The nodes kept are new, within `quotas` for each count of empty columns, and at most `max_visits` to a bucket.
    `quotas` and `visits`, zeros for each bucket, are used up.
    """
    count = 0
    for index in order:
        node: BeamNode = nodes[index]
        empties = node.bucket & EMPTIES_BITS
        if quotas[empties] and visits[node.bucket] < max_visits and insert(transpositions, node.hash):
            quotas[empties] -= 1
            visits[node.bucket] += 1
            order[count] = index
            count += 1
    return count


@jit_entry
def advance(states: StateBytes, children: BeamNodes, results: StateBytes) -> None:
    """The states of `children`, from those of their parents."""
    for index in range(len(children)):
        child: BeamNode = children[index]
        copy_state(as_state(results[index]), as_state(states[child.parent]))
        play(as_state(results[index]), int64(child.move))


@jit_entry
def rebuild(
    start: StateBytes,
    parents: NDArray[np.int32],
    moves: NDArray[np.int16],
    first: int,
    path: NDArray[np.int16],  # [MAX_DEPTH]
    states: StateBytes,
) -> None:
    """The states of a tree's nodes from `first` on. Node 0 is `start`."""
    for index in range(len(states)):
        state, node, depth = as_state(states[index]), first + index, 0
        while node:
            path[depth], node, depth = moves[node], int64(parents[node]), depth + 1
        copy_state(state, as_state(start))
        for step in range(depth - 1, -1, -1):
            play(state, int64(path[step]))
