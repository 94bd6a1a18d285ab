"""The rules of Spider. They are written here and nowhere else."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.core._numba.jit import int64, kernel, uint64
from spider_gym.core._numba.simd import copy_lanes, lanes_within
from spider_gym.core.state import COLUMNS, DEALS, EVERY_COLUMN, KING, PACK, RUN, RUNS, State, card_of, rank_of, suit_of

# A move's code is `src | dst << 4 | count << 8`, or DEAL_CODE. A *change* is a move's code with what followed from it:
# a bit for each column where a card flipped, and the number of runs lifted. That is enough to take it back.
NO_MOVE = 0
DEAL_CODE = 1 << 12
UNDO_CODE = 1 << 13
MOVE_BITS = UNDO_CODE - 1
FLIPS_SHIFT = 14
LIFTS_SHIFT = 24
SHOWS_CARDS = DEAL_CODE | (1 << LIFTS_SHIFT) - (1 << FLIPS_SHIFT)  # the bits of a change that dealt or flipped

# A game's log is an array of changes. An undo's entry is the change that it took back, with the UNDO_CODE bit and, in
# the high half, the length of the log up to the move that a further undo would take back.
Log: TypeAlias = NDArray[np.int64]

# What `broken_rule` returns.
LEGAL, EMPTY_STOCK, EMPTY_COLUMN, SAME_COLUMN, NOT_A_RUN, WRONG_RANK = range(6)


def move_code(src: int, dst: int, count: int) -> int:
    return src | dst << 4 | count << 8


pack_move = kernel(move_code)


@kernel
def unpack_move(move: int) -> tuple[int, int, int]:
    return move & 15, move >> 4 & 15, move >> 8 & 15


@kernel
def is_progress(change: int) -> bool:
    """Whether a change revealed a card, completed a run or dealt."""
    return change & UNDO_CODE == 0 and change >= DEAL_CODE


@kernel
def won(state: State) -> bool:
    return state.completed == RUNS


@kernel
def empty_columns(state: State) -> int:
    """A bit for each empty column."""
    return lanes_within(state.rank, 0, 1) & EVERY_COLUMN


@kernel
def targets(state: State, src: int) -> int:
    """A bit for each column that takes the movable run of `src`, or a top part of it."""
    onto_cards = lanes_within(state.rank, state.rank[src] + 1, state.movable[src])
    return onto_cards | empty_columns(state) * (state.movable[src] > 0)


@kernel
def cards_moved(state: State, src: int, dst: int) -> int:
    """How many cards go to the target `dst`. The ranks fix that; an empty column takes up to the whole run."""
    if state.rank[dst] == 0:
        return int64(state.movable[src])
    return int64(state.rank[dst]) - int64(state.rank[src])


@kernel
def can_deal(state: State) -> bool:
    return state.deals_left > 0 and empty_columns(state) == 0


@kernel
def can_deal_once_filled(state: State) -> bool:
    """Whether a deal is left, and the table has a card for each column, as a deal needs."""
    on_table = PACK - RUN * int64(state.completed) - COLUMNS * int64(state.deals_left)
    return state.deals_left > 0 and on_table >= COLUMNS


@kernel
def is_short_of_cards(state: State) -> bool:
    """Whether so many runs have lifted that the next deal can never be made, which loses the game."""
    return state.deals_left > 0 and not can_deal_once_filled(state)


@kernel
def broken_rule(state: State, move: int) -> int:
    """Why a move is refused, or LEGAL."""
    if move == DEAL_CODE:
        return LEGAL if can_deal(state) else EMPTY_COLUMN if state.deals_left else EMPTY_STOCK
    src, dst, count = unpack_move(move)
    if src == dst:
        return SAME_COLUMN
    if not 0 < count <= state.movable[src]:
        return NOT_A_RUN
    fits = targets(state, src) >> dst & 1 and (state.rank[dst] == 0 or count == cards_moved(state, src, dst))
    return LEGAL if fits else WRONG_RANK


@kernel
def is_legal(state: State, move: int) -> bool:
    return broken_rule(state, move) == LEGAL


@kernel
def run_below(state: State, column: int, height: int) -> int:
    """The length of the face-up same-suit run that ends with the column's card number `height`, from 1."""
    cards, floor = state.cards[column], int64(state.hidden[column])
    if height <= floor:
        return 0
    start = height - 1
    while start > floor and cards[uint64(start - 1)] == cards[uint64(start)] + 1:
        start -= 1
    return height - start


@kernel
def measure(state: State, column: int) -> None:
    """Bring a column's `rank` and `movable` up to date. A face-down card on top is not looked at."""
    height = int64(state.height[column])
    movable = run_below(state, column, height)
    state.movable[column] = movable
    state.rank[column] = rank_of(state.cards[column, uint64(height - 1)]) if movable else 0


@kernel
def resolve(state: State, column: int) -> int:
    """Lift whole runs off a column and flip the card that is left uncovered. Returns those bits of a change."""
    change = 0
    measure(state, column)
    while state.movable[column] == RUN:
        state.height[column] -= RUN
        state.foundations[state.completed] = suit_of(state.cards[column, state.height[column]])
        state.lifted_from[state.completed] = column
        state.completed += 1
        state.score += state.run_points
        change += 1 << LIFTS_SHIFT
        measure(state, column)
    if state.height[column] == state.hidden[column] > 0:
        state.hidden[column] -= 1
        change += 1 << FLIPS_SHIFT + column
        measure(state, column)
    return change


@kernel
def move_cards(state: State, src: int, dst: int, count: int) -> None:
    """Put the top `count` cards of `src` on `dst`, and do no more."""
    state.height[src] -= count
    copy_lanes(state.cards[dst], state.height[dst], state.cards[src], state.height[src])
    state.height[dst] += count


@kernel
def play(state: State, move: int) -> int:
    """Play a legal move and return the change."""
    change = move
    if move == DEAL_CODE:
        row = (DEALS - state.deals_left) * COLUMNS
        state.deals_left -= 1
        state.score += state.deal_points
        for column in range(COLUMNS):
            state.cards[column, state.height[column]] = state.stock[row + column]
            state.height[column] += 1
            change += resolve(state, column)
    else:
        src, dst, count = unpack_move(move)
        move_cards(state, src, dst, count)
        state.score += state.move_points
        change += resolve(state, dst)
        change += resolve(state, src)
    return change


@kernel
def _points_for(state: State, change: int) -> int:
    """What the move itself scored, its runs aside."""
    return state.deal_points if change & DEAL_CODE else state.move_points


@kernel
def unmake(state: State, change: int) -> None:
    """Restore the state, score too, to what it was before the latest change."""
    flipped = change >> FLIPS_SHIFT & EVERY_COLUMN
    for column in range(COLUMNS):
        state.hidden[column] += flipped >> column & 1
    for _ in range(change >> LIFTS_SHIFT & 15):
        state.completed -= 1
        state.score -= state.run_points
        column, suit = state.lifted_from[state.completed], state.foundations[state.completed]
        for rank in range(KING, 0, -1):
            state.cards[column, state.height[column]] = card_of(rank, suit)
            state.height[column] += 1
    state.score -= _points_for(state, change)
    if change & DEAL_CODE:
        state.deals_left += 1
        for column in range(COLUMNS):
            state.height[column] -= 1
            measure(state, column)
    else:
        src, dst, count = unpack_move(change)
        move_cards(state, dst, src, count)
        measure(state, src)
        measure(state, dst)


@kernel
def undoable(log: Log, length: int) -> int:
    """The length of the log up to the latest move that still stands; 0 if none does."""
    if length > 0 and log[length - 1] & UNDO_CODE:
        return int64(log[length - 1]) >> 32
    return length


@kernel
def undo(state: State, log: Log, length: int) -> int:
    """Take back the latest move that still stands and return the undo's entry. The move stays paid for."""
    index = undoable(log, length) - 1
    change = int64(log[index])
    unmake(state, change)
    state.score += _points_for(state, change) + state.undo_points
    return change | UNDO_CODE | undoable(log, index) << 32


@kernel
def pop(state: State, latest: int) -> None:
    """Restore everything to what it was before the log's latest entry."""
    if latest & UNDO_CODE:
        state.score -= _points_for(state, latest) + state.undo_points
        play(state, latest & MOVE_BITS)
    else:
        unmake(state, latest)
