"""The principal variation: from a leaf to its line of macro moves, and from those to plain moves."""

from spider_agents.planner.movegen import MAX_MACRO_LENGTH, expand, make_macro
from spider_agents.planner.nnue.accumulator import evaluate
from spider_agents.planner.nnue.columns import ColumnCache
from spider_agents.planner.nnue.network import DEAL_NOW, PLAY_ON, Network
from spider_agents.planner.params import SearchParams
from spider_agents.planner.search import NOT_A_LEAF, utility
from spider_agents.planner.workspace import MAX_LINE_LENGTH, Workspace
from spider_gym.kernel import (
    COLUMNS,
    DEAL,
    SHOWS_CARDS,
    State,
    Vector,
    copy_state,
    empty_columns,
    int64,
    kernel,
    lowest_bit,
    new_state,
    noinline,
    pack_move,
    play,
)

MAX_PLAIN_MOVES = MAX_LINE_LENGTH * MAX_MACRO_LENGTH


@kernel
def _best_fill(state: State, network: Network, params: SearchParams, cache: ColumnCache) -> int:
    """The plain move to the leftmost empty column that leaves the best position to deal on."""
    trial, dst = new_state(), lowest_bit(empty_columns(state))
    best, best_utility = 0, NOT_A_LEAF
    for src in range(COLUMNS):
        for count in range(1, min(int64(state.movable[src]), int64(state.height[src]) - 1) + 1):
            copy_state(trial, state)
            head = PLAY_ON if make_macro(trial, pack_move(src, dst, count)) else DEAL_NOW
            found = utility(evaluate(trial, network, cache), params, head)
            if found > best_utility:
                best, best_utility = pack_move(src, dst, count), found
    return best


@noinline
def principal_variation(
    state: State, network: Network, params: SearchParams, workspace: Workspace, leaf: int, line: Vector[int]
) -> int:
    """Write the macro moves from the latest search's root to a leaf, make them in `state`, and return how many.

    Where that line deals, moves that fill the empty columns follow, and DEAL, which is not played. If one of those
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
    line[length] = DEAL
    return length + 1


@kernel
def expand_line(root: State, line: Vector[int], moves: Vector[int]) -> int:
    """Write a line's plain moves, up to the first that shows a card, and return how many."""
    state, scratch, length = new_state(), new_state(), int64(0)
    copy_state(state, root)
    for macro in line:
        if macro == DEAL:
            moves[length] = DEAL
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
