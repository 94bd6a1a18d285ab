"""The classic advice, with a short look-ahead."""

from spider_agents.baselines.heuristic.search import best_line
from spider_gym import View
from spider_gym.game.moves import MOVES, AnyMove
from spider_gym.kernel import state_of


class HeuristicAgent:
    """Builds in suit, exposes hidden cards, keeps a column empty, and deals last.

    It plays whole lines of moves that end in a reveal, a run or a deal, so it cannot loop. It gives up when it finds
    no such line.
    """

    name = "heuristic"

    def __init__(self) -> None:
        self.reset(0)

    def reset(self, seed: int) -> None:
        self._line: list[int] = []  # the moves still to play, the next one last
        self._expected: View | None = None  # where the line goes on from

    def act(self, view: View) -> AnyMove | None:
        if not self._line or view != self._expected:
            self._line = best_line(state_of(view))[::-1]
        if not self._line:
            return None
        move = MOVES[self._line.pop()]
        self._expected = view.after(move) if self._line else None
        return move
