"""The beam search's evaluation: how much work a position still holds. It reads every card, so no agent may call it."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spider_gym.kernel import (
    COLUMNS,
    DEALS,
    KING,
    STRIDE,
    Matrix,
    State,
    Vector,
    dtype_of,
    int64,
    kernel,
    mix,
    rank_of,
    uint64,
)

_CODES = 64  # Every card's code is lower. Code 0 stands for the bare table under a column.


class Costs(NamedTuple):
    """Tuned on validation deals."""

    off_suit: float = 60  # a card on the next rank of another suit
    gap: float = 66  # a card on any other
    gap_rank: float = 3  # and more for each rank above a seven, or less for each below
    king: float = 28  # and more for a king
    bottom: float = 35  # a column's lowest card, unless it is a king
    face_down: float = 10
    first_empty: float = -110
    more_empty: float = -40  # the second and the third
    fits_deal: float = -35  # a top card that the next deal continues in suit
    fits_deal_off_suit: float = -14
    move: float = 36  # each move spent; more gives shorter lines, and fewer of them


class CostTables:
    joint: Annotated[Matrix[int], "i2", (_CODES, _CODES)]  # [card below, card]
    next_deal: Annotated[Matrix[int], "i2", (_CODES, _CODES)]  # [top card, card to be dealt on it]
    empties: Annotated[Vector[int], "i2", COLUMNS + 1]
    face_down: Annotated[int, "i8"]
    move: Annotated[int, "i8"]


class Column:
    """What a column adds to a position's cost and hash, and enough to tell what a move would make of that."""

    key: Annotated[int, "u8"]
    cost: Annotated[int, "i2"]
    top_cost: Annotated[int, "i2"]  # what it sheds once the run on top has left
    top: Annotated[int, "u1"]
    next_card: Annotated[int, "u1"]  # of the next deal, or 0
    gaps: Annotated[int, "u1"]
    top_gaps: Annotated[int, "u1"]  # 1 if the run on top lies on a gap


COLUMN = dtype_of(Column)


def cost_tables(costs: Costs) -> NDArray[np.void]:
    """One CostTables."""
    ranks = np.arange(_CODES) % 16
    below, card = np.ogrid[:_CODES, :_CODES]
    cases, is_king = [below == 0, below == card + 1, ranks[below] == ranks[card] + 1], ranks[card] == KING
    gap = costs.gap + costs.gap_rank * (ranks[card] - 7) + costs.king * is_king
    tables = np.zeros(1, dtype_of(CostTables))
    tables["joint"] = np.rint(np.select(cases, [costs.bottom * ~is_king, 0, costs.off_suit], gap))
    tables["next_deal"] = np.rint(np.select(cases, [0, costs.fits_deal, costs.fits_deal_off_suit], 0)) * (card > 0)
    tables["empties"][0, 1:] = costs.first_empty + costs.more_empty * np.arange(COLUMNS).clip(max=2)
    tables["face_down"], tables["move"] = round(costs.face_down), round(costs.move)
    return tables


@kernel
def card_key(height: int, card: int) -> int:
    return mix(uint64(_CODES * height + card) * STRIDE)


@kernel
def evaluate_column(state: State, index: int, tables: CostTables, column: Column) -> None:
    height, hidden = int64(state.height[index]), int64(state.hidden[index])
    run_start = height - int64(state.movable[index])
    cost, gaps, key, below = tables.face_down * hidden, 0, uint64(0), 0
    for at in range(height):
        card = int64(state.cards[index, uint64(at)])
        joint = int64(tables.joint[uint64(below), uint64(card)])
        is_gap = int64(below != 0) & int64(rank_of(below) != rank_of(card) + 1)
        if at == run_start:
            column.top_cost, column.top_gaps = joint + tables.face_down * (at == hidden > 0), is_gap
        cost, gaps, key, below = cost + joint, gaps + is_gap, key + card_key(at, card), card
    column.key, column.cost, column.top, column.gaps = key, cost, below, gaps
    column.next_card = state.stock[(DEALS - int64(state.deals_left)) * COLUMNS + index] if state.deals_left else 0
