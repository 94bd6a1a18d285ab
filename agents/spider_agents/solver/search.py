"""The solver. It sees every card, face down or in the stock, so it is no fair player and no Agent."""

import functools
import itertools
import time
from array import array
from collections.abc import Sequence

import numpy as np

from spider_agents.solver.beam import MOVE, NODE, STAGES, WON, Costs, Nodes, expand, play_out, rebuild, select
from spider_gym import Game, checks
from spider_gym.game.moves import MOVES, AnyMove
from spider_gym.kernel import MAX_MOVES, STATE, Hashes, StateBytes

_FIRST_WIDTH, _MAX_WIDTH = 1000, 64_000  # positions kept at each level; the widest takes about 500 MB
_MAX_LEVELS = 160  # moves between two deals, or after the last
# With no deal left, and with one: the shares of the width for 0, 1 and more empty columns; and how many levels to go on
# for after the best position last improved.
_SHARES = (0.3, 0.3, 0.4), (0.5, 0.3, 0.2)
_PATIENCE = 20, 4
_STAGE_SHARE = 0.02
_CHILDREN_EACH = 30
_LEAST_MOVE_COST = 5


def solve(game: Game, seconds: float = 10) -> list[AnyMove] | None:
    """A short winning line from the game's position, found by looking at every card and checked by playing it.

    None means that no win was found in the time given, not that there is none. The game is left as it is. The first
    call on a machine also compiles, outside those seconds.
    """
    if not isinstance(game, Game):
        raise ValueError(f"solve needs a Game, which holds every card, not {checks.show(game)}")
    seconds = checks.number("seconds", seconds, 0, above=True)
    if game.won:
        return []
    if game.is_stuck():
        return None
    _compile()
    deadline = time.monotonic() + seconds
    for attempt in itertools.count():
        width = min(_FIRST_WIDTH << min(attempt, 16), _MAX_WIDTH)
        line = _Beam(game._state, width, _costs(attempt), deadline).search(game.deals_left)
        if line is not None:
            return _checked(game, line)
        if time.monotonic() > deadline:
            break
    return None


@functools.cache
def _compile() -> None:
    _Beam(Game(1, 0)._state, 4, Costs(), np.inf).search(0)


def _costs(attempt: int) -> Costs:
    """A beam that fails has usually crowded into one dead end, and slightly other tastes and less haste avoid it."""
    factors = np.random.default_rng(attempt).uniform(0.7, 1.4, len(Costs._fields)) if attempt else 1
    costs = Costs(move=max(Costs().move - attempt, _LEAST_MOVE_COST))
    return Costs(*np.rint(np.array(costs) * factors).astype(int))


def _checked(game: Game, line: list[AnyMove]) -> list[AnyMove]:
    trial = game.copy()
    for move in line:
        trial.play(move)
    if not trial.won:
        raise RuntimeError("the solver's line does not win; please report this position")
    return line


class _Beam:
    """Between two deals, keep the best positions after 1, 2, 3... moves, and collect the best that a deal leads to.

    Those with the same face-down cards get only a share of the places, so that one dead end cannot fill the beam with
    its rearrangements. Some places are kept for tables with few empty columns, or none would be filled for the deal.
    """

    def __init__(self, start: StateBytes, width: int, costs: Costs, deadline: float) -> None:
        self._start, self._width, self._costs, self._deadline = start, width, np.array(costs, np.int64), deadline
        self._children = np.empty(width * _CHILDREN_EACH + MAX_MOVES, NODE)
        self._parents, self._moves = array("i"), array("h")  # the tree of all the positions kept

    def search(self, deals_left: int) -> list[AnyMove] | None:
        nodes = np.zeros(1, NODE)
        for left in range(deals_left, -1, -1):
            nodes = self._until_deal(nodes, left)
            if len(nodes) and nodes["cost"][0] == WON:
                node, line = self._grow(nodes[:1]), []
                while node:
                    line.append(MOVES[self._moves[node]])
                    node = self._parents[node]
                return line[::-1]
        return None

    def _grow(self, nodes: Nodes) -> int:
        """Add nodes, whose parents are in the tree, and return the index of the first."""
        self._parents.frombytes(nodes["parent"].tobytes())
        self._moves.frombytes(nodes["move"].tobytes())
        return len(self._parents) - len(nodes)

    def _best(self, nodes: Nodes, shares: Sequence[float], transpositions: Hashes) -> Nodes:
        order, quotas = np.argsort(nodes["cost"], kind="stable"), (np.array(shares) * self._width).astype(np.int64)
        most = int(_STAGE_SHARE * self._width) + 1
        return nodes.take(order[: select(nodes, order, transpositions, quotas, np.zeros(STAGES, np.int32), most)])

    def _until_deal(self, nodes: Nodes, deals_left: int) -> Nodes:
        """From these nodes, the best ones just after the next deal, best first; or a win."""
        first, dealt = self._grow(nodes), nodes[:0]
        states, spare = np.empty((2, self._width, STATE.itemsize), np.uint8)
        tree = np.frombuffer(self._parents, np.int32), np.frombuffer(self._moves, np.int16)
        rebuild(self._start, *tree, first, states[: len(nodes)])
        del tree  # The arrays cannot grow while they are viewed.
        transpositions, lowest, idle = _empty_set(self._width * _MAX_LEVELS), np.inf, 0
        for _ in range(_MAX_LEVELS):
            if not len(nodes) or idle > _PATIENCE[deals_left > 0] or time.monotonic() > self._deadline:
                break
            front, back = expand(states[: len(nodes)], nodes, self._costs, self._children)
            self._children["parent"][back:] += first
            dealt = self._best(np.concatenate([dealt, self._children[back:]]), (1, 1, 1), _empty_set(3 * self._width))
            dealt = dealt[: self._width]
            nodes = self._best(self._children[:front], _SHARES[deals_left > 0], transpositions)
            play_out(states, nodes, spare)
            nodes["parent"] += first
            if len(nodes) and nodes["cost"][0] == WON:
                return nodes
            first, states, spare = self._grow(nodes), spare, states
            cost = nodes["cost"][0] - self._costs[MOVE] * nodes["depth"][0] if len(nodes) else np.inf
            lowest, idle = min(lowest, cost), 0 if cost < lowest else idle + 1
        return dealt


def _empty_set(size: int) -> Hashes:
    return np.zeros(1 << (size * 3 // 2).bit_length(), np.uint64)
