"""One decision: search to the next unknown cards, choose among the best lines, and spell the choice as plain moves.

`decide` does that in one native call. `decide_on_threads` takes the same steps, and shares out each round's chance
samples. A sample's result depends on neither the workspace nor the order, so both give the same moves.
"""

import itertools
import math
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.halving import (
    Halving,
    best_line,
    choose_line,
    count_trials,
    end_round,
    enter_candidates,
    play_trial,
)
from spider_agents.planner.nnue.accumulator import clear, outputs_of
from spider_agents.planner.nnue.network import LOGIT_SCALE, PLAY_ON, WIN, Network, NetworkBytes, as_network
from spider_agents.planner.pv import expand_line, find_shorter, prefer_leftmost, shorten
from spider_agents.planner.search import search
from spider_agents.planner.workspace import (
    MAX_EXTENSION,
    MAX_SAMPLE_SHARE,
    PARAMS,
    SLACK,
    STAGE_SHARES,
    ParamsBytes,
    SearchParams,
    Workspace,
    as_params,
    is_cache_full,
    new_params,
)
from spider_gym.core._numba.jit import int64, jit_entry, kernel
from spider_gym.core._numba.records import Vector, copy_record, dtype_of, record_view
from spider_gym.core.rules import won
from spider_gym.core.state import State, StateBytes, as_state

_MAX_LOGIT, _MAX_TIDY_LOGIT = 5.0, 3.0  # A higher logit adds no more to the cost of a move.
_MOVES_PER_POINT = 2.0  # the later moves that a point of the handcrafted evaluation saves, at most
_MIN_SHARE = 0.2  # of its budget, that a search spends however sure the win is
_MIN_SCALED_BUDGET = 200  # No stage's share takes a budget below this.
_SURE_WIN_OUTPUT = 5 / LOGIT_SCALE  # 99.3%

MAX_THREADS = 8  # Each takes up to 20 MB, so the largest budget stays under 500 MB.
_CACHED_COLUMNS = 2048  # for each extra thread. The caller's thread repeats a sample that needs more.

_HalvingBytes: TypeAlias = NDArray[np.uint8]
_Sample: TypeAlias = tuple[int, int]  # a trial, and a candidate's place
_as_halving = record_view(Halving)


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
    win_output = outputs_of(root, network, workspace.cache)[WIN + PLAY_ON]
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


def extra_workspaces(params: ParamsBytes, threads: int) -> tuple[Workspace, ...]:
    """A small one for each thread but the caller's, or none if the budget draws no chance samples."""
    given = params.view(PARAMS)[0]
    size = MAX_EXTENSION * MAX_SAMPLE_SHARE * int(given["sample_budget"]) + SLACK
    count = threads - 1 if given["candidates"] > 1 else 0
    return tuple(Workspace.sized(size, _CACHED_COLUMNS + SLACK) for _ in range(count))


def decide_on_threads(
    state: StateBytes,
    network: NetworkBytes,
    given: ParamsBytes,
    workspace: Workspace,
    moves: Vector[int],
    extra: tuple[Workspace, ...],
) -> tuple[int, float]:
    """`decide`, with a thread for each `extra` workspace. They last for one call, so there is nothing to close."""
    params, halving = np.empty_like(given), np.empty(dtype_of(Halving).itemsize, np.uint8)

    def search_samples(space: Workspace, waiting: deque[_Sample]) -> deque[_Sample]:
        """Search samples until none is waiting, and return those that were too large for the workspace."""
        too_large: deque[_Sample] = deque()
        while True:
            try:
                sample = waiting.popleft()
            except IndexError:
                return too_large
            if not _search_sample(state, network, params, halving, space, *sample):
                too_large.append(sample)

    alive, trials = _search_root(state, network, given, workspace, params, halving)
    with ThreadPoolExecutor(len(extra), "planner") as pool:
        while alive > 1:
            waiting = deque(itertools.product(range(trials), range(alive)))
            try:
                jobs = [pool.submit(search_samples, space, waiting) for space in extra]
                search_samples(workspace, waiting)
            finally:
                waiting.clear()  # At Ctrl-C the other threads stop after the sample in hand.
            for job in jobs:
                search_samples(workspace, job.result())
            alive = _end_round(halving, params)
    return _write_moves(state, given, halving, alive, workspace, moves)


@jit_entry
def _search_root(
    state: StateBytes,
    network_bytes: NetworkBytes,
    given: ParamsBytes,
    workspace: Workspace,
    params_bytes: ParamsBytes,
    halving_bytes: _HalvingBytes,
) -> tuple[int, int]:
    """Write this decision's params and its candidates. Returns how many candidates there are, and trials a round."""
    root, network, params = as_state(state), as_network(network_bytes), as_params(params_bytes)
    begin_decision(root, network, as_params(given), workspace, params)
    result, halving = search(root, network, params, workspace), _as_halving(halving_bytes)
    if result.best < 0:
        return 0, 0
    enter_candidates(halving, root, network, params, workspace, result)
    return halving.alive, count_trials(halving)


@jit_entry
def _search_sample(
    state: StateBytes,
    network: NetworkBytes,
    params: ParamsBytes,
    halving: _HalvingBytes,
    workspace: Workspace,
    trial: int,
    place: int,
) -> bool:
    """Search one chance sample. Returns whether the workspace had room for the whole search."""
    root = as_state(state)
    play_trial(_as_halving(halving), trial, place, place + 1, root, as_network(network), as_params(params), workspace)
    return not is_cache_full(workspace)


@jit_entry
def _end_round(halving_bytes: _HalvingBytes, params: ParamsBytes) -> int:
    """Returns how many candidates are left."""
    halving = _as_halving(halving_bytes)
    end_round(halving, as_params(params))
    return halving.alive


@jit_entry
def _write_moves(
    state: StateBytes, params: ParamsBytes, halving: _HalvingBytes, alive: int, workspace: Workspace, moves: Vector[int]
) -> tuple[int, float]:
    if not alive:
        return 0, 1.0 * won(as_state(state))
    line, win_probability = best_line(_as_halving(halving), workspace)
    return write_plain_moves(as_state(state), line, as_params(params), workspace, moves), win_probability
