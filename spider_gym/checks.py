"""Checks of users' arguments and of optional dependencies. Compiled code checks nothing, so input passes here first."""

import contextlib
import dataclasses
import math
import numbers
import reprlib
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

SUIT_COUNTS = (1, 2, 4)


class UsageError(ValueError):
    """Bad input: an argument, an option or a file. The message names the cause and the way out.

    The command prints it as one line. Any other exception is a bug, in your code or in ours, and gets a traceback.
    """


def show(value: object) -> str:
    """A value for an error message, cut short if it is long."""
    return reprlib.repr(value)


def is_integer(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def integer(name: str, value: Any, low: int, high: int | None = None) -> int:
    if not is_integer(value) or value < low or (high is not None and value > high):
        span = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
        raise UsageError(f"{name} must be a whole number {span}, not {show(value)}")
    return int(value)


def number(name: str, value: Any, low: float, high: float = math.inf, *, above: bool = False) -> float:
    """A finite number from `low`, or `above` it, to `high`."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not real or not low <= value <= min(high, 1e300) or (above and value == low):
        span = f"{'above' if above else 'of at least'} {low:g}" + f" and at most {high:g}" * math.isfinite(high)
        raise UsageError(f"{name} must be a number {span}, not {show(value)}")
    return float(value)


def deal_number(value: Any) -> int:
    return integer("a deal number", value, 0, 2**63 - 1)


def suit_count(value: Any) -> int:
    if not is_integer(value) or value not in SUIT_COUNTS:
        raise UsageError(f"suits must be 1, 2 or 4, not {show(value)}")
    return int(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(map(repr, choices))}, not {show(value)}")
    return value


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise UsageError(f"{name} must be True or False, not {show(value)}")
    return bool(value)


def field_names(what: str, given: Iterable[str], kind: Any) -> None:
    """Refuse a keyword that is no field of the dataclass `kind`. `what` reads as "the trainer has no setting"."""
    names = [field.name for field in dataclasses.fields(kind)]
    for name in given:
        if name not in names:
            raise UsageError(f"{what} {show(name)}; it has {', '.join(names)}")


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim == 1)


def array(name: str, value: Any) -> NDArray[Any]:
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:  # a ragged list, or a tensor that NumPy cannot read
        raise UsageError(f"{name} must be an array, and NumPy cannot read {show(value)} as one: {error}") from None


def action(value: Any, count: int) -> int:
    """One action of a space of `count`. A NumPy array of no dimensions counts as its number."""
    return integer("an action", value[()] if isinstance(value, np.ndarray) else value, 0, count - 1)


def actions(values: Any, size: int, count: int, used: NDArray[np.bool_] | None = None) -> NDArray[np.int64]:
    """An action for each of `size` games. A row that is not `used` may hold any whole number."""
    given = array("actions", values)
    if given.shape != (size,) or (size and given.dtype.kind not in "iu"):
        raise UsageError(f"actions must be whole numbers of shape ({size},), not {given.dtype} of shape {given.shape}")
    checked = np.array(given, np.int64)  # a copy, which no other thread can change after the check
    unsigned = (checked if used is None else checked * used).view(np.uint64)  # A negative action is a huge one here.
    if size and unsigned.item(unsigned.argmax()) >= count:  # quicker than `max`
        row = int(np.argmax(unsigned >= count))
        raise UsageError(f"game {row}: an action must be from 0 to {count - 1:,}, not {given[row]}")
    return checked


def generator(needed_by: str, value: Any) -> np.random.Generator:
    if not isinstance(value, np.random.Generator):
        raise UsageError(f"{needed_by} needs a generator, as from numpy.random.default_rng(0), not {show(value)}")
    return value


class MissingExtra(ModuleNotFoundError):
    """An optional dependency is not installed."""


@contextlib.contextmanager
def extra(name: str) -> Iterator[None]:
    """Around imports: turn a missing package into a message that names the extra that brings it."""
    try:
        yield
    except MissingExtra:
        raise
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{error.name} is not installed; it comes with spider-gym's {name!r} extra:"
            f' run pip install ".[{name}]" in a clone of spider-gym',
            name=error.name,
        ) from error
