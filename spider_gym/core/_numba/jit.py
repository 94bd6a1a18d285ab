"""The decorators that compile a function."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np

from spider_gym.core._numba.dispatchers import Callee, Entry

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
R = TypeVar("R")

# Casts for compiled code. Numba keeps sums of unsigned numbers unsigned, so counts are widened to int64 before they can
# go negative; an unsigned index saves the test for a negative one.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
uint64: Callable[[Any], int] = np.uint64  # type: ignore[assignment]
float64: Callable[[Any], float] = np.float64

# Without Numba's runtime (`_nrt`) nothing counts references, which is several times faster, and nothing can allocate.
_OPTIONS = {"nopython": True, "_nrt": False, "error_model": "numpy", "boundscheck": None, "no_cfunc_wrapper": True}
_CALLEE_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True}


def kernel(function: F) -> F:
    """Compile `function` for other compiled code to inline. Python cannot call it."""
    return cast(F, Callee(function, {}, _CALLEE_OPTIONS | {"forceinline": True}))


def noinline(function: F) -> F:
    """Like `kernel`, for a function too long to inline wherever it is called."""
    # Left unset, `forceinline` would be inherited from whichever caller is compiled first.
    return cast(F, Callee(function, {}, _CALLEE_OPTIONS | {"forceinline": False}))


def inline(function: F) -> F:
    """Like `kernel`, but Numba pastes it into its caller before it works out the types."""
    return cast(F, Callee(function, {}, _CALLEE_OPTIONS | {"inline": "always"}))


def jit_entry(function: F) -> F:
    """Compile `function` for Python to call, without the GIL, and keep the machine code on disk."""
    return cast(F, Entry(function, {}, _OPTIONS | {"nogil": True}))


def specialize(entry: Callable[P, R], *examples: P.args, **_: P.kwargs) -> Callable[P, R]:
    """A `jit_entry`'s machine code for arguments of exactly the examples' types. It does not check that they are.

    That skips Numba's dispatch, which takes three microseconds to tell the types of two named tuples of arrays.
    """
    return cast(Callable[P, R], cast(Entry, entry).compile(tuple(map(numba.typeof, examples))))
