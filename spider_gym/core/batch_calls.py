"""What Python calls to work on many states at once, for `Games` and `Views`. Each array has a row for each game."""

import numpy as np
from numpy.typing import NDArray

from spider_gym.core import actions, information_set
from spider_gym.core._numba.jit import jit_entry, uint64
from spider_gym.core._numba.records import local_record
from spider_gym.core.actions import ACTION_SETS, Mask
from spider_gym.core.deals import STRIDE, mix
from spider_gym.core.hashing import Hashes, position_key
from spider_gym.core.information_set import as_visible, fill_unseen, pack_visible, unpack_visible
from spider_gym.core.playouts import greedy_move, random_move
from spider_gym.core.potentials import shaped
from spider_gym.core.rules import NO_MOVE, play
from spider_gym.core.state import COLUMNS, HIGHEST_CARD, RUN, StateBytes, as_state, card_of

_FACE_DOWN = -1
_new_counts = local_record(np.dtype([("unseen", "u1", HIGHEST_CARD + 1)]))
_new_mask = local_record(np.dtype([("legal", "i1", ACTION_SETS["compact"])]))


@jit_entry
def pack(states: StateBytes, zeroed: NDArray[np.uint8]) -> None:
    for row in range(len(states)):
        pack_visible(as_state(states[row]), as_visible(zeroed[row]))


@jit_entry
def unpack(packed: NDArray[np.uint8], zeroed: StateBytes) -> None:
    for row in range(len(packed)):
        unpack_visible(as_visible(packed[row]), as_state(zeroed[row]))


@jit_entry
def write_columns(packed: NDArray[np.uint8], zeroed: NDArray[np.int8]) -> None:
    """Write each column's cards, [B, 10, H], bottom first."""
    for row in range(len(packed)):
        visible, at = as_visible(packed[row]), 0
        for column in range(COLUMNS):
            for index in range(visible.height[column]):
                face_up = index >= visible.hidden[column]
                zeroed[row, column, index] = visible.face_up[at] if face_up else _FACE_DOWN
                at += face_up


@jit_entry
def count_unseen(states: StateBytes, counts: NDArray[np.int8]) -> None:
    """Write the unseen copies of each card, [B, 4, 13]."""
    unseen = _new_counts().unseen
    for row in range(len(states)):
        information_set.count_unseen(as_state(states[row]), unseen)
        for suit in range(4):
            for rank in range(RUN):
                counts[row, suit, rank] = unseen[card_of(rank + 1, suit)]


@jit_entry
def determinize(states: StateBytes, uniform: NDArray[np.float64]) -> None:
    for row in range(len(states)):
        fill_unseen(as_state(states[row]), uniform[row])


@jit_entry
def write_progress(states: StateBytes, progress: NDArray[np.float64]) -> None:
    for row in range(len(states)):
        progress[row] = shaped(as_state(states[row]))


@jit_entry
def write_keys(states: StateBytes, keys: Hashes) -> None:
    for row in range(len(states)):
        keys[row] = position_key(as_state(states[row]))


@jit_entry
def write_masks(states: StateBytes, masks: Mask) -> None:
    for row in range(len(states)):
        actions.write_mask(as_state(states[row]), masks[row], masks.shape[1])


@jit_entry
def step(states: StateBytes, rows: NDArray[np.int64], chosen: NDArray[np.int64]) -> int:
    """Play each of `rows` its action and return -1; or play nothing, and return a live row whose action is masked."""
    mask = _new_mask().legal
    for row in rows:
        state = as_state(states[row])
        if actions.to_move(state, chosen[row]) == NO_MOVE and actions.write_mask(state, mask, len(mask)):
            return int(row)
    for row in rows:
        state = as_state(states[row])
        move = actions.to_move(state, chosen[row])
        if move != NO_MOVE:
            play(state, move)
    return -1


@jit_entry
def playout(states: StateBytes, depth: int, greedy: bool, seeds: NDArray[np.uint64], steps: NDArray[np.int64]) -> None:
    for row in range(len(states)):
        state, generator, filling, played = as_state(states[row]), uint64(seeds[row]), False, 0
        while played < depth:
            if greedy:
                move, filling = greedy_move(state, filling)
            else:
                generator += STRIDE
                move = random_move(state, mix(generator))
            if move == NO_MOVE:
                break
            play(state, move)
            played += 1
        steps[row] = played
