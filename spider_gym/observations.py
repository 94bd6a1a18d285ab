"""What an agent is shown. The native step writes "cards", "pieces" and "features"; the others are made from Views."""

import copy
import string
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from spider_gym import checks, custom
from spider_gym.checks import UsageError
from spider_gym.core import calls
from spider_gym.core.observations import ENCODINGS
from spider_gym.core.state import COLUMNS, DEALS, PACK, RUN
from spider_gym.game import Classes, View, Views

# The "grid" observation: planes for a convolutional network, [plane, depth, column], with top cards at depth 0.

# The ranks and the suits take a plane each, from these.
RANK, SUIT = 0, RUN
FACE_DOWN, MOVABLE, DEALS_LEFT = range(SUIT + 4, SUIT + 7)
SHAPE = (DEALS_LEFT + 1, PACK, COLUMNS)  # A column can hold the whole pack, so no card is ever cut off.


def space() -> spaces.Box:
    high = np.ones(SHAPE, np.int8)
    high[DEALS_LEFT] = DEALS
    return spaces.Box(0, high, dtype=np.int8)


def planes(views: Views) -> NDArray[np.int8]:
    grid = np.zeros((len(views), *SHAPE), np.int8)
    tallest = views.height.max(initial=0)
    game, column, index = np.nonzero(views.cards[:, :, :tallest])
    card, depth = views.cards[game, column, index], views.height[game, column] - 1 - index
    face_up = card > 0
    grid[game, np.where(face_up, RANK + card % 16 - 1, FACE_DOWN), depth, column] = 1
    grid[game, np.where(face_up, SUIT + card // 16, FACE_DOWN), depth, column] = 1
    grid[game, MOVABLE, depth, column] = depth < views.movable[game, column]
    grid[:, DEALS_LEFT] = views.deals_left[:, None, None]
    return grid


# What an agent is shown. The native step writes "cards", "pieces" and "features"; the others are made from Views.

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
            raise UsageError(f"Observation needs a function of Views, then a space, not {checks.show(self.function)}")
        _check_space(self.space, 0)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # as for a function: Gymnasium copies a spec's arguments, and a copy would have no name


def _check_space(space: object, depth: int) -> None:
    if depth > _MAX_NESTING:
        raise UsageError(f"an Observation's Dict space is nested deeper than the limit of {_MAX_NESTING} levels")
    if isinstance(space, spaces.Dict):
        for part in space.values():
            _check_space(part, depth + 1)
    elif not isinstance(space, _LEAVES):
        raise UsageError(f"an Observation's space must be a Gymnasium Box, or a Dict of them, not {checks.show(space)}")


def _text(views: Views) -> list[str]:
    return [str(view) for view in views]


_FROM_VIEWS = {
    "grid": Observation(planes, space()),
    "text": Observation(_text, spaces.Text(1024, charset=string.ascii_letters + string.digits + " \n|/:?()-")),
}
OBSERVATIONS = (*ENCODINGS, *_FROM_VIEWS)


def from_views(observation: object) -> Observation | None:
    """The Observation that the option `observation` gives or names; None for one that the native step writes."""
    if isinstance(observation, str) and observation in OBSERVATIONS:
        return _FROM_VIEWS.get(observation)
    found = custom.load(str(observation)) if custom.is_custom(observation) else observation
    if isinstance(found, Observation):
        return found
    if found is not observation or callable(found):
        raise UsageError(
            f"the observation {custom.name_of(observation)} must be an Observation(function, space),"
            f" not a {type(found).__name__}"
        )
    raise UsageError(
        f"observation must be one of {', '.join(map(repr, OBSERVATIONS))}, an Observation, or its name as in"
        f' "my_module:observation", not {checks.show(observation)}'
    )


class Observer:
    """Makes the observations that the option `observation` asks for, and checks what a user's function returns."""

    def __init__(self, observation: str | Observation, open_cards: bool = False) -> None:
        self.own = from_views(observation)
        self.name = custom.name_of(observation)
        if self.own and open_cards:
            raise UsageError(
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
        _write(label, self.own.space, custom.call(label, self.own.function, views), observations, rows, len(views))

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
            raise UsageError(f"{label} must return a dict with the keys {list(space.spaces)}, not {found}")
        for key, part in space.items():
            _write(f"{label}, at {key!r},", part, returned[key], target[key], rows, size)
    elif space.shape is None:
        texts: Any = returned
        if not checks.is_list(texts) or len(texts) != size or not all(isinstance(text, str) for text in texts):
            raise UsageError(f"{label} must return a list of {size} strings, not {checks.show(returned)}")
        target[rows] = texts
    else:
        target[rows] = _cast(label, custom.numbers(label, returned, (size, *space.shape)), target.dtype)


def _cast(label: str, array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """An array in its space's dtype. Nothing may be lost but the precision of floats."""
    if array.dtype.kind == "f" and dtype.kind != "f":
        raise UsageError(f"{label} returned {array.dtype}, and its space has the dtype {dtype}: change one of them")
    cast = array.astype(dtype, copy=False)
    if dtype.kind == "f":
        if np.isnan(cast).any():
            raise UsageError(f"{label} returned NaN")
    elif not np.can_cast(array.dtype, dtype) and (cast != array).any():
        raise UsageError(f"{label} returned {array[cast != array][0]}, which its space's dtype, {dtype}, cannot hold")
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


# From flat observations to their named parts.


def split_observation(observation: ArrayLike) -> dict[str, NDArray[Any]]:
    """The named parts of an observation, or of a batch of them. They are views: they share its memory.

    "cards" gives `cards`, `face_up`, `face_down`, `deals_left`, `suits` and `foundations`. "pieces" gives `pieces`,
    `count`, `deals_left`, `suits`, `completed` and `unseen`. "features" gives `columns` and `table`. The fields of
    `pieces`, `columns` and `table` have names too. `open_cards` adds `hidden` and `stock`.
    """
    array = np.asarray(observation)
    for kinds in ENCODINGS.values():
        for kind in kinds:
            if array.shape[-1:] == kind.high.shape:
                parts = np.ascontiguousarray(array, kind.high.dtype).view(kind.layout)[..., 0]
                return {name: parts[name] for name in kind.layout.names or ()}
    sizes = ", ".join(str(kind.high.size) for kinds in ENCODINGS.values() for kind in kinds)
    raise UsageError(f"an observation's last axis has one of the sizes {sizes}; this one has shape {array.shape}")
