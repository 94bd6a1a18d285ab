"""The solver. It sees every card, face down or in the stock, so it is no fair player and no Agent."""

import functools
import itertools
import math
import time

import numpy as np

from spider_agents.solver.beam import BeamSearch
from spider_agents.solver.costs import Costs
from spider_agents.solver.proof import count_lost_positions, why_unwinnable
from spider_gym import Game, checks
from spider_gym.game.moves import MOVES, AnyMove
from spider_gym.kernel import state_of

_FIRST_WIDTH, _MAX_WIDTH = 1000, 32_000  # positions kept at each level; the widest takes under 400 MB
_WIDENING = 1.5  # at each restart
_CHEAP_MOVE = 10


def solve(game: Game, seconds: float = 10) -> list[AnyMove] | None:
    """A short winning line from the game's position, found by looking at every card and checked by playing it.

    None means that no win was found in the time given, or that there is none: `why_unwinnable` tells. The game is left
    as it is. The first call on a machine also compiles, outside those seconds.
    """
    if not isinstance(game, Game):
        raise ValueError(f"solve needs a Game, which holds every card, not {checks.show(game)}")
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
