"""From the search's steps to plain moves, with the wasted ones cut."""

from spider_agents.planner.halving import choose_line
from spider_agents.planner.movegen import Steps, spell_out, take_step
from spider_agents.planner.nnue.accumulator import judge
from spider_agents.planner.nnue.columns import as_index, forget
from spider_agents.planner.nnue.network import CHANCE, LOGITS, as_rounded
from spider_agents.planner.search import search
from spider_agents.planner.workspace import WON, Room, as_terms, new_terms
from spider_gym.kernel import (
    COLUMNS,
    DEAL,
    EVERY_COLUMN,
    FLIPS_SHIFT,
    State,
    StateBytes,
    as_state,
    column_hash,
    copy_record,
    copy_state,
    empty_columns,
    int64,
    is_legal,
    jit_entry,
    kernel,
    lowest_bit,
    mix,
    new_state,
    noinline,
    pack_move,
    play,
    uint64,
    unpack_move,
    won,
)

_SUREST = 5.0  # as a logit


@kernel
def _reveals(change: int) -> bool:
    return change & (DEAL | EVERY_COLUMN << FLIPS_SHIFT) != 0


@kernel
def _exact_hash(state: State) -> int:
    """With the columns in their order, since the rest of a line names them."""
    total = uint64(0)
    for column in range(COLUMNS):
        total = mix(total + column_hash(state, column))
    return total


@noinline
def _ends_at(start: State, moves: Steps, first: int, last: int, dropped: int, merged: int, goal: int) -> bool:
    """Whether `moves[first : last + 1]`, with one end `dropped` and `merged` for the other, still lead to `goal`."""
    state = new_state()
    copy_state(state, start)
    for index in range(first, last + 1):
        move = merged if index in (first, last) else int64(moves[index])
        src, dst, _ = unpack_move(move)
        if index == dropped or src == dst:
            continue
        if not is_legal(state, move) or (_reveals(play(state, move)) and index < last):
            return False
    return _exact_hash(state) == goal


@noinline
def shorten(root: State, moves: Steps, length: int) -> int:
    """Where cards move twice and once, early or late, would do as well, move them once. Returns the new length."""
    start, state, first = new_state(), new_state(), 0
    copy_state(start, root)
    while first < length - 1:
        src, via, count = unpack_move(int64(moves[first]))
        copy_state(state, start)
        play(state, int64(moves[first]))
        height, last = state.height[via], first + 1
        while last < length and moves[last] != DEAL and (moves[last] & 15 != via or state.height[via] > height):
            play(state, int64(moves[last]))
            last += 1
        if last < length and moves[last] != DEAL and unpack_move(int64(moves[last]))[2] == count:
            play(state, int64(moves[last]))
            goal, dst = _exact_hash(state), unpack_move(int64(moves[last]))[1]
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
                copy_state(start, root)
                continue
        play(start, int64(moves[first]))
        first += 1
    return length


@kernel
def _prefer_leftmost(root: State, moves: Steps, length: int) -> None:
    """Send part of a run to the leftmost empty column only, as the compact actions do. Later moves follow suit."""
    state = new_state()
    copy_state(state, root)
    for index in range(length - (moves[length - 1] == DEAL)):
        (src, other, count), leftmost = unpack_move(int64(moves[index])), lowest_bit(empty_columns(state))
        if state.height[other] == 0 and count < state.movable[src]:
            for later in range(index, length - (moves[length - 1] == DEAL)):
                src, dst, count = unpack_move(int64(moves[later]))
                src = leftmost + other - src if src in (leftmost, other) else src
                dst = leftmost + other - dst if dst in (leftmost, other) else dst
                moves[later] = pack_move(src, dst, count)
        play(state, int64(moves[index]))


@jit_entry
def plan(
    state_bytes: StateBytes, rounded: StateBytes, given: StateBytes, room: Room, moves: Steps
) -> tuple[int, float]:
    """Write the next plain moves for a concealed table, up to the first that shows a card or completes the line.

    Returns how many, and the network's chance to win.
    """
    root, weights, terms = as_state(state_bytes), as_rounded(rounded), new_terms()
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
    state, carried, length = new_state(), new_state(), 0
    copy_state(state, root)
    for step in room.line[:steps]:
        if step == DEAL:
            moves[length] = DEAL
            length += 1
        else:
            copy_state(carried, state)
            length = spell_out(carried, int64(step), moves, length)
            take_step(state, int64(step))
    # A compound move may show a card before it is finished. That is the time to look again.
    copy_state(state, root)
    for index in range(length):
        if _reveals(play(state, int64(moves[index]))):
            length = index + 1
            break
    length = shorten(root, moves, length)
    _prefer_leftmost(root, moves, length)
    return length, 1.0 if winning else chance
