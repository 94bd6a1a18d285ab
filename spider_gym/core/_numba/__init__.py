"""All that depends on Numba's and LLVM's internals: the decorators, the compile cache and the intrinsics."""
