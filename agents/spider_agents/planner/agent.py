"""The planner as an agent, an adviser and a teacher."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spider_agents import tensors
from spider_agents.planner import checkpoints
from spider_agents.planner.checkpoints import UNCALIBRATED, calibrated, calibration_at
from spider_agents.planner.decision import MAX_THREADS, decide, decide_on_threads, extra_workspaces
from spider_agents.planner.labels import ACTION_COUNT, write_labels
from spider_agents.planner.nnue.network import FlatWeights, NetworkBytes, quantize
from spider_agents.planner.pv import MAX_PLAIN_MOVES
from spider_agents.planner.workspace import (
    BUDGETS,
    MAX_BUDGET,
    ParamsBytes,
    Workspace,
    search_params,
    tree_capacity,
    whole_budget,
)
from spider_gym import View, Views, checks
from spider_gym.checks import UsageError
from spider_gym.core import calls
from spider_gym.formats.files import FilePath
from spider_gym.game import state_of, states_of
from spider_gym.moves import MOVES, AnyMove

_POSITIONS_A_CALL = 500_000  # in `label`: Ctrl-C has to wait until a native call returns


class Advice(NamedTuple):
    """What `Planner.advise` returns."""

    moves: list[AnyMove]
    """The moves up to the next reveal, run or deal. It is empty if the planner finds no way to one."""
    chance: float
    """The planner's estimate of its own win probability, from 0 to 1."""


class _Engine(NamedTuple):
    """What the native calls work with. It is made on first use, so that a Planner is small to send to a worker."""

    network: NetworkBytes
    workspace: Workspace
    moves: NDArray[np.int32]
    extra_workspaces: tuple[Workspace, ...]  # one for each thread but the caller's


class Planner:
    """The planner, as `load` or `spider_agents.make("planner")` gives it.

    It sees only Views, and the same view always gets the same advice. One instance serves one caller at a time.
    """

    name = "planner"
    patience = None  # Each of its lines ends in a reveal, a run or a deal, so it cannot loop.

    def __init__(
        self,
        weights: FlatWeights,
        params: ParamsBytes,
        calibration: NDArray[np.float32] = UNCALIBRATED,
        *,
        threads: int = 1,
    ) -> None:
        self._threads = checks.integer("threads", threads, 1, MAX_THREADS)
        self._weights, self._params, self._calibration = weights, params, calibration
        self._ready: _Engine | None = None
        self.reset(0)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ready": None}

    def reset(self, seed: int) -> None:
        """Forget the line in hand. The planner uses no randomness, so the seed makes no difference."""
        self._line: list[int] = []  # the moves still to play, the next one last
        self._expected = b""  # the state that the line goes on from
        self.annotation: dict[str, float] | None = None  # for the position of the latest `act`

    def _engine(self) -> _Engine:
        if self._ready is None:
            workspace = Workspace.of(self._params, tree_capacity(self._params))
            extra = extra_workspaces(self._params, self._threads)
            self._ready = _Engine(quantize(self._weights), workspace, np.empty(MAX_PLAIN_MOVES, np.int32), extra)
        return self._ready

    def _calibrated(self, probability: float, suits: int) -> float:
        return calibrated(probability, *self._calibration[suits // 2].tolist())

    def _plan(self, view: View) -> tuple[list[int], float]:
        network, workspace, moves, extra = self._engine()
        arguments = state_of(view), network, self._params, workspace, moves
        length, probability = decide_on_threads(*arguments, extra) if extra else decide(*arguments)
        return moves[:length].tolist(), self._calibrated(probability, view.suits)

    def advise(self, view: View) -> Advice:
        """The next moves, and the win probability, from the visible cards alone. Earlier calls make no difference."""
        moves, probability = self._plan(_checked_view(view))
        return Advice([MOVES[move] for move in moves], probability)

    def act(self, view: View) -> AnyMove | None:
        """The next move of its line, or None to give up. It searches again when the line ends or was not followed."""
        state, self.annotation = state_of(_checked_view(view)), None
        if not self._line or state.tobytes() != self._expected:
            moves, probability = self._plan(view)
            self._line, self.annotation = moves[::-1], {"value": probability}
        if not self._line:
            return None
        move = self._line.pop()
        if self._line:
            calls.play(state, move)
            calls.conceal(state)
            self._expected = state.tobytes()
        return MOVES[move]

    def label(self, views: Views, masks: ArrayLike | None = None) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
        """The good actions in a batch of positions, as labels for a student.

        Args:
            views: B positions.
            masks: Bool `[B, 211]`: the compact actions that the student may take. By default, the legal ones.

        Returns:
            The good actions, as bool `[B, 211]`, and the win probabilities, as float `[B]`. Every row with a legal
                action in its mask gets at least one good action inside that mask.
        """
        allowed = _allowed_actions(views, masks)
        network, workspace, moves, _ = self._engine()
        good, raw = np.zeros_like(allowed), np.empty(len(views))
        batch = _POSITIONS_A_CALL // max(whole_budget(self._params), 100) + 1
        for start in range(0, len(views), batch):
            rows = slice(start, start + batch)
            states = states_of(views[rows])
            write_labels(states, allowed[rows], network, self._params, workspace, moves, good[rows], raw[rows])
        return good, np.fromiter(map(self._calibrated, raw.tolist(), views.suits.tolist()), np.float64, len(views))


def _checked_view(view: View) -> View:
    if not isinstance(view, View):
        raise UsageError(f"the planner takes only a View, as from game.view(), not {checks.show(view)}")
    return view


def _allowed_actions(views: Views, masks: ArrayLike | None) -> NDArray[np.bool_]:
    if not isinstance(views, Views):
        raise UsageError(
            f"label takes Views, as from envs.unwrapped.views() or Views.of([view, ...]), not {checks.show(views)}"
        )
    allowed = views.action_masks()
    if masks is not None:
        given = np.asarray(masks)
        if given.shape != allowed.shape or given.dtype.kind not in "biuf" or ((given != 0) & (given != 1)).any():
            too_wide = given.ndim == 2 and given.shape[1] > ACTION_COUNT
            raise UsageError(
                f"masks must be {list(allowed.shape)} bools, or zeros and ones: the compact actions of each view. These"
                f" are {given.dtype} {list(given.shape)}" + f"; give masks[:, :{ACTION_COUNT}]" * too_wide
            )
        allowed &= given != 0
    return allowed


def load(path: FilePath | None = None, *, budget: int | str = "default", threads: int = 1) -> Planner:
    """The planner, with the bundled weights or those of a file or run folder.

    Args:
        path: A file of weights or a run folder of `train planner`. By default, the bundled weights.
        budget: About how many positions to evaluate for a decision in mid-game, up to 4,000,000; or `"fast"` (2,500),
            `"default"` (35,000) or `"strong"` (800,000).
        threads: Up to 8 threads that share each decision's chance samples. The advice is the same for any number.
    """
    if not (isinstance(budget, str) and budget in BUDGETS) and not (
        checks.is_integer(budget) and 1 <= int(budget) <= MAX_BUDGET
    ):
        raise UsageError(
            f"budget must be {', '.join(BUDGETS)}, or a number of positions from 1 to {MAX_BUDGET:,},"
            f" not {checks.show(budget)}"
        )
    weights, stored, _ = checkpoints.read(tensors.locate(path, "planner.safetensors"))
    positions = BUDGETS[budget] if isinstance(budget, str) else budget
    planner = Planner(weights, search_params(positions), calibration_at(stored, positions), threads=threads)
    planner.name = "planner" if path is None else str(path)
    return planner
