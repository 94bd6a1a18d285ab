"""A pool of workers on Ray."""

import contextlib
import logging
import os
import pickle
import re
import socket
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from typing import Any
from unittest import mock

import numpy as np

import spider_gym
from spider_agents.parallel.jobs import ONE_THREAD, WAITING_PER_WORKER, Result, Task, hand_out, pack
from spider_agents.parallel.runtime_env import own_code
from spider_gym import checks
from spider_gym.extras import extra

RETRIES = 3
_SECONDS_TO_CONNECT = 5
_SECONDS_BETWEEN_COUNTS = 5
_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,5})")
_WAY_OUT = 'check it with "ray status", or give the address "local" to start Ray on this machine'

# A worker's own state: the function of the latest map that it served, under that map's key.
_loaded: dict[str, Callable[[Any], Any]] = {}


@contextlib.contextmanager
def connect(address: str, workers: int | None = None, agents: Iterable[object] = ()) -> Iterator["Pool"]:
    """A pool on the Ray at "HOST:PORT" or "auto", or on a new "local" one that ends with the block.

    It runs at most `workers` tasks at once, or else one on each CPU. The user's own code behind `agents` is uploaded.
    """
    with extra("ray"):
        import ray
        from ray._private.services import get_ray_address_from_environment

    if address == "auto":
        if ray.is_initialized():
            with contextlib.closing(Pool(workers)) as pool:
                yield pool
            return
        try:
            address = get_ray_address_from_environment("auto", None)
        except ConnectionError:
            raise ConnectionError(f"no Ray cluster runs here, and RAY_ADDRESS names none: {_WAY_OUT}") from None
    if address != "local":
        _knock(address)
    if ray.is_initialized():
        raise ValueError('this process is connected to Ray already: give the address "auto", or call ray.shutdown()')
    try:
        if address == "local":
            _start(workers)
        else:
            _join(address, own_code(agents))
        yield Pool(None, sys.path) if address == "local" else Pool(workers)
    finally:
        ray.shutdown()


def _knock(address: object) -> None:
    """Ray itself takes long to give up on an address."""
    match = _HOST_AND_PORT.fullmatch(address) if isinstance(address, str) else None
    if match is None or not 0 < int(match["port"]) < 2**16:
        raise ValueError(
            f'a Ray address is "local", "auto" or HOST:PORT, not {checks.show(address)}.'
            ' From outside a cluster, run the command there with "ray job submit" and the address "auto"'
        )
    try:
        socket.create_connection((match["ipv6"] or match["host"], int(match["port"])), _SECONDS_TO_CONNECT).close()
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ConnectionError(f"cannot reach a Ray cluster at {address} ({reason}): {_WAY_OUT}") from None


def _start(workers: int | None) -> None:
    """Start a Ray that listens on loopback and contacts nothing else. Ray has no public setting for all of that."""
    import loky
    import ray
    from ray._private import node, ray_constants

    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        mock.patch.dict(os.environ, settings | ONE_THREAD),
        # Ray read its variables on import. Under `uv run` it would upload the current folder, to this same machine.
        mock.patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False),
        # Even with the dashboard and usage reports off, this process would start and query cloud metadata addresses.
        mock.patch.object(node.Node, "start_api_server"),
    ):
        try:
            ray.init(
                "local",
                num_cpus=workers or loky.cpu_count(),
                resources={"TPU": 0},  # Finding one would query those addresses too.
                include_dashboard=False,
                logging_level=logging.ERROR,
            )
        except Exception as error:  # Ray raises a plain Exception when a busy machine makes it miss its own deadline.
            raise ChildProcessError(f"Ray did not start ({error}): try again, or use workers without Ray") from error


def _join(address: str, code: dict[str, Any]) -> None:
    import ray

    try:
        with mock.patch.dict(os.environ, RAY_gcs_server_port_wait_time_s="1"):  # one attempt, and not twenty
            ray.init(address, runtime_env=code | {"env_vars": ONE_THREAD}, logging_level=logging.ERROR)
    except ray.exceptions.RuntimeEnvSetupError as error:
        raise ValueError(
            f"cannot upload the agent's folder {code.get('working_dir')}: list what it does not need in a .rayignore"
            f" file there. {error}"
        ) from error
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        reason = str(error.__cause__ or error).strip().splitlines()[-1]
        raise ConnectionError(
            f"cannot join a Ray cluster at {address} ({reason}). This machine must be one of its nodes: {_WAY_OUT}"
        ) from error


class Pool:
    """Runs a function on Ray's workers. A task whose worker dies runs again, so it must have no side effects."""

    def __init__(self, workers: int | None, path: list[str] | None = None) -> None:
        import ray

        self._workers = workers
        self._path = path  # this process's import path, if the workers share its disk
        self._remote = ray.remote(num_cpus=1, max_retries=RETRIES)(_entry_point(spider_gym.__version__))
        self._running: dict[Future[bytes], Any] = {}
        self._cpus, self._counted_at = 0, -float("inf")

    @property
    def cpus(self) -> int:
        """How many tasks can run at once, and at least 1. It follows a cluster that grows or shrinks."""
        import ray

        if time.monotonic() - self._counted_at > _SECONDS_BETWEEN_COUNTS:
            self._cpus, self._counted_at = int(ray.cluster_resources().get("CPU", 0)), time.monotonic()
        return max(min(self._cpus, self._workers or self._cpus), 1)

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task], name: str = "the task") -> list[Result]:
        """The results, in the order of `tasks`.

        `function` is sent once for the whole call, so bind what the tasks share to it, with `functools.partial`.
        """
        results = {index: result for index, _, result in self.as_finished(function, tasks, name)}
        return [results[index] for index in range(len(results))]

    def as_finished(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], name: str
    ) -> Generator[tuple[int, Task, Result], None, None]:
        """As `map`, but each task's index, itself and its result as soon as it is done. Errors speak of `name`."""
        import ray

        # Workers read an array from their machine's shared memory. Bytes would be copied for every task.
        shared = ray.put(np.frombuffer(pack(function, name), np.uint8))

        def submit(numbered: tuple[int, Task]) -> Future[bytes]:
            reference = self._remote.remote(shared.hex(), shared, self._path, pack(numbered[1], name))
            job: Future[bytes] = reference.future()
            self._running[job] = reference
            return job

        def room() -> int:
            return self._workers or WAITING_PER_WORKER * self.cpus

        for (index, task), job in hand_out(submit, enumerate(tasks), room):
            del self._running[job]
            try:
                packed = job.result()
            except ray.exceptions.RayTaskError as error:
                raise error.cause from error
            except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError) as error:
                raise ChildProcessError(
                    f"Ray's workers kept dying while they ran {name}: they were killed, ran out of memory or crashed."
                    " Try fewer workers, or one without Ray to see the failure itself"
                ) from error
            except ray.exceptions.RayError as error:
                raise ChildProcessError(f"Ray failed while it ran {name}: {error}") from error
            yield index, task, pickle.loads(packed)  # Arrays that Ray unpacks itself are read-only.

    def close(self) -> None:
        """Stop the tasks that an error or Ctrl-C left behind."""
        import ray

        while self._running:
            ray.cancel(self._running.popitem()[1], force=True)


def _entry_point(version: str) -> Callable[..., bytes]:
    """What Ray calls. A nested function is sent as code, so this runs even on a worker that lacks spider-gym."""

    def spider_gym_task(key: str, function: Any, path: list[str] | None, task: bytes) -> bytes:
        import importlib

        if path is not None:
            sys.path[:] = path
        worker, way_out = f"the Ray worker on {socket.gethostname()}", f"install spider-gym {version} on every node"
        try:
            found = importlib.import_module("spider_gym").__version__
        except ImportError as error:
            raise ValueError(f"{worker} cannot import spider-gym ({error}): {way_out}") from None
        if found != version:
            raise ValueError(f"{worker} has spider-gym {found}: {way_out}")
        packed: bytes = importlib.import_module("spider_agents.parallel.ray")._work(key, function, task)
        return packed

    return spider_gym_task


def _work(key: str, function: Any, task: bytes) -> bytes:
    try:
        if key not in _loaded:
            _loaded.clear()
            _loaded[key] = pickle.loads(function)
        return pack(_loaded[key](pickle.loads(task)), "a result")
    except ModuleNotFoundError as error:
        raise ValueError(
            f"the Ray worker on {socket.gethostname()} has no module {error.name}:"
            " install it on every node, or keep it in the folder of the agent's own module"
        ) from error
