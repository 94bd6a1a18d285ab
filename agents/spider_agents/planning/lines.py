"""From the search's steps to plain moves, with the wasted ones cut."""

import math

from spider_agents.planning.compound import Steps, spell_out, take_step
from spider_agents.planning.search import Room, as_terms, search
from spider_agents.planning.value import CHANCE, DEAL_NOW, PLAY_ON, Floats, as_weights, judge
from spider_gym.core.deals import mix
from spider_gym.core.jit import entry, int64, kernel, routine, uint64
from spider_gym.core.repeats import column_hash
from spider_gym.core.rules import is_legal, play, won
from spider_gym.core.state import (
    COLUMNS,
    DEAL,
    EVERY_COLUMN,
    FLIPS_SHIFT,
    Memory,
    Table,
    as_table,
    copy_table,
    new_table,
    pack_move,
    unpack_move,
)

_CERTAIN = math.inf  # as a logit


@kernel
def _reveals(change: int) -> bool:
    return change & (DEAL | EVERY_COLUMN << FLIPS_SHIFT) != 0


@kernel
def _exact_hash(table: Table) -> int:
    """With the columns in their order, since the rest of a line names them."""
    total = uint64(0)
    for column in range(COLUMNS):
        total = mix(total + column_hash(table, column))
    return total


@routine
def _ends_at(start: Table, moves: Steps, first: int, last: int, dropped: int, merged: int, goal: int) -> bool:
    """Whether `moves[first : last + 1]`, with one end `dropped` and `merged` for the other, still lead to `goal`."""
    table = as_table(new_table().memory)
    copy_table(table, start)
    for index in range(first, last + 1):
        move = merged if index in (first, last) else int64(moves[index])
        src, dst, _ = unpack_move(move)
        if index == dropped or src == dst:
            continue
        if not is_legal(table, move) or (_reveals(play(table, move)) and index < last):
            return False
    return _exact_hash(table) == goal


@routine
def shorten(root: Table, moves: Steps, length: int) -> int:
    """Where cards move twice and once, early or late, would do as well, move them once. Returns the new length."""
    start, table, first = as_table(new_table().memory), as_table(new_table().memory), 0
    copy_table(start, root)
    while first < length - 1:
        src, via, count = unpack_move(int64(moves[first]))
        copy_table(table, start)
        play(table, int64(moves[first]))
        height, last = table.height[via], first + 1
        while last < length and moves[last] != DEAL and (moves[last] & 15 != via or table.height[via] > height):
            play(table, int64(moves[last]))
            last += 1
        if last < length and moves[last] != DEAL and unpack_move(int64(moves[last]))[2] == count:
            play(table, int64(moves[last]))
            goal, dst = _exact_hash(table), unpack_move(int64(moves[last]))[1]
            merged, dropped = pack_move(src, dst, count), -1
            for end in (first, last):
                if dropped < 0 and _ends_at(start, moves, first, last, end, merged, goal):
                    dropped = end
            if dropped >= 0:
                kept = first
                for index in range(first, length):
                    if index != first and index != last:
                        moves[kept], kept = moves[index], kept + 1
                    elif index != dropped and src != dst:
                        moves[kept], kept = merged, kept + 1
                length, first = kept, 0
                copy_table(start, root)
                continue
        play(start, int64(moves[first]))
        first += 1
    return length


@entry
def plan(memory: Memory, flat_weights: Floats, terms: Memory, room: Room, moves: Steps) -> tuple[int, float]:
    """Write the next plain moves for a concealed table, up to the first that shows a card or completes the line.

    Returns how many, and the network's chance to win as a logit.
    """
    root, weights, table = as_table(memory), as_weights(flat_weights), as_table(new_table().memory)
    steps, chosen = search(root, weights, as_terms(terms), room)
    if steps == 0:
        return 0, _CERTAIN if won(root) else -_CERTAIN
    carried, length, chance = as_table(new_table().memory), 0, 0.0
    copy_table(table, root)
    for index in range(steps + 1):
        if index == chosen:
            outputs = judge(table, weights)
            chance = _CERTAIN if won(table) else outputs[CHANCE + (DEAL_NOW if chosen < steps else PLAY_ON)]
        if index == steps:
            break
        step = int64(room.line[index])
        if step == DEAL:
            moves[length] = DEAL
            length += 1
            break
        copy_table(carried, table)
        length = spell_out(carried, step, moves, length)
        take_step(table, step)
    # A compound move may show a card before it is finished. That is the time to look again.
    copy_table(table, root)
    for index in range(length):
        if _reveals(play(table, int64(moves[index]))):
            length = index + 1
            break
    return shorten(root, moves, length), chance
