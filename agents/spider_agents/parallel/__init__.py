"""Work in other threads and processes, on this machine or on Ray. `make_pool` gives each as the same `Pool`."""

import contextlib
import warnings
from collections.abc import Iterable

from spider_agents.parallel import local
from spider_agents.parallel.pool import MAX_WORKERS, Pool
from spider_agents.parallel.ray import connect
from spider_gym import checks

__all__ = ["MAX_WORKERS", "Pool", "make_pool"]


def make_pool(
    workers: int | None, ray: str | None, agents: Iterable[object] = (), *, threads: bool = False
) -> contextlib.AbstractContextManager[Pool]:
    """The workers that a user asks for. Without a number there is one, or with `ray` one for each CPU.

    The user's own code behind `agents` is uploaded to a cluster. `threads` suits work that releases the GIL.
    """
    if workers is not None:
        workers = checks.integer("workers", workers, 1, MAX_WORKERS)
    if ray == "local":
        # Ray 2.61's UsageStatsHead queries cloud metadata addresses before it looks whether reporting is off, and
        # `ray.init` has no argument that leaves that process out. So we never start a Ray.
        workers = workers or min(local.cpu_count(), MAX_WORKERS)
        warnings.warn(
            f'the Ray address "local" runs on local workers ({workers}) and starts no Ray, as a new Ray contacts cloud'
            ' metadata addresses. To use Ray here, run "ray start --head" and give the address "auto"',
            stacklevel=3,
        )
    elif ray is not None:
        return connect(ray, workers, agents)
    if workers in (None, 1):
        return contextlib.nullcontext(local.InProcess())
    return contextlib.nullcontext(local.Threads(workers) if threads else local.Processes(workers))
