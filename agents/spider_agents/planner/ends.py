"""From the node where a line ends to its steps, with the deal that may follow."""

from spider_agents.planner.movegen import Steps, take_step
from spider_agents.planner.nnue.accumulator import judge, value_of
from spider_agents.planner.nnue.features import Weights
from spider_agents.planner.nnue.network import DEAL_NOW, PLAY_ON
from spider_agents.planner.workspace import NONE, Room, Terms
from spider_gym.kernel import (
    COLUMNS,
    DEAL,
    State,
    copy_state,
    empty_columns,
    inline,
    int64,
    lowest_bit,
    new_state,
    noinline,
    pack_move,
)


@inline
def _fill(state: State, weights: Weights, terms: Terms, room: Room) -> int:
    """The plain move to the first empty column that leaves the best table to deal on."""
    trial, dst = new_state(), lowest_bit(empty_columns(state))
    best, best_value = 0, NONE
    for src in range(COLUMNS):
        for count in range(1, min(int64(state.movable[src]), int64(state.height[src]) - 1) + 1):
            copy_state(trial, state)
            output = PLAY_ON if take_step(trial, pack_move(src, dst, count)) else DEAL_NOW
            value = value_of(judge(trial, weights, room), terms, output)
            if value > best_value:
                best, best_value = pack_move(src, dst, count), value
    return best


@noinline
def follow(state: State, weights: Weights, terms: Terms, room: Room, end: int, line: Steps) -> int:
    """Write the steps from the latest search's table to a node, take them in `state`, and return how many.

    Where that line deals, moves that fill the empty columns follow, and DEAL, which is not played. If one of those
    moves shows a card, the line ends there.
    """
    length, node = int64(room.nodes[end].depth), end
    for index in range(length - 1, -1, -1):
        line[index], node = room.nodes[node].step, int64(room.nodes[node].parent)
    for step in line[:length]:
        take_step(state, int64(step))
    if not room.nodes[end].dealing:
        return length
    while empty_columns(state):
        line[length] = _fill(state, weights, terms, room)
        length += 1
        if take_step(state, int64(line[length - 1])):
            return length
    line[length] = DEAL
    return length + 1
