"""What the built-in rewards measure in a state. A step earns the change in one of these potentials."""

from spider_gym.core._numba.jit import float64, int64, kernel, uint64
from spider_gym.core.rules import won
from spider_gym.core.state import COLUMNS, PACK, RUN, State

_FACE_DOWN_AT_START = 44


@kernel
def score(state: State) -> float:
    return float64(state.score)


@kernel
def win(state: State) -> float:
    return 1.0 if won(state) else 0.0


@kernel
def shaped(state: State) -> float:
    """A win, plus progress that rises by exactly 1 from a fresh deal to a win."""
    progress = RUN * int64(state.completed)  # a lifted run: its twelve links, and one for the lift
    for column in range(COLUMNS):
        cards, hidden = state.cards[column], int64(state.hidden[column])
        progress -= hidden
        for index in range(hidden + 1, int64(state.height[column])):
            progress += cards[uint64(index - 1)] == cards[uint64(index)] + 1
    return win(state) + progress / (PACK + _FACE_DOWN_AT_START)
