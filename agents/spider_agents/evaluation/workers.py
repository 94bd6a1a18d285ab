"""Spreads an evaluation's batches over processes, on this machine or on Ray."""

import contextlib
import functools
import itertools
import os
import signal
import sys
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import resource_tracker
from typing import TypeAlias

import cloudpickle

from spider_agents.evaluation.results import GameResult
from spider_agents.evaluation.runner import Batch, Runner
from spider_agents.parallel import ray as cluster
from spider_agents.parallel.jobs import ONE_THREAD, WAITING_PER_WORKER, hand_out, pack
from spider_gym import checks

MAX_WORKERS = 256
TASK_SECONDS = 1.0  # A task costs Ray milliseconds, so quicker batches share one.
Workers: TypeAlias = int | cluster.Pool  # a number of processes on this machine, or a pool on Ray
Played: TypeAlias = Generator[tuple[Batch, list[GameResult]], None, None]

# A worker's own state: the runner as it was sent, and once it is loaded.
_sent = b""
_runner: Runner | None = None


def make_pool(
    workers: int | None, ray: str | None, runners: Iterable[Runner]
) -> contextlib.AbstractContextManager[Workers]:
    """The workers that a user asks for. Without a number: one on this machine, or one for each CPU on Ray."""
    if workers is not None:
        workers = checks.integer("workers", workers, 1, MAX_WORKERS)
    return contextlib.nullcontext(workers or 1) if ray is None else cluster.connect(ray, workers, runners)


def play_batches(runner: Runner, batches: Iterable[Batch], workers: Workers) -> Played:
    """Each batch with its results, in the order that they finish. Closing the generator ends local workers."""
    if isinstance(workers, cluster.Pool):
        yield from _play_on_ray(runner, batches, workers)
    elif workers == 1:
        for batch in batches:
            yield batch, runner.play(batch)
    else:
        waiting = iter(batches)
        if first := list(itertools.islice(waiting, workers)):
            yield from _play_in_processes(runner, itertools.chain(first, waiting), len(first))


def _play_on_ray(runner: Runner, batches: Iterable[Batch], pool: cluster.Pool) -> Played:
    waiting, done, spent = iter(batches), 0, 1e-9

    def next_bundle() -> list[Batch]:
        # Bundles grow only with the work done, so that a short run still reaches every worker.
        size = min(int(TASK_SECONDS * done / spent), done // (WAITING_PER_WORKER * pool.cpus))
        return list(itertools.islice(waiting, max(size, 1)))

    play = functools.partial(_play_timed, runner)
    for _, bundle, (results, seconds) in pool.as_finished(play, iter(next_bundle, []), runner.name):
        done, spent = done + len(bundle), spent + seconds
        yield from zip(bundle, results, strict=True)


def _play_timed(runner: Runner, bundle: list[Batch]) -> tuple[list[list[GameResult]], float]:
    began = time.perf_counter()
    return [runner.play(batch) for batch in bundle], time.perf_counter() - began


def _play_in_processes(runner: Runner, batches: Iterable[Batch], workers: int) -> Played:
    import loky  # Unlike multiprocessing, it never runs the user's script again, so that needs no main guard.

    # The workers are new for each evaluation: kept ones would go on playing a module that a notebook has reloaded.
    pool = loky.ProcessPoolExecutor(
        workers,
        initializer=_start,
        initargs=(pack(runner, runner.name), os.getpid(), sys.stdout is sys.stderr),
        env=ONE_THREAD,
    )

    def submit(batch: Batch) -> Future[list[GameResult]]:
        with interrupts_held():
            job: Future[list[GameResult]] = pool.submit(_play, batch)
        return job

    finished = False
    try:
        for batch, job in hand_out(submit, batches, lambda: WAITING_PER_WORKER * workers):
            yield batch, job.result()
        finished = True
    except BrokenProcessPool as error:
        raise ChildProcessError(
            f"a worker died while {runner.name} played: it was killed, ran out of memory or crashed."
            " Try fewer workers, or one to see the failure itself"
        ) from error
    finally:
        pool.shutdown(kill_workers=not finished)


@contextlib.contextmanager
def interrupts_held() -> Iterator[None]:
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
    global _runner
    if _runner is None:  # Loaded here and not in `_start`, so that a failure reaches the caller as itself.
        _runner = cloudpickle.loads(_sent)
    return _runner.play(batch)
