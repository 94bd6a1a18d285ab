"""The classic advice, with a short look-ahead."""

import numpy as np

from spider_agents.baselines.heuristic.evaluation import Weights
from spider_agents.baselines.heuristic.search import MAX_LINE_LENGTH, NODE, look_ahead
from spider_gym import View
from spider_gym.game.moves import MOVES, AnyMove
from spider_gym.kernel import MAX_MOVES, StateBytes, calls

_BUDGET = 1000  # positions looked at for one line
_ROOM = 4000  # and before giving up


class HeuristicAgent:
    """Builds in suit, exposes hidden cards, keeps a column empty as workspace, and deals last.

    It plays whole lines of moves that end in a reveal, a run or a deal, so it cannot loop. It gives up when it finds
    no such line.
    """

    name = "heuristic"

    def __init__(self) -> None:
        self._points = np.array(Weights(), np.float64)
        self.reset(0)

    def reset(self, seed: int) -> None:
        self._line: list[int] = []  # the moves still to play, the next one last
        self._expected: View | None = None  # where the line goes on from

    def act(self, view: View) -> AnyMove | None:
        state = view._state.copy()
        if not self._line or view != self._expected:
            self._line = self._plan(state)[::-1]
        if not self._line:
            return None
        move = self._line.pop()
        if self._line:
            calls.play(state, move)
            self._expected = View._of(state, view.scoring)
        return MOVES[move]

    def _plan(self, state: StateBytes) -> list[int]:
        nodes, priorities = np.empty(_ROOM, NODE), np.empty(_ROOM)
        transpositions = np.zeros(2 << _ROOM.bit_length(), np.uint64)
        moves, line = np.empty(MAX_MOVES, np.int16), np.empty(MAX_LINE_LENGTH + 1, np.int64)
        length = look_ahead(state, self._points, _BUDGET, nodes, priorities, transpositions, moves, line)
        planned: list[int] = line[:length].tolist()
        return planned
