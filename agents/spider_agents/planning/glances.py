"""What a line's end comes to with cards that it might reveal or deal, drawn from those that a player has not seen."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_agents.planning.room import WON, Room, Terms
from spider_agents.planning.rows import Weights
from spider_agents.planning.search import explore
from spider_agents.planning.value import WORTH_OF_A_WIN, probability, standing
from spider_gym.core.cards import HIGHEST_CARD, KING, card_of
from spider_gym.core.deals import STRIDE, mix
from spider_gym.core.jit import int64, kernel, passage, uint64
from spider_gym.core.lanes import local_record
from spider_gym.core.rules import measure, play, won
from spider_gym.core.sight import count_unseen
from spider_gym.core.state import COLUMNS, DEAL, DEALS, PACK, Table, as_table, copy_table, new_table

Cards: TypeAlias = NDArray[np.uint8]
Outcome: TypeAlias = tuple[float, float, float]  # worth, chance to win, and the cost of the moves
new_pack = local_record(np.dtype([("unseen", "u1", HIGHEST_CARD + 1), ("cards", "u1", PACK), ("drawn", "u1", PACK)]))


@kernel
def list_unseen(table: Table, pack: Any) -> int:
    """Write the unseen cards to `pack.cards` by rank, and return how many."""
    size = 0
    count_unseen(table, pack.unseen)
    for rank in range(1, KING + 1):
        for suit in range(4):
            for _ in range(pack.unseen[card_of(rank, suit)]):
                pack.cards[size] = card_of(rank, suit)
                size += 1
    return size


@kernel
def shuffle(cards: Cards, seed: int) -> None:
    for at in range(len(cards)):
        other = at + int64(mix(seed + uint64(at) * STRIDE) % uint64(len(cards) - at))
        cards[at], cards[other] = cards[other], cards[at]


@kernel
def outcome(table: Table, terms: Terms, nodes: Any, best: int) -> Outcome:
    """Of a search of this table that chose the node `best`."""
    if best < 0:
        return (WORTH_OF_A_WIN, 1.0, 0.0) if won(table) else (standing(table), 0.0, 0.0)
    node = nodes[best]
    if node.value > WON / 2:
        return WORTH_OF_A_WIN, 1.0, terms.move_cost * node.moves
    return node.worth + 0.0, probability(node.chance), terms.move_cost * node.moves


@passage
def glance(
    end: Table, dealing: bool, drawn: Cards, weights: Weights, terms: Terms, room: Room, limit: int
) -> tuple[Outcome, bool]:
    """Show `drawn` cards at a line's end, and search on. Also returns whether `limit` was too low to find any line."""
    table, used = as_table(new_table().memory), COLUMNS * dealing
    copy_table(table, end)
    if dealing:
        for column in range(COLUMNS):
            table.stock[(DEALS - table.deals_left) * COLUMNS + column] = drawn[column]
        play(table, DEAL)
    for column in range(COLUMNS):
        if table.height[column] and table.cards[column, table.height[column] - 1] == 0:
            table.cards[column, table.height[column] - 1] = drawn[used]
            used += 1
            measure(table, column)
    best, _, cut_short = explore(table, weights, terms, room, limit, 0.0)
    return outcome(table, terms, room.nodes, best), best < 0 and cut_short
