"""A best-first search through the face-up cards, for a line of moves that ends in a reveal, a run or a deal."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_agents.baselines.heuristic.evaluation import (
    COMPLETED,
    FIRST_EMPTY,
    MOVE,
    Points,
    column_worth,
    count_empty,
    is_short_of_cards,
    workspace_worth,
)
from spider_gym.kernel import (
    DEAL,
    Hashes,
    State,
    StateBytes,
    as_state,
    can_deal,
    hash_after,
    insert,
    int64,
    is_progress,
    jit_entry,
    kernel,
    list_moves,
    new_hashes,
    play,
    position_hash,
    unmake,
    unpack_move,
)

MAX_LINE_LENGTH = 60  # well within the environment's patience
NODE = np.dtype(
    [
        ("parent", "i8"),
        ("move", "i8"),  # that leads here from the parent
        ("depth", "i8"),
        ("empty", "i8"),
        ("worth", "f8"),  # of the cards, less the moves spent; without the workspace
    ]
)
Nodes: TypeAlias = NDArray[np.void]
Moves: TypeAlias = NDArray[np.int16]
Line: TypeAlias = NDArray[np.int64]
_CLOSED = -1e18  # the priority of a node that is not to be expanded


@kernel
def _trace(nodes: Nodes, node: int, line: Line) -> int:
    """Write the moves from the root to a node, and return how many."""
    length = int64(nodes[node]["depth"])
    for index in range(length - 1, -1, -1):
        line[index], node = nodes[node]["move"], nodes[node]["parent"]
    return length


@kernel
def _most_promising(priorities: NDArray[np.float64], count: int) -> int:
    best, highest = -1, _CLOSED
    for node in range(count):
        if priorities[node] > highest:
            best, highest = node, priorities[node]
    return best


@kernel
def _worth_around(state: State, move: int, points: Points) -> float:
    """The part of a position's worth that a move can change."""
    src, dst, _ = unpack_move(move)
    return float(
        column_worth(state, src, points) + column_worth(state, dst, points) + points[COMPLETED] * state.completed
    )


@kernel
def _filling_priority(nodes: Nodes, node: int, points: Points) -> float:
    return float(nodes[node]["worth"] - points[FIRST_EMPTY] * nodes[node]["empty"])


@jit_entry
def look_ahead(
    state_bytes: StateBytes,  # a concealed table, which is left as it was
    points: Points,
    budget: int,
    nodes: Nodes,  # [room]
    priorities: NDArray[np.float64],  # [room]
    transpositions: Hashes,  # an empty set, larger than the room
    moves: Moves,  # [MAX_MOVES]
    line: Line,  # [MAX_LINE_LENGTH + 1]
) -> int:
    """Write the best line and return its length; 0 if none was found.

    A reveal or a run comes before a deal. If the first `budget` positions hold none, the search turns to filling the
    empty columns, for as many positions again. It uses the rest of the room only while it has found no line at all.
    """
    state, columns = as_state(state_bytes), new_hashes().columns
    insert(transpositions, position_hash(state, columns))
    nodes[0]["depth"], nodes[0]["worth"], nodes[0]["empty"], priorities[0] = 0, 0.0, count_empty(state), 0.0
    count, filling = 1, False
    best, best_worth = -1, _CLOSED  # of the lines that end in a reveal or a run
    deal, deal_worth = (0 if can_deal(state) else -1), 0.0  # of the positions that allow a deal
    while count + len(moves) <= len(nodes):
        if count >= budget and (best >= 0 or (deal >= 0 and count >= 2 * budget)):
            break
        if count >= budget and state.deals_left and not filling:
            filling = True
            for node in range(count):
                if priorities[node] > _CLOSED:
                    priorities[node] = _filling_priority(nodes, node, points)
        parent = _most_promising(priorities, count)
        if parent < 0:
            break
        priorities[parent] = _CLOSED
        depth = _trace(nodes, parent, line)
        for index in range(depth):
            play(state, line[index])  # Nothing flips or lifts on the way, so each move is its own change.
        now = position_hash(state, columns)
        for index in range(list_moves(state, moves, False)):
            move = int64(moves[index])
            if move == DEAL or not insert(transpositions, hash_after(state, now, columns, move)):
                continue
            worth = nodes[parent]["worth"] + points[MOVE] - _worth_around(state, move, points)
            change = play(state, move)
            worth += _worth_around(state, move, points)
            child, promise = nodes[count], worth + workspace_worth(state, points)
            child["parent"], child["move"], child["depth"] = parent, move, depth + 1
            child["worth"], child["empty"] = worth, count_empty(state)
            priorities[count] = _CLOSED
            if is_progress(change):
                if promise > best_worth and not is_short_of_cards(state):
                    best, best_worth = count, promise
            else:
                if can_deal(state) and (deal < 0 or worth > deal_worth):
                    deal, deal_worth = count, worth
                if depth + 1 < MAX_LINE_LENGTH:
                    priorities[count] = _filling_priority(nodes, count, points) if filling else promise
            unmake(state, change)
            count += 1
        for index in range(depth - 1, -1, -1):
            unmake(state, line[index])
    if best >= 0:
        return _trace(nodes, best, line)
    if deal < 0:
        return 0
    length = _trace(nodes, deal, line)
    line[length] = DEAL
    return length + 1
