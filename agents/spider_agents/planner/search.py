"""Best-first search through all that can be done without learning a card. A reveal, a run or a deal ends a line.

Moving sequences about gives countless positions that are about as good as each other, and a plain best-first search
drowns in them. So positions that differ only in their top sequences are of one *kind*, and a kind loses priority with
each visit.
"""

from typing import Any

import numpy as np

from spider_agents.planner.movegen import MAX_STEPS, back_of, cost_of, list_steps
from spider_agents.planner.nnue.accumulator import Tally, gather, new_tally, outputs_of, take_in, value_of
from spider_agents.planner.nnue.columns import Columns, Index, as_index, key_after, number_after
from spider_agents.planner.nnue.features import SUMS_SIZE, Weights, count_runs, lifted_runs
from spider_agents.planner.nnue.network import CHANCE, DEAL_NOW, PLAY_ON, WORTH_A_POINT, Outputs
from spider_agents.planner.nnue.simd import exchange
from spider_agents.planner.workspace import (
    DEEPEST,
    MAX_BUDGETS,
    NONE,
    SLACK,
    WON,
    Node,
    Room,
    Terms,
    cleared_sets,
    most_positions,
    pop,
    push,
)
from spider_gym.kernel import (
    COLUMNS,
    RUNS,
    State,
    copy_record,
    inline,
    insert,
    int64,
    kernel,
    local_record,
    mix,
    noinline,
    uint64,
    unpack_move,
)

_HAND_SHARE = 0.3  # of a node's priority: the network learns from the ends of lines only
_CROWDING = 0.035  # the priority lost, times the root of the visits
_LEEWAY = 0.03  # A node whose priority has fallen goes back to the queue only if it is this far behind.
_MAX_VISITS = 2**16 - 1
_GAIN, _FOLLOW_UP = 0.01, 1.5  # A line that is better by a gain, found at node n, adds this many times n to the budget.
_new_steps = local_record(np.dtype([("steps", "i4", MAX_STEPS)]))


@kernel
def _hashes(columns: Columns, node: Node) -> tuple[int, int]:
    """Of the position, and of its kind."""
    position = kind = uint64(0)
    for place in range(COLUMNS):
        position, kind = position + columns[node.columns[place]].mixed, kind + columns[node.columns[place]].base
    return position, kind


@kernel
def _penalty(visits: int) -> float:
    return _CROWDING * np.sqrt(np.float32(visits))


@kernel
def _next_node(nodes: Any, queue: Any, waiting: int, visits: Any) -> int:
    """Take the best of the `waiting` nodes from the queue, and count the visit."""
    while True:
        priority, number = pop(queue, waiting)
        node = nodes[uint64(number)]
        priority += _penalty(node.crowd) - _penalty(visits[node.kind])
        if waiting == 1 or priority >= queue[0].priority - _LEEWAY:
            visits[node.kind] = min(visits[node.kind] + 1, _MAX_VISITS)
            return number
        node.crowd = visits[node.kind]
        push(queue, waiting - 1, priority, number)


@kernel
def _end_line(node: Node, outputs: Outputs, terms: Terms) -> None:
    output = DEAL_NOW if node.dealing else PLAY_ON
    value = WON if count_runs(int64(node.lifted)) == RUNS else value_of(outputs, terms, output)
    node.value = value - terms.move_cost * node.moves - terms.deal_cost * node.dealing
    node.worth, node.chance = outputs[output], outputs[CHANCE + output]


@inline
def _take(
    step: int, node: Node, before: Tally, tally: Tally, columns: Columns, index: Index, weights: Weights
) -> tuple[bool, int]:
    """Take a step in a node and tally it, unless a run lifts. Returns if a line ends, and the change of kind."""
    (src, dst, count), back = unpack_move(step), back_of(step)
    source, target = columns[node.columns[uint64(src)]], columns[node.columns[uint64(dst)]]
    node.columns[uint64(src)] = number_after(columns, index, source, count, target, back, weights)
    node.columns[uint64(dst)] = number_after(columns, index, target, back, source, count, weights)
    left, grown = columns[node.columns[uint64(src)]], columns[node.columns[uint64(dst)]]
    node.step, node.depth, node.moves = step, node.depth + 1, node.moves + cost_of(step)
    node.lifted += left.lifted + grown.lifted
    exchange(SUMS_SIZE, tally.sums, before.sums, source.sums, target.sums, left.sums, grown.sums)
    tally.empties = before.empties + (left.height == 0) - (target.height == 0)
    tally.hand = before.hand - source.hand - target.hand + left.hand + grown.hand
    return left.followed | grown.followed != 0, left.base + grown.base - source.base - target.base


@kernel
def _hash_after(step: int, node: Node, position: int, columns: Columns) -> int:
    (src, dst, count), back = unpack_move(step), back_of(step)
    source, target = columns[node.columns[uint64(src)]], columns[node.columns[uint64(dst)]]
    after = mix(key_after(source, count, target, back)) + mix(key_after(target, back, source, count))
    return position - source.mixed - target.mixed + after


@noinline
def explore(root: State, weights: Weights, terms: Terms, room: Room, limit: int, drag: float) -> tuple[int, int, bool]:
    """The node where the best line ends, or -1; how many nodes there are; and whether any is still to go on from.

    While no line has an end, it looks at `limit` positions, which must be at least MAX_BUDGETS budgets. Each move
    lowers a node's priority by `drag`, which keeps lines short but hides the long ones.
    """
    nodes, queue, columns, index, first = room.nodes, room.queue, room.columns, as_index(room.lookup), room.nodes[0]
    (transpositions, visits), steps = cleared_sets(room, limit), _new_steps().steps
    unseen, before, tally, last_kind = new_tally(), new_tally(), new_tally(), uint64(len(visits) - 1)
    cards = hidden = 0
    for place in range(COLUMNS):
        cards, hidden = cards + root.height[place], hidden + root.hidden[place]
    may_deal = root.deals_left > 0 and cards >= COLUMNS  # once its empty columns are filled
    all_seen = hidden + root.deals_left == 0  # A run then teaches nothing, and the search goes on through it.

    take_in(root, weights, room, first.columns, unseen)
    position, kind = _hashes(columns, first)
    insert(transpositions, position)
    first.depth = first.moves = first.crowd = 0
    first.lifted, first.kind, first.dealing, first.value = lifted_runs(root), kind & last_kind, may_deal, NONE
    count, waiting, best, enough = 1, push(queue, 0, 0.0, 0), 0, terms.budget
    while waiting and index.count + SLACK < len(columns):
        number, waiting = _next_node(nodes, queue, waiting, visits), waiting - 1
        parent = nodes[uint64(number)]
        position, kind = _hashes(columns, parent)
        gather(root, weights, columns, parent.columns, int64(parent.lifted), unseen, before)
        if number == 0 and may_deal:
            _end_line(first, outputs_of(root, weights, before), terms)
        for listed in range(list_steps(columns, parent.columns, steps, terms.compound != 0)):
            if not insert(transpositions, _hash_after(int64(steps[listed]), parent, position, columns)):
                continue
            child = nodes[uint64(count)]
            copy_record(child, parent)
            ended, change = _take(int64(steps[listed]), child, before, tally, columns, index, weights)
            if child.lifted != parent.lifted:
                gather(root, weights, columns, child.columns, int64(child.lifted), unseen, tally)
            outputs = outputs_of(root, weights, tally)
            child.parent, child.dealing, child.value = number, may_deal and not ended, NONE
            child.kind, child.crowd = kind + change & last_kind, visits[kind + change & last_kind]
            if ended or may_deal:
                _end_line(child, outputs, terms)
            if child.value > nodes[uint64(best)].value:
                if child.value > nodes[uint64(best)].value + _GAIN:
                    enough = min(terms.budget + int64(_FOLLOW_UP * count), MAX_BUDGETS * terms.budget)
                best = count
            if (all_seen or not ended) and child.depth < DEEPEST:
                value = (1 - _HAND_SHARE) * value_of(outputs, terms, PLAY_ON) + _HAND_SHARE * WORTH_A_POINT * tally.hand
                waiting = push(queue, waiting, value - drag * child.moves - _penalty(child.crowd), count)
            count += 1
        # A deal cannot be taken back, and with all cards seen the win itself may be in reach: both get more time.
        leader = nodes[uint64(best)]
        most = (
            limit if leader.value < NONE / 2 else MAX_BUDGETS * terms.budget if leader.dealing or all_seen else enough
        )
        if count >= most or leader.value > WON / 2:
            break
    return best if nodes[best].value > NONE / 2 else -1, count, waiting > 0


@inline
def search(root: State, weights: Weights, terms: Terms, room: Room) -> tuple[int, int]:
    """Search a concealed table. Returns the node where the best line ends, or -1, and how many nodes there are."""
    best, count, cut_short = explore(root, weights, terms, room, MAX_BUDGETS * terms.budget, terms.move_cost)
    if best < 0 and cut_short:  # A four-suit run can be a hundred moves away.
        best, count, _ = explore(root, weights, terms, room, most_positions(room), 0.0)
    return best, count
