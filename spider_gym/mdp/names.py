"""Rewards and observations by name: "shaped" is built in, and "my_module:reward" is a user's."""

import functools
import importlib
import importlib.util
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from spider_gym import checks


def is_own(name: object) -> bool:
    """Whether a name refers to a user's code. Nothing is imported, so this is safe for a name that a file holds."""
    return isinstance(name, str) and ":" in name


def module_in(name: str) -> str:
    """The module of "module:name", which users may type as a file's path."""
    return name.partition(":")[0].removeprefix("./").removesuffix(".py").replace("/", ".")


def load(name: str) -> object:
    """Import what "module:name" names. A module that Python does not find is looked for in the current folder."""
    path, _, attribute = name.partition(":")
    module_name = module_in(name)
    if not all(part.isidentifier() for part in f"{module_name}.{attribute}".split(".")):
        raise ValueError(f"{checks.show(name)} names nothing to import: write it as my_module:name")
    package, folder = module_name.partition(".")[0], str(Path.cwd())
    importlib.invalidate_caches()  # The file may be newer than this process.
    if package not in sys.modules and not importlib.util.find_spec(package) and PathFinder.find_spec(package, [folder]):
        sys.path.append(folder)  # It stays there, for the module's own imports and for workers.
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        raise ValueError(
            f"cannot import {name}: {type(error).__name__}: {error}."
            " Modules come from the installed packages and the current folder"
        ) from error
    try:
        return functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        raise ValueError(f"cannot import {name}: {getattr(module, '__file__', path)} has no {attribute}") from None


def importable_name(thing: object) -> str | None:
    """The "module:name" under which the module of a function, or of an object's `function`, holds it."""
    module_name = _module_of(thing)
    held = getattr(sys.modules.get(module_name), "__dict__", {})
    candidates = [getattr(thing, "__name__", None), *held]
    return next((f"{module_name}:{name}" for name in candidates if held.get(name) is thing), None)


def name_of(thing: object) -> str:
    """A name for messages and files. Unless it is built in, `is_own` holds for it, though `load` may not find it."""
    if isinstance(thing, str):
        return thing
    function = _function_of(thing)
    own = getattr(function, "__qualname__", type(function).__qualname__)
    wrapped = own if function is thing else f"{type(thing).__name__}({own})"
    return importable_name(thing) or f"{_module_of(thing)}:{wrapped}"


def _function_of(thing: object) -> object:
    return getattr(thing, "func" if isinstance(thing, functools.partial) else "function", thing)


def _module_of(thing: object) -> str:
    return str(getattr(_function_of(thing), "__module__", None))
