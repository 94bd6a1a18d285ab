"""From the node where a line ends to its steps, with the deal that may follow."""

from spider_agents.planning.compound import Steps, take_step
from spider_agents.planning.judging import judge, value_of
from spider_agents.planning.room import NONE, Room, Terms
from spider_agents.planning.rows import Weights
from spider_agents.planning.value import DEAL_NOW, PLAY_ON
from spider_gym.core.jit import int64, passage, routine
from spider_gym.core.lanes import lowest_bit
from spider_gym.core.rules import empty_columns
from spider_gym.core.state import COLUMNS, DEAL, Table, as_table, copy_table, new_table, pack_move


@passage
def _fill(table: Table, weights: Weights, terms: Terms, room: Room) -> int:
    """The plain move to the first empty column that leaves the best table to deal on."""
    trial, dst = as_table(new_table().memory), lowest_bit(empty_columns(table))
    best, best_value = 0, NONE
    for src in range(COLUMNS):
        for count in range(1, min(int64(table.movable[src]), int64(table.height[src]) - 1) + 1):
            copy_table(trial, table)
            output = PLAY_ON if take_step(trial, pack_move(src, dst, count)) else DEAL_NOW
            value = value_of(judge(trial, weights, room), terms, output)
            if value > best_value:
                best, best_value = pack_move(src, dst, count), value
    return best


@routine
def follow(table: Table, weights: Weights, terms: Terms, room: Room, end: int, line: Steps) -> int:
    """Write the steps from the latest search's table to a node, take them in `table`, and return how many.

    Where that line deals, moves that fill the empty columns follow, and DEAL, which is not played. If one of those
    moves shows a card, the line ends there.
    """
    length, node = int64(room.nodes[end].depth), end
    for index in range(length - 1, -1, -1):
        line[index], node = room.nodes[node].step, int64(room.nodes[node].parent)
    for step in line[:length]:
        take_step(table, int64(step))
    if not room.nodes[end].dealing:
        return length
    while empty_columns(table):
        line[length] = _fill(table, weights, terms, room)
        length += 1
        if take_step(table, int64(line[length - 1])):
            return length
    line[length] = DEAL
    return length + 1
