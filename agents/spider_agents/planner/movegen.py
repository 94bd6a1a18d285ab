"""Macro moves: one edge of the search tree that stands for one or several plain moves.

With e empty columns, a descending sequence of up to 2**e same-suit pieces can move as a whole. Two such sequences can
swap places by way of a spare column. `expand` gives the plain moves, and the kernel checks each when it is played.

A macro move is a kernel move code, whose count may span pieces, with its cost in plain moves. A swap adds the count
that comes back, and the spare column.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.nnue.accumulator import CachedColumn, ColumnIds
from spider_gym.core._numba.jit import int64, kernel, noinline, uint64
from spider_gym.core._numba.records import Vector, local_record
from spider_gym.core._numba.simd import LANES, count_bits, lanes_within, lowest_bit
from spider_gym.core.rules import (
    MOVE_BITS,
    cards_moved,
    empty_columns,
    move_cards,
    pack_move,
    resolve,
    run_below,
    targets,
    unpack_move,
)
from spider_gym.core.state import COLUMNS, RUN, STATE, State, as_state, rank_of

MAX_MACROS = COLUMNS * (COLUMNS + RUN) + COLUMNS * COLUMNS * RUN  # moves onto cards, to an empty column, and swaps
MAX_MACRO_LENGTH = 256  # plain moves; three sequences of twelve pieces take under 130
_BACK_SHIFT, _SPARE_SHIFT, _COST_SHIFT = 16, 20, 24
_IMPOSSIBLE, _MAX_SWAP_COST = 1000, 127


class _MoveList:
    # A State that holds the top ranks alone, and as `movable` each top sequence. So the kernel says where that can go.
    tops: Annotated[Vector[int], "u1", STATE.itemsize]
    top_cards: Annotated[Vector[int], "u1", LANES]
    macros: Annotated[Vector[int], "i4", MAX_MACROS]


class _Stack:
    """Sequences still to move, the next one last."""

    moves: Annotated[Vector[int], "i4", 3 * RUN]
    empties: Annotated[Vector[int], "i4", 3 * RUN]  # a bit for each empty column that the move may use


def _solve_sequences() -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    """By empty columns and pieces: the fewest moves for a sequence, and how many of its pieces to park first."""
    cost, parked = np.full((2, COLUMNS, RUN + 1), _IMPOSSIBLE, np.int16)
    cost[:, 1] = 1
    for free in range(1, COLUMNS):
        for pieces in range(2, RUN + 1):
            ways = [(2 * cost[free - 1, top] + cost[free - 1, pieces - top], top) for top in range(1, pieces)]
            cost[free, pieces], parked[free, pieces] = min(*ways, (_IMPOSSIBLE, 0))
    return cost, parked


_COSTS, _PARKED = _solve_sequences()
new_move_list, _new_stack = local_record(_MoveList), local_record(_Stack)


@kernel
def cost_of(macro: int) -> int:
    """How many plain moves a macro move takes."""
    return macro >> _COST_SHIFT


@kernel
def back_of(macro: int) -> int:
    """How many cards a swap brings back; 0 for any other macro move."""
    return macro >> _BACK_SHIFT & 15


@kernel
def _spare_of(macro: int) -> int:
    return macro >> _SPARE_SHIFT & 15


@kernel
def _pack(src: int, dst: int, count: int, cost: int) -> int:
    return pack_move(src, dst, count) | cost << _COST_SHIFT


@kernel
def _cost(column: CachedColumn, count: int, free: int) -> int:
    """The plain moves that it takes to move a column's top `count` cards by way of `free` empty columns."""
    return int64(_COSTS[uint64(free), column.pieces[uint64(count)]])


@kernel
def generate(columns: Vector[CachedColumn], ids: ColumnIds, out: _MoveList, macro_moves: bool) -> int:
    """Write the moves worth trying to `out.macros`, and return how many.

    Empty columns are alike, so only the leftmost is a target. Neither part of a piece nor a whole column goes there.
    """
    tops, under_joins, found = as_state(out.tops), 0, int64(0)
    for place in range(COLUMNS):
        column = columns[ids[place]]
        out.top_cards[place], tops.rank[place], tops.movable[place] = column.top, rank_of(column.top), column.sequence
        under_joins |= int64(column.under_joins)
    empties = empty_columns(tops)
    free = count_bits(empties) if macro_moves else 0
    # Each move is written, and counted only if it can be made, which spares a branch.
    for src in range(COLUMNS):
        column, homes = columns[ids[src]], targets(tops, src) & ~empties
        while homes:
            dst = lowest_bit(homes)
            homes &= homes - 1
            count = cards_moved(tops, src, uint64(dst))
            cost = _cost(column, count, free)
            out.macros[uint64(found)] = _pack(src, dst, count, cost)
            found += cost < _IMPOSSIBLE
        ends = int64(column.piece_ends)
        while ends:
            count = lowest_bit(ends)
            ends &= ends - 1
            cost = _cost(column, count, max(free - 1, 0))
            out.macros[uint64(found)] = _pack(src, lowest_bit(empties), count, cost)
            found += (empties != 0) & (cost < _IMPOSSIBLE) & (count < column.height)
            home = int64(column.cards[uint64(column.height - count)]) + 1
            if (ends != 0) & macro_moves & (under_joins >> home & 1 != 0):
                found = _add_swaps(columns, ids, src, count, home, out, found)
    return found


@kernel
def _add_swaps(
    columns: Vector[CachedColumn], ids: ColumnIds, src: int, count: int, home: int, out: _MoveList, found: int
) -> int:
    """The swaps that put the top `count` cards of `src`, which lie on a join, on `home`, of their own suit."""
    tops = as_state(out.tops)
    # A spare of the sequence's own suit might complete a run, which would lift off in the middle of the swap.
    spares = lanes_within(tops.rank, rank_of(home), 1) & ~lanes_within(out.top_cards, home, 1)
    free = count_bits(empty_columns(tops))
    if spares == 0:
        spares, free = empty_columns(tops), free - 1
    for dst in range(COLUMNS if spares else 0):
        other, back = columns[ids[dst]], rank_of(home) - int64(tops.rank[dst])
        if int64(other.under_joins) >> home & 1:
            cost = 2 * _cost(columns[ids[src]], count, free) + _cost(other, back, free)
            if cost <= _MAX_SWAP_COST:
                swap = back << _BACK_SHIFT | lowest_bit(spares) << _SPARE_SHIFT
                out.macros[found] = _pack(src, dst, count, cost) | swap
                found += 1
    return found


@noinline
def make_macro(state: State, macro: int) -> int:
    """Make a macro move at once, and return the flips and lifts that follow, as bits of a change."""
    src, dst, count = unpack_move(macro)
    if back_of(macro):
        move_cards(state, src, _spare_of(macro), count)
        move_cards(state, dst, src, back_of(macro))
        move_cards(state, _spare_of(macro), dst, count)
    else:
        move_cards(state, src, dst, count)
    return resolve(state, dst) + resolve(state, src)


@kernel
def _count_pieces(state: State, column: int, count: int) -> int:
    """How many pieces a column's top `count` cards make."""
    pieces, height = 0, int64(state.height[column])
    while height > state.height[column] - count:
        pieces, height = pieces + 1, height - run_below(state, column, height)
    return pieces


@kernel
def _cards_in(state: State, column: int, pieces: int) -> int:
    """How many cards a column's top `pieces` pieces hold."""
    height = int64(state.height[column])
    for _ in range(pieces):
        height -= run_below(state, column, height)
    return state.height[column] - height


@kernel
def _push_detour(stack: _Stack, size: int, src: int, via: int, dst: int, count: int, between: int, empties: int) -> int:
    """Three moves: `count` cards from `src` to `via`, then `between`, and then those cards on to `dst`."""
    stack.moves[size], stack.moves[size + 1] = pack_move(via, dst, count), between
    stack.moves[size + 2] = pack_move(src, via, count)
    stack.empties[size] = stack.empties[size + 1] = stack.empties[size + 2] = empties & ~(1 << via)
    return size + 3


@noinline
def expand(state: State, macro: int, moves: Vector[int], length: int) -> int:
    """Append a macro move's plain moves to `moves[:length]`, and return the new length.

    The cards move in `state`, and nothing flips or lifts.
    """
    (src, dst, count), stack = unpack_move(macro), _new_stack()
    stack.moves[0], stack.empties[0], size = macro & MOVE_BITS, empty_columns(state) & ~(1 << dst), 1
    if back_of(macro):
        back = pack_move(dst, src, back_of(macro))
        size = _push_detour(stack, 0, src, _spare_of(macro), dst, count, back, empty_columns(state))
    while size:
        size -= 1
        move, empties = int64(stack.moves[size]), int64(stack.empties[size])
        src, dst, count = unpack_move(move)
        pieces = _count_pieces(state, src, count)
        if pieces == 1:
            move_cards(state, src, dst, count)
            moves[length] = move
            length += 1
        else:
            parked = _cards_in(state, src, int64(_PARKED[count_bits(empties), pieces]))
            rest = pack_move(src, dst, count - parked)
            size = _push_detour(stack, size, src, lowest_bit(empties), dst, parked, rest, empties)
    return length
