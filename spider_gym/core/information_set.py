"""From a state to what a player sees of it, which is its information set, and back by determinization."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from spider_gym.core._numba.jit import int64, kernel, uint64
from spider_gym.core._numba.records import Vector, dtype_of, local_record, record_view
from spider_gym.core._numba.simd import LANES, copy_lanes, spread_bits
from spider_gym.core.rules import measure
from spider_gym.core.state import COLUMNS, HIGHEST_CARD, KING, PACK, RUNS, STOCK, State, card_of


class Visible:
    """An information set, packed small. It has no room for a hidden card, and equal ones have equal bytes."""

    score: Annotated[int, "i8"]
    height: Annotated[Vector[int], "i1", COLUMNS]
    hidden: Annotated[Vector[int], "i1", COLUMNS]
    movable: Annotated[Vector[int], "i1", COLUMNS]
    top: Annotated[Vector[int], "i1", COLUMNS]
    deals_left: Annotated[int, "i1"]
    completed: Annotated[int, "i1"]
    suits: Annotated[int, "i1"]
    copies: Annotated[Vector[int], "i1", 4]
    foundations: Annotated[Vector[int], "i1", RUNS]
    face_up: Annotated[Vector[int], "i1", PACK + LANES + 1]  # column after column, each bottom first; then zeros


class _Pool:
    unseen: Annotated[Vector[int], "u1", HIGHEST_CARD + 1]
    cards: Annotated[Vector[int], "u1", PACK]


VISIBLE = dtype_of(Visible)
as_visible, _new_pool = record_view(Visible), local_record(_Pool)


@kernel
def conceal(state: State) -> None:
    """Erase the face-down cards, the stock, and every trace of earlier positions."""
    for column in range(COLUMNS):
        cards = state.cards[column]
        for index in range(int64(state.hidden[column])):
            cards[index] = 0
        above = cards[state.height[column] :]
        for index in range(len(above)):
            above[index] = 0
    for index in range(STOCK):
        state.stock[index] = 0
    for run in range(RUNS):
        state.lifted_from[run] = 0
        if run >= state.completed:
            state.foundations[run] = 0


@kernel
def count_unseen(state: State, unseen: Vector[int]) -> None:
    """Write, at each card's code, how many of that card are face down or in the stock. Reads visible cards only."""
    for suit in range(4):
        copies = int64(state.copies[suit])
        for run in range(int64(state.completed)):
            copies -= state.foundations[run] == suit
        for rank in range(1, KING + 1):
            unseen[card_of(rank, suit)] = copies
    for column in range(COLUMNS):
        for index in range(int64(state.hidden[column]), int64(state.height[column])):
            unseen[state.cards[column, index]] -= 1


@kernel
def fill_unseen(state: State, uniform: NDArray[np.float64]) -> None:
    """Deal the unseen cards to the face-down places and the stock, shuffled by 104 numbers from [0, 1)."""
    pool = _new_pool()
    unseen, cards, size = pool.unseen, pool.cards, 0
    count_unseen(state, unseen)
    for suit in range(4):
        for card in range(card_of(1, suit), card_of(KING, suit) + 1):
            for _ in range(int64(unseen[card])):
                other = int64(uniform[size] * (size + 1))
                cards[size] = cards[other]
                cards[other] = card
                size += 1
    for column in range(COLUMNS):
        for index in range(int64(state.hidden[column])):
            size -= 1
            state.cards[column, index] = cards[size]
    for index in range(size):
        state.stock[STOCK - size + index] = cards[index]


@kernel
def pack_visible(state: State, visible: Visible) -> None:
    """Fill a zeroed record."""
    visible.score, visible.suits = state.score, state.suits
    visible.deals_left, visible.completed = state.deals_left, state.completed
    for suit in range(4):
        visible.copies[suit] = state.copies[suit]
    for run in range(int64(state.completed)):
        visible.foundations[run] = state.foundations[run]
    at = 0
    for column in range(COLUMNS):
        hidden, height = int64(state.hidden[column]), int64(state.height[column])
        visible.height[column], visible.hidden[column], visible.movable[column] = height, hidden, state.movable[column]
        visible.top[column] = state.cards[column, uint64(height - 1)] if height else 0
        start = hidden
        while start < height:  # Each block spills past its cards, and the next write covers that.
            copy_lanes(visible.face_up, at + start - hidden, state.cards[column], start)
            start += LANES
        at += height - hidden
    spread_bits(visible.face_up, at, 0)


@kernel
def unpack_visible(visible: Visible, state: State) -> None:
    """Fill a zeroed state, but for its points. It comes out concealed."""
    state.score, state.suits = visible.score, visible.suits
    state.deals_left, state.completed = visible.deals_left, visible.completed
    for suit in range(4):
        state.copies[suit] = visible.copies[suit]
    for run in range(RUNS):
        state.foundations[run] = visible.foundations[run]
    at = 0
    for column in range(COLUMNS):
        state.height[column], state.hidden[column] = visible.height[column], visible.hidden[column]
        for index in range(visible.hidden[column], visible.height[column]):
            state.cards[column, index] = visible.face_up[at]
            at += 1
        measure(state, column)
