"""Positions met before: their hashes, the `avoid_repeats` mask, and the search for a way out of a position."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.core._numba.jit import int64, kernel, uint64
from spider_gym.core._numba.records import local_record
from spider_gym.core._numba.simd import LANES, lanes_within, lowest_bit
from spider_gym.core.actions import Mask, list_moves, to_move
from spider_gym.core.deals import STRIDE, mix
from spider_gym.core.rules import DEAL_CODE, is_progress, play, unmake, unpack_move
from spider_gym.core.state import COLUMNS, State

Hashes: TypeAlias = NDArray[np.uint64]
STUCK_LIMIT = 100_000
new_hashes = local_record(np.dtype([("columns", "u8", COLUMNS)]))


@kernel
def _key(height: int, card: int) -> int:
    """A random number for a card at a height. The code 255 stands for that many face-down cards."""
    return mix(uint64(256 * (height + 1) + card) * STRIDE)


@kernel
def column_hash(state: State, column: int) -> int:
    value = _key(state.hidden[column], 255)
    for height in range(int64(state.hidden[column]), int64(state.height[column])):
        value ^= _key(height, state.cards[column, uint64(height)])
    return value


@kernel
def position_hash(state: State, columns: Hashes) -> int:
    """Of the visible columns, in any order; between two reveals, runs or deals nothing else changes.

    Each column's own hash goes to `columns`.
    """
    total = uint64(0)
    for column in range(COLUMNS):
        columns[column] = column_hash(state, column)
        total += mix(columns[column])
    return total


@kernel
def position_key(state: State) -> int:
    """The position's hash with the rest of what a player sees, but for the score. It holds across deals and games."""
    rest = int64(state.suits) + 8 * int64(state.deals_left)
    for run in range(int64(state.completed)):
        rest += 64 << 4 * int64(state.foundations[run])  # four bits count each suit's runs
    return position_hash(state, new_hashes().columns) + mix(uint64(rest) * STRIDE)


@kernel
def hash_after(state: State, now: int, columns: Hashes, move: int) -> int:
    """The position's hash once a move's cards are carried, before any flip or lift, from the hashes before."""
    src, dst, count = unpack_move(move)
    source, target, start = columns[src], columns[dst], int64(state.height[src]) - count
    for offset in range(count):
        card = state.cards[src, uint64(start + offset)]
        source ^= _key(start + offset, card)
        target ^= _key(state.height[dst] + offset, card)
    return now - mix(columns[src]) - mix(columns[dst]) + mix(source) + mix(target)


@kernel
def _leads_back(state: State, seen: Hashes, columns: Hashes, move: int) -> bool:
    if move == DEAL_CODE:
        return False
    after, matches = hash_after(state, seen[-1], columns, move), 0
    for index in range(len(seen)):
        matches += seen[index] == after
    return matches > 0


@kernel
def is_repeat(state: State, seen: Hashes, move: int) -> bool:
    """Whether a legal move leads back to one of `seen`, whose last is the position now."""
    columns = new_hashes().columns
    position_hash(state, columns)
    return _leads_back(state, seen, columns, move)


@kernel
def mask_repeats(state: State, seen: Hashes, mask: Mask) -> bool:
    """Put the position's hash last in `seen`, unmark the actions that lead to any of `seen`, and say if one is left."""
    columns, left = new_hashes().columns, False
    seen[-1] = position_hash(state, columns)
    for block in range(0, len(mask), LANES):
        start = min(block, len(mask) - LANES)  # The last block overlaps the one before.
        marked = lanes_within(mask[start:], 1, 1)
        while marked:
            action = start + lowest_bit(marked)
            marked &= marked - 1
            mask[action] = not _leads_back(state, seen, columns, to_move(state, action))
            left |= mask[action] != 0
    return left


@kernel
def insert(transpositions: Hashes, value: int) -> bool:
    """Add to an open-addressed set, whose size is a power of two and which has a free slot. False if it was there."""
    last = uint64(len(transpositions) - 1)
    slot = value & last
    while transpositions[slot] != 0:
        if transpositions[slot] == value:
            return False
        slot = slot + uint64(1) & last
    transpositions[slot] = value
    return True


@kernel
def is_stuck(state: State, transpositions: Hashes, path: NDArray[np.int16], moves: NDArray[np.int16]) -> bool:
    """Search depth first for a reveal, a run or a deal. The search scrambles `state`.

    `transpositions` is an empty set with capacity for STUCK_LIMIT.
    `path` has as many rows: (move, index of the next to try).
    """
    columns = new_hashes().columns
    insert(transpositions, position_hash(state, columns))
    positions, depth = 1, 0
    path[0, 1] = 0
    while depth >= 0:
        count, now = list_moves(state, moves, False), position_hash(state, columns)
        if count and moves[count - 1] == DEAL_CODE:
            return False
        index = int64(path[depth, 1])
        while index < count and not insert(transpositions, hash_after(state, now, columns, moves[index])):
            index += 1
        if index == count:
            depth -= 1
            if depth >= 0:
                unmake(state, int64(path[depth, 0]))
            continue
        positions += 1
        if is_progress(play(state, int64(moves[index]))) or positions > STUCK_LIMIT:
            return False
        path[depth, 0], path[depth, 1] = moves[index], index + 1
        depth += 1
        path[depth, 1] = 0
    return True
