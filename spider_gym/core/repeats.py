"""Positions met before: their hashes, the `avoid_repeats` mask, and the search for a way out of a position."""

from typing import TypeAlias

import numpy as np
from numpy import int64, uint64
from numpy.typing import NDArray

from spider_gym.core.actions import DEAL_ACTION, Mask, list_moves, to_move
from spider_gym.core.deals import STRIDE, mix
from spider_gym.core.jit import kernel
from spider_gym.core.rules import play, take_back
from spider_gym.core.state import COLUMNS, DEAL, Table, is_progress, unpack_move

Hashes: TypeAlias = NDArray[np.uint64]
STUCK_LIMIT = 100_000


@kernel
def _extend(table: Table, value: uint64, column: int, start: int, stop: int) -> uint64:
    for index in range(start, stop):
        value = (value ^ uint64(table.cards[column, uint64(index)])) * STRIDE
    return value


@kernel
def _column_hash(table: Table, column: int, height: int) -> uint64:
    """Of the column's face-down count and its face-up cards up to `height`."""
    hidden = int64(table.hidden[column])
    return _extend(table, mix(uint64(hidden + 1)), column, hidden, height)


@kernel
def position_hash(table: Table) -> uint64:
    """Of the visible columns, in any order. Between two reveals, runs or deals nothing else changes."""
    total = uint64(0)
    for column in range(COLUMNS):
        total += mix(_column_hash(table, column, int64(table.height[column])))
    return total


@kernel
def hash_after(table: Table, now: uint64, move: int) -> uint64:
    """The position's hash once a move's cards are carried, before any flip or lift. `now` is the hash before."""
    src, dst, count = unpack_move(move)
    height = int64(table.height[src])
    left, target = _column_hash(table, src, height - count), _column_hash(table, dst, int64(table.height[dst]))
    before = mix(_extend(table, left, src, height - count, height)) + mix(target)
    return now - before + mix(left) + mix(_extend(table, target, src, height - count, height))


@kernel
def is_repeat(table: Table, seen: Hashes, move: int) -> bool:
    """Whether a legal move leads back to one of `seen`, whose last is the position now."""
    if move == DEAL:
        return False
    after, matches = hash_after(table, seen[-1], move), 0
    for index in range(len(seen)):
        matches += seen[index] == after
    return matches > 0


@kernel
def mask_repeats(table: Table, seen: Hashes, mask: Mask) -> bool:
    """Unmark the actions that lead back to one of `seen`, and say whether any is left."""
    left = False
    for action in range(len(mask)):
        if mask[action]:
            if action != DEAL_ACTION and is_repeat(table, seen, to_move(table, action)):
                mask[action] = 0
            else:
                left = True
    return left


@kernel
def remember(known: Hashes, value: uint64) -> bool:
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
    remember(known, position_hash(table))
    positions, depth = 1, 0
    path[0, 1] = 0
    while depth >= 0:
        count, now = list_moves(table, moves, False), position_hash(table)
        if count and moves[count - 1] == DEAL:
            return False
        index = int64(path[depth, 1])
        while index < count and not remember(known, hash_after(table, now, moves[index])):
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
