"""Moves as the integers of an action space, and the mask of the legal ones."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.core._numba.jit import int64, kernel
from spider_gym.core._numba.simd import LANES, count_bits, lowest_bit, spread_bits
from spider_gym.core.rules import (
    DEAL_CODE,
    NO_MOVE,
    can_deal,
    cards_moved,
    empty_columns,
    pack_move,
    targets,
    unpack_move,
)
from spider_gym.core.state import COLUMNS, RUN, State

DEAL_ACTION = COLUMNS * COLUMNS
FIRST_SPLIT = DEAL_ACTION + 1
PARTS = RUN - 2  # A run on the table has at most 12 cards, and a split takes fewer.
BLOCK = COLUMNS * PARTS  # the splits to one empty column
ACTION_SETS = {"compact": FIRST_SPLIT + BLOCK, "full": FIRST_SPLIT + (COLUMNS - 1) * BLOCK}
MAX_MOVES = ACTION_SETS["full"]  # Each legal move has an action of its own there.

Mask: TypeAlias = NDArray[np.int8]


def action_parts(action: int) -> tuple[int, int, int]:
    """An action's source, target and count; -1 for each that the position decides, and for all three of the deal."""
    if action < DEAL_ACTION:
        return action // COLUMNS, action % COLUMNS, -1
    if action == DEAL_ACTION:
        return -1, -1, -1
    split = action - FIRST_SPLIT
    return split % BLOCK // PARTS, -1, split % PARTS + 1


decode_action = kernel(action_parts)


@kernel
def _nth_empty(state: State, n: int) -> int:
    """The empty column that has `n` empty ones to its left, or -1."""
    empties = empty_columns(state)
    for _ in range(n):
        empties &= empties - 1
    return lowest_bit(empties) if empties else -1


@kernel
def to_move(state: State, action: int) -> int:
    """The move that an action stands for, or NO_MOVE if that would not be legal."""
    src, dst, count = decode_action(action)
    if action < DEAL_ACTION:
        return pack_move(src, dst, cards_moved(state, src, dst)) if targets(state, src) >> dst & 1 else NO_MOVE
    if action == DEAL_ACTION:
        return DEAL_CODE if can_deal(state) else NO_MOVE
    dst = _nth_empty(state, (action - FIRST_SPLIT) // BLOCK)
    return pack_move(src, dst, count) if dst >= 0 and count < state.movable[src] else NO_MOVE


@kernel
def to_action(state: State, move: int) -> int:
    """The action of the full set for a legal move."""
    if move == DEAL_CODE:
        return DEAL_ACTION
    src, dst, count = unpack_move(move)
    if count == cards_moved(state, src, dst):
        return COLUMNS * src + dst
    block = count_bits(empty_columns(state) & (1 << dst) - 1)
    return FIRST_SPLIT + BLOCK * block + PARTS * src + count - 1


@kernel
def write_mask(state: State, mask: Mask, size: int) -> bool:
    """Mark the legal actions in `mask[:size]`, and say whether there is one."""
    anywhere = 0
    for src in range(COLUMNS):
        bits = targets(state, src)
        spread_bits(mask, COLUMNS * src, bits)  # The next write covers the six spare lanes.
        anywhere |= bits
    splits = mask[FIRST_SPLIT:size]
    for at in range(0, len(splits), LANES):  # A loop over single bytes would end in a slow tail.
        spread_bits(splits, min(at, len(splits) - LANES), 0)
    empties, start = empty_columns(state), 0
    while empties and start < len(splits):
        for src in range(COLUMNS):
            for part in range(int64(state.movable[src]) - 1):
                splits[start + PARTS * src + part] = 1
        empties &= empties - 1
        start += BLOCK
    mask[DEAL_ACTION] = can_deal(state)
    return anywhere != 0 or can_deal(state)


@kernel
def list_moves(state: State, moves: NDArray[np.int16], every_empty: bool) -> int:
    """Write the legal moves, the deal last, and return how many.

    Without `every_empty`, moves to an empty column go to the leftmost one alone.
    """
    found = 0
    empties = empty_columns(state)
    skipped = 0 if every_empty else empties & empties - 1
    for src in range(COLUMNS):
        bits = targets(state, src) & ~skipped
        while bits:
            dst = lowest_bit(bits)
            most = cards_moved(state, src, dst)
            for count in range(1 if empties >> dst & 1 else most, most + 1):
                moves[found] = pack_move(src, dst, count)
                found += 1
            bits &= bits - 1
    if can_deal(state):
        moves[found] = DEAL_CODE
        found += 1
    return found
