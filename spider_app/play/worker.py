"""A process to think in. Compiling and searching there hold up no move, and end when the server does."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from spider_agents.evaluation.workers import interrupts_held

T = TypeVar("T")
_SPAWN = multiprocessing.get_context("spawn")


class Worker:
    """Runs one function at a time. The process starts on first use, and again if it has died."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None
        self._their_end, self._lifeline = _SPAWN.Pipe(duplex=False)

    async def run(self, function: Callable[..., T], *args: Any) -> T:
        if self._lifeline.closed:
            raise ChildProcessError("the server is stopping")
        pool = self._pool = self._pool or ProcessPoolExecutor(1, _SPAWN, _start, (self._their_end,))
        try:
            with interrupts_held():
                job = pool.submit(function, *args)
            return await asyncio.wrap_future(job)
        except BrokenProcessPool:
            if self._pool is pool:
                self._pool = None
            raise ChildProcessError("the planner's process ended before it could answer: ask again") from None

    def close(self) -> None:
        self._lifeline.close()
        if self._pool:
            self._pool.shutdown()
        self._their_end.close()


def _start(lifeline: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(5)  # Where cores are few, a move goes first.
    threading.Thread(target=_end_with, args=[lifeline], daemon=True).start()


def _end_with(lifeline: Connection) -> None:
    """Nothing is ever sent: the pipe wakes this when the server closes it, or is killed."""
    lifeline.poll(None)
    os._exit(0)
