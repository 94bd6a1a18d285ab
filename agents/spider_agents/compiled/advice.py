"""The classic advice, as the worth of a position. It reads face-up cards alone."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.core.cards import KING, rank_of
from spider_gym.core.jit import int64, kernel, uint64
from spider_gym.core.state import COLUMNS, PACK, RUN, Table


class Weights(NamedTuple):
    """Points for and against a position. They were tuned together on validation deals, and only their sums matter."""

    link: float = 10  # a card on the next one of its suit
    link_rank: float = 0.4  # for each rank of that card
    long_run: float = 2  # for each link that it continues
    step: float = -8  # a card in rank order on one of another suit, whose place it uses up
    gap: float = 5  # a card on one that it does not follow in rank, and which so still waits for its own
    gap_rising: float = -3  # if it is not the lower of the two
    gap_king: float = -5  # if it is a king, which only an empty column takes
    tangle: float = -3  # each column that is more than one run
    cover: float = -6  # each run above a column's first, where cards lie face down
    deep_cover: float = 0  # and again for each of those cards
    hidden: float = -15  # each face-down card
    deep: float = 0  # for the square of a column's face-down cards
    closed: float = -8  # each column with a face-down card
    nearly_open: float = 15  # divided by a column's runs and face-down cards: how soon it can be emptied
    ace_on_top: float = 0  # of face-down cards
    king_home: float = 2  # a king at the bottom of a column, where it blocks nothing
    first_empty: float = 35
    more_empty: float = 40
    top_rank: float = 5  # each different rank on top that takes a card
    completed: float = 200
    move: float = -0.4
    dealing: float = -100  # against a line that reveals a card or completes a run


LINK, LINK_RANK, LONG_RUN, STEP, GAP, GAP_RISING, GAP_KING, TANGLE, COVER, DEEP_COVER, HIDDEN, DEEP = range(12)
CLOSED, NEARLY_OPEN, ACE_ON_TOP, KING_HOME, FIRST_EMPTY, MORE_EMPTY, TOP_RANK, COMPLETED, MOVE, DEALING = range(12, 22)
Points: TypeAlias = NDArray[np.float64]  # Weights, as compiled code takes them


@kernel
def column_worth(table: Table, column: int, points: Points) -> float:
    cards, hidden, height = table.cards[column], int64(table.hidden[column]), int64(table.height[column])
    if height == 0:
        return 0.0
    worth, runs, links = 0.0, 1, 0
    for index in range(hidden + 1, height):
        under, card = int64(cards[uint64(index - 1)]), int64(cards[uint64(index)])
        if under == card + 1:
            worth += points[LINK] + points[LINK_RANK] * rank_of(card) + points[LONG_RUN] * links
            links += 1
        else:
            runs, links = runs + 1, 0
            if rank_of(under) == rank_of(card) + 1:
                worth += points[STEP]
            else:
                worth += points[GAP] + points[GAP_RISING] * (rank_of(card) >= rank_of(under))
                worth += points[GAP_KING] * (rank_of(card) == KING)
    if hidden:
        worth += points[CLOSED] + (points[HIDDEN] + points[DEEP] * hidden) * hidden
        worth += (points[COVER] + points[DEEP_COVER] * hidden) * (runs - 1)
        worth += points[ACE_ON_TOP] * (table.rank[column] == 1)
    elif rank_of(cards[0]) == KING:
        worth += points[KING_HOME]
    return float(worth + points[TANGLE] * (runs > 1) + points[NEARLY_OPEN] / (runs + hidden))


@kernel
def count_empty(table: Table) -> int:
    """By height: a card that a look-ahead has flipped is unknown, so it has no rank."""
    empty = 0
    for column in range(COLUMNS):
        empty += table.height[column] == 0
    return empty


@kernel
def workspace_worth(table: Table, points: Points) -> float:
    """Of the room to move: empty columns, and top cards of many ranks. A deal takes all of it away."""
    worth, ranks, empty = 0.0, 0, count_empty(table)
    for column in range(COLUMNS):
        rank = int64(table.rank[column])
        worth += points[TOP_RANK] * (rank > 1 and ranks >> rank & 1 == 0)
        ranks |= 1 << rank
    if empty:
        worth += points[FIRST_EMPTY] + points[MORE_EMPTY] * (empty - 1)
    return worth


@kernel
def is_short_of_cards(table: Table) -> bool:
    """Whether so many runs are lifted that the rest cannot fill the columns for the next deal, which loses the game."""
    return table.deals_left > 0 and PACK - RUN * int64(table.completed) - COLUMNS * int64(table.deals_left) < COLUMNS
