"""The rules of Spider. They are written here and nowhere else."""

from spider_gym.core.cards import KING, card_of, rank_of, suit_of
from spider_gym.core.jit import int64, kernel, uint64
from spider_gym.core.lanes import copy_lanes, lanes_within
from spider_gym.core.state import (
    COLUMNS,
    DEAL,
    DEALS,
    EVERY_COLUMN,
    FLIPS_SHIFT,
    LIFTS_SHIFT,
    RUN,
    RUNS,
    Table,
    unpack_move,
)


@kernel
def won(table: Table) -> bool:
    return table.completed == RUNS


@kernel
def empty_columns(table: Table) -> int:
    """A bit for each empty column."""
    return lanes_within(table.rank, 0, 1) & EVERY_COLUMN


@kernel
def targets(table: Table, src: int) -> int:
    """A bit for each column that takes the movable run of `src`, or a top part of it."""
    onto_cards = lanes_within(table.rank, table.rank[src] + 1, table.movable[src])
    return onto_cards | empty_columns(table) * (table.movable[src] > 0)


@kernel
def carried(table: Table, src: int, dst: int) -> int:
    """How many cards go to the target `dst`. The ranks fix that; an empty column takes up to the whole run."""
    if table.rank[dst] == 0:
        return int64(table.movable[src])
    return int64(table.rank[dst]) - int64(table.rank[src])


@kernel
def can_deal(table: Table) -> bool:
    return table.deals_left > 0 and empty_columns(table) == 0


@kernel
def is_legal(table: Table, move: int) -> bool:
    if move == DEAL:
        return can_deal(table)
    src, dst, count = unpack_move(move)
    if targets(table, src) >> dst & 1 == 0:
        return False
    most = carried(table, src, dst)
    return count == most or (table.rank[dst] == 0 and 0 < count < most)


@kernel
def run_below(table: Table, column: int, height: int) -> int:
    """The length of the face-up same-suit run that ends with the column's card number `height`, from 1."""
    cards, floor = table.cards[column], int64(table.hidden[column])
    if height <= floor:
        return 0
    start = height - 1
    while start > floor and cards[uint64(start - 1)] == cards[uint64(start)] + 1:
        start -= 1
    return height - start


@kernel
def measure(table: Table, column: int) -> None:
    """Bring a column's `rank` and `movable` up to date. A face-down card on top is not looked at."""
    height = int64(table.height[column])
    movable = run_below(table, column, height)
    table.movable[column] = movable
    table.rank[column] = rank_of(table.cards[column, uint64(height - 1)]) if movable else 0


@kernel
def settle(table: Table, column: int) -> int:
    """Lift whole runs off a column and flip the card that is left uncovered. Returns those bits of a change."""
    change = 0
    measure(table, column)
    while table.movable[column] == RUN:
        table.height[column] -= RUN
        table.foundations[table.completed] = suit_of(table.cards[column, table.height[column]])
        table.lifted_from[table.completed] = column
        table.completed += 1
        table.score += table.run_points
        change += 1 << LIFTS_SHIFT
        measure(table, column)
    if table.height[column] == table.hidden[column] > 0:
        table.hidden[column] -= 1
        change += 1 << FLIPS_SHIFT + column
        measure(table, column)
    return change


@kernel
def carry(table: Table, src: int, dst: int, count: int) -> None:
    """Put the top `count` cards of `src` on `dst`, and do no more."""
    table.height[src] -= count
    copy_lanes(table.cards[dst], table.height[dst], table.cards[src], table.height[src])
    table.height[dst] += count


@kernel
def play(table: Table, move: int) -> int:
    """Play a legal move and return the change."""
    change = move
    if move == DEAL:
        row = (DEALS - table.deals_left) * COLUMNS
        table.deals_left -= 1
        table.score += table.deal_points
        for column in range(COLUMNS):
            table.cards[column, table.height[column]] = table.stock[row + column]
            table.height[column] += 1
            change += settle(table, column)
    else:
        src, dst, count = unpack_move(move)
        carry(table, src, dst, count)
        table.score += table.move_points
        change += settle(table, dst)
        change += settle(table, src)
    return change


@kernel
def points_for(table: Table, change: int) -> int:
    """What the move itself scored, its runs aside."""
    return table.deal_points if change & DEAL else table.move_points


@kernel
def take_back(table: Table, change: int) -> None:
    """Restore the table, score too, to what it was before the latest change."""
    flipped = change >> FLIPS_SHIFT & EVERY_COLUMN
    for column in range(COLUMNS):
        table.hidden[column] += flipped >> column & 1
    for _ in range(change >> LIFTS_SHIFT & 15):
        table.completed -= 1
        table.score -= table.run_points
        column, suit = table.lifted_from[table.completed], table.foundations[table.completed]
        for rank in range(KING, 0, -1):
            table.cards[column, table.height[column]] = card_of(rank, suit)
            table.height[column] += 1
    table.score -= points_for(table, change)
    if change & DEAL:
        table.deals_left += 1
        for column in range(COLUMNS):
            table.height[column] -= 1
            measure(table, column)
    else:
        src, dst, count = unpack_move(change)
        carry(table, dst, src, count)
        measure(table, src)
        measure(table, dst)
