"""Lets plain code wait for a coroutine, also where an event loop is running already, as in a notebook."""

import abc
import contextlib
import functools
import inspect
import io
import itertools
import json
import logging
import multiprocessing.connection
import os
import pickle
import queue
import re
import signal
import site
import socket
import sys
import sysconfig
import threading
import time
import traceback
import types
import warnings
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing import resource_tracker
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import cloudpickle
import numpy as np

import spider_gym
from spider_gym import checks
from spider_gym.checks import UsageError, extra

# What every pool of workers offers, and how it hands work out.

Task = TypeVar("Task")
Result = TypeVar("Result")

MAX_WORKERS = 256
QUEUED_PER_WORKER = 4
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
_POLL_SECONDS = 0.2


class Pool(abc.ABC):
    """Runs one function on many tasks. The function is sent once a call, so bind what the tasks share to it."""

    task_seconds = 0.0  # how long a task should take, for its overhead not to matter

    @property
    @abc.abstractmethod
    def size(self) -> int:
        """How many tasks can run at once, and at least 1."""

    @abc.abstractmethod
    def as_finished(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], name: str
    ) -> Generator[tuple[Task, Result], None, None]:
        """Each task with its result, as soon as it is done. Errors speak of the function as `name`.

        The function's exception is raised as itself, and a worker's death as WorkerDied. Close the generator to stop.
        """

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task], name: str = "the task") -> list[Result]:
        """The results, in the order of `tasks`."""
        finished = self.as_finished(lambda numbered: function(numbered[1]), enumerate(tasks), name)
        results = {index: result for (index, _), result in finished}
        return [results[index] for index in range(len(results))]


class WorkerDied(ChildProcessError):
    """A worker process ended without an answer."""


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
        job = take(finished)
        yield running.pop(job), job


def take(items: "queue.SimpleQueue[Result]") -> Result:
    """Wait for the next item. On Windows, Ctrl-C does not end a wait that has no timeout."""
    while True:
        try:
            return items.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            pass


# What passes between a pool and its worker processes: functions, tasks, results and exceptions, as bytes.

# A worker's own state: the function of the latest call that it served, under that call's key.
_loaded: dict[str, Callable[[Any], Any]] = {}


class WorkerTraceback(Exception):
    """The cause of each exception from a worker, so that the worker's traceback is printed above the caller's."""

    def __init__(self, host: str, text: str) -> None:
        super().__init__(host, text)
        self.host = host

    def __str__(self) -> str:
        return "on {}\n{}".format(*self.args)


class WorkerFailure(RuntimeError):
    """Stands in for a worker's exception that cannot be raised as itself."""


class _Failure(NamedTuple):
    """An exception on its way back. Many cannot be pickled, or lose their notes, so its words travel beside it."""

    pickled: bytes
    words: str
    notes: list[str]
    cause: WorkerTraceback

    @classmethod
    def of(cls, error: BaseException) -> Self:
        pickled = b""
        if isinstance(error, Exception):  # An exit or an interrupt must not pass for the caller's own.
            with contextlib.suppress(Exception):
                pickled = cloudpickle.dumps(error)
        cause = WorkerTraceback(socket.gethostname(), "".join(traceback.format_exception(error)))
        return cls(pickled, describe(error), getattr(error, "__notes__", []), cause)

    def rebuilt(self) -> Exception:
        error: Exception = WorkerFailure(self.words)
        with contextlib.suppress(Exception):
            if describe(loaded := pickle.loads(self.pickled)) == self.words:
                error = loaded
        error.__notes__ = self.notes
        return error


def describe(error: BaseException) -> str:
    """An exception's class and message."""
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def pack(work: object, name: str) -> bytes:
    try:
        packed: bytes = cloudpickle.dumps(work)
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"{name} cannot be sent to workers ({describe(error)}): use one worker, or create that part in reset()"
        ) from error
    return packed


def serve(key: str, function: Any, task: bytes, name: str) -> bytes:
    """In a worker: apply a packed function to a packed task. Whatever goes wrong comes back for `unpack` to raise."""
    try:
        if key not in _loaded:
            _loaded.clear()
            _loaded[key] = pickle.loads(function)
        return pack(_loaded[key](pickle.loads(task)), "a result")
    except BaseException as error:
        if key not in _loaded:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            error.add_note(f"{name} failed as a worker unpickled it, in {frame.filename}, line {frame.lineno}")
        return pickle.dumps(_Failure.of(error))


def unpack(answer: bytes) -> Any:
    """The result that `serve` gave."""
    result = pickle.loads(answer)
    if isinstance(result, _Failure):
        raise result.rebuilt() from result.cause
    return result


# Pools on this machine: the caller's own thread, other threads, and other processes.


_function = b""  # A worker's own state: the packed function that it serves.


def cpu_count() -> int:
    """How many CPUs this process may use, within a container's quota."""
    import loky

    return int(loky.cpu_count())


class _FixedSize(Pool):
    def __init__(self, size: int = 1) -> None:
        self._size = size

    @property
    def size(self) -> int:
        return self._size


class InProcess(_FixedSize):
    """One task after another, in the caller's thread."""

    def as_finished(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], name: str
    ) -> Generator[tuple[Task, Result], None, None]:
        for task in tasks:
            yield task, function(task)


class Threads(_FixedSize):
    """For a function that releases the GIL, and that threads can share."""

    def as_finished(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], name: str
    ) -> Generator[tuple[Task, Result], None, None]:
        with ThreadPoolExecutor(self.size) as threads:
            for task, job in hand_out(lambda task: threads.submit(function, task), tasks, lambda: self.size):
                yield task, job.result()


class Processes(_FixedSize):
    """The processes are new for each call: kept ones would go on running a module that a notebook has reloaded."""

    def as_finished(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], name: str
    ) -> Generator[tuple[Task, Result], None, None]:
        waiting = iter(tasks)
        if not (first := list(itertools.islice(waiting, self.size))):
            return
        executor, finished = Executor(len(first), _keep, pack(function, name)), False

        def submit(task: Task) -> Future[bytes]:
            return executor.submit(_serve, pack(task, name), name)

        try:
            for task, job in hand_out(submit, itertools.chain(first, waiting), lambda: QUEUED_PER_WORKER * self.size):
                yield task, unpack(job.result())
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
        self._executor = loky.ProcessPoolExecutor(size, initializer=_start, initargs=initargs, env=ONE_THREAD)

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


def _start(pipe: Any, print_to_stderr: bool, setup: Callable[..., object], arguments: tuple[Any, ...]) -> None:
    if print_to_stderr:  # as the parent does, to keep its output for programs
        sys.stdout = sys.stderr
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_watchdog, args=[pipe], daemon=True).start()
    setup(*arguments)


def _watchdog(pipe: Any) -> None:
    """Nothing is ever sent. The system closes the parent's end when the parent dies, on Windows as on POSIX."""
    multiprocessing.connection.wait([pipe])
    os._exit(1)


def _keep(function: bytes) -> None:
    global _function
    _function = function  # `serve` unpickles it, so that a failure there reaches the caller as itself.


def _serve(task: bytes, name: str) -> bytes:
    return serve("", _function, task, name)


# The Ray runtime environment of our workers: one thread each, and the user's own code, which a cluster lacks.


OUR_PACKAGES = ("spider_gym", "spider_agents", "spider_app")
_IMPORT_NAME = re.compile(r"(?:\./)?(\w+)[\w./]*:[\w.]+")
_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # set for the command that `ray job submit` runs


class _Tracer(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the top-level package of each module, class and function in a pickle."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.packages: dict[str, None] = {}

    def persistent_id(self, item: object) -> None:
        """An option such as observation="my_module:tops" holds no object of the module that a worker will import."""
        if isinstance(item, str) and (match := _IMPORT_NAME.fullmatch(item)):
            self.packages[match[1]] = None

    def reducer_override(self, item: Any) -> Any:
        name = item.__name__ if isinstance(item, types.ModuleType) else getattr(item, "__module__", None)
        if isinstance(name, str):
            self.packages[name.partition(".")[0]] = None
        return super().reducer_override(item)


def runtime_env(agents: Iterable[object]) -> dict[str, Any]:
    """What to give `ray.init`. Ray refuses a key or variable that a submitted job sets too, so the job's own stand."""
    job = json.loads(os.environ.get(_JOB_CONFIG, "{}")).get("runtime_env") or {}
    code = {key: value for key, value in _own_code(agents).items() if key not in job}
    variables = {name: value for name, value in ONE_THREAD.items() if name not in job.get("env_vars", {})}
    return code | {"env_vars": variables}


def is_installed(path: Path) -> bool:
    """Whether a file or folder is part of Python or of an installed package."""
    if {"site-packages", "dist-packages"} & set(path.parts):  # also those that PYTHONPATH or a .pth file adds
        return True
    libraries = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    return any(path.resolve().is_relative_to(Path(library).resolve()) for library in libraries)


def _own_code(agents: Iterable[object]) -> dict[str, Any]:
    """The part of a Ray runtime environment that uploads the modules that `agents` need and that are not installed.

    The folder that holds the first goes whole, for its sibling modules and its data. Others go by themselves.
    """
    tracer = _Tracer()
    for agent in agents:
        with contextlib.suppress(Exception, SystemExit):  # `pack` reports it, by the agent's name.
            tracer.dump(agent)
    folders = {}
    for name in tracer.packages:
        module = sys.modules.get(name)
        place = next(iter(getattr(module, "__path__", ())), None) or getattr(module, "__file__", None)
        if place is not None and name not in (*OUR_PACKAGES, "__main__"):  # A script's definitions are in the pickle.
            folder = Path(place).parent.resolve()
            if not is_installed(folder):
                folders[module] = folder
    if not folders:
        return {}
    home = Path.cwd() if Path.cwd() in folders.values() else next(iter(folders.values()))
    others = [module for module, folder in folders.items() if folder != home]
    return {"working_dir": str(home)} | ({"py_modules": others} if others else {})  # Ray fails on an empty list.


# A pool of workers on a Ray cluster that is already running.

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
        raise UsageError('this process is connected to Ray already: give the address "auto", or call ray.shutdown()')
    try:
        _join(address, runtime_env(agents))
        yield RayPool(workers)
    finally:
        ray.shutdown()


def _check_reachable(address: object) -> None:
    """Ray itself takes long to give up on an address."""
    match = _HOST_AND_PORT.fullmatch(address) if isinstance(address, str) else None
    if match is None or not 0 < int(match["port"]) < 2**16:
        raise UsageError(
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
        raise UsageError(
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
        missing = UsageError(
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
            raise UsageError(f"{worker} cannot import spider-gym ({error}): {way_out}") from None
        if found != version:
            raise UsageError(f"{worker} has spider-gym {found}: {way_out}")
        packed: bytes = importlib.import_module("spider_agents.workers").serve(key, function, task, name)
        return packed

    return spider_gym_task


# Work in other threads and processes, on this machine or on Ray. `make_pool` gives each as the same `Pool`.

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
        workers = workers or min(cpu_count(), MAX_WORKERS)
        warnings.warn(
            f'the Ray address "local" runs on local workers ({workers}) and starts no Ray, as a new Ray contacts cloud'
            ' metadata addresses. To use Ray here, run "ray start --head" and give the address "auto"',
            stacklevel=3,
        )
    elif ray is not None:
        return connect(ray, workers, agents)
    if workers in (None, 1):
        return contextlib.nullcontext(InProcess())
    return contextlib.nullcontext(Threads(workers) if threads else Processes(workers))


# Lets plain code wait for a coroutine, also where an event loop is running already, as in a notebook.


if TYPE_CHECKING:
    import asyncio

_starting = threading.Lock()


def resolved(value: Result | Awaitable[Result]) -> Result:
    """`value` itself, or what it gives when it is awaited."""
    if not inspect.isawaitable(value):
        return value
    import asyncio

    outcomes: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()

    async def wait() -> None:
        try:
            outcomes.put((await value, None))
        except BaseException as error:  # Left to asyncio, an exit would stop the loop for every other caller.
            outcomes.put((None, error))

    with _starting:
        loop = _loop(os.getpid())
    job = asyncio.run_coroutine_threadsafe(wait(), loop)
    try:
        result, error = take(outcomes)
    finally:
        job.cancel()  # after Ctrl-C
    if error is not None:
        raise error
    return result  # type: ignore[no-any-return]


@functools.cache
def _loop(process: int) -> "asyncio.AbstractEventLoop":
    """One loop for the life of a process, as an async client's connections belong to the loop that opened them."""
    import asyncio

    def run() -> None:
        while True:
            with contextlib.suppress(SystemExit, KeyboardInterrupt):  # from a task that the coroutine started
                loop.run_forever()

    loop = asyncio.new_event_loop()
    threading.Thread(target=run, name="spider-gym event loop", daemon=True).start()
    return loop
