"""Numba's compiler, spared the work that is never used.

Numba optimizes every function and makes machine code for it, and then does both again inside each caller. Here a callee
stays LLVM IR, and only the entry that Python calls is optimized, once, with all its callees linked in.
"""

import secrets
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_ENVIRONMENT = "_ZN08NumbaEnv"  # how the symbol for a function's Python globals begins


class _EntryLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """Just enough to make the IR small before it is copied into callers."""
        module.data_layout = self.codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self.codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        """Without Numba's first round, which prunes reference counts: there are none."""
        builder = self.codegen._pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)


class _CalleeLibrary(_EntryLibrary):
    def _optimize_final_module(self) -> None:
        """The entry does that."""

    def _finalize_final_module(self) -> None:
        """Keep the IR for callers, and load only the one variable that Numba goes on to set."""
        self._finalized = True
        variables = self._get_module_for_linking().global_variables
        self._final_module = llvm.parse_assembly(
            "\n".join(str(variable) for variable in variables if variable.name.startswith(_ENVIRONMENT))
        )
        super()._finalize_final_module()


class Pipeline(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        state = self.state
        # Numba tells symbols of one name apart by a counter, which every process starts anew: two closures that were
        # cached by different processes could share a symbol, and one would then run in place of the other.
        state.func_id.unique_id = secrets.randbits(63)
        kind = _CalleeLibrary if state.flags.no_cpython_wrapper else _EntryLibrary
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()
