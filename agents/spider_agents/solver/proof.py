"""Proofs that a game cannot be won. They read every card, so no agent may call them."""

import numpy as np
from numpy.typing import NDArray

from spider_gym import Game, checks
from spider_gym.kernel import (
    COLUMNS,
    MAX_MOVES,
    Hashes,
    State,
    StateBytes,
    as_state,
    calls,
    column_hash,
    insert,
    int64,
    is_short_of_cards,
    jit_entry,
    kernel,
    list_moves,
    mix,
    play,
    state_of,
    uint64,
    unmake,
    won,
)

MAX_POSITIONS = 300_000


def why_unwinnable(game: Game) -> str | None:
    """Why the game cannot be won, in words, from a search that sees every card. None if it finds no proof."""
    if not isinstance(game, Game):
        raise ValueError(f"why_unwinnable needs a Game, which holds every card, not {checks.show(game)}")
    if game.won:
        return None
    if calls.is_short_of_cards(state_of(game)):
        return "too few cards are left on the table to fill the columns for the next deal"
    if game.is_stuck():
        return "no series of moves turns a card, completes a run or allows a deal"
    if positions := count_lost_positions(game, MAX_POSITIONS):
        return f"seeing every card, no series of moves wins; all {positions:,} positions were tried"
    return None


def count_lost_positions(game: Game, limit: int) -> int:
    """How many positions the game can reach, if they are at most `limit` and none is a win. Otherwise 0."""
    transpositions, path = np.zeros(2 << limit.bit_length(), np.uint64), np.empty((limit + 1, 2), np.int64)
    return _exhaust(state_of(game), transpositions, path, np.empty(MAX_MOVES, np.int16))


@kernel
def _whole_hash(state: State) -> int:
    """Columns may swap places only if they hide no card and none will be dealt on them."""
    total = uint64(state.deals_left)
    for column in range(COLUMNS):
        place = (column + 1) * int64(state.hidden[column] > 0 or state.deals_left > 0)
        total += mix(column_hash(state, column) + uint64(place))
    return total


@jit_entry
def _exhaust(state_bytes: StateBytes, transpositions: Hashes, path: NDArray[np.int64], moves: NDArray[np.int16]) -> int:
    """Search depth first. A row of `path` is the change that led to that depth, and the index of its next move."""
    state, positions, depth = as_state(state_bytes), 1, 0
    insert(transpositions, _whole_hash(state))
    path[0, 1] = 0
    while True:
        count = 0 if is_short_of_cards(state) else list_moves(state, moves, state.deals_left > 0)
        for index in range(path[depth, 1], count):
            change = play(state, int64(moves[index]))
            if insert(transpositions, _whole_hash(state)):
                positions += 1
                if won(state) or positions == len(path):
                    return 0
                path[depth, 1], depth = index + 1, depth + 1
                path[depth, 0], path[depth, 1] = change, 0
                break
            unmake(state, change)
        else:
            if depth == 0:
                return positions
            unmake(state, path[depth, 0])
            depth -= 1
