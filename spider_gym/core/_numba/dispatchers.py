"""The two kinds of compiled function: entries, which Python calls, and their callees."""

import contextlib
import functools
import gc
import multiprocessing
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

from numba.core import config
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError
from numba.core.registry import CPUDispatcher
from numba.core.types.misc import unliteral

from spider_gym.core._numba.cache import Cache
from spider_gym.core._numba.pipeline import Pipeline


class Callee(CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Any, local_types: Any, options: dict[str, Any]) -> None:
        super().__init__(function, local_types, options, Pipeline)

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(f"{self.__name__} is for compiled code: call it from a @jit_entry function")

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        """Numba would compile it anew for each constant argument. That is kept for those that cannot do without."""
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
