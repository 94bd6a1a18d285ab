"""The classic advice, as the worth of a position. It reads face-up cards alone."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.kernel import COLUMNS, KING, PACK, RUN, State, int64, kernel, rank_of, uint64


class Weights(NamedTuple):
    """Points for and against a position. They were tuned together on validation deals, and only their sums matter."""

    link: float = 8  # a card on the next one of its suit
    link_rank: float = 0.25  # for each rank of that card
    long_run: float = 2.7  # for each link that it continues
    step: float = -9  # a card in rank order on one of another suit, whose place it uses up
    gap: float = 5  # a card on one that it does not follow in rank, and which so still waits for its own
    tangle: float = -3  # each column that is more than one run
    cover: float = -6.5  # each run above a column's first, where cards lie face down
    hidden: float = -18  # each face-down card
    closed: float = -8  # each column with a face-down card
    nearly_open: float = 23  # divided by a column's runs and face-down cards: how soon it can be emptied
    king_home: float = 4  # a king at the bottom of a column, where it blocks nothing
    first_empty: float = 55
    more_empty: float = 52
    top_rank: float = 6  # each different rank on top that takes a card
    completed: float = 200
    move: float = -0.35


LINK, LINK_RANK, LONG_RUN, STEP, GAP, TANGLE, COVER, HIDDEN, CLOSED, NEARLY_OPEN, KING_HOME = range(11)
FIRST_EMPTY, MORE_EMPTY, TOP_RANK, COMPLETED, MOVE = range(11, len(Weights._fields))
Points: TypeAlias = NDArray[np.float64]  # Weights, as compiled code takes them


@kernel
def column_worth(state: State, column: int, points: Points) -> float:
    cards, hidden, height = state.cards[column], int64(state.hidden[column]), int64(state.height[column])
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
            worth += points[STEP] if rank_of(under) == rank_of(card) + 1 else points[GAP]
    if hidden:
        worth += points[CLOSED] + points[HIDDEN] * hidden + points[COVER] * (runs - 1)
    elif rank_of(cards[0]) == KING:
        worth += points[KING_HOME]
    return float(worth + points[TANGLE] * (runs > 1) + points[NEARLY_OPEN] / (runs + hidden))


@kernel
def count_empty(state: State) -> int:
    """By height: a card that a look-ahead has flipped is unknown, so it has no rank."""
    empty = 0
    for column in range(COLUMNS):
        empty += state.height[column] == 0
    return empty


@kernel
def workspace_worth(state: State, points: Points) -> float:
    """Of the room to move: empty columns, and top cards of many ranks. A deal takes all of it away."""
    worth, ranks, empty = 0.0, 0, count_empty(state)
    for column in range(COLUMNS):
        rank = int64(state.rank[column])
        worth += points[TOP_RANK] * (rank > 1 and ranks >> rank & 1 == 0)
        ranks |= 1 << rank
    if empty:
        worth += points[FIRST_EMPTY] + points[MORE_EMPTY] * (empty - 1)
    return worth


@kernel
def is_short_of_cards(state: State) -> bool:
    """Whether so many runs are lifted that the rest cannot fill the columns for the next deal, which loses the game."""
    return state.deals_left > 0 and PACK - RUN * int64(state.completed) - COLUMNS * int64(state.deals_left) < COLUMNS
