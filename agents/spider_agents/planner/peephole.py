"""Rewrites of a line of plain moves that keep the position at its end."""

from spider_gym.kernel import (
    COLUMNS,
    DEAL,
    SHOWS_CARDS,
    State,
    Vector,
    column_hash,
    copy_state,
    empty_columns,
    int64,
    is_legal,
    kernel,
    lowest_bit,
    mix,
    new_state,
    noinline,
    pack_move,
    play,
    uint64,
    unpack_move,
)


@kernel
def _ordered_hash(state: State) -> int:
    """With the columns in their order, since the rest of a line names them."""
    total = uint64(0)
    for column in range(COLUMNS):
        total = mix(total + column_hash(state, column))
    return total


@kernel
def _play_until_moved_again(state: State, moves: Vector[int], first: int, length: int) -> int:
    """Play from `moves[first]` through the move that takes the same cards on, and return that one's index, or -1."""
    _, via, count = unpack_move(int64(moves[first]))
    play(state, int64(moves[first]))
    height = state.height[via]
    for index in range(first + 1, length):
        move = int64(moves[index])
        if move == DEAL:
            break
        src, _, moved = unpack_move(move)
        takes_them = src == via and state.height[via] <= height
        play(state, move)
        if takes_them:
            return index if moved == count else -1
    return -1


@noinline
def _reaches(start: State, moves: Vector[int], first: int, last: int, dropped: int, merged: int, goal: int) -> bool:
    """Whether `moves[first : last + 1]`, with one end `dropped` and `merged` for the other, still lead to `goal`."""
    state = new_state()
    copy_state(state, start)
    for index in range(first, last + 1):
        move = merged if index in (first, last) else int64(moves[index])
        src, dst, _ = unpack_move(move)
        if index == dropped or src == dst:
            continue
        if not is_legal(state, move) or (play(state, move) & SHOWS_CARDS != 0 and index < last):
            return False
    return _ordered_hash(state) == goal


@kernel
def _merge(moves: Vector[int], length: int, first: int, last: int, dropped: int, merged: int) -> int:
    """Make the change that `_reaches` tried, and return the new length. Cards that come back need no move at all."""
    (src, dst, _), kept = unpack_move(merged), first
    for index in range(first, length):
        if index != first and index != last:
            moves[kept], kept = moves[index], kept + 1
        elif index != dropped and src != dst:
            moves[kept], kept = merged, kept + 1
    return kept


@noinline
def shorten(root: State, moves: Vector[int], length: int) -> int:
    """Where cards move twice and once, early or late, would do as well, move them once. Returns the new length."""
    start, state, first = new_state(), new_state(), 0
    copy_state(start, root)
    while first < length - 1:
        copy_state(state, start)
        last, dropped, merged = _play_until_moved_again(state, moves, first, length), -1, 0
        if last >= 0:
            (src, _, count), dst = unpack_move(int64(moves[first])), unpack_move(int64(moves[last]))[1]
            merged, goal = pack_move(src, dst, count), _ordered_hash(state)
            for end in (first, last):
                if dropped < 0 and _reaches(start, moves, first, last, end, merged, goal):
                    dropped = end
        if dropped >= 0:
            length, first = _merge(moves, length, first, last, dropped, merged), 0
            copy_state(start, root)
        else:
            play(start, int64(moves[first]))
            first += 1
    return length


@kernel
def _swap_columns(moves: Vector[int], one: int, other: int) -> None:
    for index in range(len(moves)):
        src, dst, count = unpack_move(int64(moves[index]))
        src = one + other - src if src in (one, other) else src
        dst = one + other - dst if dst in (one, other) else dst
        moves[index] = pack_move(src, dst, count)


@kernel
def prefer_leftmost(root: State, moves: Vector[int], length: int) -> None:
    """Send part of a run to the leftmost empty column only, as the compact actions do. Later moves follow suit."""
    state, end = new_state(), length - (moves[length - 1] == DEAL)
    copy_state(state, root)
    for index in range(end):
        src, dst, count = unpack_move(int64(moves[index]))
        if state.height[dst] == 0 and count < state.movable[src]:
            _swap_columns(moves[index:end], lowest_bit(empty_columns(state)), dst)
        play(state, int64(moves[index]))
