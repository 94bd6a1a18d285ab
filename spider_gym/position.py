"""What a Game and a View have in common: a table, and the questions that need none of its hidden cards."""

import struct
from typing import Any

import numpy as np

from spider_gym.core import calls
from spider_gym.core.actions import MOST_MOVES
from spider_gym.core.state import RUNS, TABLE, Memory
from spider_gym.moves import MOVES, AnyMove
from spider_gym.scoring import Scoring

# Search agents read these at every node, and NumPy's field access is ten times slower than an offset.
OFFSETS: dict[str, int] = {name: field[1] for name, field in (TABLE.fields or {}).items()}
_SCORE, _COMPLETED, _SUITS, _DEALS_LEFT = (OFFSETS[name] for name in ("score", "completed", "suits", "deals_left"))
_read_int64 = struct.Struct("q").unpack_from


class Position:
    __slots__ = ("_memory", "_scoring")
    _memory: Memory
    _scoring: Scoring

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        for name, value in state[1].items():
            setattr(self, name, value)
        self._memory = self._memory.copy()  # Some pickles, such as Ray's, come back as read-only arrays.

    @property
    def score(self) -> int:
        score: int = _read_int64(self._memory.data, _SCORE)[0]
        return score

    @property
    def scoring(self) -> Scoring:
        return self._scoring

    @property
    def completed(self) -> int:
        """How many runs are on the foundations."""
        return self._memory.item(_COMPLETED)

    @property
    def won(self) -> bool:
        return self._memory.item(_COMPLETED) == RUNS

    @property
    def suits(self) -> int:
        return self._memory.item(_SUITS)

    @property
    def deals_left(self) -> int:
        return self._memory.item(_DEALS_LEFT)

    def legal_moves(self) -> list[AnyMove]:
        """Every legal Move, by source, target and count, and then DEAL if it is allowed. Never UNDO."""
        codes = np.empty(MOST_MOVES, np.int16)
        return [MOVES[code] for code in codes[: calls.list_moves(self._memory, codes)].tolist()]
