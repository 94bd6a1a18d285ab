"""What an agent is: the protocol, plain functions as agents, and async agents called from plain code."""

import concurrent.futures
import contextlib
import functools
import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar, runtime_checkable

from spider_agents.workers import POLL_SECONDS
from spider_gym import View, checks
from spider_gym.checks import UsageError
from spider_gym.moves import AnyMove

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
Chooser: TypeAlias = Callable[[View], AnyMove | Awaitable[AnyMove | None] | None]

MAX_NAME_LENGTH = 1000
_starting_loop = threading.Lock()


@runtime_checkable
class Agent(Protocol):
    """A player that sees only a `View`. Any object with these two methods is one; there is nothing to inherit.

    `evaluate` awaits either method if it is `async`, and reads these attributes if they exist:

    - `name`: for tables and replays.
    - `patience`: replaces the default of 100 moves without a reveal, run or deal. `None` means no limit.
    - `annotation`: a dict of `Replay.annotate`'s keywords, or `None`. It is read after each `act`, into the replay.
    - `fingerprint`: text that you change whenever the agent changes. A results log reuses the games of an agent with
      the same name and fingerprint.
    """

    def reset(self, seed: int, /) -> None:
        """Forget the last game. All of the next game's randomness should come from `seed`."""

    def act(self, view: View, /) -> AnyMove | None:
        """Return a legal `Move`, `DEAL`, or `None` to give up."""


class AsyncAgent(Protocol):
    """An Agent whose `act`, and perhaps `reset`, are coroutines."""

    def reset(self, seed: int, /) -> Awaitable[None] | None: ...

    def act(self, view: View, /) -> Awaitable[AnyMove | None]: ...


class _FunctionAgent:
    def __init__(self, choose: Callable[[View], Any]) -> None:
        self._choose, self.name, self.fingerprint = choose, name_of(choose), fingerprint_of(choose)

    def reset(self, seed: int) -> None:
        """A plain function takes no seed."""

    def act(self, view: View) -> Any:
        return self._choose(view)


def as_agent(player: Any) -> Agent:
    """An Agent from itself or from a plain function of a view."""
    if isinstance(player, type):
        raise UsageError(f"{player.__name__} is a class: give an instance, {player.__name__}()")
    if isinstance(player, Agent):
        return player
    if hasattr(player, "act"):
        raise UsageError(f"{name_of(player)} has no reset(seed) method: an agent needs one, even if it does nothing")
    if callable(player):
        return _FunctionAgent(player)
    way_out = (
        f"spider_agents.make({checks.show(player)}) gives a built-in one"
        if isinstance(player, str)
        else "give an object with reset(seed) and act(view), or a function of a view"
    )
    raise UsageError(f"{checks.show(player)} is not an agent: {way_out}")


def name_of(player: object) -> str:
    name = getattr(player, "name", None) or getattr(player, "__name__", None) or type(player).__name__
    return str(name)[:MAX_NAME_LENGTH]


def fingerprint_of(player: Any) -> str:
    """Empty if it has none. A wrapper that forwards attributes is not the agent inside, so that one's is not taken."""
    return str(player.fingerprint or "") if inspect.getattr_static(player, "fingerprint", None) else ""


def printable(text: object) -> str:
    """Text from a user or a file, on one line, with nothing in it that a terminal would obey."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def shortened(text: str, length: int) -> str:
    """Text of at most `length` characters. It loses its middle, as a remark or a path tells most at its ends."""
    return text if len(text) <= length else f"{text[: length // 3]}...{text[length // 3 + 3 - length :]}"


def resolved(value: T | Awaitable[T]) -> T:
    """`value` itself, or what it gives when awaited. This works where an event loop is running, as in a notebook."""
    if not inspect.isawaitable(value):
        return value
    import asyncio

    async def outcome() -> tuple[Any, BaseException | None]:
        try:
            return await value, None
        except BaseException as error:  # Left to asyncio, an exit would stop the loop for every other caller.
            return None, error

    with _starting_loop:
        loop = _event_loop(os.getpid())
    job = asyncio.run_coroutine_threadsafe(outcome(), loop)
    try:
        while not job.done():
            concurrent.futures.wait([job], POLL_SECONDS)
    finally:
        job.cancel()  # after Ctrl-C
    result, error = job.result()
    if error is not None:
        raise error
    return result  # type: ignore[no-any-return]


@functools.cache
def _event_loop(process: int) -> "asyncio.AbstractEventLoop":
    """One loop for the life of a process, as an async client's connections belong to the loop that opened them."""
    import asyncio

    def run() -> None:
        while True:
            with contextlib.suppress(SystemExit, KeyboardInterrupt):  # from a task that the coroutine started
                loop.run_forever()

    loop = asyncio.new_event_loop()
    threading.Thread(target=run, name="spider-gym event loop", daemon=True).start()
    return loop
