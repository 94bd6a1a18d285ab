"""What a step earns: `payer` pays the built-in rewards, and `pay_own` a user's."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spider_gym import checks, custom
from spider_gym.checks import UsageError
from spider_gym.core._numba.jit import float64, int64, kernel, uint64
from spider_gym.core.episodes import Episode, Pay, Rows
from spider_gym.core.rules import won
from spider_gym.core.state import COLUMNS, PACK, RUN, State
from spider_gym.game import Views

_FACE_DOWN_AT_START = 44


@kernel
def score(state: State) -> float:
    return float64(state.score)


@kernel
def win(state: State) -> float:
    return 1.0 if won(state) else 0.0


@kernel
def shaped(state: State) -> float:
    """A win, plus progress that rises by exactly 1 from a fresh deal to a win."""
    progress = RUN * int64(state.completed)  # a lifted run: its twelve links, and one for the lift
    for column in range(COLUMNS):
        cards, hidden = state.cards[column], int64(state.hidden[column])
        progress -= hidden
        for index in range(hidden + 1, int64(state.height[column])):
            progress += cards[uint64(index - 1)] == cards[uint64(index)] + 1
    return win(state) + progress / (PACK + _FACE_DOWN_AT_START)


# A built-in reward is the change in a potential of the state, so no cycle of moves can earn anything.
REWARDS: dict[str, Callable[[State], float]] = {"score": score, "win": win, "shaped": shaped}


@functools.cache
def payer(name: str) -> Pay:
    """The part of the native step that pays a built-in reward."""
    potential_of = REWARDS[name]

    @kernel
    def pay(state: State, episode: Episode, masked: bool) -> float:
        if masked:
            return float64(state.move_points)
        before, episode.potential = episode.potential, potential_of(state)
        return episode.potential - before

    return pay


@dataclass(frozen=True, eq=False)
class Transition:
    """One step of B games, as a reward function gets it. Each array is read-only and has the shape [B].

    Row `i` is the environment's game `i`. A game that had ended before this step takes none: it has `stepped` and every
    other flag False, `before` equal to `after`, and its reward is 0 whatever the function returns.
    """

    before: Views
    after: Views  # before any autoreset
    action: NDArray[np.int64]
    won: NDArray[np.bool_]
    illegal: NDArray[np.bool_]  # the action was masked, and changed nothing
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    stepped: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.action)


class Reward(Protocol):
    """A user's function, which returns what each of the B games earns."""

    def __call__(self, transition: Transition, /) -> ArrayLike: ...


@dataclass(frozen=True)
class Potential:
    """What `potential` returns."""

    function: Callable[[Views], ArrayLike]

    def __deepcopy__(self, memo: object) -> Self:
        return self  # as for a function: Gymnasium copies a spec's arguments, and a copy would have no name

    def __call__(self, transition: Transition) -> NDArray[np.float64]:
        return self.change(transition.before, transition.after)

    def change(self, before: Views, after: Views) -> NDArray[np.float64]:
        return self._values(after) - self._values(before)

    def _values(self, views: Views) -> NDArray[np.float64]:
        return custom.numbers("a potential", self.function(views), (len(views),)).astype(np.float64)


def potential(function: Callable[[Views], ArrayLike]) -> Potential:
    """The reward `function(after) - function(before)`, under which no cycle of moves earns anything."""
    if not callable(function):
        raise UsageError(f"potential needs a function from Views to numbers, not {checks.show(function)}")
    return Potential(function)


def custom_reward(reward: object) -> Reward | None:
    """The user's function that the option `reward` gives or names; None for a built-in reward."""
    if isinstance(reward, str) and reward in REWARDS:
        return None
    found: Any = custom.load(str(reward)) if custom.is_custom(reward) else reward
    if callable(found):
        function: Reward = found
        return function
    if found is not reward:
        raise UsageError(f"the reward {reward} must be a function of a Transition, not {checks.show(found)}")
    raise UsageError(
        f"reward must be one of {', '.join(map(repr, REWARDS))}, a function of a Transition, or its name as in"
        f' "my_module:reward", not {checks.show(reward)}'
    )


def pay_own(
    name: str, function: Callable[..., object], *arguments: object, to: NDArray[np.float64], idle: Rows
) -> None:
    """Write what a user's function pays for a step. The `idle` rows took none, and earn nothing."""
    label = f"the reward {name}"
    to[:] = custom.numbers(label, custom.call(label, function, *arguments), to.shape)
    to[idle] = 0
    row = np.isfinite(to).argmin()
    if not math.isfinite(to[row]):
        raise UsageError(f"{label} must return finite numbers, with no NaN, and gave {to[row]} for game {row}")
