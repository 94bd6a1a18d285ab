"""The threads that work beside a learner."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")


class Background:
    """Shares out torch's threads: half to an actor, and half to the learner. A single one does everything in turn."""

    def __init__(self, device: torch.device) -> None:
        self._threads = torch.get_num_threads()
        self._ahead = 0 if device.type == "cpu" else self._threads - 1
        self._pool = ThreadPoolExecutor(1 + self._ahead)

    def __enter__(self) -> Self:
        torch.set_num_threads(max(self._threads // 2, 1))
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        torch.set_num_threads(self._threads)

    def submit(self, work: Callable[..., R], *arguments: Any) -> Future[R]:
        future = self._pool.submit(work, *arguments)
        if self._threads == 1:
            future.result()
        return future

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        if not self._ahead:
            yield from map(work, items)
            return
        pending = collections.deque[Future[R]]()
        for item in items:
            pending.append(self._pool.submit(work, item))
            if len(pending) > self._ahead:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
