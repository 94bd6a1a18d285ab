"""What a player sees of many games, as arrays."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from spider_gym import checks
from spider_gym.core import batch_calls
from spider_gym.core.information_set import VISIBLE
from spider_gym.core.state import COLUMNS, PACK, RUN, RUNS, STATE, StateBytes
from spider_gym.game import batches
from spider_gym.game.position import Classes
from spider_gym.game.scoring import Scoring, set_points
from spider_gym.game.view import View

if TYPE_CHECKING:
    from spider_gym.mdp.observations import Observation


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


class Views:
    """A batch of B Views. It holds no hidden card and never changes. Each array is read-only, and made on first use."""

    _packed: NDArray[np.uint8]  # [B, VISIBLE]
    _scoring: Scoring

    def __init__(self) -> None:
        raise TypeError("Views come from Views.of([view, ...]), games.views() or an environment")

    @classmethod
    def of(cls, views: Iterable[View]) -> Self:
        return cls._of(*batches.stack(views, View))

    @classmethod
    def _of(cls, states: StateBytes, scoring: Scoring) -> Self:
        """A snapshot of what shows in these states, [B, STATE]."""
        packed = np.zeros((len(states), VISIBLE.itemsize), np.uint8)
        batch_calls.pack(states, packed)
        return cls._from_packed(packed, scoring)

    @classmethod
    def _from_packed(cls, packed: NDArray[np.uint8], scoring: Scoring) -> Self:
        views = cls.__new__(cls)
        views._packed, views._scoring = packed, scoring
        return views

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_packed, (self._packed, self._scoring)

    def _states(self) -> StateBytes:
        """New concealed states, [B, STATE]."""
        states = np.zeros((len(self), STATE.itemsize), np.uint8)
        batch_calls.unpack(self._packed, states)
        set_points(states.view(STATE), self._scoring)
        return states

    def __len__(self) -> int:
        return len(self._packed)

    @overload
    def __getitem__(self, index: int | np.integer) -> View: ...
    @overload
    def __getitem__(self, index: slice | list[int] | NDArray[Any]) -> "Views": ...
    def __getitem__(self, index: Any) -> "View | Views":
        """One View; or for a slice, a list of rows or a bool for each row, those Views."""
        if checks.is_integer(index):
            row = batches.check_row(index, len(self))
            return View._of(self._from_packed(self._packed[row : row + 1], self._scoring)._states()[0], self._scoring)
        return self._from_packed(self._packed.take(batches.check_rows(index, len(self)), 0), self._scoring)

    def __iter__(self) -> Iterator[View]:
        return (self[row] for row in range(len(self)))

    def _field(self, name: str, dtype: type) -> NDArray[Any]:
        # In column-major order, a sum over each game's ten columns is four times quicker.
        return _read_only(self._packed.view(VISIBLE)[name][:, 0].astype(dtype, order="F"))

    @cached_property
    def cards(self) -> NDArray[np.int8]:
        """[B, 10, 104], each column bottom first: 0 for nothing, -1 for face down, or else `16 * suit + rank`."""
        cards = np.zeros((len(self), COLUMNS, PACK), np.int8)
        batch_calls.write_columns(self._packed, cards)
        return _read_only(cards)

    @cached_property
    def height(self) -> NDArray[np.int8]:
        """[B, 10]: the cards in each column."""
        return self._field("height", np.int8)

    @cached_property
    def hidden(self) -> NDArray[np.int8]:
        """[B, 10]: the face-down cards in each column."""
        return self._field("hidden", np.int8)

    @cached_property
    def top(self) -> NDArray[np.int8]:
        """[B, 10]: each column's top card, as in `cards`; 0 for an empty column."""
        return self._field("top", np.int8)

    @cached_property
    def movable(self) -> NDArray[np.int8]:
        """[B, 10]: how many cards at the top of each column can move as one piece."""
        return self._field("movable", np.int8)

    @cached_property
    def unseen(self) -> NDArray[np.int8]:
        """[B, 4, 13]: the copies of each card that are face down or in the stock, by suit (SHDC) and from the ace."""
        counts = np.empty((len(self), 4, RUN), np.int8)
        batch_calls.count_unseen(self._states(), counts)
        return _read_only(counts)

    @cached_property
    def deals_left(self) -> NDArray[np.int64]:
        return self._field("deals_left", np.int64)

    @cached_property
    def suits(self) -> NDArray[np.int64]:
        return self._field("suits", np.int64)

    @cached_property
    def completed(self) -> NDArray[np.int64]:
        return self._field("completed", np.int64)

    @cached_property
    def score(self) -> NDArray[np.int64]:
        return self._field("score", np.int64)

    @cached_property
    def won(self) -> NDArray[np.bool_]:
        return _read_only(self.completed == RUNS)

    def observe(self, observation: "str | Observation" = "cards") -> Any:
        """These positions as a vector environment with that `observation` shows them."""
        return Classes.observe_batch(self, observation)

    def action_masks(self) -> NDArray[np.bool_]:
        """The compact actions that the rules allow, [B, 211]. An environment's `avoid_repeats` may mask more."""
        return batches.action_masks(self._states())

    def __repr__(self) -> str:
        return f"<Views of {len(self):,} games>"
