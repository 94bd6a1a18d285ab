"""Compound moves: one step of the search that stands for several moves of the game.

With e empty columns, a descending sequence of up to 2**e same-suit pieces can move as a whole. Two such sequences can
swap places by way of a spare column. Nothing here is trusted to be legal: `spell_out` gives plain moves, and the
kernel judges each of them when it is played.

A step is a kernel move, whose count may span pieces. A swap adds the count that comes back, and the spare column.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.nnue.columns import Columns
from spider_gym.kernel import (
    COLUMNS,
    EVERY_COLUMN,
    LANES,
    MOVE_BITS,
    RUN,
    State,
    count_bits,
    empty_columns,
    int64,
    kernel,
    lanes_within,
    local_record,
    lowest_bit,
    move_cards,
    noinline,
    pack_move,
    rank_of,
    resolve,
    uint64,
    unpack_move,
)

Steps: TypeAlias = NDArray[np.int32]
Numbers: TypeAlias = NDArray[np.uint16]  # a position's ten columns
MAX_STEPS = COLUMNS * (COLUMNS + RUN) + COLUMNS * COLUMNS * RUN  # moves onto cards, to an empty column, and swaps
MAX_STEP_LENGTH = 256  # plain moves; three sequences of twelve pieces take under 130
_BACK, _SPARE, _COST = 16, 20, 24
_NEVER = 1000


def _plan_sequences() -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    """By empty columns and pieces: the fewest moves for a sequence, and how many of its pieces to park first."""
    cost, parked = np.full((2, COLUMNS, RUN + 1), _NEVER, np.int16)
    cost[:, 1] = 1
    for free in range(1, COLUMNS):
        for pieces in range(2, RUN + 1):
            ways = [(2 * cost[free - 1, top] + cost[free - 1, pieces - top], top) for top in range(1, pieces)]
            cost[free, pieces], parked[free, pieces] = min(*ways, (_NEVER, 0))
    return cost, parked


_MOVES, _PARKED = _plan_sequences()
_new_tops = local_record(np.dtype([("cards", "u1", LANES), ("ranks", "u1", LANES)]))
_new_stack = local_record(np.dtype([("jobs", "i4", (3 * RUN, 2))]))


@kernel
def cost_of(step: int) -> int:
    """In plain moves."""
    return step >> _COST


@kernel
def back_of(step: int) -> int:
    """How many cards a swap brings back; 0 for any other step."""
    return step >> _BACK & 15


@kernel
def _step(src: int, dst: int, count: int, cost: int) -> int:
    return pack_move(src, dst, count) | cost << _COST


@kernel
def _from_top(state: State, column: int, depth: int) -> int:
    return int64(state.cards[column, uint64(state.height[column] - 1 - depth)])


@kernel
def list_steps(columns: Columns, numbers: Numbers, steps: Steps, compound: bool) -> int:
    """Write the steps worth trying, and return how many. A piece is never split into an empty column."""
    top, under_joins, found = _new_tops(), 0, 0
    for place in range(COLUMNS):
        column = columns[numbers[place]]
        top.cards[place], top.ranks[place] = column.top, rank_of(column.top)
        under_joins |= int64(column.under_joins)
    empties = lanes_within(top.ranks, 0, 1) & EVERY_COLUMN
    free = count_bits(empties) if compound else 0
    for src in range(COLUMNS):
        column, rank = columns[numbers[src]], int64(top.ranks[src])
        homes = lanes_within(top.ranks, rank + 1, column.length)
        while homes:
            dst = lowest_bit(homes)
            homes &= homes - 1
            count = int64(top.ranks[uint64(dst)]) - rank
            cost = int64(_MOVES[uint64(free), column.pieces[uint64(count)]])
            steps[uint64(found)] = _step(src, dst, count, cost)
            found += cost < _NEVER
        ends = int64(column.ends)
        while ends:
            count = lowest_bit(ends)
            ends &= ends - 1
            cost = int64(_MOVES[uint64(max(free - 1, 0)), column.pieces[uint64(count)]])
            steps[uint64(found)] = _step(src, lowest_bit(empties), count, cost)
            found += (empties != 0) & (cost < _NEVER) & (count < column.height)
            home = int64(column.cards[uint64(column.height - count)]) + 1
            if (ends != 0) & compound & (under_joins >> home & 1 != 0):
                found = _list_swaps(columns, numbers, top, src, count, home, steps, found)
    return found


@kernel
def _list_swaps(
    columns: Columns, numbers: Numbers, top: Any, src: int, count: int, home: int, steps: Steps, found: int
) -> int:
    """The swaps that put the top `count` cards of `src`, which lie across suits, on `home`, of their own suit."""
    # A spare of the sequence's own suit might complete a run, which would lift off in the middle of the swap.
    spares = lanes_within(top.ranks, rank_of(home), 1) & ~lanes_within(top.cards, home, 1)
    empties = lanes_within(top.ranks, 0, 1) & EVERY_COLUMN
    free = count_bits(empties)
    if spares == 0:
        spares, free = empties, free - 1
    for dst in range(COLUMNS if spares else 0):
        other, back = columns[numbers[dst]], rank_of(home) - int64(top.ranks[dst])
        if int64(other.under_joins) >> home & 1:
            cost = 2 * _MOVES[free, columns[numbers[src]].pieces[count]] + _MOVES[free, other.pieces[back]]
            if cost < 128:
                steps[found] = _step(src, dst, count, cost) | back << _BACK | lowest_bit(spares) << _SPARE
                found += 1
    return found


@noinline
def take_step(state: State, step: int) -> int:
    """Make a step, and return the flips and lifts that follow, as bits of a change."""
    src, dst, count = unpack_move(step)
    if back_of(step):
        move_cards(state, src, step >> _SPARE & 15, count)
        move_cards(state, dst, src, back_of(step))
        move_cards(state, step >> _SPARE & 15, dst, count)
    else:
        move_cards(state, src, dst, count)
    return resolve(state, dst) + resolve(state, src)


@kernel
def _count_pieces(state: State, column: int, count: int) -> int:
    pieces = 1
    for depth in range(1, count):
        pieces += _from_top(state, column, depth) != _from_top(state, column, depth - 1) + 1
    return pieces


@noinline
def spell_out(state: State, step: int, moves: Steps, length: int) -> int:
    """Append a step's plain moves to `moves[:length]` and return the new length. The cards are carried, and no more."""
    src, dst, count = unpack_move(step)
    back, spare, jobs = back_of(step), step >> _SPARE & 15, _new_stack().jobs
    # A job is a sequence to move, with the empty columns that it may use. The last is done first.
    jobs[0, 0], jobs[0, 1], waiting = step & MOVE_BITS, empty_columns(state) & ~(1 << dst), 1
    if back:
        jobs[0, 0], jobs[1, 0] = pack_move(spare, dst, count), pack_move(dst, src, back)
        jobs[2, 0], waiting = pack_move(src, spare, count), 3
        jobs[0, 1] = jobs[1, 1] = jobs[2, 1] = empty_columns(state) & ~(1 << spare)
    while waiting:
        waiting -= 1
        move, empties = int64(jobs[waiting, 0]), int64(jobs[waiting, 1])
        src, dst, count = unpack_move(move)
        pieces = _count_pieces(state, src, count)
        if pieces == 1:
            move_cards(state, src, dst, count)
            moves[length] = move
            length += 1
            continue
        park, top = lowest_bit(empties), 1
        while _count_pieces(state, src, top + 1) <= _PARKED[count_bits(empties), pieces]:
            top += 1
        jobs[waiting, 0], jobs[waiting + 1, 0] = pack_move(park, dst, top), pack_move(src, dst, count - top)
        jobs[waiting + 2, 0] = pack_move(src, park, top)
        jobs[waiting, 1] = jobs[waiting + 1, 1] = jobs[waiting + 2, 1] = empties & empties - 1
        waiting += 3
    return length
