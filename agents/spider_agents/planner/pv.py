"""The principal variation: from a leaf to its line of macro moves, and from those to a short line of plain moves.

Three rewrites keep the position at a line's end. `shorten` merges moves, `find_shorter` searches for a shorter way, and
`prefer_leftmost` makes each move one of the compact actions.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.movegen import MAX_MACRO_LENGTH, expand, make_macro
from spider_agents.planner.nnue.accumulator import ColumnCache, outputs_of
from spider_agents.planner.nnue.network import DEAL_NOW, PLAY_ON, Network
from spider_agents.planner.search import NOT_A_LEAF, utility
from spider_agents.planner.workspace import (
    MAX_LINE_LENGTH,
    PathNode,
    SearchParams,
    Workspace,
    capacity,
    cleared_tables,
    pop,
    push,
)
from spider_gym.core._numba.jit import int64, kernel, noinline, uint64
from spider_gym.core._numba.records import Matrix, Vector, local_record
from spider_gym.core._numba.simd import lowest_bit
from spider_gym.core.actions import MAX_MOVES, list_moves
from spider_gym.core.deals import mix
from spider_gym.core.hashing import column_hash, hash_after, insert, new_hashes, position_hash
from spider_gym.core.rules import (
    DEAL_CODE,
    SHOWS_CARDS,
    can_deal,
    empty_columns,
    is_legal,
    is_progress,
    move_cards,
    pack_move,
    play,
    unpack_move,
)
from spider_gym.core.state import COLUMNS, HIGHEST_CARD, PACK, State, copy_state, new_state

MAX_PLAIN_MOVES = MAX_LINE_LENGTH * MAX_MACRO_LENGTH
_HEURISTIC_WEIGHT = 3.0  # of the weighted A*
_MAX_LENGTH = 256  # of a line that it tries to shorten


class _Scratch:
    # By what is below and the card: how many more such joints the position in hand has than the goal.
    surplus: Annotated[Matrix[int], "i1", (HIGHEST_CARD + PACK + 2, HIGHEST_CARD + 1)]
    legal: Annotated[NDArray[np.int16], "i2", MAX_MOVES]
    path: Annotated[Vector[int], "i4", _MAX_LENGTH]


_new_scratch = local_record(_Scratch)


@kernel
def _best_fill(state: State, network: Network, params: SearchParams, cache: ColumnCache) -> int:
    """The plain move to the leftmost empty column that leaves the best position to deal on."""
    trial, dst = new_state(), lowest_bit(empty_columns(state))
    best, best_utility = 0, NOT_A_LEAF
    for src in range(COLUMNS):
        for count in range(1, min(int64(state.movable[src]), int64(state.height[src]) - 1) + 1):
            copy_state(trial, state)
            head = PLAY_ON if make_macro(trial, pack_move(src, dst, count)) else DEAL_NOW
            found = utility(outputs_of(trial, network, cache), params, head)
            if found > best_utility:
                best, best_utility = pack_move(src, dst, count), found
    return best


@noinline
def principal_variation(
    state: State, network: Network, params: SearchParams, workspace: Workspace, leaf: int, line: Vector[int]
) -> int:
    """Write the macro moves from the latest search's root to a leaf, make them in `state`, and return how many.

    Where that line deals, moves that fill the empty columns follow, and DEAL_CODE, which is not played. If one of those
    moves shows a card, the line ends there.
    """
    nodes = workspace.nodes
    length, node_id = int64(nodes[leaf].depth), leaf
    for index in range(length - 1, -1, -1):
        line[index], node_id = nodes[node_id].macro, int64(nodes[node_id].parent)
    for macro in line[:length]:
        make_macro(state, int64(macro))
    if not nodes[leaf].dealing:
        return length
    while empty_columns(state):
        line[length] = _best_fill(state, network, params, workspace.cache)
        length += 1
        if make_macro(state, int64(line[length - 1])):
            return length
    line[length] = DEAL_CODE
    return length + 1


@kernel
def expand_line(root: State, line: Vector[int], moves: Vector[int]) -> int:
    """Write a line's plain moves, up to the first that shows a card, and return how many."""
    state, scratch, length = new_state(), new_state(), int64(0)
    copy_state(state, root)
    for macro in line:
        if macro == DEAL_CODE:
            moves[length] = DEAL_CODE
            length += 1
        else:
            copy_state(scratch, state)
            length = expand(scratch, int64(macro), moves, length)
            make_macro(state, int64(macro))
    # A macro move may show a card before it is finished. That is the time to search again.
    copy_state(state, root)
    for index in range(length):
        if play(state, int64(moves[index])) & SHOWS_CARDS:
            return index + 1
    return length


@kernel
def _ordered_hash(state: State) -> int:
    """A hash that depends on the order of the columns, since the rest of a line names them."""
    total = uint64(0)
    for column in range(COLUMNS):
        total = mix(total + column_hash(state, column))
    return total


@kernel
def _play_until_moved_again(state: State, moves: Vector[int], first: int, length: int) -> int:
    """Play from `moves[first]` through the move that takes the same cards on, and return that one's index, or -1."""
    _, via, count = unpack_move(int64(moves[first]))
    play(state, int64(moves[first]))
    height = state.height[via]
    for index in range(first + 1, length):
        move = int64(moves[index])
        if move == DEAL_CODE:
            break
        src, _, moved = unpack_move(move)
        takes_them = src == via and state.height[via] <= height
        play(state, move)
        if takes_them:
            return index if moved == count else -1
    return -1


@noinline
def _reaches(start: State, moves: Vector[int], first: int, last: int, dropped: int, merged: int, goal: int) -> bool:
    """Whether `moves[first : last + 1]`, with one end `dropped` and `merged` for the other, still lead to `goal`."""
    state = new_state()
    copy_state(state, start)
    for index in range(first, last + 1):
        move = merged if index in (first, last) else int64(moves[index])
        src, dst, _ = unpack_move(move)
        if index == dropped or src == dst:
            continue
        if not is_legal(state, move) or (play(state, move) & SHOWS_CARDS != 0 and index < last):
            return False
    return _ordered_hash(state) == goal


@kernel
def _merge(moves: Vector[int], length: int, first: int, last: int, dropped: int, merged: int) -> int:
    """Make the change that `_reaches` tried, and return the new length. Cards that come back need no move at all."""
    (src, dst, _), kept = unpack_move(merged), first
    for index in range(first, length):
        if index != first and index != last:
            moves[kept], kept = moves[index], kept + 1
        elif index != dropped and src != dst:
            moves[kept], kept = merged, kept + 1
    return kept


@noinline
def shorten(root: State, moves: Vector[int], length: int) -> int:
    """Where cards move twice and once, early or late, would do as well, move them once. Returns the new length."""
    start, state, first = new_state(), new_state(), 0
    copy_state(start, root)
    while first < length - 1:
        copy_state(state, start)
        last, dropped, merged = _play_until_moved_again(state, moves, first, length), -1, 0
        if last >= 0:
            (src, _, count), dst = unpack_move(int64(moves[first])), unpack_move(int64(moves[last]))[1]
            merged, goal = pack_move(src, dst, count), _ordered_hash(state)
            for end in (first, last):
                if dropped < 0 and _reaches(start, moves, first, last, end, merged, goal):
                    dropped = end
        if dropped >= 0:
            length, first = _merge(moves, length, first, last, dropped, merged), 0
            copy_state(start, root)
        else:
            play(start, int64(moves[first]))
            first += 1
    return length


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

    This is weighted A* over plain moves. The goal is the line's last position before its flips and lifts, with the
    columns in any order. A *joint* is a face-up card and what it lies on. A move changes one joint, so the number of
    joints that the goal lacks is a lower bound on the moves to it.

    A line that lifts a run before its end is left as it is.
    """
    dealing, goal = moves[length - 1] == DEAL_CODE, new_state()
    count = length - dealing
    if not 2 < count <= _MAX_LENGTH or not _follow(root, moves[: count - 1], goal):
        return length
    src, dst, cards = unpack_move(int64(moves[count - 1]))
    move_cards(goal, src, dst, cards)
    limit = min(budget + MAX_MOVES, capacity(workspace), len(workspace.path_nodes))
    count = _search(root, goal, workspace, limit, moves[:count])
    if dealing:
        moves[count] = DEAL_CODE
    return count + dealing


@kernel
def _swap_columns(moves: Vector[int], one: int, other: int) -> None:
    for index in range(len(moves)):
        src, dst, count = unpack_move(int64(moves[index]))
        src = one + other - src if src in (one, other) else src
        dst = one + other - dst if dst in (one, other) else dst
        moves[index] = pack_move(src, dst, count)


@kernel
def prefer_leftmost(root: State, moves: Vector[int], length: int) -> None:
    """Send part of a run to the leftmost empty column only, as the compact actions do. Later moves follow suit."""
    state, end = new_state(), length - (moves[length - 1] == DEAL_CODE)
    copy_state(state, root)
    for index in range(end):
        src, dst, count = unpack_move(int64(moves[index]))
        if state.height[dst] == 0 and count < state.movable[src]:
            _swap_columns(moves[index:end], lowest_bit(empty_columns(state)), dst)
        play(state, int64(moves[index]))
