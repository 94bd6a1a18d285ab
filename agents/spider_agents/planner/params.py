"""The search's parameters, and how a budget is shared out."""

from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.kernel import dtype_of, local_record, record_view

BUDGETS = {"fast": 2_500, "default": 35_000, "strong": 800_000}
MAX_BUDGET = 4_000_000
MAX_EXTENSION = 4  # A search that has found a line may spend this many times its budget.
MAX_CANDIDATES = 16
# A decision's share of the budget, by the deals left. After the last deal, a position searched gains tens of times what
# it does in the opening. Chance samples gain less from that.
STAGE_SHARES, MAX_SAMPLE_SHARE = (4.0, 2.5, 1.5, 1.0, 0.4, 0.4), 2
_MAX_TREE = 1_200_000  # positions
_GIVE_UP_AFTER, _GIVE_UP_BUDGETS = 20_000, 24  # positions, and so many budgets more
WIN_WEIGHT = 0.5
_SAMPLES_A_CANDIDATE = 26  # two rounds through the ranks, on average
_MIN_SAMPLE_BUDGET = 100


class SearchParams:
    """Costs are in utility, of which a card revealed or a link in suit is about 0.03."""

    budget: Annotated[int, "i8"]  # positions for the root search to evaluate
    move_cost: Annotated[float, "f8"]
    move_cost_per_logit: Annotated[float, "f8"]  # about so much is added for each unit of the root's logit
    deal_cost: Annotated[float, "f8"]  # how much better than the best reveal a deal must look
    win_weight: Annotated[float, "f8"]  # the win output's share of the utility; the value has the rest
    candidates: Annotated[int, "i8"]  # lines that enter successive halving
    sample_budget: Annotated[int, "i8"]  # of the search from each chance sample
    macro_moves: Annotated[int, "i8"]  # 0 leaves the plain moves alone
    # `begin_decision` sets the rest.
    moves_per_point: Annotated[float, "f8"]  # the later moves that a point of the handcrafted evaluation saves
    max_win_output: Annotated[float, "f8"]  # A higher one adds no utility.
    min_share: Annotated[float, "f8"]  # of the budget, that a search gets however sure of a win it is


PARAMS = dtype_of(SearchParams)
ParamsBytes: TypeAlias = NDArray[np.uint8]  # one SearchParams, as Python holds it
as_params, new_params = record_view(SearchParams), local_record(SearchParams)
_DEFAULTS = {
    "move_cost": 0.002,
    "move_cost_per_logit": 0.004,
    "deal_cost": 0.1,
    "win_weight": WIN_WEIGHT,
    "macro_moves": True,
    "max_win_output": np.inf,
    "min_share": 1,
}


def search_params(budget: int, **changes: float) -> ParamsBytes:
    """Past some thousands of positions the root search gains less than chance samples do, so they get the rest."""
    root = min(budget, 4000 + budget // 8, _MAX_TREE // MAX_EXTENSION)
    candidates = min(max(round(((budget - root) / 800) ** (1 / 3)), 2), MAX_CANDIDATES)
    sample_budget = (budget - root) // (_SAMPLES_A_CANDIDATE * (candidates - 1))
    if sample_budget < _MIN_SAMPLE_BUDGET or changes.get("candidates") == 1:
        root, candidates, sample_budget = budget, 1, 0
    values = _DEFAULTS | {"budget": root, "candidates": candidates, "sample_budget": sample_budget} | changes
    params = np.zeros(1, PARAMS)
    for name, value in values.items():
        params[name] = value
    return params.view(np.uint8)


def whole_budget(params: ParamsBytes) -> int:
    """About how many positions a decision evaluates, in the root search and from chance samples."""
    given = params.view(PARAMS)[0]
    return int(given["budget"] + _SAMPLES_A_CANDIDATE * (given["candidates"] - 1) * given["sample_budget"])


def tree_capacity(params: ParamsBytes) -> int:
    """The positions that a decision may need. With no leaf among so many, the planner gives up."""
    given = params.view(PARAMS)[0]
    return min(_GIVE_UP_AFTER + _GIVE_UP_BUDGETS * int(max(given["budget"], given["sample_budget"])), _MAX_TREE)
