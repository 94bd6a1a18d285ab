"""How functions are compiled and cached."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])

# Casts for compiled code. Numba keeps sums of unsigned numbers unsigned, so counts are widened to int64 before they can
# go negative; an unsigned index saves the test for a negative one.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
uint64: Callable[[Any], int] = np.uint64  # type: ignore[assignment]
float64: Callable[[Any], float] = np.float64

# Without Numba's runtime (`_nrt`) nothing counts references, which is several times faster, and nothing can allocate.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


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
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in every process.
        compiled._cache = _SourcesCache(function)
    return compiled


@functools.cache
def _digest(folder: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))).hexdigest()


class _SourcesCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache watches only a function's own file. This one watches the kernel and the function's folder."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        folders = Path(__file__).parents[1], Path(function.__code__.co_filename).parent
        self._cache_file._source_stamp = tuple(_digest(folder) for folder in folders)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        # Closures are told apart by `__qualname__`, which names the cache file.
        return signature, codegen.magic_tuple(), bool(numba.config.BOUNDSCHECK)

    def save_overload(self, signature: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # A full disk costs a compile next time, not this run.
            super().save_overload(signature, data)
