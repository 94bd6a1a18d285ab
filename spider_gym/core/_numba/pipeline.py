"""Numba's compiler, as this package runs it."""

import secrets
from typing import Any

from numba.core.compiler import Compiler


class Pipeline(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        # Numba tells symbols of one name apart by a counter, which every process starts anew: two closures that were
        # cached by different processes could share a symbol, and one would then run in place of the other.
        self.state.func_id.unique_id = secrets.randbits(63)
        return super().define_pipelines()
