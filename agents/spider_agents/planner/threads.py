"""One decision on several threads: the steps of `decide`, with each round's chance samples shared out.

A sample's result depends on neither the workspace nor the order, so the moves are those of `decide`.
"""

import itertools
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.decision import begin_decision, write_plain_moves
from spider_agents.planner.halving import Halving, best_line, count_trials, end_round, enter_candidates, play_trial
from spider_agents.planner.nnue.network import NetworkBytes, as_network
from spider_agents.planner.params import MAX_EXTENSION, MAX_SAMPLE_SHARE, PARAMS, ParamsBytes, as_params
from spider_agents.planner.search import search
from spider_agents.planner.workspace import SLACK, Workspace, is_cache_full
from spider_gym.kernel import StateBytes, Vector, as_state, dtype_of, jit_entry, record_view, won

MAX_THREADS = 8  # Each takes up to 20 MB, so the largest budget stays under 500 MB.
_CACHED_COLUMNS = 2048  # for each extra thread. The caller's thread repeats a sample that needs more.

_HalvingBytes: TypeAlias = NDArray[np.uint8]
_Sample: TypeAlias = tuple[int, int]  # a trial, and a candidate's place
_as_halving = record_view(Halving)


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
    """Returns whether the workspace had room for the whole search."""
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

    def search_samples(own: Workspace, waiting: deque[_Sample]) -> deque[_Sample]:
        """Take the next sample until none is left, and return those that were too large for the workspace."""
        too_large: deque[_Sample] = deque()
        while True:
            try:
                sample = waiting.popleft()
            except IndexError:
                return too_large
            if not _search_sample(state, network, params, halving, own, *sample):
                too_large.append(sample)

    alive, trials = _search_root(state, network, given, workspace, params, halving)
    with ThreadPoolExecutor(len(extra), "planner") as pool:
        while alive > 1:
            waiting = deque(itertools.product(range(trials), range(alive)))
            try:
                jobs = [pool.submit(search_samples, own, waiting) for own in extra]
                search_samples(workspace, waiting)
            finally:
                waiting.clear()  # At Ctrl-C the other threads stop after the sample in hand.
            for job in jobs:
                search_samples(workspace, job.result())
            alive = _end_round(halving, params)
    return _write_moves(state, given, halving, alive, workspace, moves)
