"""What an agent is shown. The native step writes "cards", "pieces" and "features"; the others are made from Views."""

import copy
import string
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from spider_gym import checks
from spider_gym.core import calls
from spider_gym.core.observations import ENCODINGS
from spider_gym.game.position import Classes
from spider_gym.game.view import View
from spider_gym.game.views import Views
from spider_gym.mdp import grid, names, user_calls

# The observations of a batch: an array with a row for each game, or a dict of such. Text is an array of objects.
Observations: TypeAlias = "NDArray[Any] | dict[str, Observations]"
Index: TypeAlias = slice | NDArray[np.int64]

_LEAVES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Text)
_MAX_NESTING = 16


@dataclass(frozen=True, eq=False)
class Observation:
    """An observation of your own: a function from `Views` of B games to their observations, and one game's space.

    For a Box, the function returns an array of the shape [B, *space.shape]. For a Dict, it returns a dict of such.
    """

    function: Callable[[Views], Any]
    space: spaces.Space[Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(f"Observation needs a function of Views, then a space, not {checks.show(self.function)}")
        _check_space(self.space, 0)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # as for a function: Gymnasium copies a spec's arguments, and a copy would have no name


def _check_space(space: object, depth: int) -> None:
    if depth > _MAX_NESTING:
        raise ValueError(f"an Observation's Dict space is nested deeper than the limit of {_MAX_NESTING} levels")
    if isinstance(space, spaces.Dict):
        for part in space.values():
            _check_space(part, depth + 1)
    elif not isinstance(space, _LEAVES):
        raise ValueError(f"an Observation's space must be a Gymnasium Box, or a Dict of them, not {checks.show(space)}")


def _text(views: Views) -> list[str]:
    return [str(view) for view in views]


_FROM_VIEWS = {
    "grid": Observation(grid.planes, grid.space()),
    "text": Observation(_text, spaces.Text(1024, charset=string.ascii_letters + string.digits + " \n|/:?()-")),
}
OBSERVATIONS = (*ENCODINGS, *_FROM_VIEWS)


def from_views(observation: object) -> Observation | None:
    """The Observation that the option `observation` gives or names; None for one that the native step writes."""
    if isinstance(observation, str) and observation in OBSERVATIONS:
        return _FROM_VIEWS.get(observation)
    found = names.load(str(observation)) if names.is_own(observation) else observation
    if isinstance(found, Observation):
        return found
    if found is not observation or callable(found):
        raise ValueError(
            f"the observation {names.name_of(observation)} must be an Observation(function, space),"
            f" not a {type(found).__name__}"
        )
    raise ValueError(
        f"observation must be one of {', '.join(map(repr, OBSERVATIONS))}, an Observation, or its name as in"
        f' "my_module:observation", not {checks.show(observation)}'
    )


class Observer:
    """Makes the observations that the option `observation` asks for, and checks what a user's function returns."""

    def __init__(self, observation: str | Observation, open_cards: bool = False) -> None:
        self.own = from_views(observation)
        self.name = names.name_of(observation)
        if self.own and open_cards:
            raise ValueError(
                f"open_cards cannot go with the observation {self.name}, which is made from Views, and those hold no"
                ' hidden card: use "cards", "pieces" or "features"'
            )
        # The native step always writes an observation, and "cards" costs it least.
        self.encoding = ENCODINGS["cards" if self.own else self.name][open_cards]

    def space(self) -> spaces.Space[Any]:
        """A new space, for one game."""
        if self.own:
            return copy.deepcopy(self.own.space)
        high = self.encoding.high
        return spaces.Box(np.zeros_like(high), high.copy(), dtype=high.dtype.type)

    def empty(self, size: int) -> Observations:
        high = self.encoding.high
        return _empty(self.own.space, size) if self.own else np.empty((size, high.size), high.dtype)

    def write(self, views: Views, observations: Observations, rows: Index = slice(None)) -> None:
        """Put the observations of `views` in those rows."""
        assert self.own
        label = f"the observation {self.name}"
        _write(label, self.own.space, user_calls.call(label, self.own.function, views), observations, rows, len(views))

    def __call__(self, views: Views) -> Observations:
        """The observations of `views`, which cannot show open cards."""
        observations = self.empty(len(views))
        if self.own:
            self.write(views, observations)
        else:
            assert isinstance(observations, np.ndarray)
            observe = calls.observer(self.name)
            for state, out in zip(views._states(), observations, strict=True):
                observe(state, out)
        return observations


def _empty(space: spaces.Space[Any], size: int) -> Observations:
    if isinstance(space, spaces.Dict):
        return {key: _empty(part, size) for key, part in space.items()}
    return np.empty(size, object) if space.shape is None else np.empty((size, *space.shape), space.dtype)


def _write(label: str, space: spaces.Space[Any], returned: object, target: Any, rows: Index, size: int) -> None:
    if isinstance(space, spaces.Dict):
        if not isinstance(returned, Mapping) or set(returned) != set(space.spaces):
            found = list(returned) if isinstance(returned, Mapping) else f"a {type(returned).__name__}"
            raise ValueError(f"{label} must return a dict with the keys {list(space.spaces)}, not {found}")
        for key, part in space.items():
            _write(f"{label}, at {key!r},", part, returned[key], target[key], rows, size)
    elif space.shape is None:
        texts: Any = returned
        if not checks.is_list(texts) or len(texts) != size or not all(isinstance(text, str) for text in texts):
            raise ValueError(f"{label} must return a list of {size} strings, not {checks.show(returned)}")
        target[rows] = texts
    else:
        target[rows] = _cast(label, user_calls.numbers(label, returned, (size, *space.shape)), target.dtype)


def _cast(label: str, array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """An array in its space's dtype. Nothing may be lost but the precision of floats."""
    if array.dtype.kind == "f" and dtype.kind != "f":
        raise ValueError(f"{label} returned {array.dtype}, and its space has the dtype {dtype}: change one of them")
    cast = array.astype(dtype, copy=False)
    if dtype.kind == "f":
        if np.isnan(cast).any():
            raise ValueError(f"{label} returned NaN")
    elif not np.can_cast(array.dtype, dtype) and (cast != array).any():
        raise ValueError(f"{label} returned {array[cast != array][0]}, which its space's dtype, {dtype}, cannot hold")
    return cast


def one(observations: Observations, row: int) -> Any:
    """A copy of one game's observation."""
    if isinstance(observations, dict):
        return {key: one(part, row) for key, part in observations.items()}
    observation = observations[row]
    return observation.copy() if observations.ndim > 1 else observation


def as_batch(observations: Observations) -> Any:
    """Observations as Gymnasium's `batch_space` has them, which for text is a tuple."""
    if isinstance(observations, dict):
        return {key: as_batch(part) for key, part in observations.items()}
    return tuple(observations) if observations.dtype.hasobject else observations


def _observe_view(view: View, observation: Any) -> Any:
    return one(Observer(observation)(Views.of([view])), 0)


def _observe_views(views: Views, observation: Any) -> Any:
    return as_batch(Observer(observation)(views))


Classes.observe, Classes.observe_batch = _observe_view, _observe_views
