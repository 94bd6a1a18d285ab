"""The value network's first layer. As in chess's NNUE it is a sum of rows, so a move changes two columns' share alone.

A *piece* is a face-up same-suit run. It offers its top card as a home, and needs the card above its highest one. Rows
that describe it, and how deeply it is buried, go to four kinds of sum: the table's, a rank's, a suit's and a card's.
The ranks share their weights, as do the suits and the cards, and they are pooled after the ReLU. So the network can
see "this rank has no home" and "this suit is nearly whole", and the names of suits make no difference.

Tables here are concealed. A card that a line of moves has flipped is face up and unknown: 0. The same code serves the
float32 weights that learn and the int16 ones that play.
"""

from typing import Any, TypeAlias

import numpy as np

from spider_agents.planner.nnue.simd import add, add_gated, subtract
from spider_gym.kernel import (
    DEALS,
    HIGHEST_CARD,
    KING,
    RUN,
    RUNS,
    State,
    card_of,
    count_unseen,
    int64,
    kernel,
    local_record,
    rank_of,
    run_below,
    suit_of,
    uint64,
)

TABLE_WIDTH, RANK_WIDTH, SUIT_WIDTH, CARD_WIDTH = 64, 32, 16, 8
POOLED = TABLE_WIDTH + RANK_WIDTH + SUIT_WIDTH + CARD_WIDTH
RANKS_AT, SUITS_AT, CARDS_AT = TABLE_WIDTH, TABLE_WIDTH + RANK_WIDTH, POOLED - CARD_WIDTH
RANK_SLOTS = KING + 1  # from the ace up; the last is what a king needs
_FOUR_CARDS = 4 * CARD_WIDTH
MAX_EMPTIES = 5  # more count as this many

ON_NOTHING, ON_FACE_DOWN, ON_JOIN, ON_BREAK = range(4)
_BEDS, _DEPTHS, _DOWN = 4, 12, 6
# How deeply a piece is buried, by the breaks in rank above it (0 to 4) and the other changes of suit (0 to 3).
_DEPTH = np.array([[0, 1, 2, 3], [4, 5, 6, 6], [7, 8, 8, 8], [9, 9, 10, 10], [11, 11, 11, 11]], np.uint8)

ROWS = {
    "table_stage": (3, DEALS + 1, TABLE_WIDTH),  # suit count, deals left
    "table_runs": (RUNS + 1, TABLE_WIDTH),
    "table_empty": (DEALS + 1, MAX_EMPTIES + 1, TABLE_WIDTH),
    "table_column": (2, _DOWN, 8, 6, TABLE_WIDTH),  # just flipped, face down, pieces, breaks
    "table_piece": (_DEPTHS, _BEDS, _DOWN, TABLE_WIDTH),
    "table_ranks": (2, _BEDS, RUN, RUN, TABLE_WIDTH),  # covered, bed, top rank, highest rank
    "table_break": (2, RUN, RUN, TABLE_WIDTH),  # under another break, the rank above it, the rank below
    "rank_itself": (RANK_SLOTS, RANK_WIDTH),
    "rank_unseen": (DEALS + 1, RUNS + 1, RANK_WIDTH),
    "rank_offers": (_DEPTHS, _BEDS, 3, RANK_WIDTH),  # and none, few or many face down
    "rank_blocked": (2, 2, 4, 3, RANK_WIDTH),  # under a king, needed by a card on it, breaks above, and below
    "rank_needs": (_DEPTHS, _BEDS, _DOWN, RANK_WIDTH),
    "rank_frees": (2, 3, 4, 3, 3, RANK_WIDTH),  # under a king, breaks above, and below, face down, pieces to move
    "card_unseen": (4, RUNS + 1, CARD_WIDTH),  # suit count, with a spare row to fill a cache line
    "card_offers": (_DEPTHS, _BEDS, CARD_WIDTH),
    "card_needs": (_DEPTHS, _BEDS, 2, CARD_WIDTH),
    "card_inside": (_DEPTHS, CARD_WIDTH),  # a piece's cards other than its top one
    "suit_left": (4, RUNS + 1, SUIT_WIDTH),  # likewise; runs still to complete
    "suit_piece": (_DEPTHS, RUN, 2, SUIT_WIDTH),  # length, headed by a king
}
_SUMS = {
    "table": (TABLE_WIDTH,),
    "ranks": (RANK_SLOTS, RANK_WIDTH),
    "cards": (RANK_SLOTS, 4, CARD_WIDTH),
    "suits": (4, SUIT_WIDTH),
}
_POOLS = {"table": (TABLE_WIDTH,), "cards": (4, CARD_WIDTH), "suits": (4, SUIT_WIDTH), "pooled": (POOLED,)}
Weights: TypeAlias = Any
Sums: TypeAlias = Any
_new_counts = local_record(np.dtype([("unseen", "u1", HIGHEST_CARD + 1)]))

# The hand score is added to the outputs, so that play is sensible from the first game.
_FACE_DOWN, _JOIN, _BREAK, _IN_USE, _EMPTY, _DEAL_LEFT = -1.5, -1, -2, -1, 3, -12


def record_of(shapes: dict[str, Any], kind: str) -> list[Any]:
    return [(name, kind, shape) for name, shape in shapes.items()]


def sums_of(kind: str) -> np.dtype[Any]:
    return np.dtype(record_of(_SUMS, kind))


def pools_of(kind: str) -> np.dtype[Any]:
    return np.dtype(record_of(_POOLS, kind))


SUMS_SIZE = sums_of("u1").itemsize


@kernel
def _link(width: int, total: Any, row: Any, backward: bool) -> None:
    """Add a row to a sum; or, going backward, a sum's gradient to the row's."""
    if backward:
        add(width, row, total)
    else:
        add(width, total, row)


@kernel
def _at_most(count: int, most: int) -> int:
    return uint64(min(count, most))


@kernel
def link_column(state: State, column: int, weights: Weights, sums: Sums, backward: bool) -> float:
    """Add a column's rows to the sums, and return its hand score."""
    cards, hidden, height = state.cards[column], int64(state.hidden[column]), int64(state.height[column])
    flipped = int64(height > 0 and cards[uint64(height - 1)] == 0)
    height, down, few_down = height - flipped, _at_most(hidden, _DOWN - 1), _at_most(hidden + 1 >> 1, 2)
    below = 0  # breaks in rank
    for index in range(hidden + 1, height):
        below += rank_of(cards[uint64(index - 1)]) != rank_of(cards[uint64(index)]) + 1
    joins = breaks = pieces = together = needed = 0
    hand = _FACE_DOWN * hidden + (_IN_USE if state.height[column] else _EMPTY)
    while height > hidden:
        length, top = run_below(state, column, height), int64(cards[uint64(height - 1)])
        height -= length
        suit, low, need = uint64(suit_of(top)), uint64(rank_of(top) - 1), uint64(rank_of(top) - 1 + length)
        high, under_king = need - uint64(1), uint64(needed >> KING)
        if height > hidden:
            beneath = uint64(rank_of(cards[uint64(height - 1)]) - 1)
            bed = uint64(ON_JOIN if beneath == need else ON_BREAK)
            if bed == ON_BREAK:
                _link(TABLE_WIDTH, sums.table, weights.table_break[uint64(breaks > 0), high, beneath], backward)
        else:
            bed = uint64(ON_FACE_DOWN if hidden else ON_NOTHING)
            hand -= _IN_USE * (hidden == 0 and need == KING)
        depth = _DEPTH[_at_most(breaks, 4), _at_most(joins, 3)]
        _link(TABLE_WIDTH, sums.table, weights.table_piece[depth, bed, down], backward)
        _link(TABLE_WIDTH, sums.table, weights.table_ranks[uint64(pieces > 0), bed, low, high], backward)
        _link(RANK_WIDTH, sums.ranks[low], weights.rank_offers[depth, bed, few_down], backward)
        if together == 0:
            blocked = weights.rank_blocked[under_king, uint64(needed >> int64(low) & 1)]
            _link(RANK_WIDTH, sums.ranks[low], blocked[_at_most(breaks, 3), _at_most(below, 2)], backward)
        _link(RANK_WIDTH, sums.ranks[need], weights.rank_needs[depth, bed, down], backward)
        if bed != ON_JOIN:
            frees = weights.rank_frees[under_king, _at_most(breaks, 2), _at_most(below, 3)]
            _link(RANK_WIDTH, sums.ranks[need], frees[few_down, _at_most(together, 2)], backward)
            needed |= 1 << int64(need)
        size = _at_most(length, RUN - 1)  # A loaded position can have a whole run buried in it.
        _link(SUIT_WIDTH, sums.suits[suit], weights.suit_piece[depth, size, uint64(need == KING)], backward)
        _link(CARD_WIDTH, sums.cards[low, suit], weights.card_offers[depth, bed], backward)
        _link(CARD_WIDTH, sums.cards[need, suit], weights.card_needs[depth, bed, uint64(hidden > 0)], backward)
        for rank in range(rank_of(top), rank_of(top) + length - 1):
            _link(CARD_WIDTH, sums.cards[uint64(rank), suit], weights.card_inside[depth], backward)
        pieces, joins, together = pieces + 1, joins + (bed == ON_JOIN), (together + 1) * (bed == ON_JOIN)
        breaks, below = breaks + (bed == ON_BREAK), below - (bed == ON_BREAK)
    _link(TABLE_WIDTH, sums.table, weights.table_column[flipped, down, min(pieces, 7), min(breaks, 5)], backward)
    return hand + _JOIN * joins + _BREAK * breaks


@kernel
def link_unseen(state: State, weights: Weights, sums: Sums, backward: bool) -> float:
    """The rows that no move changes until the next card is seen, and their hand score."""
    unseen, kind = _new_counts().unseen, state.suits // 2
    count_unseen(state, unseen)
    _link(TABLE_WIDTH, sums.table, weights.table_stage[kind, state.deals_left], backward)
    for slot in range(RANK_SLOTS):
        _link(RANK_WIDTH, sums.ranks[slot], weights.rank_itself[slot], backward)
    for slot in range(KING):
        total = 0
        for suit in range(4):
            if state.copies[suit]:
                count = unseen[card_of(slot + 1, suit)]
                _link(CARD_WIDTH, sums.cards[slot, suit], weights.card_unseen[kind, count], backward)
                total += count
        _link(RANK_WIDTH, sums.ranks[slot], weights.rank_unseen[state.deals_left, total], backward)
    return _DEAL_LEFT * int64(state.deals_left)


@kernel
def lifted_runs(state: State) -> int:
    """How many runs of each suit have lifted, in four bits a suit."""
    lifted = 0
    for run in range(int64(state.completed)):
        lifted += 1 << 4 * int64(state.foundations[run])
    return lifted


@kernel
def count_runs(lifted: int) -> int:
    return lifted * 0x1111 >> 12 & 15


@kernel
def link_runs(state: State, lifted: int, weights: Weights, sums: Sums, backward: bool) -> None:
    """The rows of the runs that have `lifted` from this table's pack."""
    _link(TABLE_WIDTH, sums.table, weights.table_runs[count_runs(lifted)], backward)
    for suit in range(4):
        if state.copies[suit]:
            left = int64(state.copies[suit]) - (lifted >> 4 * suit & 15)
            _link(SUIT_WIDTH, sums.suits[suit], weights.suit_left[state.suits // 2, left], backward)


@kernel
def pool(sums: Sums, empties_row: Any, pools: Any) -> None:
    """Fill zeroed pools. What its cards add up to counts against a suit, which can so ask that none be missing."""
    add(TABLE_WIDTH, pools.table, sums.table)
    add(TABLE_WIDTH, pools.table, empties_row)
    add_gated(TABLE_WIDTH, pools.pooled, pools.table, pools.table)
    for slot in range(RANK_SLOTS):
        add_gated(RANK_WIDTH, pools.pooled[RANKS_AT:], sums.ranks[slot], sums.ranks[slot])
        add_gated(_FOUR_CARDS, pools.cards, sums.cards[slot], sums.cards[slot])
    for suit in range(4):
        total, cards = pools.suits[suit], pools.cards[suit]
        add(SUIT_WIDTH, total, sums.suits[suit])
        subtract(CARD_WIDTH, total, cards)
        add_gated(SUIT_WIDTH, pools.pooled[SUITS_AT:], total, total)
        add_gated(CARD_WIDTH, pools.pooled[CARDS_AT:], cards, cards)


@kernel
def unpool(sums: Sums, pools: Any, errors: Any, sum_errors: Sums) -> None:
    """`pool` in reverse, from `errors.pooled`. The row of the empty columns has the table's errors."""
    add_gated(TABLE_WIDTH, sum_errors.table, errors.pooled, pools.pooled)
    for suit in range(4):
        add_gated(SUIT_WIDTH, sum_errors.suits[suit], errors.pooled[SUITS_AT:], pools.suits[suit])
        add(CARD_WIDTH, errors.cards[suit], errors.pooled[CARDS_AT:])
        subtract(CARD_WIDTH, errors.cards[suit], sum_errors.suits[suit])
    for slot in range(RANK_SLOTS):
        add_gated(RANK_WIDTH, sum_errors.ranks[slot], errors.pooled[RANKS_AT:], sums.ranks[slot])
        add_gated(_FOUR_CARDS, sum_errors.cards[slot], errors.cards, sums.cards[slot])
