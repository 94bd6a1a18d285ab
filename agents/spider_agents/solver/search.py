"""The solver. It sees every card, face down or in the stock, so it is no fair player and no Agent."""

import functools
import itertools
import time
from array import array
from collections.abc import Iterator, Sequence

import numpy as np

from spider_agents.solver import beam
from spider_agents.solver.beam import BEAM_NODE, EMPTIES_BITS, WINNING_COST, BeamNodes, Costs
from spider_gym import Game, checks
from spider_gym.game.moves import MOVES, AnyMove
from spider_gym.kernel import MAX_MOVES, STATE, Hashes, StateBytes, calls, state_of

_FIRST_WIDTH, _MAX_WIDTH = 1000, 64_000  # positions kept at each level; the widest takes about 500 MB
_MAX_LEVELS = 160  # moves between two deals, or after the last
# With no deal left, and with one: the shares of the width for 0, 1 and more empty columns; and how many levels to go on
# for after the best position last improved.
_SHARES = (0.3, 0.3, 0.4), (0.5, 0.3, 0.2)
_PATIENCE = 20, 4
_BUCKET_SHARES = 0.02, 0.001  # of the width, for one novelty bucket; and for one that also goes by the top ranks
_CHILDREN_EACH = 30
_MIN_MOVE_COST = 5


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
    if why_unwinnable(game):
        return None
    _compile()
    deadline = time.monotonic() + seconds
    for attempt in itertools.count():
        width = min(_FIRST_WIDTH << min(attempt, 16), _MAX_WIDTH)
        line = _BeamSearch(state_of(game), width, _costs(attempt), deadline, by_tops=attempt % 3 > 0).run(
            game.deals_left
        )
        if line is not None:
            return _checked(game, line)
        if time.monotonic() > deadline:
            break
    return None


def why_unwinnable(game: Game) -> str | None:
    """A proof that needs no beam search, if there is one."""
    if calls.is_short_of_cards(state_of(game)):
        return "too few cards are left on the table to fill the columns for the next deal"
    return "no series of moves turns a card, completes a run or allows a deal" if game.is_stuck() else None


@functools.cache
def _compile() -> None:
    _BeamSearch(state_of(Game(1, 0)), 4, Costs(), np.inf, by_tops=False).run(0)


def _costs(attempt: int) -> Costs:
    """A beam that fails has usually crowded into one dead end, which other costs and cheaper moves avoid."""
    factors = np.random.default_rng(attempt).uniform(0.7, 1.4, len(Costs._fields)) if attempt else 1
    costs = Costs(move=max(Costs().move - attempt, _MIN_MOVE_COST))
    return Costs(*np.rint(np.array(costs) * factors).astype(int).tolist())


def _checked(game: Game, line: list[AnyMove]) -> list[AnyMove]:
    trial = game.copy()
    for move in line:
        trial.play(move)
    if not trial.won:
        raise RuntimeError("the solver's line does not win; please report this position")
    return line


class _BeamSearch:
    """Between two deals, keep the best positions after 1, 2, 3... moves, and collect the best that a deal leads to.

    Positions with the same face-down cards get only a share of the places, so that one dead end cannot fill the beam
    with its rearrangements. Some places are kept for positions with few empty columns, which are near to a deal.
    A tangled endgame needs many moves that turn no card; `by_tops` spreads the beam over those by finer buckets.
    """

    def __init__(self, start: StateBytes, width: int, costs: Costs, deadline: float, *, by_tops: bool) -> None:
        self._start, self._width, self._costs, self._deadline = start, width, costs, deadline
        self._by_tops = by_tops
        self._children = np.empty(width * _CHILDREN_EACH + MAX_MOVES, BEAM_NODE)
        self._scratch = np.empty(max(MAX_MOVES, beam.MAX_DEPTH), np.int16)
        self._parents, self._moves = array("i"), array("h")  # the tree of all the positions kept

    def run(self, deals_left: int) -> list[AnyMove] | None:
        nodes = np.zeros(1, BEAM_NODE)
        for left in range(deals_left, -1, -1):
            nodes = self._through_deal(nodes, left)
            if _is_won(nodes):
                node, line = self._grow(nodes[:1]), []
                while node:
                    line.append(MOVES[self._moves[node]])
                    node = self._parents[node]
                return line[::-1]
        return None

    def _through_deal(self, nodes: BeamNodes, deals_left: int) -> BeamNodes:
        """From these nodes, the best ones just after the next deal, best first; or a win."""
        dealt = unfilled = nodes[:0]
        lowest, idle = np.inf, 0
        for level, deals in self._levels(nodes, _SHARES[deals_left > 0], filling=False):
            if _is_won(level):
                return level
            dealt = self._merge(dealt, deals)
            if deals_left:
                unfilled = self._merge(unfilled, level[level["bucket"] & EMPTIES_BITS > 1])
            cost = int(level["cost"][0]) - self._costs.move * int(level["depth"][0]) if len(level) else np.inf
            lowest, idle = min(lowest, cost), 0 if cost < lowest else idle + 1
            if idle > _PATIENCE[deals_left > 0]:
                break
        # Filling a column costs, so the beam alone never takes a position with many empty ones to the deal.
        for _, deals in self._levels(unfilled, (1 / 3,) * 3, filling=True):
            dealt = self._merge(dealt, deals)
        return dealt

    def _levels(
        self, nodes: BeamNodes, shares: Sequence[float], *, filling: bool
    ) -> Iterator[tuple[BeamNodes, BeamNodes]]:
        """The best nodes one move on from `nodes`, then two, and so on; and beside each level its deals."""
        first, transpositions = self._grow(nodes), _empty_set(self._width * _MAX_LEVELS)
        states, spare = np.empty((2, self._width, STATE.itemsize), np.uint8)
        tree = np.frombuffer(self._parents, np.int32), np.frombuffer(self._moves, np.int16)
        beam.rebuild(self._start, *tree, first, self._scratch, states[: len(nodes)])
        del tree  # The arrays cannot grow while they are viewed.
        for _ in range(_MAX_LEVELS):
            if not len(nodes) or time.monotonic() > self._deadline:
                return
            front, back = beam.expand(
                states[: len(nodes)], nodes, self._costs, self._by_tops, filling, self._scratch, self._children
            )
            nodes, deals = self._best(self._children[:front], shares, transpositions), self._children[back:]
            beam.advance(states, nodes, spare)
            nodes["parent"] += first
            deals["parent"] += first
            yield nodes, deals
            first, states, spare = self._grow(nodes), spare, states

    def _grow(self, nodes: BeamNodes) -> int:
        """Add nodes, whose parents are in the tree, and return the index of the first."""
        self._parents.frombytes(nodes["parent"].tobytes())
        self._moves.frombytes(nodes["move"].tobytes())
        return len(self._parents) - len(nodes)

    def _merge(self, kept: BeamNodes, new: BeamNodes) -> BeamNodes:
        return self._best(np.concatenate([kept, new]), (1, 1, 1), _empty_set(3 * self._width))[: self._width]

    def _best(self, nodes: BeamNodes, shares: Sequence[float], transpositions: Hashes) -> BeamNodes:
        order, quotas = np.argsort(nodes["cost"], kind="stable"), (np.array(shares) * self._width).astype(np.int64)
        visits, max_visits = np.zeros(beam.BUCKETS, np.int16), int(_BUCKET_SHARES[self._by_tops] * self._width) + 1
        return nodes.take(order[: beam.select(nodes, order, transpositions, quotas, visits, max_visits)])


def _is_won(nodes: BeamNodes) -> bool:
    return len(nodes) > 0 and nodes["cost"][0] == WINNING_COST


def _empty_set(size: int) -> Hashes:
    return np.zeros(1 << (size * 3 // 2).bit_length(), np.uint64)
