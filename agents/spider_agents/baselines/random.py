"""The floor that every other agent stands on."""

import numpy as np

from spider_gym import View
from spider_gym.game.moves import AnyMove


class RandomAgent:
    """Draws uniformly from the environment's legal compact actions."""

    name = "random"

    def __init__(self) -> None:
        self._rng = np.random.default_rng()

    def reset(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def act(self, view: View) -> AnyMove | None:
        (actions,) = view.action_mask().nonzero()
        return view.to_move(actions[self._rng.integers(len(actions))]) if len(actions) else None
