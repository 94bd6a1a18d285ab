"""The line between a table and what a player sees of it, crossed both ways."""

import numpy as np
from numpy.typing import NDArray

from spider_gym.core._numba.jit import int64, kernel
from spider_gym.core._numba.simd import local_record
from spider_gym.core.cards import HIGHEST_CARD, KING, card_of
from spider_gym.core.state import COLUMNS, PACK, RUNS, STOCK, State

_new_pool = local_record(np.dtype([("unseen", "u1", HIGHEST_CARD + 1), ("cards", "u1", PACK)]))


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
def count_unseen(state: State, unseen: NDArray[np.uint8]) -> None:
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
