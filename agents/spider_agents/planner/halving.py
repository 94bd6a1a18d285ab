"""A second opinion on a search's best lines: try cards that they might reveal or deal, and search on from each.

The cards are drawn from those that a player has not seen, by numbers that depend on the visible position alone. Every
line meets the same cards, so their luck cancels.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.chance import glance, list_unseen, new_pack, shuffle
from spider_agents.planner.ends import follow
from spider_agents.planner.nnue.features import Weights
from spider_agents.planner.nnue.network import LOGITS, probability
from spider_agents.planner.workspace import MAX_BUDGETS, MAX_LINE_LENGTH, Room, Terms, new_terms
from spider_gym.kernel import (
    COLUMNS,
    DEAL,
    KING,
    STATE,
    State,
    as_state,
    card_of,
    copy_record,
    copy_state,
    inline,
    int64,
    kernel,
    local_record,
    mix,
    new_hashes,
    position_hash,
    uint64,
)

MAX_RIVALS = 16
_MARGIN = 0.2  # in value; a line further behind the best is no rival
_SETTLED = 0.98  # With this chance to win, or to lose, looking ahead changes little.
_SUREST = 1e-4  # keeps a logit finite
_DEALS_A_PASS = 2 * KING
# The network's own value of a line counts as this many passes. One pass through the ranks tells more than some deals.
_TRUST_FOR_REVEALS, _TRUST_FOR_DEALS = 0.4, 3.0
_new_rivals = local_record(
    np.dtype(
        [
            ("tables", "u1", (MAX_RIVALS, STATE.itemsize)),  # where each line ends, before any deal
            ("lines", "i4", (MAX_RIVALS, MAX_LINE_LENGTH)),
            *((name, "i8", MAX_RIVALS) for name in ("node", "length", "order")),
            *((name, "f8", MAX_RIVALS) for name in ("value", "spent", "score")),
            ("own", "f8", (MAX_RIVALS, 3)),  # worth, chance to win, and the cost of further moves
            ("totals", "f8", (MAX_RIVALS, 3)),  # the same, summed over the passes
        ],
        align=True,
    )
)


@kernel
def _pick_rivals(nodes: Any, best: int, count: int, most: int, picked: NDArray[np.int64]) -> int:
    """The best end of each kind of position, best first. All deal or none does. Returns how many."""
    picked[0], found = best, 1
    while found < most:
        rival, value = -1, nodes[best].value - _MARGIN
        for number in range(count):
            node = nodes[number]
            if node.value > value and node.dealing == nodes[best].dealing:
                taken = False
                for other in picked[:found]:
                    taken |= nodes[other].kind == node.kind
                if not taken:
                    rival, value = number, node.value
        if rival < 0:
            break
        picked[found] = rival
        found += 1
    return found


@inline
def _try_pass(
    root: State, rivals: Any, alive: int, dealing: bool, turn: int, weights: Weights, terms: Terms, room: Room
) -> None:
    """Add to the totals of the rivals still alive the mean over some deals, or over a card of each unseen rank."""
    pack, seed = new_pack(), mix(position_hash(root, new_hashes().columns) + uint64(turn))
    size, limit = list_unseen(root, pack), MAX_BUDGETS * terms.budget
    start = 0
    for trial in range(_DEALS_A_PASS if dealing else KING):
        drawn, share, copies = pack.drawn[:size], 1 / _DEALS_A_PASS, 0
        for at in range(size):
            drawn[at] = pack.cards[at]
        if not dealing:
            for suit in range(4):
                copies += pack.unseen[card_of(trial + 1, suit)]
            if copies == 0:
                continue
            # Later passes take the rank's other copies, as far from the earlier ones as can be.
            first = start + int64((0.382 * turn + 0.618 * (trial + size)) % 1 * copies)
            drawn[0], drawn[first] = drawn[first], drawn[0]
            start, share = start + copies, copies / size
        shuffle(drawn[int64(not dealing) :], mix(seed + uint64(trial)))
        for rival in rivals.order[:alive]:
            ends_in_a_deal = rivals.lines[rival, rivals.length[rival] - 1] == DEAL
            found, unsure = glance(as_state(rivals.tables[rival]), ends_in_a_deal, drawn, weights, terms, room, limit)
            for part in range(3):
                rivals.totals[rival, part] += share * (rivals.own[rival, part] if unsure else found[part])


@kernel
def _rank(rivals: Any, alive: int, passes: int, trust: float, terms: Terms) -> None:
    """Put the rivals still alive in order, best first."""
    for place in range(alive):
        rival = rivals.order[place]
        totals = rivals.totals[rival]
        chance = min(max(totals[1] / passes, _SUREST), 1 - _SUREST)
        value = ((1 - terms.chance_share) * totals[0] - totals[2]) / passes - rivals.spent[rival]
        value += terms.chance_share * math.log(chance / (1 - chance)) / LOGITS
        rivals.score[rival] = passes * value + trust * rivals.value[rival]
        while place and rivals.score[rivals.order[place - 1]] < rivals.score[rival]:
            rivals.order[place], rivals.order[place - 1] = rivals.order[place - 1], rival
            place -= 1


@inline
def choose_line(root: State, weights: Weights, terms: Terms, room: Room, best: int, count: int) -> tuple[int, float]:
    """Write to `room.line` the line to play, from a search of `count` nodes. Returns its length and its chance to win.

    After each pass of cards, the worse half of the lines drops out.
    """
    nodes, rivals, unseen = room.nodes, _new_rivals(), int64(root.deals_left)
    for column in range(COLUMNS):
        unseen += root.hidden[column]
    dealing, open_game = nodes[best].dealing != 0, 1 - _SETTLED < probability(nodes[best].chance) < _SETTLED
    alive = _pick_rivals(nodes, best, count, terms.rivals if unseen and open_game else 1, rivals.node)
    for rival in range(alive):
        node, end = nodes[rivals.node[rival]], as_state(rivals.tables[rival])
        copy_state(end, root)
        rivals.length[rival] = follow(end, weights, terms, room, rivals.node[rival], rivals.lines[rival])
        rivals.order[rival], rivals.value[rival], rivals.spent[rival] = rival, node.value, terms.move_cost * node.moves
        rivals.own[rival, 0], rivals.own[rival, 1] = node.worth, probability(node.chance)
    brief, passes = new_terms(), 0
    copy_record(brief, terms)
    brief.budget = terms.glance
    while alive > 1:
        _try_pass(root, rivals, alive, dealing, passes, weights, brief, room)
        passes += 1
        _rank(rivals, alive, passes, _TRUST_FOR_DEALS if dealing else _TRUST_FOR_REVEALS, terms)
        alive = alive + 1 >> 1
    chosen = rivals.order[0]
    for index in range(rivals.length[chosen]):
        room.line[index] = rivals.lines[chosen, index]
    return rivals.length[chosen], rivals.own[chosen, 1]
