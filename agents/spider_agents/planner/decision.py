"""One decision: search to the next unknown cards, choose among the best lines, and spell the choice as plain moves."""

from spider_agents.planner.halving import choose_line
from spider_agents.planner.nnue.accumulator import evaluate
from spider_agents.planner.nnue.columns import clear
from spider_agents.planner.nnue.network import LOGIT_SCALE, PLAY_ON, WIN, Network, NetworkBytes, as_network
from spider_agents.planner.params import ParamsBytes, SearchParams, as_params, new_params
from spider_agents.planner.peephole import prefer_leftmost, shorten
from spider_agents.planner.pv import expand_line
from spider_agents.planner.search import is_win, search
from spider_agents.planner.workspace import Workspace
from spider_gym.kernel import State, StateBytes, Vector, as_state, copy_record, inline, jit_entry, kernel, won

_MAX_LOGIT = 5.0


@kernel
def _move_cost(root: State, win_output: float, params: SearchParams) -> float:
    """The surer a win is, the less a better position adds to it, and the more a move's point counts."""
    # At four suits a link in suit takes many moves.
    per_logit = params.move_cost_per_logit / 4 if root.suits == 4 else params.move_cost_per_logit
    return params.move_cost + per_logit * min(max(LOGIT_SCALE * win_output, 0), _MAX_LOGIT)


@inline
def decide(
    root: State, network: Network, given: SearchParams, workspace: Workspace, excluded: int, moves: Vector[int]
) -> tuple[int, float]:
    """Write the plain moves for a concealed state, up to the first that shows a card or completes the line.

    Returns how many, and the network's win probability. The root plays none of `workspace.excluded[:excluded]`.
    """
    clear(workspace.cache)  # so that no decision depends on an earlier one
    params = new_params()
    copy_record(params, given)
    params.move_cost = _move_cost(root, evaluate(root, network, workspace.cache)[WIN + PLAY_ON], given)

    result = search(root, network, params, workspace, excluded)
    if result.best < 0:
        return 0, 1.0 * won(root)
    winning = is_win(workspace.nodes[result.best])
    length, win_probability = choose_line(root, network, params, workspace, result)
    return expand_line(root, workspace.line[:length], moves), 1.0 if winning else win_probability


@jit_entry
def plan(
    state: StateBytes, network: NetworkBytes, params: ParamsBytes, workspace: Workspace, moves: Vector[int]
) -> tuple[int, float]:
    """`decide`, with the line tidied for play."""
    root = as_state(state)
    length, win_probability = decide(root, as_network(network), as_params(params), workspace, 0, moves)
    length = shorten(root, moves, length)
    prefer_leftmost(root, moves, length)
    return length, win_probability
