"""A hash of everything that a function compiles: its bytecode, and all that it names, wherever that lives.

Paths, line numbers, comments and docstrings do not count. What cannot be described raises, and so is never cached.
"""

import builtins
import dis
import enum
import functools
import hashlib
import sys
import weakref
from collections.abc import Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import ir
from numba.core.extending import _Intrinsic
from numba.extending import is_jitted

# What belongs to a library counts by its name and the library's version.
_LIBRARIES = {"numba", "llvmlite", "numpy", *sys.stdlib_module_names}
_VERSIONS = sys.version, numba.__version__, llvmlite.__version__, np.__version__
_SCALARS = {type(None), type(...), bool, int, float, complex, str, bytes, range, slice}
_CLASS_NOTES = {"__doc__", "__annotations__", "__firstlineno__", "__orig_bases__", "__dict__", "__weakref__"}

_first_seen: weakref.WeakKeyDictionary[Any, bytes] = weakref.WeakKeyDictionary()


class Uncacheable(Exception):
    """The machine code would depend on something that no hash here can vouch for."""


def fingerprint(*values: object) -> str:
    """The same in any process and checkout in which `values` mean the same."""
    digest, settings = hashlib.sha256(repr(_VERSIONS).encode()), repr(_settings())
    numbers: dict[Any, int] = {}  # each function and class reached, in order, so that cycles end
    queue: list[Any] = [values]
    for definition in queue:
        named: list[Any] = []
        own = hashlib.sha256((settings + repr(_define(definition, named))).encode()).digest()
        # A callee keeps its code for the life of the process, with the constants and settings that it began with.
        if is_jitted(definition) and _first_seen.setdefault(definition, own) != own:
            raise Uncacheable(f"a value or setting that {definition.__qualname__} uses changed after compiling")
        for other in named:
            if other not in numbers:
                numbers[other] = len(numbers)
                queue.append(other)
        digest.update(own + repr([numbers[other] for other in named]).encode())
    return digest.hexdigest()


def _settings() -> list[tuple[str, str]]:
    """Numba's settings, bounds checks among them, less those that cannot change a CPU's machine code."""
    return sorted(
        (name, repr(value))
        for name, value in vars(numba.config).items()
        if name.isupper() and not any(word in name for word in ("CACHE", "THREAD", "CUDA", "YAML"))
    )


def _define(definition: Any, named: list[Any]) -> object:
    """The contents of a function or class. The others that it names are appended to `named`."""
    if is_jitted(definition):
        uses = list(_uses(definition.py_func))
        for used in uses:  # Numba's `overload` gives a plain function a body that cannot be reached from it.
            if isinstance(used, FunctionType) and not _in_library(used.__module__):
                raise Uncacheable(f"{definition.__qualname__} calls {used.__qualname__}, which is not compiled")
        options = definition.targetoptions, definition.locals, definition._compiler.pipeline_class.__qualname__
        return _body(definition.py_func), _describe((uses, options), named)
    if isinstance(definition, _Intrinsic):
        return _describe((definition._defn, definition._prefer_literal, definition._ctor_kwargs), named)
    if isinstance(definition, FunctionType):
        return _body(definition), _describe(list(_uses(definition)), named)
    if isinstance(definition, type):
        return definition.__module__, definition.__qualname__, _describe(_members(definition), named)
    return _describe(definition, named)


def _members(kind: Any) -> object:
    if issubclass(kind, enum.Enum):
        return kind.__bases__, {name: member.value for name, member in kind.__members__.items()}
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):  # Compiled code sees none of a named tuple's methods.
        return kind._fields, kind._field_defaults
    return kind.__bases__, {name: value for name, value in vars(kind).items() if name not in _CLASS_NOTES}


def _describe(value: Any, named: list[Any]) -> object:
    """A stand-in for `value` whose `repr` tells it from any other."""
    kind = type(value)
    if kind in _SCALARS:
        return value
    if isinstance(value, type | FunctionType | BuiltinFunctionType) and _in_library(value.__module__):
        if not isinstance(value, BuiltinFunctionType) or isinstance(value.__self__, ModuleType):  # not a bound method
            return "library", value.__module__, value.__qualname__
    elif isinstance(value, type | FunctionType | _Intrinsic) or is_jitted(value):
        named.append(value)
        return ("definition",)
    if isinstance(value, ModuleType) and _in_library(value.__name__):
        return "module", value.__name__
    return _describe(kind, named), [_describe(part, named) for part in _parts(value)]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return list(value)
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, set | frozenset) and all(type(item) in _SCALARS for item in value):
        return sorted(value, key=repr)
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        array = np.asarray(value)
        return [array.dtype, array.shape, array.strides, hashlib.sha256(array.tobytes()).digest()]
    if isinstance(value, np.dtype | np.ufunc) or type(value) is type(np.sum):
        return [repr(value) if isinstance(value, np.dtype) else value.__name__]
    if isinstance(value, numba.types.Type):
        return [value.key]
    if isinstance(value, ir.Type | ir.Constant):
        return [str(value)]
    if isinstance(value, enum.Enum):
        return [value.name]
    if isinstance(value, weakref.ref):
        return [value()]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    raise Uncacheable(f"it uses a {type(value).__name__}, which cannot be hashed: {value!r:.80}")


def _in_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _body(function: FunctionType) -> object:
    return function.__module__, function.__qualname__, _read(function.__code__)[0]


def _uses(function: FunctionType) -> Iterator[object]:
    """The values of a function's defaults, globals and closure. `module.name` counts as that one value."""
    yield function.__defaults__, function.__kwdefaults__
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    for scope, name, *attributes in _read(function.__code__)[1]:
        if scope == "IMPORT_NAME":
            raise Uncacheable(f"{function.__qualname__} imports {name} as it runs")
        if scope == "LOAD_DEREF" and name not in cells:
            continue  # a local variable, shared with a nested function
        if scope == "LOAD_DEREF":
            value = cells[name].cell_contents
        else:
            value = function.__globals__.get(name, vars(builtins).get(name))
        while attributes and isinstance(value, ModuleType):
            value = getattr(value, attributes.pop(0), None)
        yield value


@functools.cache
def _read(code: CodeType) -> tuple[bytes, list[tuple[str, ...]]]:
    """A hash of the instructions, and each dotted name that they load, after the opcode. Nested code included."""
    steps: list[object] = [code.co_varnames, code.co_argcount, code.co_kwonlyargcount, code.co_exceptiontable]
    steps.append(code.co_flags & 0x3FF)  # The higher bits say whether there is a docstring, and the like.
    names: list[tuple[str, ...]] = []
    in_name = False
    for instruction in dis.get_instructions(code):
        operation, argument = instruction.opname, instruction.argval
        if operation == "EXTENDED_ARG":
            continue
        if instruction.opcode in dis.hasconst and instruction.arg is not None:
            constant = code.co_consts[instruction.arg]  # by value: a docstring shifts the constants' numbers
            if isinstance(constant, CodeType):
                constant, nested = _read(constant)
                names += nested
            steps.append((operation, _describe(constant, [])))
        else:
            steps.append((operation, instruction.arg, argument))
        if operation in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "IMPORT_NAME"):
            names.append((operation, argument))
            in_name = True
        elif in_name and operation in ("LOAD_ATTR", "LOAD_METHOD") and not instruction.is_jump_target:
            names[-1] += (argument,)
        else:
            in_name = False
    return hashlib.sha256(repr(steps).encode()).digest(), list(dict.fromkeys(names))
