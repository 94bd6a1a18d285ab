"""Control variates: how much better the cards that came were than those that might have come.

Nearly all of a target's noise is the luck of the next cards. Brief searches of those cards, and of others drawn from
the unseen ones, measure that luck. Its mean is zero, so a target keeps its mean when the luck is taken out.
"""

from spider_agents.planner.chance import (
    Estimate,
    draw,
    estimate_of,
    list_unseen,
    new_unseen_cards,
    search_chance_sample,
)
from spider_agents.planner.nnue.network import Network, progress
from spider_agents.planner.params import SearchParams, new_params
from spider_agents.planner.search import brief_search
from spider_agents.planner.workspace import Workspace
from spider_gym.kernel import COLUMNS, KING, State, copy_record, int64, kernel, mix, noinline, rank_of, uint64

# The brief searches' budgets, by the deals left. In the opening, one move deep explains nearly all of the luck.
_REVEAL_BUDGETS, _DEAL_BUDGETS = (31, 25, 19, 13, 7, 1), (80, 68, 56, 44, 32, 0)
_BRIEF_LIMIT = 400


@kernel
def _rank_revealed(leaf: State, shown: State) -> int:
    """Of the first card that has flipped in `leaf`, or 0 if none has."""
    for column in range(COLUMNS):
        top = int64(leaf.height[column]) - 1
        if top >= 0 and leaf.cards[column, top] == 0:
            return rank_of(shown.cards[column, top])
    return 0


@noinline
def control_variates(
    leaf: State,
    expected: Estimate,
    shown: State,
    seed: int,
    network: Network,
    params: SearchParams,
    workspace: Workspace,
) -> tuple[float, float]:
    """What the cards that turned `leaf` into `shown` added to the value and to the win probability.

    There are 13 trials, each a deal or a card of one rank. The cards that came stand for one of them.
    """
    dealing = shown.deals_left < leaf.deals_left
    own_trial = 0 if dealing else _rank_revealed(leaf, shown) - 1
    if own_trial < 0:
        return 0.0, 0.0
    unseen, brief = new_unseen_cards(), new_params()
    copy_record(brief, params)
    brief.budget = (_DEAL_BUDGETS if dealing else _REVEAL_BUDGETS)[shown.deals_left]
    # A search that stops before it finds any line says halfway between a loss and what was expected.
    unsure = Estimate((expected.value + progress(leaf)) / 2, expected.win_probability / 2, 0.0)
    result = brief_search(shown, network, brief, workspace, _BRIEF_LIMIT)
    own = unsure if result.best < 0 and result.cut_short else estimate_of(shown, brief, workspace.nodes, result.best)
    size, value, win = list_unseen(leaf, unseen), 0.0, 0.0
    for trial in range(KING):
        weight = draw(unseen, size, dealing, int64(seed >> uint64(48)), trial, mix(seed + uint64(trial)))
        if weight > 0 and trial != own_trial:
            cards, weight = unseen.drawn[:size], 1 / KING if dealing else weight
            other, stopped = search_chance_sample(leaf, dealing, cards, network, brief, workspace, _BRIEF_LIMIT)
            other = unsure if stopped else other
            value += weight * (own.value - other.value)
            win += weight * (own.win_probability - other.win_probability)
    return value, win
