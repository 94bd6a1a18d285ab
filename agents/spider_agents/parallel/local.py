"""Pools on this machine: the caller's own thread, other threads, and other processes."""

import contextlib
import itertools
import multiprocessing.connection
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing import resource_tracker
from typing import Any

from spider_agents.parallel.messages import pack, serve, unpack
from spider_agents.parallel.pool import ONE_THREAD, QUEUED_PER_WORKER, Pool, Result, Task, WorkerDied, hand_out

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
