"""What an agent is shown. The native step writes "cards", "pieces" and "features"; the others are made from Views."""

import copy
import functools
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

AnyViews: TypeAlias = Any  # a `spider_gym.Views`, whose `observe` is built on this module
# The observations of a batch: an array with a row for each game, or a dict of such. Text is an array of objects.
Observations: TypeAlias = "NDArray[Any] | dict[str, Observations]"
Index: TypeAlias = slice | NDArray[np.int64]

_LEAF_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Text)
_MAX_NESTING = 16

# The planes of "grid", whose axes are plane, depth and column. Each rank and each suit has a plane.
_RANK_PLANES, _SUIT_PLANES = 0, RUN
_FACE_DOWN_PLANE, _MOVABLE_PLANE, _DEALS_PLANE = range(RUN + 4, RUN + 7)
_GRID_SHAPE = (_DEALS_PLANE + 1, PACK, COLUMNS)  # A column can hold the whole pack, so no card is ever cut off.


@dataclass(frozen=True, eq=False)
class Observation:
    """A custom observation: a function from the `Views` of B games to their observations, and one game's space.

    For a `Box`, the function returns an array of shape `[B, *space.shape]`. For a `Dict`, nested up to 16 levels, it
    returns a dict of such arrays. B varies, since an autoreset observes the new games alone.

    The values are converted to the space's dtype. A value outside the space, NaN, infinity, and a float for an integer
    space each raise a `ValueError` that names the function.
    """

    function: Callable[[AnyViews], Any]
    space: spaces.Space[Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise UsageError(f"Observation needs a function of Views, then a space, not {checks.show(self.function)}")
        _check_space(self.space, 0)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # Gymnasium copies a spec's arguments, and a copy would have no importable name.


def _check_space(space: object, depth: int) -> None:
    if depth > _MAX_NESTING:
        raise UsageError(f"an Observation's Dict space is nested deeper than the limit of {_MAX_NESTING} levels")
    if isinstance(space, spaces.Dict):
        for part in space.values():
            _check_space(part, depth + 1)
    elif not isinstance(space, _LEAF_SPACES):
        raise UsageError(f"an Observation's space must be a Gymnasium Box, or a Dict of them, not {checks.show(space)}")


def _grid(views: AnyViews) -> NDArray[np.int8]:
    """Planes for a convolutional network, with each column's top card at depth 0."""
    grid = np.zeros((len(views), *_GRID_SHAPE), np.int8)
    tallest = views.height.max(initial=0)
    game, column, index = np.nonzero(views.cards[:, :, :tallest])
    card, depth = views.cards[game, column, index], views.height[game, column] - 1 - index
    face_up = card > 0
    grid[game, np.where(face_up, _RANK_PLANES + card % 16 - 1, _FACE_DOWN_PLANE), depth, column] = 1
    grid[game, np.where(face_up, _SUIT_PLANES + card // 16, _FACE_DOWN_PLANE), depth, column] = 1
    grid[game, _MOVABLE_PLANE, depth, column] = depth < views.movable[game, column]
    grid[:, _DEALS_PLANE] = views.deals_left[:, None, None]
    return grid


def _grid_space() -> spaces.Box:
    high = np.ones(_GRID_SHAPE, np.int8)
    high[_DEALS_PLANE] = DEALS
    return spaces.Box(0, high, dtype=np.int8)


def _text(views: AnyViews) -> list[str]:
    return [str(view) for view in views]


_BUILT_IN = {
    "grid": Observation(_grid, _grid_space()),
    "text": Observation(_text, spaces.Text(1024, charset=string.ascii_letters + string.digits + " \n|/:?()-")),
}
OBSERVATIONS = (*ENCODINGS, *_BUILT_IN)


class Observer:
    """Makes the observations that the option `observation` asks for."""

    def __init__(self, observation: str | Observation, open_cards: bool = False) -> None:
        self.from_views = _resolve(observation)  # None for an observation that the native step writes
        self.name = custom.name_of(observation)
        if self.from_views and open_cards:
            raise UsageError(
                f"open_cards cannot go with the observation {self.name}, which is made from Views, and those hold no"
                ' hidden card: use "cards", "pieces" or "features"'
            )
        # The native step always writes an observation, and "cards" costs it least.
        self.encoding = ENCODINGS["cards" if self.from_views else self.name][open_cards]

    def space(self) -> spaces.Space[Any]:
        """A new space, for one game."""
        if self.from_views:
            return copy.deepcopy(self.from_views.space)
        high = self.encoding.high
        return spaces.Box(np.zeros_like(high), high.copy(), dtype=high.dtype.type)

    def empty(self, size: int) -> Observations:
        high = self.encoding.high
        return _empty(self.from_views.space, size) if self.from_views else np.empty((size, high.size), high.dtype)

    def write(self, views: AnyViews, observations: Any, rows: Index = slice(None)) -> None:
        """Put the observations of `views` in those rows. Only a user's function has its result checked."""
        assert self.from_views
        if self.name in _BUILT_IN:
            observations[rows] = self.from_views.function(views)
        else:
            writer = self._writer
            writer.write(custom.call(writer.label, self.from_views.function, views), observations, rows, len(views))

    @functools.cached_property
    def _writer(self) -> "_Writer":
        assert self.from_views
        return _writer_for(f"the observation {self.name}", self.from_views.space)

    def __call__(self, views: AnyViews) -> Observations:
        """The observations of `views`, which cannot show open cards."""
        observations = self.empty(len(views))
        if self.from_views:
            self.write(views, observations)
        else:
            assert isinstance(observations, np.ndarray)
            observe = calls.observer(self.name)
            for state, out in zip(views._states(), observations, strict=True):
                observe(state, out)
        return observations


def _resolve(observation: object) -> Observation | None:
    if isinstance(observation, str) and observation in OBSERVATIONS:
        return _BUILT_IN.get(observation)
    if isinstance(observation, str) and observation == "views":
        raise UsageError(
            'observation="views" is only for a search, in spider_agents.from_policy(fn, observation="views"). From a'
            " vector environment, envs.unwrapped.views() gives the Views; Observation(function, space) observes them"
        )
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


def _empty(space: spaces.Space[Any], size: int) -> Observations:
    if isinstance(space, spaces.Dict):
        return {key: _empty(part, size) for key, part in space.items()}
    return np.empty(size, object) if space.shape is None else np.empty((size, *space.shape), space.dtype)


class _DictWriter:
    """Each writer checks what a user's function returned for `size` games against a space, and stores it in `rows`."""

    def __init__(self, label: str, space: spaces.Dict) -> None:
        self.label = label
        self._parts = {key: _writer_for(f"{label}, at {key!r},", part) for key, part in space.items()}

    def write(self, returned: Any, target: Any, rows: Index, size: int) -> None:
        if not isinstance(returned, Mapping) or returned.keys() != self._parts.keys():
            found = list(returned) if isinstance(returned, Mapping) else f"a {type(returned).__name__}"
            raise ValueError(f"{self.label} must return a dict with the keys {list(self._parts)}, not {found}")
        for key, part in self._parts.items():
            part.write(returned[key], target[key], rows, size)


class _TextWriter:
    def __init__(self, label: str, space: spaces.Text) -> None:
        self.label, self._space = label, space

    def write(self, returned: Any, target: Any, rows: Index, size: int) -> None:
        if not checks.is_list(returned) or len(returned) != size:
            raise ValueError(f"{self.label} must return a list of {size} strings, not {checks.show(returned)}")
        for text in returned:
            if text not in self._space:
                raise ValueError(f"{self.label} returned {checks.show(text)}, which is outside its space {self._space}")
        target[rows] = returned


class _ArrayWriter:
    def __init__(self, label: str, space: Any) -> None:
        self.label, self._shape = label, space.shape
        self._low, self._high = (np.broadcast_to(bound, space.shape) for bound in _bounds(space))
        # Values in this range fit every entry, which spares most calls the comparison entry by entry.
        self._safe = max(self._low.ravel().tolist(), default=0), min(self._high.ravel().tolist(), default=0)

    def write(self, returned: Any, target: Any, rows: Index, size: int) -> None:
        values, dtype = custom.numbers(self.label, returned, (size, *self._shape)), target.dtype
        if dtype.kind == "f":
            values = values.astype(dtype, copy=False)  # Rounded as the bounds were.
        elif values.dtype.kind == "f":
            raise ValueError(f"{self.label} returned {values.dtype}, and its space has the dtype {dtype}: change one")
        flat, (low, high) = values.ravel("K"), self._safe
        if flat.size and not (low <= flat.item(flat.argmin()) and flat.item(flat.argmax()) <= high):
            self._check_each(values)
        target[rows] = values

    def _check_each(self, values: NDArray[Any]) -> None:
        inside = (values >= self._low) & (values <= self._high)
        if inside.all():
            return
        place = tuple(np.argwhere(~inside)[0].tolist())
        value, entry = values[place], place[1:]
        found = f"{self.label} returned {value}" + f" at {list(entry)}" * bool(entry)
        if not np.isfinite(value):
            raise ValueError(f"{found}: an observation must be finite, with no NaN")
        raise ValueError(
            f"{found}, where its space allows {self._low[entry]} to {self._high[entry]}: widen the space, or clip"
        )


_Writer: TypeAlias = _DictWriter | _TextWriter | _ArrayWriter


def _writer_for(label: str, space: spaces.Space[Any]) -> _Writer:
    if isinstance(space, spaces.Dict):
        return _DictWriter(label, space)
    return _TextWriter(label, space) if isinstance(space, spaces.Text) else _ArrayWriter(label, space)


def _bounds(space: Any) -> tuple[Any, Any]:
    """The lowest and the highest finite value of each entry."""
    if isinstance(space, spaces.Box):
        return np.nan_to_num(space.low), np.nan_to_num(space.high)
    if isinstance(space, spaces.MultiBinary):
        return 0, 1
    return space.start, space.start + ((space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1)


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


def split_observation(observation: ArrayLike) -> dict[str, NDArray[Any]]:
    """The named parts of a `"cards"`, `"pieces"` or `"features"` observation, or of a batch of them.

    The parts share the observation's memory and dtype, and are listed here in their order. A card is
    `16 * suit + rank`, with suits 0 to 3 for `SHDC` and ranks 1 to 13; 0 is no card.

    **`"cards"`** has 130 int8 values.

    | part | size | holds |
    |---|---|---|
    | `cards` | 104 | the face-up cards, column after column, each bottom first; then zeros |
    | `face_up` | 10 | how many of those belong to each column |
    | `face_down` | 10 | each column's face-down count |
    | `deals_left` | 1 | 0 to 5 |
    | `suits` | 1 | 1, 2 or 4 |
    | `foundations` | 4 | the completed runs of each suit |

    **`"pieces"`** has 960 int8 values. A *piece* is a face-up same-suit run that is as long as it can be, and its
    *base* is its highest card. Most entries are unused, so cut a batch to `parts["count"].max()`.

    | part | size | holds |
    |---|---|---|
    | `pieces` | 113 x 8 | each column's top piece, even if it is empty; the buried pieces, by depth; then zeros |
    | `count` | 1 | the entries in use, from 10 |
    | `deals_left`, `suits`, `completed` | 1 each | 0 to 5; 1, 2 or 4; 0 to 8 |
    | `unseen` | 4 x 13 | the copies of each card that are face down or in the stock, by suit and rank |

    | piece field | meaning |
    |---|---|
    | `suit` | 0 to 3, for `SHDC` |
    | `low`, `high` | the ranks of its top card and of its base; 0 in an empty column |
    | `column` | 0 to 9 |
    | `above`, `below` | how many pieces lie on it, and under it |
    | `breaks` | how often the ranks break between it and the top of its column |
    | `face_down` | its column's face-down cards |

    **`"features"`** has 672 float32 values from 0 to 1: 64 for each column, in `columns`, then 32 in `table`. Both
    parts have named fields, as in `parts["columns"]["movable"]`. A count is divided as shown, and capped at 1.

    A *sequence* is pieces that descend in rank without a gap. Inside it they meet at *joins*, and sequences meet at
    *breaks*. A *home* for a piece is another column whose top card takes its base; empty columns do not count. The
    *second* piece is the one under the top piece.

    | column feature | meaning |
    |---|---|
    | `suit`, `rank`, `base_rank` | one-hot, of 4, 13 and 13: the top card, and the top piece's base |
    | `empty` | the column is empty; all its other features are then 0 |
    | `face_down`, `all_face_up`, `face_up` | face-down cards / 5; there are none; face-up cards / 26 |
    | `movable` | the top piece's length / 12 |
    | `on_face_down`, `on_nothing`, `on_join`, `on_break` | what the top piece lies on |
    | `sequence_length`, `sequence_joins` | the top sequence's cards / 13, and its joins / 4 |
    | `joins`, `breaks` | in the whole column, / 8 and / 5 |
    | `king_at_bottom` | the lowest face-up card is a king |
    | `home`, `home_in_suit` | the top piece has a home, and one of its own suit |
    | `lengthens` | the top piece, or part of it, makes a longer piece on another column |
    | `improves` | it lengthens, or it has a home and does not lie on a join |
    | `sequence_home`, `homeless` | the top sequence has a home; sequences with none / 4 |
    | `clearable` | every face-up piece has a home |
    | `partner_buried` | the card that continues the top piece in suit tops another column's second piece |
    | `wanted`, `wanted_in_suit`, `wanted_by_buried` | it takes another top piece; in suit; a second piece in suit |
    | `second_length` | the second piece's length / 12 |
    | `second_home`, `second_home_in_suit` | as above, for the second piece |
    | `second_wanted`, `second_wanted_in_suit` | as above, for the second piece |
    | `second_is_king` | its base is a king |
    | `suit_showing` | ranks of the top card's suit that are face up anywhere / 13 |
    | `unseen_homes`, `unseen_guests` | unseen cards one rank above the base, and one below the top card, / 8 |

    | table feature | meaning |
    |---|---|
    | `deals_left`, `empty_columns`, `suits` | one-hot: 0 to 5; 0, 1, 2, 3 or more; 1, 2 or 4 |
    | `unseen` | for each of the 13 ranks, cards face down or in the stock / 8 |
    | `completed`, `face_down`, `on_table` | runs / 8; face-down cards / 44; cards in the columns / 104 |
    | `can_deal` | a deal is legal |
    | `improving` | columns with `improves` / 4 |

    **`open_cards=True`** appends `hidden`, the face-down cards packed like `cards` in 104 places, and `stock`, 50
    places with the next card first. In `"features"` each place is a pair, `(rank / 13, suit / 3)`.
    """
    array = checks.array("an observation", observation)
    for kinds in ENCODINGS.values():
        for kind in kinds:
            if array.shape[-1:] == kind.high.shape:
                parts = np.ascontiguousarray(array, kind.high.dtype).view(kind.layout)[..., 0]
                return {name: parts[name] for name in kind.layout.names or ()}
    sizes = ", ".join(str(kind.high.size) for kinds in ENCODINGS.values() for kind in kinds)
    raise UsageError(f"an observation's last axis has one of the sizes {sizes}; this one has shape {array.shape}")
