"""A best-first search through the face-up cards, for a line of moves that ends in a reveal, a run or a deal."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from spider_agents.baselines.heuristic.evaluation import COMPLETED, EACH_MOVE, FIRST_EMPTY, column_value, mobility
from spider_gym.kernel import (
    DEAL,
    FLIPS_SHIFT,
    MAX_MOVES,
    Hashes,
    State,
    StateBytes,
    Vector,
    as_state,
    can_deal,
    count_bits,
    dtype_of,
    empty_columns,
    hash_after,
    insert,
    int64,
    is_progress,
    is_short_of_cards,
    jit_entry,
    kernel,
    list_moves,
    new_hashes,
    play,
    position_hash,
    record_view,
    unmake,
    unpack_move,
)

MAX_LINE_LENGTH = 60  # well within the environment's patience
_BUDGET = 1000  # nodes for one line
_CAPACITY = 4000  # and before giving up
_NONE = -1  # no node
_EXPANDED = -1e18  # the priority of a node that is not to be expanded, or not again


class _Tree:
    """The nodes, a field at a time. Node 0 is the root."""

    priority: Annotated[Vector[float], "f8", _CAPACITY]
    value: Annotated[Vector[float], "f8", _CAPACITY]  # of the cards, less the moves spent; without mobility
    parent: Annotated[Vector[int], "i2", _CAPACITY]
    move: Annotated[Vector[int], "i2", _CAPACITY]  # that leads here from the parent
    depth: Annotated[Vector[int], "i2", _CAPACITY]
    empties: Annotated[Vector[int], "i2", _CAPACITY]
    size: Annotated[int, "i8"]
    filling: Annotated[bool, "?"]  # The search has turned to filling the empty columns for a deal.
    best_progress: Annotated[int, "i8"]  # of the nodes that end in a reveal or a run
    best_progress_value: Annotated[float, "f8"]  # with mobility
    best_deal: Annotated[int, "i8"]  # of the nodes that allow a deal


_TREE = dtype_of(_Tree)
_as_tree = record_view(_Tree)


def best_line(state_bytes: StateBytes) -> list[int]:
    """The move codes of the best line from a concealed state; none if no line was found."""
    tree, transpositions = np.empty(_TREE.itemsize, np.uint8), np.zeros(2 << _CAPACITY.bit_length(), np.uint64)
    moves, line = np.empty(MAX_MOVES, np.int16), np.empty(MAX_LINE_LENGTH + 1, np.int64)
    codes: list[int] = line[: _look_ahead(state_bytes, tree, transpositions, moves, line)].tolist()
    return codes


@jit_entry
def _look_ahead(
    state_bytes: StateBytes,  # left as it was
    tree_bytes: NDArray[np.uint8],
    transpositions: Hashes,  # an empty set, larger than the tree
    moves: NDArray[np.int16],  # [MAX_MOVES]
    line: NDArray[np.int64],  # [MAX_LINE_LENGTH + 1]
) -> int:
    """Write the best line and return its length.

    A reveal or a run comes before a deal. If the budget's nodes hold none, the search turns to filling the empty
    columns, for as many nodes again. It uses the rest of its capacity only while it has found no line at all.
    """
    state, tree = as_state(state_bytes), _as_tree(tree_bytes)
    _add_root(tree, state, transpositions)
    while not _is_finished(tree):
        if tree.size >= _BUDGET and state.deals_left and not tree.filling:
            _turn_to_filling(tree)
        node = _most_promising(tree)
        if node == _NONE:
            break
        depth = _trace(tree, node, line)
        for index in range(depth):
            play(state, line[index])  # Nothing flips or lifts on the way, so each move is its own change.
        _expand(tree, node, state, transpositions, moves)
        for index in range(depth - 1, -1, -1):
            unmake(state, line[index])
    if tree.best_progress != _NONE:
        return _trace(tree, tree.best_progress, line)
    if tree.best_deal == _NONE:
        return 0
    length = _trace(tree, tree.best_deal, line)
    line[length] = DEAL
    return length + 1


@kernel
def _add_root(tree: _Tree, state: State, transpositions: Hashes) -> None:
    insert(transpositions, position_hash(state, new_hashes().columns))
    tree.priority[0], tree.value[0], tree.depth[0], tree.empties[0] = 0.0, 0.0, 0, count_bits(empty_columns(state))
    tree.size, tree.filling = 1, False
    tree.best_progress, tree.best_progress_value = _NONE, -np.inf
    tree.best_deal = 0 if can_deal(state) else _NONE


@kernel
def _is_finished(tree: _Tree) -> bool:
    return (
        (tree.size >= _BUDGET and tree.best_progress != _NONE)
        or (tree.size >= 2 * _BUDGET and tree.best_deal != _NONE)
        or tree.size + MAX_MOVES > _CAPACITY
    )


@kernel
def _filling_priority(tree: _Tree, node: int) -> float:
    return tree.value[node] - FIRST_EMPTY * tree.empties[node]


@kernel
def _turn_to_filling(tree: _Tree) -> None:
    tree.filling = True
    for node in range(tree.size):
        if tree.priority[node] > _EXPANDED:
            tree.priority[node] = _filling_priority(tree, node)


@kernel
def _most_promising(tree: _Tree) -> int:
    best, highest = _NONE, _EXPANDED
    for node in range(tree.size):
        if tree.priority[node] > highest:
            best, highest = node, tree.priority[node]
    return best


@kernel
def _trace(tree: _Tree, node: int, line: NDArray[np.int64]) -> int:
    """Write the moves from the root to a node, and return how many."""
    length = int64(tree.depth[node])
    for index in range(length - 1, -1, -1):
        line[index], node = tree.move[node], tree.parent[node]
    return length


@kernel
def _expand(tree: _Tree, node: int, state: State, transpositions: Hashes, moves: NDArray[np.int16]) -> None:
    """Add a child for each move from `state`, the node's position, that leads to a new position."""
    tree.priority[node], columns = _EXPANDED, new_hashes().columns
    now = position_hash(state, columns)
    for index in range(list_moves(state, moves, False)):
        move = int64(moves[index])
        if move != DEAL and insert(transpositions, hash_after(state, now, columns, move)):
            value = tree.value[node] + EACH_MOVE - _value_around(state, move)
            change = play(state, move)
            child, tree.size = tree.size, tree.size + 1
            tree.parent[child], tree.move[child], tree.depth[child] = node, move, tree.depth[node] + 1
            tree.value[child] = value + _value_around(state, move)
            _evaluate(tree, child, state, change)
            unmake(state, change)


@kernel
def _value_around(state: State, move: int) -> float:
    """The part of a position's value that a move can change."""
    src, dst, _ = unpack_move(move)
    return column_value(state, src) + column_value(state, dst) + COMPLETED * state.completed


@kernel
def _evaluate(tree: _Tree, node: int, state: State, change: int) -> None:
    """Give a new node its priority, and note it if it ends the best line so far."""
    # A card that the search has flipped is unknown and so has no rank, like an empty column.
    empties = count_bits(empty_columns(state) & ~(change >> FLIPS_SHIFT))
    tree.empties[node], tree.priority[node] = empties, _EXPANDED
    full_value = tree.value[node] + mobility(state, empties)
    if is_progress(change):
        if full_value > tree.best_progress_value and not is_short_of_cards(state):
            tree.best_progress, tree.best_progress_value = node, full_value
        return
    if can_deal(state) and (tree.best_deal == _NONE or tree.value[node] > tree.value[tree.best_deal]):
        tree.best_deal = node
    if tree.depth[node] < MAX_LINE_LENGTH:
        tree.priority[node] = _filling_priority(tree, node) if tree.filling else full_value
