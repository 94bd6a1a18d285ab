"""The value network. As in chess's NNUE, its first layer is a sum of rows, so a move changes two columns' share alone.

A *piece* is a face-up same-suit run. It offers its top card as a home, and needs the card above its highest one. Rows
that describe it, and how deeply it is buried, go to four kinds of sum: the table's, a rank's, a suit's and a card's.
The ranks share their weights, as do the suits and the cards, and they are pooled after the ReLU. So the network can
see "this rank has no home" and "this suit is nearly whole", and the names of suits make no difference.

Tables here are concealed. A card that a line of moves has flipped is face up and unknown: 0.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_agents.planning.vectors import add_gated, add_scaled
from spider_gym.core.cards import HIGHEST_CARD, KING, card_of, rank_of, suit_of
from spider_gym.core.jit import int64, kernel, routine, uint64
from spider_gym.core.lanes import local_record, record_view
from spider_gym.core.rules import run_below
from spider_gym.core.sight import count_unseen
from spider_gym.core.state import COLUMNS, DEALS, RUN, RUNS, Table

TABLE_WIDTH, RANK_WIDTH, SUIT_WIDTH, CARD_WIDTH, HIDDEN, OUTPUTS = 32, 16, 16, 8, 32, 4
POOLED = TABLE_WIDTH + RANK_WIDTH + SUIT_WIDTH + CARD_WIDTH
RANKS_AT, SUITS_AT, CARDS_AT = TABLE_WIDTH, TABLE_WIDTH + RANK_WIDTH, POOLED - CARD_WIDTH
# The outputs: what the position is worth if play goes on and if it deals now; and the same two for the chance to win,
# as logits. The worth counts progress too, so it is no chance.
PLAY_ON, DEAL_NOW, CHANCE = 0, 1, 2
RANK_SLOTS = KING + 1  # from the ace up; the last is what a king needs

ON_NOTHING, ON_FACE_DOWN, ON_JOIN, ON_BREAK = range(4)
_BEDS, _DEPTHS, _DOWN = 4, 12, 6
# How deeply a piece is buried, by the breaks in rank above it (0 to 4) and the other changes of suit (0 to 3).
_DEPTH = np.array([[0, 1, 2, 3], [4, 5, 6, 6], [7, 8, 8, 8], [9, 9, 10, 10], [11, 11, 11, 11]], np.uint8)

WEIGHTS = np.dtype(
    [
        (name, "f4", shape)
        for name, shape in {
            "table_stage": (3, DEALS + 1, TABLE_WIDTH),  # suit count, deals left
            "table_runs": (RUNS + 1, TABLE_WIDTH),
            "table_empty": (DEALS + 1, 6, TABLE_WIDTH),  # deals left, empty columns
            "table_column": (2, _DOWN, 8, 6, TABLE_WIDTH),  # just flipped, face down, pieces, breaks
            "table_piece": (_DEPTHS, _BEDS, _DOWN, TABLE_WIDTH),
            "table_ranks": (2, _BEDS, RUN, RUN, TABLE_WIDTH),  # covered, bed, top rank, highest rank
            "rank_itself": (RANK_SLOTS, RANK_WIDTH),
            "rank_unseen": (DEALS + 1, RUNS + 1, RANK_WIDTH),
            "rank_offers": (_DEPTHS, _BEDS, 3, RANK_WIDTH),  # and none, few or many face down
            "rank_needs": (_DEPTHS, _BEDS, _DOWN, RANK_WIDTH),
            "card_unseen": (3, RUNS + 1, CARD_WIDTH),
            "card_offers": (_DEPTHS, _BEDS, CARD_WIDTH),
            "card_needs": (_DEPTHS, _BEDS, 2, CARD_WIDTH),
            "card_inside": (_DEPTHS, CARD_WIDTH),  # a piece's cards other than its top one
            "suit_left": (3, RUNS + 1, SUIT_WIDTH),  # runs still to complete
            "suit_piece": (_DEPTHS, RUN, 2, SUIT_WIDTH),  # length, headed by a king
            "suit_cards": (CARD_WIDTH, SUIT_WIDTH),
            "hidden": (POOLED, HIDDEN),
            "hidden_bias": (HIDDEN,),
            "output": (HIDDEN, OUTPUTS),
            "output_bias": (OUTPUTS,),
        }.items()
    ]
)
SUMS = np.dtype(
    [
        ("table", "f4", TABLE_WIDTH),
        ("ranks", "f4", (RANK_SLOTS, RANK_WIDTH)),
        ("suits", "f4", (4, SUIT_WIDTH)),
        ("cards", "f4", (4, RANK_SLOTS, CARD_WIDTH)),
        ("hand", "f4", 8),  # the first is the hand score; the rest round the size up to whole vectors
    ]
)
LAYERS = np.dtype(
    [
        ("suit_cards", "f4", (4, CARD_WIDTH)),
        ("suits", "f4", (4, SUIT_WIDTH)),
        ("pooled", "f4", POOLED),
        ("hidden", "f4", HIDDEN),
        ("outputs", "f4", OUTPUTS),
    ]
)
SUMS_SIZE = SUMS.itemsize // 4
Floats: TypeAlias = NDArray[np.float32]
Weights: TypeAlias = Any
Sums: TypeAlias = Any
as_weights, as_sums, new_layers = record_view(WEIGHTS), record_view(SUMS), local_record(LAYERS)
new_floats = local_record(np.dtype([("values", "f4", SUMS_SIZE)]))  # room for one SUMS, flat so that it can be copied
_new_counts = local_record(np.dtype([("unseen", "u1", HIGHEST_CARD + 1)]))

# The hand score is added to the outputs, so that play is sensible from the first game.
_FACE_DOWN, _JOIN, _BREAK, _IN_USE, _EMPTY, _DEAL_LEFT, _DEALING, _WORTH_A_POINT = -1.5, -1, -2, -1, 3, -12, -8, 0.03
RANK_POOL, SUIT_POOL, CARD_POOL = 0.25, 0.5, 0.25  # Pooling scales its sums, to keep them near 1.


@kernel
def _link(width: int, total: Floats, row: Floats, scale: float, backward: bool) -> None:
    """Add a row to a sum; or, going backward, a sum's gradient to the row's."""
    if backward:
        add_scaled(width, row, total, scale)
    else:
        add_scaled(width, total, row, scale)


@kernel
def link_column(table: Table, column: int, weights: Weights, sums: Sums, scale: float, backward: bool) -> None:
    """Add a column's rows to the sums, or with a scale of -1 take them away."""
    cards, hidden, height = table.cards[column], int64(table.hidden[column]), int64(table.height[column])
    flipped = int64(height > 0 and cards[uint64(height - 1)] == 0)
    height, down = height - flipped, uint64(min(hidden, _DOWN - 1))
    joins = breaks = pieces = 0
    hand = _FACE_DOWN * hidden + (_IN_USE if table.height[column] else _EMPTY)
    while height > hidden:
        length, top = run_below(table, column, height), int64(cards[uint64(height - 1)])
        height -= length
        suit, low = uint64(suit_of(top)), uint64(rank_of(top) - 1)
        need = uint64(rank_of(top) - 1 + length)
        size = uint64(min(length, RUN - 1))  # A loaded position can have a whole run buried in it.
        if height > hidden:
            bed = uint64(ON_JOIN if rank_of(cards[uint64(height - 1)]) == rank_of(top) + length else ON_BREAK)
        else:
            bed = uint64(ON_FACE_DOWN if hidden else ON_NOTHING)
            hand -= _IN_USE * (hidden == 0 and need == KING)
        depth = _DEPTH[uint64(min(breaks, 4)), uint64(min(joins, 3))]
        _link(TABLE_WIDTH, sums.table, weights.table_piece[depth, bed, down], scale, backward)
        _link(
            TABLE_WIDTH,
            sums.table,
            weights.table_ranks[uint64(pieces > 0), bed, low, need - uint64(1)],
            scale,
            backward,
        )
        _link(
            RANK_WIDTH,
            sums.ranks[low],
            weights.rank_offers[depth, bed, uint64(min(hidden + 1 >> 1, 2))],
            scale,
            backward,
        )
        _link(RANK_WIDTH, sums.ranks[need], weights.rank_needs[depth, bed, down], scale, backward)
        _link(
            SUIT_WIDTH,
            sums.suits[suit],
            weights.suit_piece[depth, size, uint64(need == KING)],
            scale,
            backward,
        )
        _link(CARD_WIDTH, sums.cards[suit, low], weights.card_offers[depth, bed], scale, backward)
        _link(CARD_WIDTH, sums.cards[suit, need], weights.card_needs[depth, bed, uint64(hidden > 0)], scale, backward)
        for rank in range(rank_of(top), rank_of(top) + length - 1):
            _link(CARD_WIDTH, sums.cards[suit, uint64(rank)], weights.card_inside[depth], scale, backward)
        pieces, joins, breaks = pieces + 1, joins + (bed == ON_JOIN), breaks + (bed == ON_BREAK)
    _link(TABLE_WIDTH, sums.table, weights.table_column[flipped, down, min(pieces, 7), min(breaks, 5)], scale, backward)
    sums.hand[0] += scale * (hand + _JOIN * joins + _BREAK * breaks)


@routine
def add_column(table: Table, column: int, weights: Weights, sums: Sums, scale: float) -> None:
    link_column(table, column, weights, sums, scale, False)


@kernel
def link_pack(table: Table, weights: Weights, sums: Sums, backward: bool) -> None:
    """The rows that no move changes until the next card is seen or a run lifts: the stage, and what is unseen."""
    unseen, kind = _new_counts().unseen, table.suits // 2
    count_unseen(table, unseen)
    _link(TABLE_WIDTH, sums.table, weights.table_stage[kind, table.deals_left], 1.0, backward)
    _link(TABLE_WIDTH, sums.table, weights.table_runs[table.completed], 1.0, backward)
    for slot in range(RANK_SLOTS):
        _link(RANK_WIDTH, sums.ranks[slot], weights.rank_itself[slot], 1.0, backward)
    for slot in range(KING):
        total = 0
        for suit in range(4):
            if table.copies[suit]:
                count = unseen[card_of(slot + 1, suit)]
                _link(CARD_WIDTH, sums.cards[suit, slot], weights.card_unseen[kind, count], 1.0, backward)
                total += count
        _link(RANK_WIDTH, sums.ranks[slot], weights.rank_unseen[table.deals_left, total], 1.0, backward)
    for suit in range(4):
        left = int64(table.copies[suit])
        for run in range(int64(table.completed)):
            left -= table.foundations[run] == suit
        if table.copies[suit]:
            _link(SUIT_WIDTH, sums.suits[suit], weights.suit_left[kind, left], 1.0, backward)
    sums.hand[0] += _DEAL_LEFT * int64(table.deals_left)


@routine
def add_table(table: Table, weights: Weights, sums: Sums) -> None:
    """Fill zeroed sums."""
    link_pack(table, weights, sums, False)
    for column in range(COLUMNS):
        add_column(table, column, weights, sums, 1.0)


@kernel
def empties_row(table: Table) -> tuple[int, int]:
    empties = 0
    for column in range(COLUMNS):  # The kernel goes by the top card's rank, which an unknown card lacks.
        empties += table.height[column] == 0
    return int64(table.deals_left), min(empties, 5)


@kernel
def run_layers(table: Table, weights: Weights, sums: Sums, layers: Any) -> None:
    """From the sums to the outputs, in zeroed `layers`."""
    pooled = layers.pooled
    add_scaled(TABLE_WIDTH, pooled, sums.table, 1.0)
    add_scaled(TABLE_WIDTH, pooled, weights.table_empty[empties_row(table)], 1.0)
    for slot in range(RANK_SLOTS):
        add_gated(RANK_WIDTH, pooled[RANKS_AT:], sums.ranks[slot], sums.ranks[slot])
    for suit in range(4):
        if table.copies[suit]:
            cards, total = layers.suit_cards[suit], layers.suits[suit]
            for slot in range(RANK_SLOTS):
                add_gated(CARD_WIDTH, cards, sums.cards[suit, slot], sums.cards[suit, slot])
            add_scaled(CARD_WIDTH, pooled[CARDS_AT:], cards, 1.0)
            add_scaled(SUIT_WIDTH, total, sums.suits[suit], 1.0)
            for unit in range(CARD_WIDTH):
                add_scaled(SUIT_WIDTH, total, weights.suit_cards[unit], cards[unit] * np.float32(CARD_POOL))
            add_gated(SUIT_WIDTH, pooled[SUITS_AT:], total, total)
    for unit in range(POOLED):
        pooled[unit] = max(pooled[unit], np.float32(0)) * POOLING[unit]
    add_scaled(HIDDEN, layers.hidden, weights.hidden_bias, 1.0)
    for unit in range(POOLED):
        add_scaled(HIDDEN, layers.hidden, weights.hidden[unit], pooled[unit])
    add_scaled(OUTPUTS, layers.outputs, weights.output_bias, 1.0)
    for unit in range(HIDDEN):
        add_scaled(OUTPUTS, layers.outputs, weights.output[unit], max(layers.hidden[unit], np.float32(0)))
    for output in range(OUTPUTS):
        layers.outputs[output] += _WORTH_A_POINT * (sums.hand[0] + _DEALING * (output & DEAL_NOW))


POOLING = np.repeat([1, RANK_POOL, SUIT_POOL, CARD_POOL / 2], [TABLE_WIDTH, RANK_WIDTH, SUIT_WIDTH, CARD_WIDTH]).astype(
    "f4"
)


@routine
def outputs_of(table: Table, weights: Weights, sums: Sums) -> tuple[float, float, float, float]:
    layers = new_layers()
    run_layers(table, weights, sums, layers)
    return layers.outputs[0], layers.outputs[1], layers.outputs[2], layers.outputs[3]


@routine
def judge(table: Table, weights: Weights) -> tuple[float, float, float, float]:
    """The outputs for a table, from nothing."""
    sums = as_sums(new_floats().values)
    add_table(table, weights, sums)
    return outputs_of(table, weights, sums)


@kernel
def probability(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))
