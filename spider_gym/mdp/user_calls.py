"""Calls a user's function, so that whatever goes wrong names it."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_gym import checks

_OURS = Path(__file__).parents[1]


def call(label: str, function: Callable[..., object], *arguments: object) -> object:
    """`label` reads as "the reward my_module:reward"."""
    try:
        return function(*arguments)
    except Exception as error:
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__) if _OURS not in Path(frame.filename).parents
        ]
        place = f" ({frames[0].filename}, line {frames[0].lineno})" if frames else ""
        raise ValueError(f"{label} raised {type(error).__name__}: {error}{place}") from error


def numbers(label: str, returned: object, shape: tuple[int, ...]) -> NDArray[Any]:
    """What a function returned, as an array of real numbers or bools of that shape."""
    try:
        array = np.asarray(returned)
    except (ValueError, TypeError, RuntimeError):  # a ragged list, or a tensor that NumPy cannot read
        array = np.asarray(None)
    if array.shape != shape or array.dtype.kind not in "biuf":
        found = f"{array.dtype} of shape {array.shape}" if array.ndim else checks.show(returned)
        raise ValueError(f"{label} must return numbers of shape {shape}, a row for each game, not {found}")
    return array
