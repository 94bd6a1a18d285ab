"""What an agent is."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeAlias, runtime_checkable

from spider_gym import View, checks
from spider_gym.checks import UsageError
from spider_gym.moves import AnyMove

MAX_NAME_LENGTH = 1000
Chooser: TypeAlias = Callable[[View], AnyMove | Awaitable[AnyMove | None] | None]


@runtime_checkable
class Agent(Protocol):
    """A player that sees only a View.

    It may also have a `name`, for tables and replays; a `patience`, which replaces the evaluation's default; an
    `annotation`, a dict of `Replay.annotate`'s keywords or None, which is read after each `act` and put in the replay;
    and a `fingerprint`, text that tells a results log when the agent is no longer the one whose games it holds.
    """

    def reset(self, seed: int, /) -> None:
        """Forget the last game. All of the next game's randomness should come from `seed`."""

    def act(self, view: View, /) -> AnyMove | None:
        """A legal Move, DEAL, or None to give up."""


class AsyncAgent(Protocol):
    """An Agent whose `act`, and `reset` if it likes, are coroutines. `evaluate` awaits them."""

    def reset(self, seed: int, /) -> Awaitable[None] | None: ...

    def act(self, view: View, /) -> Awaitable[AnyMove | None]: ...


class _FunctionAgent:
    def __init__(self, choose: Callable[[View], Any]) -> None:
        self._choose, self.name = choose, name_of(choose)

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


def shortened(text: str, length: int) -> str:
    """Text of at most `length` characters. It loses its middle, as a remark or a path tells most at its ends."""
    return text if len(text) <= length else f"{text[: length // 3]}...{text[length // 3 + 3 - length :]}"
