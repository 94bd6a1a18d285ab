"""The planner's files of weights."""

from pathlib import Path
from typing import Any

import numpy as np

from spider_agents import tensors
from spider_agents.planner.nnue.network import FLOAT_NETWORK, FLOAT_SHAPES, FlatWeights
from spider_agents.tensors import Tensors

FORMAT = "spider-gym-planner"
VERSION = 1


def named(flat: FlatWeights, prefix: str = "") -> Tensors:
    """Flat weights as tensors, which share their memory."""
    return {prefix + name: flat.view(FLOAT_NETWORK)[0][name] for name in FLOAT_SHAPES}


def flattened(stored: Tensors, prefix: str = "") -> FlatWeights:
    return np.concatenate([array.ravel() for array in tensors.select(stored, FLOAT_SHAPES, prefix).values()])


def read(path: Path) -> tuple[FlatWeights, Tensors, dict[str, Any]]:
    """A planner file's flat weights, all of its tensors, and its metadata."""
    try:
        stored, metadata = tensors.load(path, FORMAT, VERSION)
        return flattened(stored), stored, metadata
    except ValueError as error:
        raise ValueError(f"cannot load the planner's weights {path}: {error}") from None
