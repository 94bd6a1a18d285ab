"""The classic advice, with a short look-ahead."""

import numpy as np

from spider_agents.compiled.advice import Weights
from spider_agents.compiled.lookahead import LONGEST_LINE, NODE, look_ahead
from spider_gym import View
from spider_gym.core import calls
from spider_gym.core.actions import MOST_MOVES
from spider_gym.core.state import Memory
from spider_gym.moves import MOVES, AnyMove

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
        table = view._memory.copy()
        if not self._line or view != self._expected:
            self._line = self._plan(table)[::-1]
        if not self._line:
            return None
        move = self._line.pop()
        if self._line:
            calls.play(table, move)
            self._expected = View._of(table, view.scoring)
        return MOVES[move]

    def _plan(self, table: Memory) -> list[int]:
        nodes, priorities = np.empty(_ROOM, NODE), np.empty(_ROOM)
        known = np.zeros(2 << _ROOM.bit_length(), np.uint64)
        moves, line = np.empty(MOST_MOVES, np.int16), np.empty(LONGEST_LINE + 1, np.int64)
        length = look_ahead(table, self._points, _BUDGET, nodes, priorities, known, moves, line)
        planned: list[int] = line[:length].tolist()
        return planned
