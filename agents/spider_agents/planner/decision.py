"""One decision: search to the next unknown cards, choose among the best lines, and spell the choice as plain moves."""

from spider_agents.planner.halving import choose_line
from spider_agents.planner.nnue.accumulator import evaluate
from spider_agents.planner.nnue.columns import clear
from spider_agents.planner.nnue.network import LOGIT_SCALE, PLAY_ON, WIN, Network, NetworkBytes, as_network
from spider_agents.planner.params import ParamsBytes, SearchParams, as_params, new_params
from spider_agents.planner.peephole import prefer_leftmost, shorten
from spider_agents.planner.pv import expand_line
from spider_agents.planner.search import search
from spider_agents.planner.workspace import Workspace
from spider_gym.kernel import State, StateBytes, Vector, as_state, copy_record, jit_entry, kernel, won

_MAX_LOGIT = 5.0


@kernel
def begin_decision(
    root: State, network: Network, given: SearchParams, workspace: Workspace, params: SearchParams
) -> float:
    """Forget earlier decisions, write the `params` for this one, and return the root's win output.

    The surer a win is, the less a better position adds to it, and the more a move's point counts.
    """
    clear(workspace.cache)
    win_output = evaluate(root, network, workspace.cache)[WIN + PLAY_ON]
    # At four suits a link in suit takes many moves.
    per_logit = given.move_cost_per_logit / 4 if root.suits == 4 else given.move_cost_per_logit
    copy_record(params, given)
    params.move_cost += per_logit * min(max(LOGIT_SCALE * win_output, 0), _MAX_LOGIT)
    return win_output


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
    length = shorten(root, moves, expand_line(root, line, moves))
    prefer_leftmost(root, moves, length)
    return length, win_probability
