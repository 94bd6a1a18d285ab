"""From the network's win probability, learned at self-play's small budget, to that of play at another budget.

This is Platt scaling: a slope and an intercept for the logit, for each of 1, 2 and 4 suits. Both are linear in the
budget's logarithm.
"""

import math

import numpy as np
from numpy.typing import NDArray

from spider_agents import tensors
from spider_agents.tensors import Tensors

UNCALIBRATED = np.array([[1, 0]] * 3, np.float32)
_MIN_BUDGET, _REFERENCE_BUDGET, _MAX_BUDGET = 100, 3000, 300_000  # Past the ends, the scaling is that of the end.


def log_budget(budget: int) -> float:
    return math.log(min(max(budget, _MIN_BUDGET), _MAX_BUDGET) / _REFERENCE_BUDGET)


def calibration_at(stored: Tensors, budget: int) -> NDArray[np.float32]:
    """[3, 2], from a file's tensors. It may lack either of the two."""
    defaults = {"calibration": UNCALIBRATED, "calibration_per_log_budget": np.zeros_like(UNCALIBRATED)}
    at_reference, change = tensors.select(defaults | stored, dict.fromkeys(defaults, UNCALIBRATED.shape)).values()
    return at_reference + change * np.float32(log_budget(budget))


def calibrated(probability: float, slope: float, intercept: float) -> float:
    if not 0 < probability < 1:
        return probability
    return (1 + math.tanh((slope * math.log(probability / (1 - probability)) + intercept) / 2)) / 2
