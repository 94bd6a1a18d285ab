"""Spreads an evaluation's batches over processes."""

import contextlib
import itertools
import os
import signal
import sys
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import resource_tracker

import cloudpickle

from spider_agents.referee import Batch, Referee
from spider_agents.results import GameResult

MOST_WORKERS = 256
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)
_WAITING_PER_WORKER = 4

# A worker's own state: the referee as it was sent, and once it is loaded.
_sent = b""
_referee: Referee | None = None


def play_batches(
    referee: Referee, batches: Sequence[Batch], workers: int
) -> Generator[tuple[Batch, list[GameResult]], None, None]:
    """Each batch with its results, in the order that they finish. Closing the generator ends the workers."""
    if workers == 1 or not batches:
        for batch in batches:
            yield batch, referee.play(batch)
        return

    import loky  # Unlike multiprocessing, it never runs the user's script again, so that needs no main guard.

    workers = min(workers, len(batches))
    # The workers are new for each evaluation: kept ones would go on playing a module that a notebook has reloaded.
    pool = loky.ProcessPoolExecutor(
        workers,
        initializer=_start,
        initargs=(_pack(referee), os.getpid(), sys.stdout is sys.stderr),
        env=dict.fromkeys(_THREAD_LIMITS, "1"),
    )
    waiting = iter(batches)
    running: dict[Future[list[GameResult]], Batch] = {}
    try:
        while True:
            with _interrupts_held():
                for batch in itertools.islice(waiting, _WAITING_PER_WORKER * workers - len(running)):
                    running[pool.submit(_play, batch)] = batch
            if not running:
                return
            for job in sorted(wait(running, return_when=FIRST_COMPLETED).done, key=running.__getitem__):
                yield running.pop(job), job.result()
    except BrokenProcessPool as error:
        raise ChildProcessError(
            f"a worker died while {referee.name} played: it was killed, ran out of memory or crashed."
            " Try fewer workers, or one to see the failure itself"
        ) from error
    finally:
        pool.shutdown(kill_workers=bool(running))


def _pack(referee: Referee) -> bytes:
    try:
        packed: bytes = cloudpickle.dumps(referee)
    except Exception as error:
        raise ValueError(
            f"{referee.name} cannot be sent to workers ({error}): use one worker, or create that part in reset()"
        ) from error
    return packed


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


def _start(packed: bytes, parent: int, print_to_stderr: bool) -> None:
    global _sent
    _sent = packed
    if print_to_stderr:  # as the parent does, to keep its output for programs
        sys.stdout = sys.stderr
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends the workers.
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()


def _end_with(parent: int) -> None:
    """A parent that is killed cannot end its workers."""
    if os.name == "posix":
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)


def _play(batch: Batch) -> list[GameResult]:
    global _referee
    if _referee is None:  # Loaded here and not in `_start`, so that a failure reaches the caller as itself.
        _referee = cloudpickle.loads(_sent)
    return _referee.play(batch)
