"""Pools of workers: threads or processes on this machine, or a Ray cluster. `make_pool` gives each as a `Pool`."""

import abc
import contextlib
import io
import itertools
import logging
import multiprocessing.connection
import os
import pickle
import queue
import re
import signal
import socket
import sys
import threading
import time
import types
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import numpy as np

import spider_gym
from spider_gym import checks
from spider_gym.checks import UsageError, extra

Task = TypeVar("Task")
Result = TypeVar("Result")

MAX_WORKERS = 256
QUEUED_PER_WORKER = 4
POLL_SECONDS = 0.2  # On Windows, Ctrl-C does not end a wait that has no timeout.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
RAY_RETRIES = 3
_SECONDS_TO_CONNECT = 5
_SECONDS_BETWEEN_CPU_COUNTS = 5
_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,5})")
_RAY_ATTEMPTS = "RAY_gcs_server_port_wait_time_s"  # how often `ray.init` tries to reach the head: 20 by default
_RAY_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # set for the command that `ray job submit` runs
_CHECK_RAY = 'check it with "ray status", or use workers without Ray'

# A worker's state: its function, pickled and loaded.
_kept = b""
_loaded: dict[str, Callable[[Any], Any]] = {}


class WorkerDied(ChildProcessError):
    """A worker process ended without an answer."""


class Pool(abc.ABC):
    """Runs one function on many tasks. The function is sent once a call, so bind what the tasks share to it."""

    task_seconds = 0.0  # how long a task should take, for its overhead not to matter

    def __init__(self, size: int = 1) -> None:
        self._size = size

    @property
    def size(self) -> int:
        """How many tasks can run at once, and at least 1."""
        return self._size

    @abc.abstractmethod
    def as_finished(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], name: str
    ) -> Generator[tuple[Task, Result], None, None]:
        """Each task with its result, as soon as it is done. Error messages call the function `name`.

        The function's exception is raised as itself, and a worker's death as WorkerDied. Close the generator to stop.
        """

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task], name: str = "the task") -> list[Result]:
        """The results, in the order of `tasks`."""
        finished = self.as_finished(lambda numbered: function(numbered[1]), enumerate(tasks), name)
        results = {index: result for (index, _), result in finished}
        return [results[index] for index in range(len(results))]


def make_pool(
    workers: int | None, ray: str | None, *, threads: bool = False
) -> contextlib.AbstractContextManager[Pool]:
    """The workers that a user asks for. Without a number there is one, or with `ray` one for each CPU.

    `threads` suits work that releases the GIL.
    """
    if workers is not None:
        workers = checks.integer("workers", workers, 1, MAX_WORKERS)
    if ray is not None:
        return _connect(ray, workers)
    if workers in (None, 1):
        return contextlib.nullcontext(InProcess())
    return contextlib.nullcontext(Threads(workers) if threads else Processes(workers))


def hand_out(
    submit: Callable[[Task], Future[Result]], tasks: Iterable[Task], capacity: Callable[[], int]
) -> Iterator[tuple[Task, Future[Result]]]:
    """Each task with its job, as they finish. At most `capacity()` are under way, so `tasks` can be any length."""
    waiting = iter(tasks)
    running: dict[Future[Result], Task] = {}
    finished: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
    while True:
        for task in itertools.islice(waiting, max(capacity() - len(running), 0)):
            job = submit(task)
            running[job] = task
            job.add_done_callback(finished.put)
        if not running:
            return
        try:
            job = finished.get(timeout=POLL_SECONDS)
        except queue.Empty:
            continue
        yield running.pop(job), job


def describe(error: BaseException) -> str:
    """An exception's class and message."""
    return f"{type(error).__name__}: {error}".removesuffix(": ")


class InProcess(Pool):
    """One task after another, in the caller's thread."""

    def as_finished(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], name: str
    ) -> Generator[tuple[Task, Result], None, None]:
        for task in tasks:
            yield task, function(task)


class Threads(Pool):
    """For a function that releases the GIL, and that threads can share."""

    def as_finished(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], name: str
    ) -> Generator[tuple[Task, Result], None, None]:
        with ThreadPoolExecutor(self.size) as threads:
            for task, job in hand_out(lambda task: threads.submit(function, task), tasks, lambda: self.size):
                yield task, job.result()


class ClosurePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Functions that close over one variable still share it when unpickled. cloudpickle gives each its own."""

    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, types.CellType):
            with contextlib.suppress(ValueError):  # an empty cell
                return types.CellType, (), (part.cell_contents,), None, None, _fill_cell
        reduced = super().reducer_override(part)
        if not isinstance(part, types.FunctionType) or reduced is NotImplemented:
            return reduced
        make_function, (*arguments, _empty_cells), *rest = reduced
        return make_function, (*arguments, part.__closure__), *rest


def _fill_cell(cell: types.CellType, contents: tuple[Any]) -> None:
    (cell.cell_contents,) = contents


def _pickled(function: Callable[[Any], Any], name: str) -> bytes:
    """Pickled once for all workers. Each unpickles it in its first task, where a failure can be raised."""
    pickled = io.BytesIO()
    try:
        ClosurePickler(pickled).dump(function)
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"{name} cannot be sent to workers ({describe(error)}): use one worker, or create that part in reset()"
        ) from None
    return pickled.getvalue()


def run_task(key: str, pickled_function: Any, task: Any) -> Any:
    """In a worker: apply a function to a task. The function stays loaded until a task with another `key` comes."""
    try:
        if key not in _loaded:
            _loaded.clear()
            _loaded[key] = pickle.loads(pickled_function)
        return _loaded[key](task)
    except BaseException as error:
        if _survives_pickling(error):
            raise
        stand_in = RuntimeError(describe(error))
        stand_in.__notes__ = getattr(error, "__notes__", [])
        raise stand_in from error


def _survives_pickling(error: BaseException) -> bool:
    """Many HTTP clients' errors do not, and would break the pool. An exit must not pass for the caller's own."""
    try:
        return isinstance(error, Exception) and describe(pickle.loads(cloudpickle.dumps(error))) == describe(error)
    except Exception:
        return False


def _keep_function(pickled: bytes) -> None:
    global _kept
    _kept = pickled


def _run_kept_function(task: Any) -> Any:
    return run_task("", _kept, task)


class Processes(Pool):
    """The processes are new for each call: kept ones would go on running a module that a notebook has reloaded."""

    def as_finished(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], name: str
    ) -> Generator[tuple[Task, Result], None, None]:
        waiting = iter(tasks)
        if not (first := list(itertools.islice(waiting, self.size))):
            return
        executor, finished = Executor(len(first), _keep_function, _pickled(function, name)), False

        def submit(task: Task) -> Future[Result]:
            return executor.submit(_run_kept_function, task)

        try:
            for task, job in hand_out(submit, itertools.chain(first, waiting), lambda: QUEUED_PER_WORKER * self.size):
                yield task, job.result()
            finished = True
        except executor.broken as error:
            raise WorkerDied(
                f"a worker died while it ran {name}: it exited, was killed, ran out of memory or crashed."
                " Try fewer workers, or one to see the failure itself"
            ) from error
        finally:
            executor.close(kill=not finished)


class Executor:
    """Worker processes that leave Ctrl-C to their parent, and end with their parent even if it is killed.

    Each first calls `setup(*arguments)`. A job raises one of `broken` if its worker died or the executor was closed.
    """

    def __init__(self, size: int, setup: Callable[..., object], *arguments: Any) -> None:
        # Unlike multiprocessing, loky never runs the user's script again, so that needs no main guard.
        from loky import process_executor as loky

        self.broken: tuple[type[Exception], ...] = loky.BrokenProcessPool, loky.ShutdownExecutorError
        self._their_end, self._our_end = multiprocessing.Pipe(duplex=False)
        initargs = self._their_end, sys.stdout is sys.stderr, setup, arguments
        self._executor = loky.ProcessPoolExecutor(size, initializer=_start_worker, initargs=initargs, env=ONE_THREAD)

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        with _interrupts_held():
            job: Future[Result] = self._executor.submit(function, *arguments)
        return job

    def close(self, *, kill: bool) -> None:
        """End the workers: at once with `kill`, or else when their jobs are done."""
        with self._their_end, self._our_end:
            self._executor.shutdown(kill_workers=kill)


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """Put off Ctrl-C. Processes started meanwhile inherit that, so it cannot break into their imports."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    resource_tracker.ensure_running()  # The first worker would start it, and that lets Ctrl-C through again.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(pipe: Any, print_to_stderr: bool, setup: Callable[..., object], arguments: tuple[Any, ...]) -> None:
    if print_to_stderr:  # as the parent does, to keep its stdout for JSON
        sys.stdout = sys.stderr
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=[pipe], daemon=True).start()
    setup(*arguments)


def _exit_with_parent(pipe: Any) -> None:
    """Nothing is ever sent. The system closes the parent's end when the parent dies, on Windows as on POSIX."""
    multiprocessing.connection.wait([pipe])
    os._exit(1)


class RayPool(Pool):
    """The workers of a running Ray cluster. A task whose worker dies runs again, so it must have no side effects."""

    task_seconds = 1.0  # A task costs Ray milliseconds.

    def __init__(self, workers: int | None) -> None:
        import ray

        self._workers, self._counted_at = workers, -float("inf")
        self._remote = ray.remote(num_cpus=1, max_retries=RAY_RETRIES)(_ray_task(spider_gym.__version__))

    @property
    def size(self) -> int:
        """It follows a cluster that grows or shrinks."""
        import ray

        if time.monotonic() - self._counted_at > _SECONDS_BETWEEN_CPU_COUNTS:
            cpus, self._counted_at = int(ray.cluster_resources().get("CPU", 0)), time.monotonic()
            self._size = max(min(cpus, self._workers or cpus), 1)
        return self._size

    def as_finished(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], name: str
    ) -> Generator[tuple[Task, Result], None, None]:
        import ray

        # Workers read an array from their machine's shared memory. Bytes would be copied for every task.
        shared = ray.put(np.frombuffer(_pickled(function, name), np.uint8))
        running: dict[Future[Result], Any] = {}

        def submit(task: Task) -> Future[Result]:
            # Ray would unpickle a plain task before the worker has checked its spider-gym.
            reference = self._remote.remote(shared.hex(), shared, cloudpickle.dumps(task))
            job: Future[Result] = reference.future()
            running[job] = reference
            return job

        try:
            for task, job in hand_out(submit, tasks, lambda: self._workers or QUEUED_PER_WORKER * self.size):
                del running[job]
                yield task, _ray_result(job, name)
        finally:  # Stop the tasks that an error or Ctrl-C left behind.
            while running and ray.is_initialized():
                ray.cancel(running.popitem()[1], force=True)


def _ray_task(version: str) -> Callable[..., Any]:
    """What Ray calls. A nested function is sent as code, so it runs even on a worker that lacks spider-gym."""

    def spider_gym_task(key: str, pickled_function: Any, task: bytes) -> Any:
        worker, way_out = f"the Ray worker on {socket.gethostname()}", f"install spider-gym {version} on every node"
        try:
            from spider_gym import __version__ as installed
        except ImportError as error:
            raise ImportError(f"{worker} cannot import spider-gym ({error}): {way_out}", name="spider_gym") from None
        if installed != version:
            raise ImportError(f"{worker} has spider-gym {installed}: {way_out}", name="spider_gym")
        from spider_agents.workers import run_task

        return run_task(key, pickled_function, pickle.loads(task))

    return spider_gym_task


def _ray_result(job: Future[Result], name: str) -> Result:
    import ray

    try:
        return job.result()
    except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError) as error:
        raise WorkerDied(
            f"Ray's workers kept dying while they ran {name}: they exited, were killed, ran out of memory or crashed."
            " Try fewer workers, or one without Ray to see the failure itself"
        ) from error
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, ImportError) and error.cause.name == "spider_gym":
            raise UsageError(str(error.cause)) from None
        if isinstance(error.cause, ModuleNotFoundError):
            error.cause.add_note("Install that module on every node, or keep it in the current folder.")
        raise error.cause from error


@contextlib.contextmanager
def _connect(address: str, workers: int | None) -> Iterator[RayPool]:
    """A pool on the cluster at "HOST:PORT" or "auto".

    It never starts a cluster: a new Ray head queries cloud metadata addresses, and has no public setting against that.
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
        raise UsageError('this process is connected to Ray already: give the address "auto", or call ray.shutdown()')
    try:
        _join(address)
        yield RayPool(workers)
    finally:
        ray.shutdown()


def _check_reachable(address: object) -> None:
    """Ray itself takes long to give up on an address."""
    match = _HOST_AND_PORT.fullmatch(address) if isinstance(address, str) else None
    if match is None or not 0 < int(match["port"]) < 2**16:
        raise UsageError(
            f'a Ray cluster\'s address is "auto" or HOST:PORT, not {checks.show(address)}. On one machine, use workers'
            ' without Ray. From outside a cluster, run the command there with "ray job submit" and the address "auto"'
        )
    try:
        socket.create_connection((match["ipv6"] or match["host"], int(match["port"])), _SECONDS_TO_CONNECT).close()
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot reach a Ray cluster at {address} ({reason}): {_CHECK_RAY}") from None


def _join(address: str) -> None:
    """Ray uploads the current folder if Python imports from it. A submitted job has a working folder of its own."""
    import ray

    folder = str(Path.cwd())
    upload = {"", folder} & set(sys.path) and _RAY_JOB not in os.environ
    attempts_given = _RAY_ATTEMPTS in os.environ
    os.environ.setdefault(_RAY_ATTEMPTS, "1")
    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, runtime_env={"working_dir": folder} if upload else None, logging_level=logging.ERROR)
    except ray.exceptions.RuntimeEnvSetupError as error:
        raise UsageError(
            f"cannot upload the folder {folder}: list what the agent does not need in a .rayignore file there. {error}"
        ) from error
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        if address == "auto" and isinstance(error, ConnectionError):
            raise UsageError(f"no Ray cluster runs here, and RAY_ADDRESS names none: {_CHECK_RAY}") from None
        reason = str(error.__cause__ or error).strip().rpartition("\n")[2]
        raise UsageError(
            f"cannot join a Ray cluster at {address} ({reason}). This machine must be one of its nodes: {_CHECK_RAY}"
        ) from error
    finally:
        if not attempts_given:
            del os.environ[_RAY_ATTEMPTS]
        if on_termination is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination)  # Ray sets its own handler, which writes no checkpoint.
