"""What a step earns: the built-in rewards, which are compiled into the native step, and custom ones."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spider_gym import checks, custom
from spider_gym.checks import UsageError
from spider_gym.core._numba.jit import float64, kernel
from spider_gym.core.episodes import Episode, Pay, Rows
from spider_gym.core.potentials import score, shaped, win
from spider_gym.core.state import State
from spider_gym.game import Views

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
    """One step of B games, as a reward function gets it. Each array is read-only and has the shape `[B]`.

    Row `i` is always the environment's game `i`.

    - `before`, `after`: the positions, as `Views`. `after` is the position before any autoreset.
    - `action`: the action that was sent. `spider_gym.ACTIONS` describes the compact ones.
    - `won`, `terminated`, `truncated`: as the step reports them.
    - `illegal`: the action was masked, and changed nothing. Your function alone decides what such a step earns.
    - `stepped`: False for a row that had already finished, and so resets or waits. Its other flags are False, `before`
      equals `after`, and its reward is 0 whatever the function returns.
    """

    before: Views
    after: Views
    action: NDArray[np.int64]
    won: NDArray[np.bool_]
    illegal: NDArray[np.bool_]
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
    """The reward that `potential` returns. Give it as `reward`, or call it on a `Transition` inside another reward."""

    function: Callable[[Views], ArrayLike]
    gamma: float | None = None

    def __deepcopy__(self, memo: object) -> Self:
        return self  # Gymnasium copies a spec's arguments, and a copy would have no importable name.

    def __call__(self, transition: Transition) -> NDArray[np.float64]:
        return self._pay(transition.before, transition.after, transition.terminated)

    def _pay(self, before: Views, after: Views, terminated: NDArray[np.bool_]) -> NDArray[np.float64]:
        if self.gamma is None:
            return self._values(after) - self._values(before)
        return self.gamma * np.where(terminated, 0, self._values(after)) - self._values(before)

    def _values(self, views: Views) -> NDArray[np.float64]:
        return custom.numbers("a potential", self.function(views), (len(views),)).astype(np.float64)


def potential(function: Callable[[Views], ArrayLike], *, gamma: float | None = None) -> Potential:
    """A reward from a potential: `function` gives a number for each of the B games in a `Views`.

    By default a step earns `function(after) - function(before)`. That is a reward for progress: no cycle of moves earns
    anything, and an episode keeps what it gained even if it is lost, so adding it can change the best policy.

    With `gamma`, your learner's discount, a step earns `gamma * function(after) - function(before)`, where a terminated
    game's potential counts as 0. That is policy-invariant shaping: adding it to a reward leaves the best policy as it
    is. A truncated game keeps its potential, since a learner bootstraps there.
    """
    if not callable(function):
        raise UsageError(f"potential needs a function from Views to numbers, not {checks.show(function)}")
    return Potential(function, None if gamma is None else checks.number("gamma", gamma, 0, 1))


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


def pay_custom(
    name: str, function: Callable[..., object], *arguments: object, to: NDArray[np.float64], idle: Rows
) -> None:
    """Write what a user's function pays for a step. The `idle` rows took none, and earn nothing."""
    label = f"the reward {name}"
    to[:] = custom.numbers(label, custom.call(label, function, *arguments), to.shape)
    to[idle] = 0
    row = np.isfinite(to).argmin()
    if not math.isfinite(to[row]):
        raise ValueError(f"{label} must return finite numbers, with no NaN, and gave {to[row]} for game {row}")
