"""The state of a game: one record of fixed size, hidden cards included."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.core._numba.jit import kernel
from spider_gym.core._numba.simd import LANES, copy_record, local_record, record_view

COLUMNS = 10
PACK = 104
RUN = 13
RUNS = 8
DEALS = 5
STOCK = DEALS * COLUMNS
EVERY_COLUMN = (1 << COLUMNS) - 1

STATE = np.dtype(
    [
        ("score", "i8"),
        ("move_points", "i4"),
        ("deal_points", "i4"),
        ("undo_points", "i4"),
        ("run_points", "i4"),
        ("rank", "u1", LANES),  # of each column's top card; 0 for an empty column and for the spare lanes
        ("movable", "u1", COLUMNS),  # the length of the face-up same-suit run on top
        ("height", "u1", COLUMNS),
        ("hidden", "u1", COLUMNS),  # how many of the column's cards, from the bottom, are face down
        ("deals_left", "u1"),
        ("completed", "u1"),
        ("suits", "u1"),
        ("copies", "u1", 4),  # how many runs of each suit the whole pack holds
        ("foundations", "u1", RUNS),  # the suit of each lifted run, in order
        ("lifted_from", "u1", RUNS),  # and its column, for taking it back
        ("stock", "u1", STOCK),  # the last `10 * deals_left` are still to come
        ("cards", "u1", (COLUMNS, PACK + LANES)),  # bottom first; what lies above `height` means nothing
    ],
    align=True,
)

State: TypeAlias = Any  # one STATE record
StateBytes: TypeAlias = NDArray[np.uint8]  # its bytes, as Python holds them
as_state = record_view(STATE)
new_state = local_record(STATE)


@kernel
def copy_state(target: State, source: State) -> None:
    copy_record(target, source)


def blank_state() -> StateBytes:
    return np.zeros(STATE.itemsize, np.uint8)


def fields(state_bytes: StateBytes) -> Any:
    """A table's fields by name, for Python. They share `state_bytes`."""
    return np.frombuffer(state_bytes, STATE)[0]
