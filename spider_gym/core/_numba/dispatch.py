"""Calls that skip Numba's dispatch, which takes three microseconds to tell the types of two named tuples of arrays."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numba

P = ParamSpec("P")
R = TypeVar("R")


def specialize(entry: Callable[P, R], *examples: P.args, **_: P.kwargs) -> Callable[P, R]:
    """A `jit_entry`'s machine code for arguments of exactly the examples' types. It does not check that they are."""
    dispatcher: Any = entry
    compiled: Callable[P, R] = dispatcher.compile(tuple(map(numba.typeof, examples)))
    return compiled
