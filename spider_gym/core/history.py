"""A game's log, and the two ways back through it: a player's undo and a search's pop.

An entry is a change. An undo's entry is the change that it took back, with the UNDO bit and, in the high half, the
length of the log up to the move that a further undo would take back.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.core._numba.jit import int64, kernel
from spider_gym.core.move_codes import MOVE_BITS, UNDO
from spider_gym.core.rules import play, points_for, unmake
from spider_gym.core.state import State

Log: TypeAlias = NDArray[np.int64]


@kernel
def undoable(log: Log, length: int) -> int:
    """The length of the log up to the latest move that still stands; 0 if none does."""
    if length > 0 and log[length - 1] & UNDO:
        return int64(log[length - 1]) >> 32
    return length


@kernel
def undo(state: State, log: Log, length: int) -> int:
    """Take back the latest move that still stands and return the undo's entry. The move stays paid for."""
    index = undoable(log, length) - 1
    change = int64(log[index])
    unmake(state, change)
    state.score += points_for(state, change) + state.undo_points
    return change | UNDO | undoable(log, index) << 32


@kernel
def pop(state: State, latest: int) -> None:
    """Restore everything to what it was before the log's latest entry."""
    if latest & UNDO:
        state.score -= points_for(state, latest) + state.undo_points
        play(state, latest & MOVE_BITS)
    else:
        unmake(state, latest)
