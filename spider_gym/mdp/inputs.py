"""Checks of the seeds that a batch is given, and what it says of masked actions."""

import warnings
from typing import Any, TypeAlias

from spider_gym import checks
from spider_gym.core.state import StateBytes
from spider_gym.game.actions import action_to_move
from spider_gym.game.errors import refuse_move
from spider_gym.game.moves import UNDO, IllegalMove
from spider_gym.mdp.options import Options

Seeds: TypeAlias = list[int | None]  # for each row; None leaves its generator as it is
_ENOUGH_ACTIONS = 200  # Gymnasium's and Stable-Baselines3's checkers send fewer, and ignore the mask.


def check_seeds(seed: Any, size: int) -> Seeds | None:
    if seed is None:
        return None
    if not checks.is_list(seed):
        first = checks.integer("a seed", seed, 0)
        return list(range(first, first + size))
    if len(seed) != size:
        raise ValueError(f"a list of seeds must have one for each of the {size} games, not {len(seed)}")
    return [None if item is None else checks.integer("a seed", item, 0) for item in seed]


def why_masked(state: StateBytes, action: int, options: Options) -> IllegalMove:
    try:
        move = action_to_move(state, action, options.move_actions, options.undo)
    except IllegalMove as refusal:
        return refusal
    if move == UNDO:
        return refuse_move(state, move)
    return IllegalMove(f"action {action} is masked: {move} repeats a position, and avoid_repeats is on")


def warn_if_mostly_masked(actions: int, masked: int) -> bool:
    """Whether it warned."""
    if actions < _ENOUGH_ACTIONS or 2 * masked <= actions:
        return False
    # The text holds no count, so that Python shows it once for many environments.
    warnings.warn(
        "most of the actions sent to this Spider environment were masked ones, which change nothing. Choose among"
        ' those that info["action_mask"] marks: in Stable-Baselines3 use sb3_contrib.MaskablePPO, since DQN, PPO and'
        " A2C ignore masks; for other libraries see spider_gym.wrappers.DictObservation",
        stacklevel=1,
    )
    return True
