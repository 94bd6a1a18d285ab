"""Lets plain code wait for a coroutine, also where an event loop is running already, as in a notebook."""

import contextlib
import functools
import inspect
import os
import queue
import threading
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from spider_agents.parallel.pool import Result, take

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
