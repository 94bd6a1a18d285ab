"""What Games and Views have in common: how a batch is gathered, and how its rows are named."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_gym import checks
from spider_gym.core import batch_calls
from spider_gym.core.actions import ACTION_SETS
from spider_gym.core.state import MAX_BATCH, STATE, StateBytes
from spider_gym.game.position import Position
from spider_gym.game.scoring import DEFAULT_SCORING, Scoring


def stack(positions: Any, kind: type[Position]) -> tuple[StateBytes, Scoring]:
    """Copies of the states of some Games or Views, and the scoring that they share."""
    name = kind.__name__
    if not isinstance(positions, Iterable):
        raise ValueError(f"{name}s.of needs a list of {name}s, not {checks.show(positions)}")
    listed = list(islice(positions, MAX_BATCH + 1))
    if len(listed) > MAX_BATCH:
        raise ValueError(f"a batch holds at most {MAX_BATCH:,} {name}s: split the list")
    states = np.empty((len(listed), STATE.itemsize), np.uint8)
    for row, position in enumerate(listed):
        if not isinstance(position, kind):
            way_out = ": game.view() and view.sample(rng) convert" * isinstance(position, Position)
            raise ValueError(f"{name}s.of needs {name}s, and item {row} is a {type(position).__name__}{way_out}")
        if position.scoring != listed[0].scoring:
            raise ValueError(f"a batch has one scoring, and item {row} has another than item 0: make two batches")
        states[row] = position._state
    return states, listed[0].scoring if listed else DEFAULT_SCORING


def check_row(index: Any, size: int) -> int:
    if not -size <= index < size:
        raise IndexError(f"there is no row {index} in a batch of {size:,}")
    return int(index) % size


def check_rows(rows: Any, size: int) -> NDArray[np.int64]:
    """Indices, from a list of them, a slice, or a bool for each row."""
    if isinstance(rows, slice):
        return np.arange(*rows.indices(size))
    given = np.asarray(rows)
    if given.dtype == np.bool_ and given.shape == (size,):
        return np.flatnonzero(given)
    if given.ndim != 1 or len(given) > MAX_BATCH or (len(given) and given.dtype.kind not in "iu"):
        raise ValueError(
            f"rows must be a list of at most {MAX_BATCH:,} whole numbers, or {size:,} bools,"
            f" not {given.dtype} of shape {given.shape}"
        )
    for extreme in (given.min(), given.max()) if len(given) else ():
        check_row(int(extreme), size)
    return given.astype(np.int64)


def action_masks(states: StateBytes) -> NDArray[np.bool_]:
    masks = np.empty((len(states), ACTION_SETS["compact"]), np.int8)
    batch_calls.write_masks(states, masks)
    return masks.view(np.bool_)
