"""The planner: a search up to the next unknown card, valued by a network that learned by self-play."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spider_agents import tensors
from spider_agents.planner import pv
from spider_agents.planner.halving import MAX_RIVALS
from spider_agents.planner.movegen import MAX_STEP_LENGTH
from spider_agents.planner.nnue.network import WEIGHTS, Floats, rounded
from spider_agents.planner.workspace import MAX_LINE_LENGTH, TERMS, Room
from spider_agents.tensors import Tensors
from spider_gym import View, checks
from spider_gym.formats.files import FilePath
from spider_gym.game.moves import MOVES, AnyMove
from spider_gym.kernel import StateBytes, calls

FORMAT = "spider-gym-planner"
VERSION = 1
BUDGETS = {"fast": 2_000, "default": 35_000, "strong": 300_000}
MAX_POSITIONS = 4_000_000
CHANCE_SHARE = 0.5
_USUAL_TERMS = {"move_cost": 0.002, "haste": 0.004, "deal_cost": 0.1, "chance_share": CHANCE_SHARE, "compound": True}
_GLANCES_A_RIVAL, _LEAST_GLANCE = 26, 100  # two passes through the ranks, on average
_LAST_HOPE, _LAST_HOPE_BUDGETS = 20_000, 8  # positions, and budgets more, to look at before giving up
# For 1, 2 and 4 suits: the slope and the intercept that turn the network's logit, learned at self-play's small budget,
# into that of a chance to win in real play.
UNCALIBRATED = np.array([[1, 0]] * 3, np.float32)
_SHAPES = {name: WEIGHTS[name].shape for name in WEIGHTS.names or ()}


class Advice(NamedTuple):
    moves: list[AnyMove]  # up to the next reveal, run or deal; none if the planner finds no way to one
    chance: float  # its estimate of its own chance to win


def search_terms(budget: int, **changes: float) -> StateBytes:
    """How a budget is spent. Past some thousands of positions, a search gains less than looking ahead does."""
    first = min(budget, 4000 + budget // 16)
    rivals = min(max(round(((budget - first) / 800) ** (1 / 3)), 2), MAX_RIVALS)
    glance = (budget - first) // (_GLANCES_A_RIVAL * (rivals - 1))
    if glance < _LEAST_GLANCE or changes.get("rivals") == 1:
        first, rivals, glance = budget, 1, 0
    terms = _USUAL_TERMS | {"budget": first, "rivals": rivals, "glance": glance} | changes
    return np.array([tuple(terms[name] for name in TERMS.names or ())], TERMS).view(np.uint8)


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

    def __init__(self, weights: Floats, terms: StateBytes, calibration: Floats = UNCALIBRATED) -> None:
        self._weights, self._terms, self._calibration = weights, terms, calibration
        # The weights as they play, and the room: made on first use, so that a Planner is small to send to a worker.
        self._ready: tuple[StateBytes, Room] | None = None
        self.reset(0)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ready": None}

    def reset(self, seed: int) -> None:
        self._line: list[int] = []  # the moves still to play, the next one last
        self._expected = b""  # the table that the line goes on from
        self.annotation: dict[str, float] | None = None  # for the position of the latest `act`

    def _plan(self, view: View) -> tuple[list[int], float]:
        if not isinstance(view, View):
            raise ValueError(f"the planner takes only a View, as from game.view(), not {checks.show(view)}")
        if self._ready is None:
            least = _LAST_HOPE + _LAST_HOPE_BUDGETS * int(self._terms.view(TERMS)["budget"][0])
            self._ready = rounded(self._weights), Room.of(self._terms, least)
        (weights, room), moves = self._ready, np.empty(MAX_LINE_LENGTH * MAX_STEP_LENGTH, np.int32)
        length, chance = pv.plan(view._state, weights, self._terms, room, moves)
        slope, intercept = self._calibration[view.suits // 2].tolist()
        if 0 < chance < 1:
            chance = (1 + math.tanh((slope * math.log(chance / (1 - chance)) + intercept) / 2)) / 2
        return moves[:length].tolist(), chance

    def advise(self, view: View) -> Advice:
        """The next moves, and the chance to win, from the visible cards alone. Earlier calls make no difference."""
        moves, chance = self._plan(view)
        return Advice([MOVES[move] for move in moves], chance)

    def act(self, view: View) -> AnyMove | None:
        self.annotation = None
        if not self._line or view._state.tobytes() != self._expected:
            moves, chance = self._plan(view)
            self._line, self.annotation = moves[::-1], {"value": round(chance, 3)}
        if not self._line:
            return None
        move = self._line.pop()
        if self._line:
            state = view._state.copy()
            calls.play(state, move)
            calls.conceal(state)
            self._expected = state.tobytes()
        return MOVES[move]


def load(path: FilePath | None = None, *, budget: int | str = "default") -> Planner:
    """The planner, with the bundled weights or those of a file or run folder.

    `budget` is about how many positions it values for each line of moves, or "fast", "default" or "strong".
    """
    if not (isinstance(budget, str) and budget in BUDGETS) and not (
        checks.is_integer(budget) and 1 <= int(budget) <= MAX_POSITIONS
    ):
        raise ValueError(
            f"budget must be {', '.join(BUDGETS)}, or a number of positions from 1 to {MAX_POSITIONS:,},"
            f" not {checks.show(budget)}"
        )
    weights, stored, _ = read(tensors.locate(path, "planner.safetensors"))
    calibration = tensors.select({"calibration": UNCALIBRATED} | stored, {"calibration": UNCALIBRATED.shape})
    planner = Planner(
        weights, search_terms(BUDGETS[budget] if isinstance(budget, str) else budget), calibration["calibration"]
    )
    planner.name = "planner" if path is None else str(path)
    return planner
