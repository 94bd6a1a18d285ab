"""A shorter way to the end of a line, by weighted A* over plain moves.

A *joint* is a face-up card and what it lies on. A move changes one joint, so the joints that the goal lacks are a lower
bound on the moves to it. The goal is the line's last position before its flips and lifts, in any order of the columns.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.workspace import PathNode, Workspace, capacity, cleared_tables, pop, push
from spider_gym.kernel import (
    COLUMNS,
    DEAL,
    HIGHEST_CARD,
    MAX_MOVES,
    PACK,
    Matrix,
    State,
    Vector,
    can_deal,
    copy_state,
    hash_after,
    insert,
    int64,
    is_progress,
    kernel,
    list_moves,
    local_record,
    move_cards,
    new_hashes,
    new_state,
    noinline,
    play,
    position_hash,
    unpack_move,
)

_HEURISTIC_WEIGHT = 3.0
_MAX_LENGTH = 256


class _Scratch:
    # By what is below and the card: how many more such joints the position in hand has than the goal.
    surplus: Annotated[Matrix[int], "i1", (HIGHEST_CARD + PACK + 2, HIGHEST_CARD + 1)]
    legal: Annotated[NDArray[np.int16], "i2", MAX_MOVES]
    path: Annotated[Vector[int], "i4", _MAX_LENGTH]


_new_scratch = local_record(_Scratch)


@kernel
def _below(state: State, column: int, height: int) -> int:
    """What lies under that height: a card, or past the cards' codes the number of face-down ones."""
    return int64(state.cards[column, height - 1]) if height > state.hidden[column] else HIGHEST_CARD + 1 + height


@noinline
def _count_joints(state: State, scratch: _Scratch, sign: int) -> int:
    """Add the joints to the surplus, or take them away. Returns how many of them leave it above 0."""
    above = 0
    for column in range(COLUMNS):
        for height in range(int64(state.hidden[column]), int64(state.height[column])):
            below, card = _below(state, column, height), state.cards[column, height]
            scratch.surplus[below, card] += sign
            above += scratch.surplus[below, card] > 0
    return above


@kernel
def _bound_after(state: State, scratch: _Scratch, bound: int, move: int) -> int:
    src, dst, count = unpack_move(move)
    left = int64(state.height[src]) - count
    card, old, new = state.cards[src, left], _below(state, src, left), _below(state, dst, int64(state.height[dst]))
    return bound if old == new else bound - (scratch.surplus[old, card] > 0) + (scratch.surplus[new, card] >= 0)


@kernel
def _write_path(nodes: Vector[PathNode], node_id: int, path: Vector[int]) -> None:
    while node_id:
        node = nodes[node_id]
        path[node.depth - 1], node_id = node.move, int64(node.parent)


@noinline
def _follow(root: State, path: Vector[int], state: State) -> bool:
    """Play a path from the root into `state`. False if it turns a card or lifts a run."""
    copy_state(state, root)
    for move in path:  # noqa: SIM110 (Numba has no generators)
        if is_progress(play(state, int64(move))):
            return False
    return True


@noinline
def _search(root: State, goal: State, workspace: Workspace, limit: int, moves: Vector[int]) -> int:
    """Write over `moves` the shortest way to the goal among `limit` positions, and return its length."""
    nodes, queue, length = workspace.path_nodes, workspace.queue, len(moves)
    scratch, state, columns = _new_scratch(), new_state(), new_hashes().columns
    _count_joints(goal, scratch, int64(-1))
    nodes[0].depth, nodes[0].bound = 0, _count_joints(root, scratch, int64(1))
    if nodes[0].bound >= length:
        return length
    _count_joints(root, scratch, int64(-1))
    transpositions, goal_hash = cleared_tables(workspace, limit)[0], position_hash(goal, columns)
    size, queued = 1, push(queue, 0, 0.0, 0)
    while queued and size + MAX_MOVES < limit:
        parent_id, queued = pop(queue, queued)[1], queued - 1
        depth, bound = int64(nodes[parent_id].depth), int64(nodes[parent_id].bound)
        _write_path(nodes, parent_id, scratch.path[:])
        if depth + bound >= length or not _follow(root, scratch.path[:depth], state):
            continue
        _count_joints(state, scratch, int64(1))
        now = position_hash(state, columns)
        for move in scratch.legal[: list_moves(state, scratch.legal, False) - can_deal(state)]:
            child = nodes[size]
            child.parent, child.move, child.depth = parent_id, move, depth + 1
            child.bound = _bound_after(state, scratch, bound, int64(move))
            if child.depth + child.bound < length:
                after = hash_after(state, now, columns, int64(move))
                if after == goal_hash:
                    length = depth + 1
                    _write_path(nodes, size, moves)
                elif insert(transpositions, after):
                    queued, size = push(queue, queued, -child.depth - _HEURISTIC_WEIGHT * child.bound, size), size + 1
        _count_joints(state, scratch, int64(-1))
    return length


@kernel
def find_shorter(root: State, workspace: Workspace, budget: int, moves: Vector[int], length: int) -> int:
    """Shorten `moves[:length]` with about `budget` positions, and return the new length.

    A line that lifts a run before its end is left as it is.
    """
    dealing, goal = moves[length - 1] == DEAL, new_state()
    count = length - dealing
    if not 2 < count <= _MAX_LENGTH or not _follow(root, moves[: count - 1], goal):
        return length
    src, dst, cards = unpack_move(int64(moves[count - 1]))
    move_cards(goal, src, dst, cards)
    limit = min(budget + MAX_MOVES, capacity(workspace), len(workspace.path_nodes))
    count = _search(root, goal, workspace, limit, moves[:count])
    if dealing:
        moves[count] = DEAL
    return count + dealing
