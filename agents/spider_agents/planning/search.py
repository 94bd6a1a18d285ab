"""Best-first search through all that can be done without learning a card. A reveal, a run or a deal ends a line."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_agents.planning.compound import MOST_STEPS, Steps, cost_of, list_steps, retrace, take_step
from spider_agents.planning.value import (
    DEAL_NOW,
    PLAY_ON,
    SUMS_SIZE,
    Floats,
    Weights,
    add_column,
    add_table,
    as_sums,
    judge,
    new_floats,
    outputs_of,
)
from spider_gym.core.deals import mix
from spider_gym.core.jit import int64, kernel, routine, uint64
from spider_gym.core.lanes import local_record, lowest_bit, record_view
from spider_gym.core.repeats import Hashes, column_hash, position_hash, remember
from spider_gym.core.rules import empty_columns, won
from spider_gym.core.state import COLUMNS, DEAL, Table, as_table, copy_table, new_table, pack_move, unpack_move

DEALING_BUDGETS = 4  # A deal cannot be taken back, so while one looks best the search goes on for this many budgets.
DEEPEST = 120  # steps in a line
TERMS = np.dtype(
    [
        ("budget", "i8"),  # positions to value; more only while no line has an end
        ("move_cost", "f8"),  # in worth
        ("deal_cost", "f8"),  # how much better than the best reveal a deal must look
        ("compound", "i8"),
    ]
)
NODE = np.dtype([("parent", "i4"), ("step", "i4"), ("depth", "i4"), ("moves", "i4")])
_OPEN = np.dtype([("priority", "f4"), ("node", "i4")])
_SLACK = 2 * MOST_STEPS  # An expansion is never cut short.
_WON, _NONE = 1e6, -1e18
Terms: TypeAlias = Any
as_terms = record_view(TERMS)
_new_work = local_record(
    np.dtype([("columns", "u8", COLUMNS), ("steps", "i4", MOST_STEPS), ("path", "i4", DEEPEST)], align=True)
)


class Room(NamedTuple):
    """A search's memory: about 50 bytes a position."""

    nodes: NDArray[np.void]
    queue: NDArray[np.void]
    known: Hashes
    line: Steps

    @classmethod
    def of(cls, budget: int, least: int) -> "Room":
        """For searches of `budget`, which look at `least` positions before they give up."""
        size = max(DEALING_BUDGETS * budget, least) + _SLACK
        known = np.empty(2 << size.bit_length(), np.uint64)
        return cls(np.empty(size, NODE), np.empty(size, _OPEN), known, np.empty(DEEPEST + COLUMNS + 1, np.int32))


@kernel
def _push(queue: Any, size: int, priority: float, node: int) -> None:
    at = size
    while at and queue[uint64(at - 1 >> 1)].priority < priority:
        queue[uint64(at)], at = queue[uint64(at - 1 >> 1)], at - 1 >> 1
    queue[at].priority, queue[at].node = priority, node


@kernel
def _pop(queue: Any, size: int) -> int:
    """Remove the best of `size` from a binary heap."""
    best, last, at = int64(queue[0].node), queue[size - 1], 0
    while 2 * at + 1 < size - 1:
        child = 2 * at + 1
        child += queue[uint64(child + 1)].priority > queue[uint64(child)].priority
        if queue[uint64(child)].priority <= last.priority:
            break
        queue[uint64(at)], at = queue[uint64(child)], child
    queue[at] = last
    return best


@kernel
def _trace(nodes: Any, node: int, line: Steps) -> int:
    depth = int64(nodes[node].depth)
    for index in range(depth - 1, -1, -1):
        line[index], node = nodes[node].step, int64(nodes[node].parent)
    return depth


@kernel
def _copy(target: Floats, source: Floats) -> None:
    for index in range(SUMS_SIZE):
        target[index] = source[index]


@kernel
def _may_deal(table: Table) -> bool:
    """Whether the table could deal once its empty columns are filled."""
    cards = 0
    for column in range(COLUMNS):
        cards += table.height[column]
    return table.deals_left > 0 and cards >= COLUMNS


@routine
def _explore(root: Table, weights: Weights, terms: Terms, room: Room, limit: int) -> tuple[int, bool, bool]:
    """The node where the best line ends, or -1; whether it ends in a deal; and whether it stopped for lack of room."""
    nodes, queue, work = room.nodes, room.queue, _new_work()
    known = room.known[: min(len(room.known), _power_of_two(2 * limit + _SLACK))]
    for index in range(len(known)):
        known[index] = 0
    parent_table, table = as_table(new_table().memory), as_table(new_table().memory)
    parent_sums, without_src, sums = new_floats().values, new_floats().values, new_floats().values
    may_deal, hidden = _may_deal(root), 0
    for column in range(COLUMNS):
        hidden += root.hidden[column]
    remember(known, position_hash(root, work.columns))
    nodes[0].depth = nodes[0].moves = 0
    _push(queue, 0, 0.0, 0)
    count = waiting = 1
    best, best_worth, dealing = -1, _NONE, may_deal
    if may_deal:
        best, best_worth = 0, judge(root, weights)[DEAL_NOW] - terms.deal_cost
    while waiting and best_worth < _WON / 2:
        if count >= (limit if best < 0 else terms.budget * (DEALING_BUDGETS if dealing else 1)):
            break
        parent = _pop(queue, waiting)
        waiting -= 1
        copy_table(parent_table, root)
        depth = _trace(nodes, parent, work.path)
        for index in range(depth):
            take_step(parent_table, int64(work.path[index]))
        copy_table(table, parent_table)
        for index in range(SUMS_SIZE):
            parent_sums[index] = 0
        add_table(table, weights, as_sums(parent_sums))
        now, removed = position_hash(table, work.columns), -1
        for index in range(list_steps(table, work.steps, terms.compound != 0)):
            step = int64(work.steps[index])
            src, dst, _ = unpack_move(step)
            followed = take_step(table, step)
            before, after = mix(work.columns[src]) + mix(work.columns[dst]), mix(column_hash(table, src))
            if remember(known, now - before + after + mix(column_hash(table, dst))):
                if table.completed > parent_table.completed:
                    outputs = judge(table, weights)
                else:
                    if removed != src:
                        _copy(without_src, parent_sums)
                        add_column(parent_table, src, weights, as_sums(without_src), -1.0)
                        removed = src
                    _copy(sums, without_src)
                    add_column(parent_table, dst, weights, as_sums(sums), -1.0)
                    add_column(table, src, weights, as_sums(sums), 1.0)
                    add_column(table, dst, weights, as_sums(sums), 1.0)
                    outputs = outputs_of(table, weights, as_sums(sums))
                child, moves = nodes[count], nodes[parent].moves + cost_of(step)
                child.parent, child.step, child.depth, child.moves = parent, step, depth + 1, moves
                worth = (_WON if won(table) else outputs[PLAY_ON]) - terms.move_cost * moves
                if followed and worth > best_worth:
                    best, best_worth, dealing = count, worth, False
                if not followed and may_deal:
                    deal_worth = outputs[DEAL_NOW] - terms.move_cost * moves
                    if deal_worth - terms.deal_cost > best_worth:
                        best, best_worth, dealing = count, deal_worth - terms.deal_cost, True
                    worth = (worth + deal_worth) / 2
                # Once every card is seen, a run teaches nothing, and the search goes on through it to the win.
                if (not followed or hidden + root.deals_left == 0) and depth + 1 < DEEPEST:
                    _push(queue, waiting, worth, count)
                    waiting += 1
                count += 1
            if followed:
                copy_table(table, parent_table)
            else:
                retrace(table, step)
    return best, dealing, waiting > 0


@kernel
def _power_of_two(least: int) -> int:
    power = 1
    while power < least:
        power *= 2
    return power


@routine
def _fill(table: Table, weights: Weights) -> int:
    """The plain move to the first empty column that leaves the best table to deal on."""
    trial, dst = as_table(new_table().memory), lowest_bit(empty_columns(table))
    best, best_worth = 0, _NONE
    for src in range(COLUMNS):
        for count in range(1, min(int64(table.movable[src]), int64(table.height[src]) - 1) + 1):
            copy_table(trial, table)
            output = PLAY_ON if take_step(trial, pack_move(src, dst, count)) else DEAL_NOW
            worth = judge(trial, weights)[output]
            if worth > best_worth:
                best, best_worth = pack_move(src, dst, count), worth
    return best


@routine
def search(root: Table, weights: Weights, terms: Terms, room: Room) -> tuple[int, int]:
    """Write the best line from a concealed table to `room.line`, as steps and perhaps a last DEAL.

    Returns its length, 0 if there is none, and its length without the deal and the filling of empty columns for that.
    """
    # Most searches end at the budget, and clearing a set for the whole room would cost more than they do.
    best, dealing, cut_short = _explore(root, weights, terms, room, DEALING_BUDGETS * terms.budget)
    if best < 0 and cut_short and len(room.nodes) - _SLACK > DEALING_BUDGETS * terms.budget:
        best, dealing, _ = _explore(root, weights, terms, room, len(room.nodes) - _SLACK)
    if best < 0:
        return 0, 0
    length = chosen = _trace(room.nodes, best, room.line)
    if dealing:
        table = as_table(new_table().memory)
        copy_table(table, root)
        for index in range(length):
            take_step(table, int64(room.line[index]))
        while empty_columns(table):
            room.line[length] = _fill(table, weights)
            length += 1
            if take_step(table, int64(room.line[length - 1])):
                return length, length
        room.line[length] = DEAL
        length += 1
    return length, chosen
