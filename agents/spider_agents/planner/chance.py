"""What a line's end comes to with cards that it might reveal or deal, drawn from those that a player has not seen."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.nnue.features import Weights
from spider_agents.planner.nnue.network import WORTH_OF_A_WIN, probability, standing
from spider_agents.planner.search import explore
from spider_agents.planner.workspace import WON, Room, Terms
from spider_gym.kernel import (
    COLUMNS,
    DEAL,
    DEALS,
    HIGHEST_CARD,
    KING,
    PACK,
    STRIDE,
    State,
    card_of,
    copy_state,
    count_unseen,
    inline,
    int64,
    kernel,
    local_record,
    measure,
    mix,
    new_state,
    play,
    uint64,
    won,
)

Cards: TypeAlias = NDArray[np.uint8]
Outcome: TypeAlias = tuple[float, float, float]  # worth, chance to win, and the cost of the moves
new_pack = local_record(np.dtype([("unseen", "u1", HIGHEST_CARD + 1), ("cards", "u1", PACK), ("drawn", "u1", PACK)]))


@kernel
def list_unseen(state: State, pack: Any) -> int:
    """Write the unseen cards to `pack.cards` by rank, and return how many."""
    size = 0
    count_unseen(state, pack.unseen)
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
def outcome(state: State, terms: Terms, nodes: Any, best: int) -> Outcome:
    """Of a search of this table that chose the node `best`."""
    if best < 0:
        return (WORTH_OF_A_WIN, 1.0, 0.0) if won(state) else (standing(state), 0.0, 0.0)
    node = nodes[best]
    if node.value > WON / 2:
        return WORTH_OF_A_WIN, 1.0, terms.move_cost * node.moves
    return node.worth + 0.0, probability(node.chance), terms.move_cost * node.moves


@inline
def glance(
    end: State, dealing: bool, drawn: Cards, weights: Weights, terms: Terms, room: Room, limit: int
) -> tuple[Outcome, bool]:
    """Show `drawn` cards at a line's end, and search on. Also returns whether `limit` was too low to find any line."""
    state, used = new_state(), COLUMNS * dealing
    copy_state(state, end)
    if dealing:
        for column in range(COLUMNS):
            state.stock[(DEALS - state.deals_left) * COLUMNS + column] = drawn[column]
        play(state, DEAL)
    for column in range(COLUMNS):
        if state.height[column] and state.cards[column, state.height[column] - 1] == 0:
            state.cards[column, state.height[column] - 1] = drawn[used]
            used += 1
            measure(state, column)
    best, _, cut_short = explore(state, weights, terms, room, limit, 0.0)
    return outcome(state, terms, room.nodes, best), best < 0 and cut_short
