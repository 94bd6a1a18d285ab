"""A function from observations to actions, as an agent."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spider_agents.agent import name_of
from spider_gym import UNDO, IllegalMove, View, checks
from spider_gym.game.moves import AnyMove
from spider_gym.kernel import calls
from spider_gym.mdp.options import Options

Policy: TypeAlias = Callable[[NDArray[Any], NDArray[np.bool_]], ArrayLike]


class PolicyAgent:
    """What `from_policy` returns. `evaluate` calls `choose` on batches; `act` serves one View at a time."""

    def __init__(self, policy: Policy, env_options: dict[str, Any]) -> None:
        if not callable(policy):
            raise ValueError(f"from_policy needs a function of (observations, masks), not {checks.show(policy)}")
        self._policy, self._env_options, self._options = policy, env_options, Options.of(env_options)
        self.name = name_of(policy)
        self.patience = self._options.patience
        self._forget()

    @property
    def env_options(self) -> dict[str, Any]:
        """The options of the environment that the policy plays in."""
        return dict(self._env_options)

    def _forget(self) -> None:
        self._stage: tuple[int, int, int] | None = None  # changes with each reveal, run or deal
        self._seen = np.empty(0, np.uint64)  # hashes of this stage's positions
        self._undoable = 0

    def reset(self, seed: int) -> None:
        self._forget()
        if hasattr(self._policy, "reset"):
            self._policy.reset(seed)

    def choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> NDArray[np.integer]:
        """The policy's actions, [B], checked to be in the action space. They may still be masked."""
        (rows, count), answer = masks.shape, self._policy(observations, masks)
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
        options = self._options
        if options.open_cards:
            raise ValueError(
                f"{self.name} sees every card (open_cards=True), and a View does not hold them:"
                " use spider_agents.evaluate, or step an environment"
            )
        mask = view.action_mask(options.actions)
        if options.avoid_repeats:
            self._mask_repeats(view, mask)
        legal = np.append(mask, self._undoable > 0 and not view.won) != 0 if options.undo else mask != 0
        if not legal.any():
            return None
        action = int(self.choose(view.observe(options.observation)[None], legal[None].copy())[0])
        move = UNDO if action == options.move_actions else view.to_move(action, options.actions)
        if not legal[action]:
            reason = "there is no move to undo" if move == UNDO else f"{move} repeats a position"
            raise IllegalMove(f"action {action} is masked: {reason}")
        self._undoable += -1 if move == UNDO else 1
        return move

    def _mask_repeats(self, view: View, mask: NDArray[np.int8]) -> None:
        stage = view.deals_left, view.completed, sum(view.hidden)
        earlier = self._seen if stage == self._stage else self._seen[:0]
        self._stage, self._seen = stage, np.append(earlier, np.uint64(0))
        calls.mask_repeats(view._state.copy(), self._seen, mask)


def from_policy(fn: Policy, /, **env_options: Any) -> PolicyAgent:
    """An agent from `fn(observations[B, D], masks[B, A]) -> actions[B]`, which `evaluate` runs in batches.

    `env_options` are those of the environment that `fn` was trained in. The masks are bool. If `fn` has a
    `reset(seed)` method, it is called before each batch, so that a sampling policy can be reproduced.
    """
    return PolicyAgent(fn, env_options)
