"""The planner's files of weights, and the calibration that they hold.

The network learns its win probability at self-play's small budget. The calibration turns that into the probability at
another budget, by Platt scaling: a slope and an intercept for the logit, for each of 1, 2 and 4 suits. Both are linear
in `saturation(budget)`.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_agents import tensors
from spider_agents.planner.nnue.network import FLOAT_NETWORK, FLOAT_SHAPES, FlatWeights
from spider_agents.tensors import Tensors
from spider_gym.checks import UsageError

FORMAT = "spider-gym-planner"
VERSION = 1
UNCALIBRATED = np.array([[1, 0]] * 3, np.float32)
_MIN_BUDGET, _REFERENCE_BUDGET = 100, 3000


def named(flat: FlatWeights, prefix: str = "") -> Tensors:
    """Flat weights as tensors, which share their memory."""
    return {prefix + name: flat.view(FLOAT_NETWORK)[0][name] for name in FLOAT_SHAPES}


def flattened(stored: Tensors, prefix: str = "") -> FlatWeights:
    """The inverse of `named`."""
    return np.concatenate([array.ravel() for array in tensors.select(stored, FLOAT_SHAPES, prefix).values()])


def read(path: Path) -> tuple[FlatWeights, Tensors, dict[str, Any]]:
    """A planner file's flat weights, all of its tensors, and its metadata."""
    try:
        stored, metadata = tensors.load(path, FORMAT, VERSION)
        return flattened(stored), stored, metadata
    except ValueError as error:
        raise UsageError(f"cannot load the planner's weights {path}: {error}") from None


def saturation(budget: int) -> float:
    """0 at the reference budget and 1 with no limit. Eight times the search gains half of what is left to gain."""
    return 1 - math.cbrt(_REFERENCE_BUDGET / max(budget, _MIN_BUDGET))


def calibration_at(stored: Tensors, budget: int) -> NDArray[np.float32]:
    """The slope and intercept of each suit count, [3, 2]. A file may lack either of its two calibration tensors."""
    defaults = {"calibration": UNCALIBRATED, "calibration_gain": np.zeros_like(UNCALIBRATED)}
    at_reference, gain = tensors.select(defaults | stored, dict.fromkeys(defaults, UNCALIBRATED.shape)).values()
    return at_reference + gain * np.float32(saturation(budget))


def calibrated(probability: float, slope: float, intercept: float) -> float:
    if not 0 < probability < 1:
        return probability
    return (1 + math.tanh((slope * math.log(probability / (1 - probability)) + intercept) / 2)) / 2
