"""Compound moves: one step of the search that stands for several moves of the game.

With e empty columns, a descending sequence of up to 2**e same-suit pieces can move as a whole. Two such sequences can
swap places by way of a spare column. Nothing here is trusted to be legal: `spell_out` gives plain moves, and the
kernel judges each of them when it is played.

A step is a kernel move, whose count may span pieces. A swap adds the count that comes back, and the spare column.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.core.cards import rank_of
from spider_gym.core.jit import int64, kernel, routine, uint64
from spider_gym.core.lanes import LANES, count_bits, lanes_within, local_record, lowest_bit
from spider_gym.core.rules import carry, empty_columns, measure, settle
from spider_gym.core.state import COLUMNS, MOVE_BITS, RUN, Table, pack_move, unpack_move

Steps: TypeAlias = NDArray[np.int32]
MOST_STEPS = COLUMNS * (COLUMNS + RUN) + COLUMNS * COLUMNS * RUN  # moves onto cards, to an empty column, and swaps
LONGEST_STEP = 256  # plain moves; three sequences of twelve pieces take under 130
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
_new_sequences = local_record(
    # Each column's top sequence: its top card, its length, and how many pieces its top 1, 2, ... cards make.
    np.dtype([("tops", "u1", LANES), ("length", "u1", LANES), ("pieces", "u1", (COLUMNS, LANES))])
)
_new_stack = local_record(np.dtype([("jobs", "i4", (3 * RUN, 2))]))


@kernel
def cost_of(step: int) -> int:
    """In plain moves."""
    return step >> _COST


@kernel
def _step(src: int, dst: int, count: int, cost: int) -> int:
    return pack_move(src, dst, count) | cost << _COST


@kernel
def _from_top(table: Table, column: int, depth: int) -> int:
    return int64(table.cards[column, uint64(table.height[column] - 1 - depth)])


@routine
def list_steps(table: Table, steps: Steps, compound: bool) -> int:
    """Write the steps worth trying, and return how many. A piece is never split into an empty column."""
    sequences, empties, found = _new_sequences(), empty_columns(table), 0
    free = count_bits(empties) if compound else 0
    for column in range(COLUMNS):
        face_up, pieces = int64(table.height[column]) - int64(table.hidden[column]), sequences.pieces[column]
        length = pieces[1] = min(face_up, 1)
        while length < face_up:
            above, card = _from_top(table, column, length - 1), _from_top(table, column, length)
            if rank_of(card) != rank_of(above) + 1:
                break
            pieces[length + 1] = pieces[length] + (card != above + 1)
            length += 1
        sequences.tops[column], sequences.length[column] = _from_top(table, column, 0) if length else 0, length
    for src in range(COLUMNS):
        length, pieces, rank = int64(sequences.length[src]), sequences.pieces[src], int64(table.rank[src])
        homes = lanes_within(table.rank, rank + 1, length)
        while homes:
            dst = lowest_bit(homes)
            homes &= homes - 1
            count = int64(table.rank[dst]) - rank
            if _MOVES[free, pieces[count]] < _NEVER:
                steps[found] = _step(src, dst, count, _MOVES[free, pieces[count]])
                found += 1
        for count in range(int64(table.movable[src]), length + 1 if length else 0):
            if pieces[count + 1] == pieces[count]:
                continue
            cost = _MOVES[max(free - 1, 0), pieces[count]]
            if empties and cost < _NEVER and count < table.height[src]:
                steps[found] = _step(src, lowest_bit(empties), count, cost)
                found += 1
            if count < length and compound:
                found = _list_swaps(table, sequences, src, count, steps, found)
    return found


@kernel
def _list_swaps(table: Table, sequences: Table, src: int, count: int, steps: Steps, found: int) -> int:
    """The swaps that put the top `count` cards of `src`, which lie across suits, on their own suit."""
    base, empties = _from_top(table, src, count - 1), empty_columns(table)
    for dst in range(COLUMNS):
        back = rank_of(base) + 1 - int64(table.rank[dst])
        if not 0 < back < sequences.length[dst] or _from_top(table, dst, back) != base + 1:
            continue
        if _from_top(table, dst, back - 1) == base:  # That link is in suit already.
            continue
        # A spare of the sequence's own suit might complete a run, which would lift off in the middle of the swap.
        spares = lanes_within(table.rank, rank_of(base) + 1, 1) & ~lanes_within(sequences.tops, base + 1, 1)
        free = count_bits(empties)
        if spares == 0:
            spares, free = empties, free - 1
        if spares:
            cost = 2 * _MOVES[free, sequences.pieces[src, count]] + _MOVES[free, sequences.pieces[dst, back]]
            if cost < 128:
                steps[found] = _step(src, dst, count, cost) | back << _BACK | lowest_bit(spares) << _SPARE
                found += 1
    return found


@kernel
def _swap(table: Table, src: int, dst: int, count: int, back: int, spare: int) -> None:
    carry(table, src, spare, count)
    carry(table, dst, src, back)
    carry(table, spare, dst, count)


@routine
def take_step(table: Table, step: int) -> int:
    """Make a step, and return the flips and lifts that follow, as bits of a change."""
    src, dst, count = unpack_move(step)
    if step >> _BACK & 15:
        _swap(table, src, dst, count, step >> _BACK & 15, step >> _SPARE & 15)
    else:
        carry(table, src, dst, count)
    return settle(table, dst) + settle(table, src)


@routine
def retrace(table: Table, step: int) -> None:
    """Undo a step after which nothing flipped or lifted."""
    src, dst, count = unpack_move(step)
    if step >> _BACK & 15:
        _swap(table, dst, src, count, step >> _BACK & 15, step >> _SPARE & 15)
    else:
        carry(table, dst, src, count)
    measure(table, src)
    measure(table, dst)


@kernel
def _count_pieces(table: Table, column: int, count: int) -> int:
    pieces = 1
    for depth in range(1, count):
        pieces += _from_top(table, column, depth) != _from_top(table, column, depth - 1) + 1
    return pieces


@routine
def spell_out(table: Table, step: int, moves: Steps, length: int) -> int:
    """Append a step's plain moves to `moves[:length]` and return the new length. The cards are carried, and no more."""
    src, dst, count = unpack_move(step)
    back, spare, jobs = step >> _BACK & 15, step >> _SPARE & 15, _new_stack().jobs
    # A job is a sequence to move, with the empty columns that it may use. The last is done first.
    jobs[0, 0], jobs[0, 1], waiting = step & MOVE_BITS, empty_columns(table) & ~(1 << dst), 1
    if back:
        jobs[0, 0], jobs[1, 0] = pack_move(spare, dst, count), pack_move(dst, src, back)
        jobs[2, 0], waiting = pack_move(src, spare, count), 3
        jobs[0, 1] = jobs[1, 1] = jobs[2, 1] = empty_columns(table) & ~(1 << spare)
    while waiting:
        waiting -= 1
        move, empties = int64(jobs[waiting, 0]), int64(jobs[waiting, 1])
        src, dst, count = unpack_move(move)
        pieces = _count_pieces(table, src, count)
        if pieces == 1:
            carry(table, src, dst, count)
            moves[length] = move
            length += 1
            continue
        park, top = lowest_bit(empties), 1
        while _count_pieces(table, src, top + 1) <= _PARKED[count_bits(empties), pieces]:
            top += 1
        jobs[waiting, 0], jobs[waiting + 1, 0] = pack_move(park, dst, top), pack_move(src, dst, count - top)
        jobs[waiting + 2, 0] = pack_move(src, park, top)
        jobs[waiting, 1] = jobs[waiting + 1, 1] = jobs[waiting + 2, 1] = empties & empties - 1
        waiting += 3
    return length
