"""The planner as a teacher: the good actions in a position that a student reached, among those that its mask allows.

A student spends many moves in games that are as good as lost, where the planner's long searches for a leaf would take
nearly all the time. So the search here is shorter in such games, and without a leaf it makes for its best position.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.decision import begin_decision, write_plain_moves
from spider_agents.planner.halving import choose_line
from spider_agents.planner.movegen import expand, generate, make_macro, new_move_list
from spider_agents.planner.nnue.accumulator import load_position, new_accumulator_state, new_position, outputs_of
from spider_agents.planner.nnue.network import DEAL_NOW, PLAY_ON, Network, NetworkBytes, as_network, to_probability
from spider_agents.planner.pv import expand_line, principal_variation
from spider_agents.planner.search import NOT_A_LEAF, SearchResult, best_first, is_all_seen, line_cost, utility
from spider_agents.planner.workspace import MAX_EXTENSION, ParamsBytes, SearchParams, Workspace, as_params, new_params
from spider_gym.core._numba.jit import int64, jit_entry, kernel, noinline, uint64
from spider_gym.core._numba.records import Vector, local_record
from spider_gym.core._numba.simd import count_bits
from spider_gym.core.actions import ACTION_SETS, to_move
from spider_gym.core.hashing import hash_after, position_hash
from spider_gym.core.rules import DEAL_CODE, can_deal_once_filled, empty_columns, unpack_move, won
from spider_gym.core.state import COLUMNS, EVERY_COLUMN, State, StateBytes, as_state, copy_state, new_state

ACTION_COUNT = ACTION_SETS["compact"]
_HOPELESS = 0.05  # as a win probability
_FILL_BONUS = 100.0  # more than any two utilities differ by
# Before the last deal each fresh search finds another small gain, so a student that may not go back would never deal.
_LAST_DEAL_MOVE_COST = 3.0  # times the planner's


class _Allowed:
    """The actions of a mask. Moves that lead to one position, as moves to any empty column do, count as the same."""

    count: Annotated[int, "i8"]
    actions: Annotated[Vector[int], "i8", ACTION_COUNT]
    successors: Annotated[Vector[int], "u8", ACTION_COUNT]  # the hash of the position that each leads to
    root_hash: Annotated[int, "u8"]
    column_hashes: Annotated[NDArray[np.uint64], "u8", COLUMNS]


_new_allowed = local_record(_Allowed)


@noinline
def _successor(root: State, allowed: _Allowed, move: int) -> int:
    return uint64(0) if move == DEAL_CODE else hash_after(root, allowed.root_hash, allowed.column_hashes, move)


@noinline
def _list_allowed(root: State, mask: Vector[bool], allowed: _Allowed) -> None:
    allowed.count, allowed.root_hash = 0, position_hash(root, allowed.column_hashes)
    for action in range(ACTION_COUNT):
        if mask[action]:
            allowed.actions[allowed.count] = action
            allowed.successors[allowed.count] = _successor(root, allowed, to_move(root, action))
            allowed.count += 1


@kernel
def _is_allowed(root: State, allowed: _Allowed, move: int) -> bool:
    successor, found = _successor(root, allowed, move), False
    for index in range(allowed.count):
        found |= allowed.successors[index] == successor
    return found


@noinline
def _mark(root: State, allowed: _Allowed, move: int, good: Vector[bool]) -> bool:
    """Mark the allowed actions that do what a move does, and say whether there is one."""
    successor, found = _successor(root, allowed, move), False
    for index in range(allowed.count):
        if allowed.successors[index] == successor:
            good[allowed.actions[index]] = found = True
    return found


@noinline
def _exclude_masked(
    root: State, allowed: _Allowed, network: Network, params: SearchParams, workspace: Workspace, moves: Vector[int]
) -> int:
    """Write to `workspace.excluded` the root's macro moves that begin with a masked move, and return how many.

    The search then avoids the positions that they lead to at every depth, as `avoid_repeats` would make it.
    """
    ids, listed, scratch, excluded = new_position().ids, new_move_list(), new_state(), 0
    load_position(root, network, workspace.cache, ids, new_accumulator_state())
    for index in range(generate(workspace.cache.columns, ids, listed, params.macro_moves != 0)):
        copy_state(scratch, root)
        expand(scratch, int64(listed.macros[index]), moves, int64(0))
        if not _is_allowed(root, allowed, int64(moves[0])):
            workspace.excluded[excluded] = listed.macros[index]
            excluded += 1
    return excluded


@kernel
def _mark_line(root: State, allowed: _Allowed, line: Vector[int], good: Vector[bool]) -> bool:
    """Mark each move that a line could as well begin with: one whose columns no earlier move touches.

    The planner's order among such moves is arbitrary, so a student could not learn it.
    """
    touched, found = 0, False
    for move in line:
        src, dst, _ = unpack_move(int64(move))
        columns = EVERY_COLUMN if move == DEAL_CODE else 1 << src | 1 << dst
        if columns & touched == 0:
            found |= _mark(root, allowed, int64(move), good)
        touched |= columns
    return found


@noinline
def _best_single_move(
    root: State, allowed: _Allowed, network: Network, params: SearchParams, workspace: Workspace
) -> int:
    """The allowed move after which the network likes the position best. Before a deal, one that fills a column."""
    dealing, empties, trial = can_deal_once_filled(root), count_bits(empty_columns(root)), new_state()
    best, best_utility = int64(0), NOT_A_LEAF
    for index in range(allowed.count):
        move = to_move(root, allowed.actions[index])
        copy_state(trial, root)
        progressed = move != DEAL_CODE and make_macro(trial, move) != 0
        head = DEAL_NOW if dealing and not progressed else PLAY_ON
        found = utility(outputs_of(trial, network, workspace.cache), params, head)
        if dealing and count_bits(empty_columns(trial)) < empties:
            found += _FILL_BONUS
        if index == 0 or found > best_utility:
            best, best_utility = move, found
    return best


@kernel
def _line_without_a_leaf(
    root: State, network: Network, params: SearchParams, workspace: Workspace, result: SearchResult
) -> tuple[Vector[int], float]:
    """The line to the position that the network likes best, and its win probability: 0 if no position was left out."""
    best, best_utility, scratch = int64(0), NOT_A_LEAF, new_state()
    for node_id in range(1, result.size):
        node = workspace.nodes[node_id]
        found = node.value + params.win_weight * (node.win_output - node.value) - line_cost(node, params)
        if found > best_utility:
            best, best_utility = node_id, found
    copy_state(scratch, root)
    line = workspace.line[: principal_variation(scratch, network, params, workspace, best, workspace.line)]
    return line, to_probability(workspace.nodes[best].win_output) if result.cut_short else 0.0


@kernel
def _budgets_allowed(root: State, win_probability: float) -> int:
    """The most that a search may spend. With the stock dealt and cards hidden, a student is often stuck unawares."""
    if win_probability < _HOPELESS:
        return 1
    return MAX_EXTENSION if root.deals_left or is_all_seen(root) else 2


@noinline
def _label(
    root: State,
    allowed: _Allowed,
    network: Network,
    given: SearchParams,
    workspace: Workspace,
    moves: Vector[int],
    good: Vector[bool],
) -> float:
    """Mark at least one of the allowed actions, and return the win probability."""
    params = new_params()
    win_output = begin_decision(root, network, given, workspace, params)
    limit = min(params.budget, given.budget) * _budgets_allowed(root, to_probability(win_output))
    excluded = _exclude_masked(root, allowed, network, params, workspace, moves)
    if excluded and root.deals_left == 1:
        params.move_cost *= _LAST_DEAL_MOVE_COST
    result = best_first(root, network, params, workspace, limit, params.move_cost, excluded)
    if result.best < 0:
        line, win_probability = _line_without_a_leaf(root, network, params, workspace, result)
    else:
        line, win_probability = choose_line(root, network, params, workspace, result)
    marked = _mark_line(root, allowed, moves[: write_plain_moves(root, line, given, workspace, moves)], good)
    if not marked and expand_line(root, line, moves):  # The short cut is masked, so the line begins as it was found.
        marked = _mark(root, allowed, int64(moves[0]), good)
    if not marked:  # The search had no move to try, or its line deals at once and the mask forbids the way to that.
        _mark(root, allowed, _best_single_move(root, allowed, network, params, workspace), good)
    return win_probability


@jit_entry
def write_labels(
    states: StateBytes,  # [B, STATE], concealed
    masks: NDArray[np.bool_],  # [B, ACTION_COUNT], of legal actions alone
    network_bytes: NetworkBytes,
    params_bytes: ParamsBytes,
    workspace: Workspace,
    moves: Vector[int],  # scratch, for one line
    good: NDArray[np.bool_],  # [B, ACTION_COUNT], all False
    win_probabilities: NDArray[np.float64],  # [B]
) -> None:
    network, params, allowed = as_network(network_bytes), as_params(params_bytes), _new_allowed()
    for row in range(len(states)):
        root = as_state(states[row])
        _list_allowed(root, masks[row], allowed)
        if allowed.count:
            win_probabilities[row] = _label(root, allowed, network, params, workspace, moves, good[row])
        else:
            win_probabilities[row] = won(root)
