"""The state of a game: one record of fixed size, hidden cards included.

A card is one byte, `16 * suit + rank`, with ranks from 1. Zero is no card, or one that is not known. So `card + 1` is
the card that it follows in a same-suit run, and no card is `king + 1`.
"""

from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.core._numba.jit import kernel
from spider_gym.core._numba.records import Matrix, Vector, copy_record, dtype_of, local_record, record_view
from spider_gym.core._numba.simd import LANES

RANKS = "A23456789TJQK"
SUITS = "SHDC"
KING = 13
UNKNOWN = "??"

CODES = {rank + suit: 16 * s + r for s, suit in enumerate(SUITS) for r, rank in enumerate(RANKS, 1)}
NAMES = {code: name for name, code in CODES.items()} | {0: UNKNOWN}
HIGHEST_CARD = max(NAMES)

COLUMNS = 10
PACK = 104
RUN = 13
RUNS = 8
DEALS = 5
STOCK = DEALS * COLUMNS
EVERY_COLUMN = (1 << COLUMNS) - 1
MAX_BATCH = 2**22  # states


class State:
    score: Annotated[int, "i8"]
    move_points: Annotated[int, "i4"]
    deal_points: Annotated[int, "i4"]
    undo_points: Annotated[int, "i4"]
    run_points: Annotated[int, "i4"]
    rank: Annotated[Vector[int], "u1", LANES]  # of each column's top card; 0 for an empty column or a spare lane
    movable: Annotated[Vector[int], "u1", COLUMNS]  # the length of the face-up same-suit run on top
    height: Annotated[Vector[int], "u1", COLUMNS]
    hidden: Annotated[Vector[int], "u1", COLUMNS]  # how many of the column's cards, from the bottom, are face down
    deals_left: Annotated[int, "u1"]
    completed: Annotated[int, "u1"]
    suits: Annotated[int, "u1"]
    copies: Annotated[Vector[int], "u1", 4]  # how many runs of each suit the whole pack holds
    foundations: Annotated[Vector[int], "u1", RUNS]  # the suit of each lifted run, in order
    lifted_from: Annotated[Vector[int], "u1", RUNS]  # and its column, for unmaking the move
    stock: Annotated[Vector[int], "u1", STOCK]  # the last `10 * deals_left` are still to come
    cards: Annotated[Matrix[int], "u1", (COLUMNS, PACK + LANES)]  # bottom first; what lies above `height` is stale


STATE = dtype_of(State)
StateBytes: TypeAlias = NDArray[np.uint8]  # one STATE as Python holds it, or with two dimensions a batch of them
as_state = record_view(State)
new_state = local_record(State)


@kernel
def card_of(rank: int, suit: int) -> int:
    return 16 * suit + rank


@kernel
def rank_of(card: int) -> int:
    return card & 15


@kernel
def suit_of(card: int) -> int:
    return card >> 4


@kernel
def copy_state(target: State, source: State) -> None:
    copy_record(target, source)


def blank_state() -> StateBytes:
    return np.zeros(STATE.itemsize, np.uint8)


def fields(state_bytes: StateBytes) -> Any:
    """A state's fields by name, for Python. They share `state_bytes`."""
    return np.frombuffer(state_bytes, STATE)[0]
