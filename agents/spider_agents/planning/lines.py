"""From the search's steps to plain moves, with the wasted ones cut."""

from spider_agents.planning.columns import as_index, forget
from spider_agents.planning.compound import Steps, spell_out, take_step
from spider_agents.planning.judging import judge
from spider_agents.planning.lookahead import choose_line
from spider_agents.planning.room import WON, Room, as_terms, new_terms
from spider_agents.planning.search import search
from spider_agents.planning.value import CHANCE, LOGITS, as_rounded
from spider_gym.core.deals import mix
from spider_gym.core.jit import entry, int64, kernel, routine, uint64
from spider_gym.core.lanes import copy_record, lowest_bit
from spider_gym.core.repeats import column_hash
from spider_gym.core.rules import empty_columns, is_legal, play, won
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

_SUREST = 5.0  # as a logit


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


@kernel
def _prefer_leftmost(root: Table, moves: Steps, length: int) -> None:
    """Send part of a run to the leftmost empty column only, as the compact actions do. Later moves follow suit."""
    table = as_table(new_table().memory)
    copy_table(table, root)
    for index in range(length - (moves[length - 1] == DEAL)):
        (src, other, count), leftmost = unpack_move(int64(moves[index])), lowest_bit(empty_columns(table))
        if table.height[other] == 0 and count < table.movable[src]:
            for later in range(index, length - (moves[length - 1] == DEAL)):
                src, dst, count = unpack_move(int64(moves[later]))
                src = leftmost + other - src if src in (leftmost, other) else src
                dst = leftmost + other - dst if dst in (leftmost, other) else dst
                moves[later] = pack_move(src, dst, count)
        play(table, int64(moves[index]))


@entry
def plan(memory: Memory, rounded: Memory, given: Memory, room: Room, moves: Steps) -> tuple[int, float]:
    """Write the next plain moves for a concealed table, up to the first that shows a card or completes the line.

    Returns how many, and the network's chance to win.
    """
    root, weights, terms = as_table(memory), as_rounded(rounded), new_terms()
    copy_record(terms, as_terms(given))
    forget(room.columns, as_index(room.lookup))
    # The surer a win is, the less a better position adds to it, and the more a move's point counts.
    haste = terms.haste / 4 if root.suits == 4 else terms.haste  # There a link in suit takes many moves.
    terms.move_cost += haste * min(max(LOGITS * judge(root, weights, room)[CHANCE], 0), _SUREST)
    best, count = search(root, weights, terms, room)
    if best < 0:
        return 0, 1.0 * won(root)
    winning = room.nodes[best].value > WON / 2
    steps, chance = choose_line(root, weights, terms, room, best, count)
    table, carried, length = as_table(new_table().memory), as_table(new_table().memory), 0
    copy_table(table, root)
    for step in room.line[:steps]:
        if step == DEAL:
            moves[length] = DEAL
            length += 1
        else:
            copy_table(carried, table)
            length = spell_out(carried, int64(step), moves, length)
            take_step(table, int64(step))
    # A compound move may show a card before it is finished. That is the time to look again.
    copy_table(table, root)
    for index in range(length):
        if _reveals(play(table, int64(moves[index]))):
            length = index + 1
            break
    length = shorten(root, moves, length)
    _prefer_leftmost(root, moves, length)
    return length, 1.0 if winning else chance
