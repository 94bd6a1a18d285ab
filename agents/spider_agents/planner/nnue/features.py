"""The network's first layer: a sum of feature embeddings, so that a move changes the share of two columns alone.

A *piece* is a face-up same-suit run. It *offers* its top card as a home, and *needs* the card above its highest one.
Under a piece lies nothing, a face-down card, a *join* (the next rank, in another suit) or a *break* (any other rank).

Each piece's embeddings go to four parts of the accumulator: the whole table's, a rank's, a suit's and a card's. The
ranks share their weights, as do the suits and the cards, and they are pooled after the ReLU. So the network can see
"this rank has no home" and "this suit is nearly whole", and the names of suits make no difference.

States here are concealed. A card that a line of moves has flipped is face up and unknown: 0. The same code sums the
int16 embeddings in play, and lists the features for the torch model.
"""

from typing import Annotated, Any

import numpy as np

from spider_agents.planner.nnue.simd import Tensor, add, add_relu, subtract
from spider_gym.core._numba.jit import int64, kernel, uint64
from spider_gym.core._numba.records import Vector, dtype_of, local_record
from spider_gym.core.information_set import count_unseen
from spider_gym.core.rules import run_below
from spider_gym.core.state import DEALS, HIGHEST_CARD, KING, RUN, RUNS, State, card_of, rank_of, suit_of

TABLE_WIDTH, RANK_WIDTH, SUIT_WIDTH, CARD_WIDTH = 64, 32, 16, 8
POOLED = TABLE_WIDTH + RANK_WIDTH + SUIT_WIDTH + CARD_WIDTH
_RANKS_AT, _SUITS_AT, _CARDS_AT = TABLE_WIDTH, TABLE_WIDTH + RANK_WIDTH, POOLED - CARD_WIDTH
_RANK_SLOTS = KING + 1  # from the ace up; the last is what a king needs
_FOUR_CARDS = 4 * CARD_WIDTH
STAGES = DEALS + 1  # A stage is the number of deals left.
MAX_EMPTIES = 5  # more count as this many

_ON_NOTHING, _ON_FACE_DOWN, _ON_JOIN, _ON_BREAK = range(4)
_BASES, _DEPTHS, _DOWN = 4, 12, 6
# How deeply a piece is buried, by the breaks (0 to 4) and the joins (0 to 3) above it.
_DEPTH = np.array([[0, 1, 2, 3], [4, 5, 6, 6], [7, 8, 8, 8], [9, 9, 10, 10], [11, 11, 11, 11]], np.uint8)
# The points of the handcrafted evaluation. It is added to the outputs, so that play is sensible from the first game.
_FACE_DOWN, _JOIN, _BREAK, _IN_USE, _EMPTY, _DEAL_LEFT = -1.5, -1, -2, -1, 3, -12


class Embeddings:
    """Named as in a file of weights: the part of the accumulator, and then the feature."""

    table_stage: Annotated[Tensor, "f4", (3, STAGES, TABLE_WIDTH)]  # suit count, stage
    table_runs: Annotated[Tensor, "f4", (RUNS + 1, TABLE_WIDTH)]
    table_empty: Annotated[Tensor, "f4", (STAGES, MAX_EMPTIES + 1, TABLE_WIDTH)]
    table_column: Annotated[Tensor, "f4", (2, _DOWN, 8, 6, TABLE_WIDTH)]  # just flipped, face down, pieces, breaks
    table_piece: Annotated[Tensor, "f4", (_DEPTHS, _BASES, _DOWN, TABLE_WIDTH)]
    table_ranks: Annotated[Tensor, "f4", (2, _BASES, RUN, RUN, TABLE_WIDTH)]  # covered, base, top rank, highest rank
    table_break: Annotated[Tensor, "f4", (2, RUN, RUN, TABLE_WIDTH)]  # under another break, the rank above, and below
    rank_itself: Annotated[Tensor, "f4", (_RANK_SLOTS, RANK_WIDTH)]
    rank_unseen: Annotated[Tensor, "f4", (STAGES, RUNS + 1, RANK_WIDTH)]
    rank_offers: Annotated[Tensor, "f4", (_DEPTHS, _BASES, 3, RANK_WIDTH)]  # and none, few or many face down
    # Under a king, needed by a card on it, breaks above, and below.
    rank_blocked: Annotated[Tensor, "f4", (2, 2, 4, 3, RANK_WIDTH)]
    rank_needs: Annotated[Tensor, "f4", (_DEPTHS, _BASES, _DOWN, RANK_WIDTH)]
    # Under a king, breaks above, and below, face down, pieces to move.
    rank_frees: Annotated[Tensor, "f4", (2, 3, 4, 3, 3, RANK_WIDTH)]
    card_unseen: Annotated[Tensor, "f4", (4, RUNS + 1, CARD_WIDTH)]  # suit count, with a spare to fill a cache line
    card_offers: Annotated[Tensor, "f4", (_DEPTHS, _BASES, CARD_WIDTH)]
    card_needs: Annotated[Tensor, "f4", (_DEPTHS, _BASES, 2, CARD_WIDTH)]
    card_inside: Annotated[Tensor, "f4", (_DEPTHS, CARD_WIDTH)]  # a piece's cards other than its top one
    suit_left: Annotated[Tensor, "f4", (4, RUNS + 1, SUIT_WIDTH)]  # suit count likewise, runs still to complete
    suit_piece: Annotated[Tensor, "f4", (_DEPTHS, RUN, 2, SUIT_WIDTH)]  # length, headed by a king


class Accumulator:
    """The sums of the active features' embeddings, before the ReLU."""

    table: Annotated[Tensor, "f4", TABLE_WIDTH]
    ranks: Annotated[Tensor, "f4", (_RANK_SLOTS, RANK_WIDTH)]
    cards: Annotated[Tensor, "f4", (_RANK_SLOTS, 4, CARD_WIDTH)]
    suits: Annotated[Tensor, "f4", (4, SUIT_WIDTH)]


class Pools:
    """`pooled` feeds the hidden layer. The rest are steps on the way."""

    table: Annotated[Tensor, "f4", TABLE_WIDTH]
    cards: Annotated[Tensor, "f4", (4, CARD_WIDTH)]
    suits: Annotated[Tensor, "f4", (4, SUIT_WIDTH)]
    pooled: Annotated[Vector[float], "f4", POOLED]


class _Piece:
    length: Annotated[int, "u4"]
    suit: Annotated[int, "u4"]
    offers: Annotated[int, "u4"]  # a rank, from 0
    needs: Annotated[int, "u4"]  # likewise
    base: Annotated[int, "u4"]  # what it lies on
    beneath: Annotated[int, "u4"]  # the rank that it lies on, if that is face up
    depth: Annotated[int, "u4"]


class _Walk:
    """What a walk down a column has passed, and what still lies below."""

    pieces: Annotated[int, "i8"]
    joins: Annotated[int, "i8"]
    breaks: Annotated[int, "i8"]
    joined: Annotated[int, "i8"]  # pieces since the last break, which would move with the next piece
    needed: Annotated[int, "i8"]  # a bit for each rank that a sequence above needs
    breaks_below: Annotated[int, "i8"]
    face_down: Annotated[int, "i8"]


class _Counts:
    unseen: Annotated[Vector[int], "u1", HIGHEST_CARD + 1]


def in_int16(record: type, part: type | None = None) -> np.dtype[Any]:
    """A record's layout with its fields in int16: all of them, or those that it inherits from `part`."""
    layout, quantized = dtype_of(record), dtype_of(part or record).names or ()
    return np.dtype(
        [(name, "i2" if name in quantized else layout[name].base, layout[name].shape) for name in layout.names or ()]
    )


ACCUMULATOR_SIZE = in_int16(Accumulator).itemsize // 2
_new_piece, _new_walk, _new_counts = local_record(_Piece), local_record(_Walk), local_record(_Counts)


@kernel
def add_feature(width: int, total: Any, embedding: Any) -> None:
    """Add an embedding to `total`.

    For the torch model, each embedding has length 1 and holds its feature's number. `total` is then a count followed by
    a list of those numbers.
    """
    if len(embedding) == 1:
        total[0] += 1
        total[total[0]] = embedding[0]
    else:
        add(width, total, embedding)


@kernel
def _at_most(count: int, most: int) -> int:
    return uint64(min(count, most))


@kernel
def _count_breaks(cards: Vector[int], hidden: int, height: int) -> int:
    breaks = 0
    for index in range(hidden + 1, height):
        breaks += rank_of(cards[uint64(index - 1)]) != rank_of(cards[uint64(index)]) + 1
    return breaks


@kernel
def _read_piece(state: State, column: int, height: int, walk: _Walk, piece: _Piece) -> None:
    """Describe the piece whose top card is the column's card number `height`, from 1."""
    cards, length = state.cards[column], run_below(state, column, height)
    top = int64(cards[uint64(height - 1)])
    piece.length, piece.suit = length, suit_of(top)
    piece.offers, piece.needs = rank_of(top) - 1, rank_of(top) - 1 + length
    piece.depth = _DEPTH[_at_most(walk.breaks, 4), _at_most(walk.joins, 3)]
    if height - length > walk.face_down:
        piece.beneath = rank_of(cards[uint64(height - length - 1)]) - 1
        piece.base = _ON_JOIN if piece.beneath == piece.needs else _ON_BREAK
    else:
        piece.base = _ON_FACE_DOWN if walk.face_down else _ON_NOTHING


@kernel
def _add_to_table(piece: _Piece, walk: _Walk, embeddings: Embeddings, total: Tensor) -> None:
    highest, down = uint64(int64(piece.needs) - 1), _at_most(walk.face_down, _DOWN - 1)
    if piece.base == _ON_BREAK:
        add_feature(TABLE_WIDTH, total, embeddings.table_break[uint64(walk.breaks > 0), highest, piece.beneath])
    add_feature(TABLE_WIDTH, total, embeddings.table_piece[piece.depth, piece.base, down])
    covered = uint64(walk.pieces > 0)
    add_feature(TABLE_WIDTH, total, embeddings.table_ranks[covered, piece.base, piece.offers, highest])


@kernel
def _add_to_ranks(piece: _Piece, walk: _Walk, embeddings: Embeddings, ranks: Tensor) -> None:
    offered, needed, under_king = ranks[piece.offers], ranks[piece.needs], uint64(walk.needed >> KING)
    down, few_down = _at_most(walk.face_down, _DOWN - 1), _at_most(walk.face_down + 1 >> 1, 2)
    add_feature(RANK_WIDTH, offered, embeddings.rank_offers[piece.depth, piece.base, few_down])
    if walk.joined == 0:
        blocked = embeddings.rank_blocked[under_king, uint64(walk.needed >> int64(piece.offers) & 1)]
        add_feature(RANK_WIDTH, offered, blocked[_at_most(walk.breaks, 3), _at_most(walk.breaks_below, 2)])
    add_feature(RANK_WIDTH, needed, embeddings.rank_needs[piece.depth, piece.base, down])
    if piece.base != _ON_JOIN:
        frees = embeddings.rank_frees[under_king, _at_most(walk.breaks, 2), _at_most(walk.breaks_below, 3)]
        add_feature(RANK_WIDTH, needed, frees[few_down, _at_most(walk.joined, 2)])


@kernel
def _add_to_suit(piece: _Piece, walk: _Walk, embeddings: Embeddings, acc: Accumulator) -> None:
    """Add a piece's features to its suit and to that suit's cards."""
    suit, depth, base = piece.suit, piece.depth, piece.base
    length = _at_most(int64(piece.length), RUN - 1)  # A loaded position can have a whole run buried in it.
    add_feature(SUIT_WIDTH, acc.suits[suit], embeddings.suit_piece[depth, length, uint64(piece.needs == KING)])
    add_feature(CARD_WIDTH, acc.cards[piece.offers, suit], embeddings.card_offers[depth, base])
    needs = embeddings.card_needs[depth, base, uint64(walk.face_down > 0)]
    add_feature(CARD_WIDTH, acc.cards[piece.needs, suit], needs)
    for rank in range(int64(piece.offers) + 1, int64(piece.needs)):
        add_feature(CARD_WIDTH, acc.cards[uint64(rank), suit], embeddings.card_inside[depth])


@kernel
def _walk_past(piece: _Piece, walk: _Walk) -> None:
    is_join, is_break = piece.base == _ON_JOIN, piece.base == _ON_BREAK
    if not is_join:
        walk.needed |= 1 << int64(piece.needs)
    walk.pieces, walk.joins, walk.joined = walk.pieces + 1, walk.joins + is_join, (walk.joined + 1) * is_join
    walk.breaks, walk.breaks_below = walk.breaks + is_break, walk.breaks_below - is_break


@kernel
def accumulate_column(state: State, column: int, embeddings: Embeddings, acc: Accumulator) -> float:
    """Add a column's features, piece by piece from the top, and return its handcrafted evaluation."""
    cards, hidden, height = state.cards[column], int64(state.hidden[column]), int64(state.height[column])
    flipped = int64(height > 0 and cards[uint64(height - 1)] == 0)
    height -= flipped
    piece, walk = _new_piece(), _new_walk()
    walk.face_down, walk.breaks_below = hidden, _count_breaks(cards, hidden, height)
    while height > hidden:
        _read_piece(state, column, height, walk, piece)
        _add_to_table(piece, walk, embeddings, acc.table)
        _add_to_ranks(piece, walk, embeddings, acc.ranks)
        _add_to_suit(piece, walk, embeddings, acc)
        _walk_past(piece, walk)
        height -= int64(piece.length)
    whole = embeddings.table_column[flipped, _at_most(hidden, _DOWN - 1), min(walk.pieces, 7), min(walk.breaks, 5)]
    add_feature(TABLE_WIDTH, acc.table, whole)
    king_at_bottom = piece.base == _ON_NOTHING and piece.needs == KING  # where it belongs, so the column is no loss
    use = _EMPTY if state.height[column] == 0 else 0 if king_at_bottom else _IN_USE
    return _FACE_DOWN * hidden + use + _JOIN * walk.joins + _BREAK * walk.breaks


@kernel
def accumulate_unseen(state: State, embeddings: Embeddings, acc: Accumulator) -> float:
    """Add the features that no move changes until the next card is seen, and return their handcrafted evaluation."""
    unseen, suit_count = _new_counts().unseen, state.suits // 2
    count_unseen(state, unseen)
    add_feature(TABLE_WIDTH, acc.table, embeddings.table_stage[suit_count, state.deals_left])
    for slot in range(_RANK_SLOTS):
        add_feature(RANK_WIDTH, acc.ranks[slot], embeddings.rank_itself[slot])
    for slot in range(KING):
        total = 0
        for suit in range(4):
            if state.copies[suit]:
                count = unseen[card_of(slot + 1, suit)]
                add_feature(CARD_WIDTH, acc.cards[slot, suit], embeddings.card_unseen[suit_count, count])
                total += count
        add_feature(RANK_WIDTH, acc.ranks[slot], embeddings.rank_unseen[state.deals_left, total])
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
def accumulate_runs(state: State, lifted: int, embeddings: Embeddings, acc: Accumulator) -> None:
    """Add the features of the runs that have `lifted` from this state's pack."""
    add_feature(TABLE_WIDTH, acc.table, embeddings.table_runs[count_runs(lifted)])
    for suit in range(4):
        if state.copies[suit]:
            left = int64(state.copies[suit]) - (lifted >> 4 * suit & 15)
            add_feature(SUIT_WIDTH, acc.suits[suit], embeddings.suit_left[state.suits // 2, left])


@kernel
def pool(acc: Accumulator, empties_embedding: Tensor, pools: Pools) -> None:
    """Fill zeroed pools. The sum of a suit's cards counts against the suit, which can so ask that none be missing."""
    add(TABLE_WIDTH, pools.table, acc.table)
    add(TABLE_WIDTH, pools.table, empties_embedding)
    add_relu(TABLE_WIDTH, pools.pooled, pools.table)
    for slot in range(_RANK_SLOTS):
        add_relu(RANK_WIDTH, pools.pooled[_RANKS_AT:], acc.ranks[slot])
        add_relu(_FOUR_CARDS, pools.cards, acc.cards[slot])
    for suit in range(4):
        total, cards = pools.suits[suit], pools.cards[suit]
        add(SUIT_WIDTH, total, acc.suits[suit])
        subtract(CARD_WIDTH, total, cards)
        add_relu(SUIT_WIDTH, pools.pooled[_SUITS_AT:], total)
        add_relu(CARD_WIDTH, pools.pooled[_CARDS_AT:], cards)
