"""Positions met before: their hashes, the `avoid_repeats` mask, and the search for a way out of a position."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.core.actions import Mask, list_moves, to_move
from spider_gym.core.deals import STRIDE, mix
from spider_gym.core.jit import int64, kernel, uint64
from spider_gym.core.lanes import LANES, lanes_within, local_record, lowest_bit
from spider_gym.core.rules import play, take_back
from spider_gym.core.state import COLUMNS, DEAL, Table, is_progress, unpack_move

Hashes: TypeAlias = NDArray[np.uint64]
STUCK_LIMIT = 100_000
new_hashes = local_record(np.dtype([("columns", "u8", COLUMNS)]))


@kernel
def _key(height: int, card: int) -> int:
    """A random number for a card at a height. The code 255 stands for that many face-down cards."""
    return mix(uint64(256 * (height + 1) + card) * STRIDE)


@kernel
def column_hash(table: Table, column: int) -> int:
    value = _key(table.hidden[column], 255)
    for height in range(int64(table.hidden[column]), int64(table.height[column])):
        value ^= _key(height, table.cards[column, uint64(height)])
    return value


@kernel
def position_hash(table: Table, columns: Hashes) -> int:
    """Of the visible columns, in any order; between two reveals, runs or deals nothing else changes.

    Each column's own hash goes to `columns`.
    """
    total = uint64(0)
    for column in range(COLUMNS):
        columns[column] = column_hash(table, column)
        total += mix(columns[column])
    return total


@kernel
def hash_after(table: Table, now: int, columns: Hashes, move: int) -> int:
    """The position's hash once a move's cards are carried, before any flip or lift, from the hashes before."""
    src, dst, count = unpack_move(move)
    source, target, start = columns[src], columns[dst], int64(table.height[src]) - count
    for offset in range(count):
        card = table.cards[src, uint64(start + offset)]
        source ^= _key(start + offset, card)
        target ^= _key(table.height[dst] + offset, card)
    return now - mix(columns[src]) - mix(columns[dst]) + mix(source) + mix(target)


@kernel
def _leads_back(table: Table, seen: Hashes, columns: Hashes, move: int) -> bool:
    if move == DEAL:
        return False
    after, matches = hash_after(table, seen[-1], columns, move), 0
    for index in range(len(seen)):
        matches += seen[index] == after
    return matches > 0


@kernel
def is_repeat(table: Table, seen: Hashes, move: int) -> bool:
    """Whether a legal move leads back to one of `seen`, whose last is the position now."""
    columns = new_hashes().columns
    position_hash(table, columns)
    return _leads_back(table, seen, columns, move)


@kernel
def mask_repeats(table: Table, seen: Hashes, mask: Mask) -> bool:
    """Put the position's hash last in `seen`, unmark the actions that lead to any of `seen`, and say if one is left."""
    columns, left = new_hashes().columns, False
    seen[-1] = position_hash(table, columns)
    for block in range(0, len(mask), LANES):
        start = min(block, len(mask) - LANES)  # The last block overlaps the one before.
        marked = lanes_within(mask[start:], 1, 1)
        while marked:
            action = start + lowest_bit(marked)
            marked &= marked - 1
            mask[action] = not _leads_back(table, seen, columns, to_move(table, action))
            left |= mask[action] != 0
    return left


@kernel
def remember(known: Hashes, value: int) -> bool:
    """Add to an open-addressed set, whose size is a power of two and which has room. False if it was there."""
    last = uint64(len(known) - 1)
    slot = value & last
    while known[slot] != 0:
        if known[slot] == value:
            return False
        slot = slot + uint64(1) & last
    known[slot] = value
    return True


@kernel
def is_stuck(table: Table, known: Hashes, path: NDArray[np.int16], moves: NDArray[np.int16]) -> bool:
    """Search depth first for a reveal, a run or a deal. The search scrambles `table`.

    `known` is an empty set with room for STUCK_LIMIT, and `path` has as many rows: (move, index of the next to try).
    """
    columns = new_hashes().columns
    remember(known, position_hash(table, columns))
    positions, depth = 1, 0
    path[0, 1] = 0
    while depth >= 0:
        count, now = list_moves(table, moves, False), position_hash(table, columns)
        if count and moves[count - 1] == DEAL:
            return False
        index = int64(path[depth, 1])
        while index < count and not remember(known, hash_after(table, now, columns, moves[index])):
            index += 1
        if index == count:
            depth -= 1
            if depth >= 0:
                take_back(table, int64(path[depth, 0]))
            continue
        positions += 1
        if is_progress(play(table, int64(moves[index]))) or positions > STUCK_LIMIT:
            return False
        path[depth, 0], path[depth, 1] = moves[index], index + 1
        depth += 1
        path[depth, 1] = 0
    return True
