"""The planner: a search up to the next unknown card, valued by a network that learned by self-play."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spider_agents import tensors
from spider_agents.planning import lines
from spider_agents.planning.compound import LONGEST_STEP
from spider_agents.planning.search import TERMS, Room
from spider_agents.planning.value import WEIGHTS, Floats
from spider_agents.tensors import Tensors
from spider_gym import View, checks
from spider_gym.core import calls
from spider_gym.core.state import Memory
from spider_gym.formats.files import FilePath
from spider_gym.moves import MOVES, AnyMove

FORMAT = "spider-gym-planner"
VERSION = 1
BUDGETS = {"fast": 1_000, "default": 10_000, "strong": 200_000}
MOST_POSITIONS = 4_000_000  # about 900 MB
MOVE_COST, DEAL_COST = 0.005, 0.1  # in worth, of which a card revealed or a link in suit is about 0.03
_LEAST_ROOM = 20_000  # positions to look at before giving up
# For 1, 2 and 4 suits: the slope and the intercept that turn the network's logit, learned at self-play's small budget,
# into that of a chance to win in real play.
UNCALIBRATED = np.array([[1, 0]] * 3, np.float32)
_SHAPES = {name: WEIGHTS[name].shape for name in WEIGHTS.names or ()}


class Advice(NamedTuple):
    moves: list[AnyMove]  # up to the next reveal, run or deal; none if the planner finds no way to one
    chance: float  # its estimate of its own chance to win


def search_terms(
    budget: int, move_cost: float = MOVE_COST, deal_cost: float = DEAL_COST, compound: bool = True
) -> Memory:
    return np.array([(budget, move_cost, deal_cost, compound)], TERMS).view(np.uint8)


def named(flat: Floats, prefix: str = "") -> Tensors:
    """Flat weights as tensors, which share their memory."""
    return {prefix + name: flat.view(WEIGHTS)[0][name] for name in _SHAPES}


def flattened(stored: Tensors, prefix: str = "") -> Floats:
    return np.concatenate([array.ravel() for array in tensors.select(stored, _SHAPES, prefix).values()])


def read(path: Path) -> tuple[Floats, Tensors, dict[str, Any]]:
    """A planner file's flat weights, all of its tensors, and its document."""
    try:
        stored, document = tensors.load(path, FORMAT, VERSION)
        return flattened(stored), stored, document
    except ValueError as error:
        raise ValueError(f"cannot load the planner's weights {path}: {error}") from None


class Planner:
    """It sees only Views and uses no randomness. One instance serves one thread at a time."""

    name = "planner"
    patience = None  # Each of its lines ends in a reveal, a run or a deal, so it cannot loop.

    def __init__(self, weights: Floats, terms: Memory, calibration: Floats = UNCALIBRATED) -> None:
        self._weights, self._terms, self._calibration = weights, terms, calibration
        self._room: Room | None = None  # made on first use, so that a Planner is small to send to a worker
        self.reset(0)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_room": None}

    def reset(self, seed: int) -> None:
        self._line: list[int] = []  # the moves still to play, the next one last
        self._expected = b""  # the table that the line goes on from
        self.annotation: dict[str, float] | None = None  # for the position of the latest `act`

    def _plan(self, view: View) -> tuple[list[int], float]:
        if not isinstance(view, View):
            raise ValueError(f"the planner takes only a View, as from game.view(), not {checks.show(view)}")
        if self._room is None:
            self._room = Room.of(int(self._terms.view(TERMS)["budget"][0]), _LEAST_ROOM)
        moves = np.empty(len(self._room.line) * LONGEST_STEP, np.int32)
        length, logit = lines.plan(view._memory, self._weights, self._terms, self._room, moves)
        slope, intercept = self._calibration[view.suits // 2].tolist()
        if math.isfinite(logit):
            logit = slope * logit + intercept
        return moves[:length].tolist(), (1 + math.tanh(logit / 2)) / 2

    def advise(self, view: View) -> Advice:
        """The next moves, and the chance to win, from the visible cards alone. Earlier calls make no difference."""
        moves, chance = self._plan(view)
        return Advice([MOVES[move] for move in moves], chance)

    def act(self, view: View) -> AnyMove | None:
        self.annotation = None
        if not self._line or view._memory.tobytes() != self._expected:
            moves, chance = self._plan(view)
            self._line, self.annotation = moves[::-1], {"value": round(chance, 3)}
        if not self._line:
            return None
        move = self._line.pop()
        if self._line:
            table = view._memory.copy()
            calls.play(table, move)
            calls.conceal(table)
            self._expected = table.tobytes()
        return MOVES[move]


def load(path: FilePath | None = None, *, budget: int | str = "default") -> Planner:
    """The planner, with the bundled weights or those of a file or run folder.

    `budget` is how many positions it values for each line of moves, or "fast", "default" or "strong".
    """
    if not (isinstance(budget, str) and budget in BUDGETS) and not (
        checks.is_whole(budget) and 1 <= int(budget) <= MOST_POSITIONS
    ):
        raise ValueError(
            f"budget must be {', '.join(BUDGETS)}, or a number of positions from 1 to {MOST_POSITIONS:,},"
            f" not {checks.show(budget)}"
        )
    weights, stored, _ = read(tensors.locate(path, "planner.safetensors"))
    calibration = tensors.select({"calibration": UNCALIBRATED} | stored, {"calibration": UNCALIBRATED.shape})
    planner = Planner(
        weights, search_terms(BUDGETS[budget] if isinstance(budget, str) else budget), calibration["calibration"]
    )
    planner.name = "planner" if path is None else str(path)
    return planner
