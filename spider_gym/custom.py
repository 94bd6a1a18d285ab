"""Users' code: loads it by a name such as "my_module:reward", names it, and calls it so that a failure names it."""

import functools
import importlib
import sys
import traceback
from collections.abc import Callable
from importlib.machinery import BuiltinImporter, FrozenImporter, PathFinder
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_gym import checks
from spider_gym.checks import UsageError

_OUR_FOLDER = Path(__file__).parent


def is_custom(name: object) -> bool:
    """Whether a name refers to a user's code. Nothing is imported, so this is safe for a name that a file holds."""
    return isinstance(name, str) and ":" in name


def module_in(name: str) -> str:
    """The module of "module:name", which users may type as a file's path."""
    return name.partition(":")[0].replace("\\", "/").removeprefix("./").removesuffix(".py").replace("/", ".")


def load(name: str) -> Any:
    """Import what "module:name" or "module" names. As under `python -m`, the current folder comes first.

    An exception from the module's own code is a bug there, and passes through with its traceback.
    """
    module_name, attribute = module_in(name), name.partition(":")[2]
    path = attribute.split(".") if ":" in name else []
    if not all(part.isidentifier() for part in [*module_name.split("."), *path]):
        raise UsageError(
            f"{checks.show(name)} names nothing to import: run from the file's folder, and write it as my_module:name"
        )
    _prefer_current_folder(module_name.partition(".")[0])
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):  # The module is there, and imports one that is not.
            raise
        raise UsageError(
            f"cannot import {name}: {error}. Modules come from the current folder and the installed packages"
        ) from None
    try:
        return functools.reduce(getattr, path, module)
    except AttributeError:
        source = getattr(module, "__file__", None) or module_name
        raise UsageError(f"cannot import {name}: {source} defines no {attribute}") from None


def _prefer_current_folder(package: str) -> None:
    """If the current folder has this module, put the folder first on the path. It stays there, for workers too."""
    importlib.invalidate_caches()  # The file may be newer than this process.
    folder = str(Path.cwd())
    if (local := PathFinder.find_spec(package, [folder])) is None:
        return
    if local.origin is not None and (rival := _rival(package, Path(local.origin))):
        raise UsageError(
            f"cannot import {local.origin}: Python already has another module named {package} ({rival}). Rename yours"
        )
    sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]


def _rival(package: str, file: Path) -> str | None:
    """The module that `import package` gives in place of `file`, wherever the file is on the path."""
    if package not in sys.modules:
        return "a built-in one" if BuiltinImporter.find_spec(package) or FrozenImporter.find_spec(package) else None
    imported: str | None = getattr(sys.modules[package], "__file__", None)
    return None if imported and Path(imported).resolve() == file.resolve() else imported or "a built-in one"


def importable_name(thing: object) -> str | None:
    """The "module:name" under which the module of a function, or of an object's `function`, holds it."""
    module_name = _module_of(thing)
    held = getattr(sys.modules.get(module_name), "__dict__", {})
    candidates = [getattr(thing, "__name__", None), *held]
    return next((f"{module_name}:{name}" for name in candidates if held.get(name) is thing), None)


def name_of(thing: object) -> str:
    """A name for messages and files. Unless it is built in, `is_custom` holds for it, though `load` may not find it."""
    if isinstance(thing, str):
        return thing
    function = _function_of(thing)
    name = getattr(function, "__qualname__", type(function).__qualname__)
    wrapped = name if function is thing else f"{type(thing).__name__}({name})"
    return importable_name(thing) or f"{_module_of(thing)}:{wrapped}"


def _function_of(thing: object) -> object:
    return getattr(thing, "func" if isinstance(thing, functools.partial) else "function", thing)


def _module_of(thing: object) -> str:
    return str(getattr(_function_of(thing), "__module__", None))


def call(label: str, function: Callable[..., object], *arguments: object) -> object:
    """Call a user's function. `label` reads as "the reward my_module:reward".

    A failure is a bug in that function, so it is no UsageError, and the command shows its traceback.
    """
    try:
        return function(*arguments)
    except Exception as error:
        stack = traceback.extract_tb(error.__traceback__)
        frames = [frame for frame in stack if _OUR_FOLDER not in Path(frame.filename).parents]
        place = f" ({frames[0].filename}, line {frames[0].lineno})" if frames else ""
        raise ValueError(f"{label} raised {type(error).__name__}: {error}{place}") from error


def numbers(label: str, returned: object, shape: tuple[int, ...]) -> NDArray[Any]:
    """What a function returned, as an array of real numbers or bools of that shape."""
    try:
        array = np.asarray(returned)
    except (ValueError, TypeError, RuntimeError):  # a ragged list, or a tensor that NumPy cannot read
        array = np.asarray(None)
    if array.shape != shape or array.dtype.kind not in "biuf":
        found = f"{array.dtype} of shape {array.shape}" if array.ndim else checks.show(returned)
        raise ValueError(f"{label} must return numbers of shape {shape}, a row for each game, not {found}")
    return array
