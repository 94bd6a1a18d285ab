"""What a Game and a View have in common: a state, and the questions that need none of its hidden cards."""

import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from spider_gym.core import calls
from spider_gym.core.actions import MAX_MOVES
from spider_gym.core.state import COLUMNS, RUNS, STATE, StateBytes
from spider_gym.game.moves import MOVES, AnyMove
from spider_gym.game.scoring import Scoring

if TYPE_CHECKING:
    from spider_gym.game.game import Game
    from spider_gym.game.games import Games
    from spider_gym.game.replay import Replay
    from spider_gym.game.view import View
    from spider_gym.game.views import Views

# Search agents read these at every node, and NumPy's field access is ten times slower than an offset.
OFFSETS: dict[str, int] = {name: field[1] for name, field in (STATE.fields or {}).items()}
_SCORE, _COMPLETED, _SUITS, _DEALS_LEFT = (OFFSETS[name] for name in ("score", "completed", "suits", "deals_left"))
_MOVABLE = slice(OFFSETS["movable"], OFFSETS["movable"] + COLUMNS)
_read_int64 = struct.Struct("q").unpack_from


class Classes:
    """`view.sample()` returns a Game, and so on upward. Each class enters itself here, so that imports run one way."""

    game: "type[Game]"
    games: "type[Games]"
    replay: "type[Replay]"
    observe: "Callable[[View, Any], Any]"
    observe_batch: "Callable[[Views, Any], Any]"


class Position:
    __slots__ = ("_scoring", "_state")
    _state: StateBytes
    _scoring: Scoring

    def __setstate__(self, pickled: tuple[None, dict[str, Any]]) -> None:
        for name, value in pickled[1].items():
            setattr(self, "_state" if name == "_memory" else name, value)  # as version 0.1 named it
        self._state = self._state.copy()  # Some pickles, such as Ray's, come back as read-only arrays.

    @property
    def score(self) -> int:
        score: int = _read_int64(self._state.data, _SCORE)[0]
        return score

    @property
    def scoring(self) -> Scoring:
        return self._scoring

    @property
    def completed(self) -> int:
        """How many runs are on the foundations."""
        return self._state.item(_COMPLETED)

    @property
    def won(self) -> bool:
        return self._state.item(_COMPLETED) == RUNS

    @property
    def suits(self) -> int:
        return self._state.item(_SUITS)

    @property
    def deals_left(self) -> int:
        return self._state.item(_DEALS_LEFT)

    @property
    def movable(self) -> tuple[int, ...]:
        """How many cards at the top of each column can move as one piece."""
        return tuple(self._state[_MOVABLE].tolist())

    def legal_moves(self) -> list[AnyMove]:
        """Every legal Move, by source, target and count, and then DEAL if it is allowed. Never UNDO."""
        codes = np.empty(MAX_MOVES, np.int16)
        return [MOVES[code] for code in codes[: calls.list_moves(self._state, codes)].tolist()]
