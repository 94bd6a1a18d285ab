"""The decorators that compile a function.

Python calls an *entry*, which is cached on disk. An entry calls *callees*, which are compiled into it. The cache knows
a global by the source that defines it, so compiled code must read none that is set from the environment or a data file.
"""

import contextlib
import functools
import gc
import multiprocessing
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.core import config
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError
from numba.core.registry import CPUDispatcher
from numba.core.types.misc import unliteral

from spider_gym.core._numba.cache import Cache
from spider_gym.core._numba.pipeline import Pipeline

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
    return cast(F, _Callee(function, {}, _CALLEE_OPTIONS | {"forceinline": True}))


def noinline(function: F) -> F:
    """Like `kernel`, for a function too long to inline wherever it is called."""
    # Left unset, `forceinline` would be inherited from whichever caller is compiled first.
    return cast(F, _Callee(function, {}, _CALLEE_OPTIONS | {"forceinline": False}))


def jit_entry(function: F) -> F:
    """Compile `function` for Python to call, without the GIL, and keep the machine code on disk.

    It is kept only for a named function of this package that captures nothing but compiled functions and scalars.
    """
    return cast(F, Entry(function, {}, _OPTIONS | {"nogil": True}))


def specialize(entry: Callable[P, R], *examples: P.args, **_: P.kwargs) -> Callable[P, R]:
    """A `jit_entry`'s machine code for arguments of exactly the examples' types. It does not check that they are.

    That skips Numba's dispatch, which takes three microseconds to tell the types of two named tuples of arrays.
    """
    return cast(Callable[P, R], cast(Entry, entry).compile(tuple(map(numba.typeof, examples))))


class _Callee(CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Any, local_types: Any, options: dict[str, Any]) -> None:
        super().__init__(function, local_types, options, Pipeline)

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(f"{self.__name__} is for compiled code: call it from a @jit_entry function")

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        """Compile once for all constant arguments. Only a callee that needs a constant's value gets a copy for it."""
        with contextlib.suppress(NumbaError, AttributeError):
            return super().get_call_template(tuple(map(unliteral, args)), keywords)
        return super().get_call_template(args, keywords)


class Entry(CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Any, local_types: Any, options: dict[str, Any]) -> None:
        super().__init__(function, local_types, options, Pipeline)
        self._cache = Cache(self, on_miss=_announce)

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock, _compiling():
            return super().compile(signature)


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    """Pause the garbage collector, which would take a tenth of the time, and set NUMBA_DISABLE_JIT aside.

    That flag is for stepping through a user's own functions. Intrinsics have no Python form, so ours stay compiled.
    """
    config.reload_config()
    collecting, disabled, config.DISABLE_JIT = gc.isenabled(), config.DISABLE_JIT, 0
    gc.disable()
    try:
        yield
    finally:
        config.DISABLE_JIT = disabled
        if collecting:
            gc.enable()


@functools.cache
def _announce() -> None:
    """Tell a person at a terminal, once, why nothing seems to happen. Worker processes keep quiet."""
    with contextlib.suppress(AttributeError, OSError, ValueError):  # There may be no stderr, or a closed one.
        if sys.stderr.isatty() and multiprocessing.parent_process() is None:
            print("spider-gym is compiling, once on this machine. That can take half a minute.", file=sys.stderr)
