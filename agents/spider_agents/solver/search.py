"""Whether a game can be won: a winning line, a proof that there is none, or a benchmark deal's stored verdict.

The solver sees every card, face down or in the stock, so it is no fair player and no agent may call it.
"""

import functools
import itertools
import math
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spider_agents.solver.beam import BeamSearch, Costs
from spider_gym import Game, checks
from spider_gym.checks import UsageError
from spider_gym.core import calls
from spider_gym.core._numba.jit import int64, jit_entry, kernel, uint64
from spider_gym.core.actions import MAX_MOVES, list_moves
from spider_gym.core.deals import mix
from spider_gym.core.hashing import Hashes, column_hash, insert
from spider_gym.core.rules import is_short_of_cards, play, unmake, won
from spider_gym.core.state import COLUMNS, State, StateBytes, as_state
from spider_gym.formats import files
from spider_gym.game import state_of
from spider_gym.moves import MOVES, AnyMove

MAX_POSITIONS = 300_000  # for a proof by exhaustion
_FIRST_WIDTH, _MAX_WIDTH = 1000, 32_000  # positions kept at each level; the widest takes under 400 MB
_WIDENING = 1.5  # at each restart
_CHEAP_MOVE = 10

# The benchmark deals' verdicts. experiments/solver.py writes them.
VERDICTS = Path(__file__).with_name("verdicts.json")
VERDICTS_FORMAT, VERDICTS_VERSION = "spider-gym-verdicts", 1


def solve(game: Game, seconds: float = 10) -> list[AnyMove] | None:
    """A short winning line from the game's position, found by looking at every card and checked by playing it.

    None means that no win was found in the time given, or that there is none: `why_unwinnable` tells. The game is left
    as it is. The first call on a machine also compiles, outside those seconds.
    """
    if not isinstance(game, Game):
        raise UsageError(f"solve needs a Game, which holds every card, not {checks.show(game)}")
    seconds = checks.number("seconds", seconds, 0, above=True)
    _compile()
    deadline = time.monotonic() + seconds
    line = find_win(game, _FIRST_WIDTH, Costs(), deadline)
    if line is not None or time.monotonic() > deadline or why_unwinnable(game):
        return line
    return restart(game, _FIRST_WIDTH, deadline)


def restart(game: Game, width: float, deadline: float) -> list[AnyMove] | None:
    """Search for a win of any length, wider each time. A beam that fails has usually crowded into one dead end."""
    for attempt in itertools.count():
        factors = np.random.default_rng(attempt).uniform(0.7, 1.4, len(Costs._fields)) if attempt else 1
        line = find_win(game, int(width), Costs(*np.multiply(Costs(move=_CHEAP_MOVE), factors)), deadline)
        if line is not None or time.monotonic() > deadline:
            break
        width = min(_WIDENING * width, _MAX_WIDTH)
    return line


def find_win(game: Game, width: int, costs: Costs, deadline: float = math.inf) -> list[AnyMove] | None:
    """One beam search. The deadline is by `time.monotonic`."""
    codes = BeamSearch(state_of(game), width, costs, deadline).run(game.deals_left)
    if codes is None:
        return None
    trial, line = game.copy(), [MOVES[code] for code in codes]
    for move in line:
        trial.play(move)
    if not trial.won:
        raise RuntimeError("the solver's line does not win; please report this position")
    return line


@functools.cache
def _compile() -> None:
    game = Game(1, 0)
    find_win(game, 4, Costs())
    count_lost_positions(game, 1)
    game.is_stuck()


def why_unwinnable(game: Game) -> str | None:
    """Why the game cannot be won, in words, or None if no proof is found. It sees every card.

    There are three proofs: the table holds too few cards for the next deal; no series of moves turns a card, completes
    a run or allows a deal; or the game can reach at most 300,000 positions, and none is a win.
    """
    if not isinstance(game, Game):
        raise UsageError(f"why_unwinnable needs a Game, which holds every card, not {checks.show(game)}")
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


def winnable_deals(suits: int) -> list[int]:
    """The benchmark deals that the solver has won, in order. It sees every card, so a fair player may still lose."""
    stored = files.parse_json(VERDICTS.read_bytes())["suits"][str(checks.suit_count(suits))]
    return sorted(set(range(stored["deals"])).difference(stored["not found"], stored["unwinnable"]))
