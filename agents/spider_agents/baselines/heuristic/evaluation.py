"""The handcrafted evaluation: the classic advice, as the value of a position. It reads face-up cards alone."""

from spider_gym.kernel import COLUMNS, KING, State, int64, kernel, rank_of, uint64

# Points for and against a position. They were tuned together on validation deals, and only their sums matter.
LINK = 8.0  # a card on the next one of its suit
LINK_RANK = 0.25  # for each rank of that card
LONG_RUN = 2.7  # for each link that it continues
OFF_SUIT = -9.0  # a card in rank order on one of another suit, whose place it uses up
GAP = 5.0  # a card on one that it does not follow in rank, and which so still waits for its own
MIXED = -3.0  # each column that is more than one run
COVER = -6.5  # each run above a column's first, where cards lie face down
FACE_DOWN = -18.0  # each face-down card
CLOSED = -8.0  # each column with a face-down card
NEARLY_EMPTY = 23.0  # divided by a column's runs and face-down cards: how soon it can be emptied
KING_AT_BOTTOM = 4.0  # where it blocks nothing
FIRST_EMPTY = 55.0
MORE_EMPTY = 52.0
TOP_RANK = 6.0  # each different rank on top that takes a card
COMPLETED = 200.0
EACH_MOVE = -0.35


@kernel
def column_value(state: State, column: int) -> float:
    cards, hidden, height = state.cards[column], int64(state.hidden[column]), int64(state.height[column])
    if height == 0:
        return 0.0
    value, runs, links = 0.0, 1, 0
    for index in range(hidden + 1, height):
        under, card = int64(cards[uint64(index - 1)]), int64(cards[uint64(index)])
        if under == card + 1:
            value += LINK + LINK_RANK * rank_of(card) + LONG_RUN * links
            links += 1
        else:
            runs, links = runs + 1, 0
            value += OFF_SUIT if rank_of(under) == rank_of(card) + 1 else GAP
    if hidden:
        value += CLOSED + FACE_DOWN * hidden + COVER * (runs - 1)
    elif rank_of(cards[0]) == KING:
        value += KING_AT_BOTTOM
    return value + MIXED * (runs > 1) + NEARLY_EMPTY / (runs + hidden)


@kernel
def mobility(state: State, empties: int) -> float:
    """The value of empty columns, and of top cards of many ranks. A deal takes all of it away."""
    value, ranks = 0.0, 0
    for column in range(COLUMNS):
        rank = int64(state.rank[column])
        value += TOP_RANK * (rank > 1 and ranks >> rank & 1 == 0)
        ranks |= 1 << rank
    if empties:
        value += FIRST_EMPTY + MORE_EMPTY * (empties - 1)
    return value
