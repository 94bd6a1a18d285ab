"""A process to think in. Compiling and searching there hold up no move, and end when the server does."""

import asyncio
import os
from collections.abc import Callable
from typing import Any, TypeVar

from spider_agents.parallel.local import Executor

T = TypeVar("T")


class Worker:
    """Runs one function at a time. The process starts on first use, and again if it has died."""

    def __init__(self) -> None:
        self._executor: Executor | None = None
        self._closed = False

    async def run(self, function: Callable[..., T], *args: Any) -> T:
        if self._closed:
            raise ChildProcessError("the server is stopping")
        executor = self._executor = self._executor or Executor(1, _lower_priority)
        try:
            # The shield keeps a dropped request from cancelling its job, which loky would trip over as it closes.
            return await asyncio.shield(asyncio.wrap_future(executor.submit(function, *args)))
        except executor.broken:
            if self._executor is executor:
                self._executor = None
                executor.close(kill=True)
            raise ChildProcessError("the planner's process ended before it could answer: ask again") from None

    def close(self) -> None:
        executor, self._executor, self._closed = self._executor, None, True
        if executor:
            executor.close(kill=True)


def _lower_priority() -> None:
    """Where cores are few, a move goes first."""
    if hasattr(os, "nice"):
        os.nice(5)
