"""Calls a user's function, so that whatever goes wrong names it."""

import traceback
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from spider_gym import checks

T = TypeVar("T")


def call(label: str, function: Callable[[T], object], argument: T) -> object:
    """`label` reads as "the reward my_module:reward"."""
    try:
        return function(argument)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = frames[min(1, len(frames) - 1)]  # the function's own, unless the call itself failed
        place = f" ({frame.filename}, line {frame.lineno})" * (len(frames) > 1)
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
