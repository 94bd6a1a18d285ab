"""How functions are compiled and cached."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np

from spider_gym.core._numba.cache import Cache
from spider_gym.core._numba.pipeline import Pipeline

F = TypeVar("F", bound=Callable[..., Any])

# Casts for compiled code. Numba keeps sums of unsigned numbers unsigned, so counts are widened to int64 before they can
# go negative; an unsigned index saves the test for a negative one.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
uint64: Callable[[Any], int] = np.uint64  # type: ignore[assignment]
float64: Callable[[Any], float] = np.float64

# Without Numba's runtime (`_nrt`) nothing counts references, which is several times faster, and nothing can allocate.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": Pipeline}


def kernel(function: F) -> F:
    """Compile `function` for other compiled code to inline. Python cannot call it."""
    compiled: F = numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return compiled


def noinline(function: F) -> F:
    """Like `kernel`, for a function too long to inline wherever it is called."""
    compiled: F = numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)
    return compiled


def inline(function: F) -> F:
    """Like `kernel`, but pasted into its caller before compiling.

    Numba compiles a function's callees again with it, so this spares a long `noinline` one such round.
    """
    compiled: F = numba.njit(function, inline="always", no_cpython_wrapper=True, **_OPTIONS)
    return compiled


def jit_entry(function: F) -> F:
    """Compile `function` for Python to call, without the GIL, and keep the machine code on disk."""
    compiled: Any = numba.njit(function, nogil=True, **_OPTIONS)
    compiled._cache = Cache(compiled)
    return compiled
