"""A function from observations to actions, as an agent."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spider_agents.agent import name_of
from spider_agents.policy.viewer import Viewer
from spider_gym import UNDO, IllegalMove, View, checks
from spider_gym.game.moves import AnyMove
from spider_gym.mdp.options import Options

Masks: TypeAlias = NDArray[np.bool_]  # [B, A]
GameIndices: TypeAlias = NDArray[np.int64]  # [B]: which game each row is
Policy: TypeAlias = Callable[..., ArrayLike]  # of observations and masks, and perhaps games


class PolicyAgent:
    """What `from_policy` returns. `evaluate` calls `choose` on batches; `act` serves one View at a time."""

    def __init__(self, policy: Policy, env_options: dict[str, Any]) -> None:
        if not callable(policy):
            raise ValueError(f"from_policy needs a function of (observations, masks), not {checks.show(policy)}")
        self._policy, self._env_options, self._options = policy, env_options, Options.of(env_options)
        self.name = name_of(policy)
        self.patience = self._options.patience
        self._takes_games, self._viewer = _takes_games(policy), Viewer(self._options)
        self._resets = 0  # `act` numbers its games by this

    @property
    def env_options(self) -> dict[str, Any]:
        """The options of the environment that the policy plays in."""
        return dict(self._env_options)

    def reset(self, seed: int) -> None:
        self._viewer, self._resets = Viewer(self._options), self._resets + 1
        if hasattr(self._policy, "reset"):
            self._policy.reset(seed)

    def choose(self, observations: Any, masks: Masks, games: GameIndices | None = None) -> NDArray[np.integer]:
        """The policy's actions, [B], checked to be in the action space. They may still be masked."""
        rows, count = masks.shape
        told = {"games": np.arange(rows) if games is None else games} if self._takes_games else {}
        answer = self._policy(observations, masks, **told)
        if isinstance(answer, tuple) and not all(map(checks.is_integer, answer)):
            raise ValueError(f"{self.name} must return one whole number a game, not a tuple: from predict(), take [0]")
        actions = np.asarray(answer)
        if actions.shape != (rows,) or actions.dtype.kind not in "iu":
            found = f"{actions.dtype} of shape {actions.shape}" if actions.ndim else checks.show(answer)
            raise ValueError(f"{self.name} must return one whole number a game, of shape ({rows},), not {found}")
        if actions.min() < 0 or actions.max() >= count:
            wrong = actions[(actions < 0) | (actions >= count)][0]
            raise ValueError(
                f"{self.name} chose action {wrong}, and the actions run from 0 to {count - 1:,}:"
                " give from_policy the options of the environment that the policy was trained in"
            )
        return actions

    def act(self, view: View) -> AnyMove | None:
        if self._options.open_cards:
            raise ValueError(
                f"{self.name} sees every card (open_cards=True), and a View does not hold them:"
                " use spider_agents.evaluate, or step an environment"
            )
        viewer, game = self._viewer, np.array([max(self._resets - 1, 0)])
        legal = viewer.mask(view)
        if not legal.any():
            return None
        action = int(self.choose(viewer.observations(view), legal[None].copy(), game)[0])
        move = viewer.to_move(view, action)
        if not legal[action]:
            reason = "there is no move to undo" if move == UNDO else f"{move} repeats a position"
            raise IllegalMove(f"action {action} is masked: {reason}")
        viewer.played(move)
        return move


def _takes_games(policy: Policy) -> bool:
    try:
        return "games" in inspect.signature(policy).parameters
    except ValueError:  # a compiled function with no signature
        return False


def from_policy(fn: Policy, /, **env_options: Any) -> PolicyAgent:
    """An agent from `fn(observations[B, D], masks[B, A]) -> actions[B]`, which `evaluate` runs in batches.

    `env_options` are those of the environment that `fn` was trained in. The masks are bool. If `fn` has a
    `reset(seed)` method, it is called before each batch, so that a sampling policy can be reproduced.

    Finished games leave the batch, so a row is not always the same game. A policy with memory takes a third parameter,
    named `games`, which says which game each row is: its index in the evaluation's deals, [B].
    """
    return PolicyAgent(fn, env_options)
