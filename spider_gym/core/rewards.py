"""Each reward is the change in what a position is worth, so no cycle of moves can earn anything."""

from collections.abc import Callable

from spider_gym.core.jit import float64, int64, kernel, uint64
from spider_gym.core.rules import won
from spider_gym.core.state import COLUMNS, PACK, RUN, Table

_FACE_DOWN_AT_START = 44


@kernel
def score(table: Table) -> float:
    return float64(table.score)


@kernel
def win(table: Table) -> float:
    return 1.0 if won(table) else 0.0


@kernel
def shaped(table: Table) -> float:
    """A win, plus progress that rises by exactly 1 from a fresh deal to a win."""
    progress = RUN * int64(table.completed)  # a lifted run: its twelve links, and one for the lift
    for column in range(COLUMNS):
        cards, hidden = table.cards[column], int64(table.hidden[column])
        progress -= hidden
        for index in range(hidden + 1, int64(table.height[column])):
            progress += cards[uint64(index - 1)] == cards[uint64(index)] + 1
    return win(table) + progress / (PACK + _FACE_DOWN_AT_START)


REWARDS: dict[str, Callable[[Table], float]] = {"score": score, "win": win, "shaped": shaped}
