"""Threads that share a batch's rows. The native step holds no lock, and no row depends on another."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from spider_gym.core.episode import Rows

MAX_THREADS = 256


class Threads:
    """The calling thread and `count - 1` others. A copy, or a forked process, starts others of its own."""

    def __init__(self, size: int, count: int) -> None:
        self._size, self._count = size, count
        self._shares = np.array_split(np.arange(size), count)
        self._pool, self._process = ThreadPoolExecutor(count - 1), os.getpid()

    def __reduce__(self) -> tuple[Any, ...]:
        return Threads, (self._size, self._count)

    def map(self, job: Callable[[Rows], int]) -> dict[int, int]:
        """`job(rows)` for each thread's share of the rows, by the share's first row."""
        if self._process != os.getpid():
            self._pool, self._process = ThreadPoolExecutor(self._count - 1), os.getpid()
        own, *others = self._shares
        futures = {rows.item(0): self._pool.submit(job, rows) for rows in others}
        return {0: job(own)} | {first: future.result() for first, future in futures.items()}

    def close(self) -> None:
        self._pool.shutdown()
