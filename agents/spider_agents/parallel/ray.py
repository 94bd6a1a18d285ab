"""A pool of workers on a Ray cluster that is already running."""

import contextlib
import logging
import os
import re
import socket
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from typing import Any

import numpy as np

import spider_gym
from spider_agents.parallel.messages import WorkerTraceback, pack, unpack
from spider_agents.parallel.pool import QUEUED_PER_WORKER, Pool, Result, Task, WorkerDied, hand_out
from spider_agents.parallel.runtime_env import runtime_env
from spider_gym import checks
from spider_gym.extras import extra

RETRIES = 3
_SECONDS_TO_CONNECT = 5
_SECONDS_BETWEEN_COUNTS = 5
_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,5})")
_ATTEMPTS = "RAY_gcs_server_port_wait_time_s"  # how often `ray.init` tries to reach the head: twenty times by default
_WAY_OUT = 'check it with "ray status", or use workers without Ray'


@contextlib.contextmanager
def connect(address: str, workers: int | None = None, agents: Iterable[object] = ()) -> Iterator["RayPool"]:
    """A pool on the cluster at "HOST:PORT" or "auto". It never starts a cluster.

    It runs at most `workers` tasks at once, or else one on each CPU. The user's own code behind `agents` is uploaded.
    """
    with extra("ray"):
        import ray

    if ray.is_initialized() and address == "auto":
        yield RayPool(workers)
        return
    if address == "auto":  # Ray would read the variable itself, and start a cluster if it said "local".
        address = os.environ.get("RAY_ADDRESS") or "auto"
    if address != "auto":
        _check_reachable(address)
    if ray.is_initialized():
        raise ValueError('this process is connected to Ray already: give the address "auto", or call ray.shutdown()')
    try:
        _join(address, runtime_env(agents))
        yield RayPool(workers)
    finally:
        ray.shutdown()


def _check_reachable(address: object) -> None:
    """Ray itself takes long to give up on an address."""
    match = _HOST_AND_PORT.fullmatch(address) if isinstance(address, str) else None
    if match is None or not 0 < int(match["port"]) < 2**16:
        raise ValueError(
            f'a Ray cluster\'s address is "auto" or HOST:PORT, not {checks.show(address)}.'
            ' From outside a cluster, run the command there with "ray job submit" and the address "auto"'
        )
    try:
        socket.create_connection((match["ipv6"] or match["host"], int(match["port"])), _SECONDS_TO_CONNECT).close()
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ConnectionError(f"cannot reach a Ray cluster at {address} ({reason}): {_WAY_OUT}") from None


def _join(address: str, environment: dict[str, Any]) -> None:
    import ray

    users_own = _ATTEMPTS in os.environ
    os.environ.setdefault(_ATTEMPTS, "1")
    try:
        ray.init(address, runtime_env=environment, logging_level=logging.ERROR)
    except ray.exceptions.RuntimeEnvSetupError as error:
        raise ValueError(
            f"cannot upload the agent's folder {environment.get('working_dir')}: list what it does not need in a"
            f" .rayignore file there. {error}"
        ) from error
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        if address == "auto" and isinstance(error, ConnectionError):
            raise ConnectionError(f"no Ray cluster runs here, and RAY_ADDRESS names none: {_WAY_OUT}") from error
        reason = str(error.__cause__ or error).strip().rpartition("\n")[2]
        raise ConnectionError(
            f"cannot join a Ray cluster at {address} ({reason}). This machine must be one of its nodes: {_WAY_OUT}"
        ) from error
    finally:
        if not users_own:
            del os.environ[_ATTEMPTS]


class RayPool(Pool):
    """A task whose worker dies runs again, so it must have no side effects."""

    task_seconds = 1.0  # A task costs Ray milliseconds.

    def __init__(self, workers: int | None) -> None:
        import ray

        self._workers = workers
        self._remote = ray.remote(num_cpus=1, max_retries=RETRIES)(_entry_point(spider_gym.__version__))
        self._cpus, self._counted_at = 0, -float("inf")

    @property
    def size(self) -> int:
        """It follows a cluster that grows or shrinks."""
        import ray

        if time.monotonic() - self._counted_at > _SECONDS_BETWEEN_COUNTS:
            self._cpus, self._counted_at = int(ray.cluster_resources().get("CPU", 0)), time.monotonic()
        return max(min(self._cpus, self._workers or self._cpus), 1)

    def as_finished(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], name: str
    ) -> Generator[tuple[Task, Result], None, None]:
        import ray

        # Workers read an array from their machine's shared memory. Bytes would be copied for every task.
        shared = ray.put(np.frombuffer(pack(function, name), np.uint8))
        running: dict[Future[bytes], Any] = {}

        def submit(task: Task) -> Future[bytes]:
            reference = self._remote.remote(shared.hex(), shared, pack(task, name), name)
            job: Future[bytes] = reference.future()
            running[job] = reference
            return job

        try:
            for task, job in hand_out(submit, tasks, lambda: self._workers or QUEUED_PER_WORKER * self.size):
                del running[job]
                yield task, _result(job, name)
        finally:  # Stop the tasks that an error or Ctrl-C left behind.
            while running and ray.is_initialized():
                ray.cancel(running.popitem()[1], force=True)


def _result(job: Future[bytes], name: str) -> Any:
    import ray

    try:
        answer = job.result()
    except ray.exceptions.RayTaskError as error:  # from the entry point, before our code was imported
        raise error.cause from error
    except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError) as error:
        raise WorkerDied(
            f"Ray's workers kept dying while they ran {name}: they exited, were killed, ran out of memory or crashed."
            " Try fewer workers, or one without Ray to see the failure itself"
        ) from error
    except ray.exceptions.RayError as error:
        raise ChildProcessError(f"Ray failed while it ran {name}: {error}") from error
    try:
        return unpack(answer)
    except ModuleNotFoundError as error:
        if not isinstance(error.__cause__, WorkerTraceback):
            raise
        missing = ValueError(
            f"the Ray worker on {error.__cause__.host} has no module {error.name}:"
            " install it on every node, or keep it in the folder of the agent's own module"
        )
        missing.__notes__ = error.__notes__
        raise missing from error


def _entry_point(version: str) -> Callable[..., bytes]:
    """What Ray calls. A nested function is sent as code, so this runs even on a worker that lacks spider-gym."""

    def spider_gym_task(key: str, function: Any, task: bytes, name: str) -> bytes:
        import importlib

        worker, way_out = f"the Ray worker on {socket.gethostname()}", f"install spider-gym {version} on every node"
        try:
            found = importlib.import_module("spider_gym").__version__
        except ImportError as error:
            raise ValueError(f"{worker} cannot import spider-gym ({error}): {way_out}") from None
        if found != version:
            raise ValueError(f"{worker} has spider-gym {found}: {way_out}")
        packed: bytes = importlib.import_module("spider_agents.parallel.messages").serve(key, function, task, name)
        return packed

    return spider_gym_task
