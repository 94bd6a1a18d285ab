"""Determinization at a leaf: draw the cards that its line would reveal or deal, and search on from there.

One such draw is a *chance sample*. The cards come from those that a player has not seen, and only the cards that would
show are drawn. So the search that follows knows no more than a player then would.
"""

from typing import Annotated, NamedTuple

from spider_agents.planner.nnue.network import VALUE_OF_A_WIN, Network, progress, to_probability
from spider_agents.planner.params import SearchParams
from spider_agents.planner.search import brief_search, is_win, line_cost
from spider_agents.planner.workspace import TreeNode, Workspace
from spider_gym.kernel import (
    COLUMNS,
    DEAL,
    DEALS,
    HIGHEST_CARD,
    KING,
    PACK,
    STRIDE,
    State,
    Vector,
    card_of,
    copy_state,
    count_unseen,
    float64,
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

DEALS_A_ROUND = 2 * KING


class UnseenCards:
    counts: Annotated[Vector[int], "u1", HIGHEST_CARD + 1]  # by card
    by_rank: Annotated[Vector[int], "u1", PACK]
    drawn: Annotated[Vector[int], "u1", PACK]


class Estimate(NamedTuple):
    value: float
    win_probability: float
    cost: float  # of the moves to the leaf, and those still to go


new_unseen_cards = local_record(UnseenCards)


@kernel
def list_unseen(state: State, unseen: UnseenCards) -> int:
    """Write `unseen.counts` and `unseen.by_rank`, and return how many cards there are."""
    size = 0
    count_unseen(state, unseen.counts)
    for rank in range(1, KING + 1):
        for suit in range(4):
            for _ in range(unseen.counts[card_of(rank, suit)]):
                unseen.by_rank[size] = card_of(rank, suit)
                size += 1
    return size


@kernel
def shuffle(cards: Vector[int], seed: int) -> None:
    """Fisher-Yates. The kernel's shuffles draw in other orders, and numbered deals and seeded samples fix those.

    This order fixes the planner's moves, and with them its published figures.
    """
    for at in range(len(cards)):
        other = at + int64(mix(seed + uint64(at) * STRIDE) % uint64(len(cards) - at))
        cards[at], cards[other] = cards[other], cards[at]


@kernel
def draw(unseen: UnseenCards, size: int, dealing: bool, round_: int, trial: int, seed: int) -> float:
    """Write a chance sample to `unseen.drawn`, and return its weight in the round's mean.

    Deals are drawn at random. Reveals are stratified: trial n shows a card of rank n + 1, with that rank's probability.
    """
    drawn = unseen.drawn[:size]
    for at in range(size):
        drawn[at] = unseen.by_rank[at]
    if dealing:
        shuffle(drawn, seed)
        return 1 / DEALS_A_ROUND
    lower = copies = 0
    for suit in range(4):
        copies += unseen.counts[card_of(trial + 1, suit)]
        for rank in range(1, trial + 1):
            lower += unseen.counts[card_of(rank, suit)]
    if copies:
        # Later rounds take the rank's other copies, as far from the earlier ones as can be.
        first = lower + int64((0.382 * round_ + 0.618 * (trial + size)) % 1 * copies)
        drawn[0], drawn[first] = drawn[first], drawn[0]
        shuffle(drawn[1:], seed)
    return copies / size


@kernel
def estimate_of(root: State, params: SearchParams, nodes: Vector[TreeNode], best: int) -> Estimate:
    """What a search says of its root, given its best leaf or -1."""
    leaf = nodes[max(best, 0)]
    cost = line_cost(leaf, params)
    if best < 0:
        return Estimate(VALUE_OF_A_WIN, 1.0, cost) if won(root) else Estimate(progress(root), 0.0, cost)
    if is_win(leaf):
        return Estimate(VALUE_OF_A_WIN, 1.0, cost)
    return Estimate(float64(leaf.value), to_probability(leaf.win_output), cost)


@kernel
def _determinize(state: State, dealing: bool, drawn: Vector[int]) -> None:
    """Deal the first cards of `drawn`, if `dealing`, and give the next ones to the cards that have flipped."""
    used = COLUMNS * dealing
    if dealing:
        for column in range(COLUMNS):
            state.stock[(DEALS - state.deals_left) * COLUMNS + column] = drawn[column]
        play(state, DEAL)
    for column in range(COLUMNS):
        if state.height[column] and state.cards[column, state.height[column] - 1] == 0:
            state.cards[column, state.height[column] - 1] = drawn[used]
            used += 1
            measure(state, column)


@kernel
def search_chance_sample(
    leaf: State,
    dealing: bool,
    drawn: Vector[int],
    network: Network,
    params: SearchParams,
    workspace: Workspace,
    limit: int,
) -> tuple[Estimate, bool]:
    """The estimate once `drawn` cards show, and whether `limit` was too low to find any line."""
    state = new_state()
    copy_state(state, leaf)
    _determinize(state, dealing, drawn)
    result = brief_search(state, network, params, workspace, limit)
    return estimate_of(state, params, workspace.nodes, result.best), result.best < 0 and result.cut_short
