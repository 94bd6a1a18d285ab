"""One decision: search to the next unknown cards, choose among the best lines, and spell the choice as plain moves."""

import math

from spider_agents.planner.halving import choose_line
from spider_agents.planner.nnue.accumulator import evaluate
from spider_agents.planner.nnue.columns import clear
from spider_agents.planner.nnue.network import LOGIT_SCALE, PLAY_ON, WIN, Network, NetworkBytes, as_network
from spider_agents.planner.params import (
    MAX_EXTENSION,
    MAX_SAMPLE_SHARE,
    STAGE_SHARES,
    ParamsBytes,
    SearchParams,
    as_params,
    new_params,
)
from spider_agents.planner.peephole import prefer_leftmost, shorten
from spider_agents.planner.pv import expand_line
from spider_agents.planner.search import search
from spider_agents.planner.shortest import find_shorter
from spider_agents.planner.workspace import Workspace
from spider_gym.kernel import State, StateBytes, Vector, as_state, copy_record, int64, jit_entry, kernel, won

_MAX_LOGIT, _MAX_TIDY_LOGIT = 5.0, 3.0
_MOVES_PER_POINT = 2.0
_MIN_SHARE, _MIN_SCALED_BUDGET = 0.2, 200
_SURE_WIN_OUTPUT = 5 / LOGIT_SCALE  # 99.3%


@kernel
def _scaled(budget: int, share: float) -> int:
    return max(int64(budget * share), min(budget, _MIN_SCALED_BUDGET))


@kernel
def begin_decision(
    root: State, network: Network, given: SearchParams, workspace: Workspace, params: SearchParams
) -> float:
    """Forget earlier decisions, write the `params` for this one, and return the root's win output.

    The surer a win is, the less a better position adds to it, and the more a move's point counts. At four suits,
    and once the stock is dealt, most moves go into tidying, so the moves still to go count as well. Elsewhere that
    loses games.
    """
    clear(workspace.cache)
    win_output = evaluate(root, network, workspace.cache)[WIN + PLAY_ON]
    logit = max(LOGIT_SCALE * win_output, 0)
    copy_record(params, given)
    share = STAGE_SHARES[root.deals_left]
    params.budget, params.min_share = _scaled(given.budget, share), _MIN_SHARE
    params.sample_budget = _scaled(given.sample_budget, min(share, MAX_SAMPLE_SHARE))
    if root.suits == 4 or root.deals_left == 0:
        added = 2 * given.move_cost_per_logit * min(logit, _MAX_TIDY_LOGIT)
        params.moves_per_point = _MOVES_PER_POINT * added / (given.move_cost + added) if added else 0.0
        params.max_win_output = _SURE_WIN_OUTPUT
    else:
        added = given.move_cost_per_logit / 2 * min(logit, _MAX_LOGIT)
        params.moves_per_point, params.max_win_output = 0.0, math.inf
    params.move_cost += added
    return win_output


@kernel
def write_plain_moves(
    root: State, line: Vector[int], params: SearchParams, workspace: Workspace, moves: Vector[int]
) -> int:
    """Write the moves to play for a line of macro moves, and return how many."""
    length = shorten(root, moves, expand_line(root, line, moves))
    length = find_shorter(root, workspace, MAX_EXTENSION * params.budget, moves, length)
    prefer_leftmost(root, moves, length)
    return length


@jit_entry
def decide(
    state: StateBytes, network_bytes: NetworkBytes, given: ParamsBytes, workspace: Workspace, moves: Vector[int]
) -> tuple[int, float]:
    """Write the plain moves for a concealed state, up to the first that shows a card or completes the line.

    Returns how many, and the network's win probability.
    """
    root, network, params = as_state(state), as_network(network_bytes), new_params()
    begin_decision(root, network, as_params(given), workspace, params)
    result = search(root, network, params, workspace)
    if result.best < 0:
        return 0, 1.0 * won(root)
    line, win_probability = choose_line(root, network, params, workspace, result)
    return write_plain_moves(root, line, as_params(given), workspace, moves), win_probability
