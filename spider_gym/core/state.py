"""The table, and the integers that stand for a move and for what it changed."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.core.jit import kernel
from spider_gym.core.lanes import LANES, copy_record, local_record, record_view

COLUMNS = 10
PACK = 104
RUN = 13
RUNS = 8
DEALS = 5
STOCK = DEALS * COLUMNS

TABLE = np.dtype(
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

Table: TypeAlias = Any  # one TABLE record
Memory: TypeAlias = NDArray[np.uint8]  # its bytes, as Python holds them
as_table = record_view(TABLE)
new_table = local_record(np.dtype([("memory", "u1", TABLE.itemsize)]))


@kernel
def copy_table(target: Table, source: Table) -> None:
    copy_record(target, source)


def blank_table() -> Memory:
    return np.zeros(TABLE.itemsize, np.uint8)


def fields(memory: Memory) -> Any:
    """A table's fields by name, for Python. They share `memory`."""
    return np.frombuffer(memory, TABLE)[0]


# A move is `src | dst << 4 | count << 8`, or DEAL. A change is a move with what followed from it: a bit for each column
# where a card flipped, and the number of runs lifted. That is enough to take it back.
NO_MOVE = 0
DEAL = 1 << 12
UNDO = 1 << 13
MOVE_BITS = UNDO - 1
FLIPS_SHIFT = 14
LIFTS_SHIFT = 24
EVERY_COLUMN = (1 << COLUMNS) - 1


@kernel
def pack_move(src: int, dst: int, count: int) -> int:
    return src | dst << 4 | count << 8


@kernel
def unpack_move(move: int) -> tuple[int, int, int]:
    return move & 15, move >> 4 & 15, move >> 8 & 15


@kernel
def is_progress(change: int) -> bool:
    """Whether a change revealed a card, completed a run or dealt."""
    return change & UNDO == 0 and change >= DEAL
