"""Machine code on disk: one file for each entry, named by a hash of all that can go into it.

That is the package's sources, which function it is and what it captured, its argument types, Numba's settings, the CPU
and the libraries' versions. A name never changes its meaning, so there is no index to go stale, and any number of
versions can share a folder. What no hash here can vouch for is compiled in every process.
"""

import contextlib
import functools
import hashlib
import importlib.util
import os
import pickle
import secrets
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.extending import is_jitted
from numba.misc.appdirs import user_cache_dir

# Compiled code uses its own layer and those before it, which a test checks. So editing a trainer or the command
# recompiles no agent, and editing an agent does not recompile the kernel.
LAYERS = ("spider_gym.core", "spider_gym", "spider_agents", "spider_agents.training", "spider_app")
MAX_BYTES = 256 * 2**20  # Past this size, a folder loses the entries that have gone unused the longest,
MIN_IDLE_SECONDS = 24 * 3600  # but none that was used this recently.
_CHECKSUM_BYTES = 32
_VERSIONS = sys.version, numba.__version__, llvmlite.__version__, np.__version__


class _Uncacheable(Exception):
    """The machine code would depend on something that its key does not hold."""


class Sources:
    """The layers' source files, as they are when this is made."""

    def __init__(self, layers: Sequence[str]) -> None:
        self._layers = layers
        self._files: dict[Path, tuple[int, object]] = {}  # each one's layer and stamp
        self._digests: dict[int, bytes] = {}
        for package in dict.fromkeys(layer.partition(".")[0] for layer in layers):
            spec = importlib.util.find_spec(package)
            for folder in map(Path, (spec and spec.submodule_search_locations) or ()):
                for path in sorted(folder.rglob("*.py")):
                    module = ".".join(path.relative_to(folder.parent).with_suffix("").parts)
                    self._files[path] = self.layer_of(module), _stamp(path)

    def layer_of(self, module: str) -> int:
        """The index of the innermost layer that holds a module."""
        holders = [layer for layer in self._layers if f"{module}.".startswith(f"{layer}.")]
        return self._layers.index(max(holders, key=len))

    def digest(self, file: str) -> bytes:
        """A hash of all the sources that the code in `file` can use."""
        if Path(file) not in self._files:
            raise _Uncacheable
        top = self._files[Path(file)][0]
        stamps = {path: stamp for path, (layer, stamp) in self._files.items() if layer <= top and stamp}
        try:
            digest = self._digests.get(top) or _hash([_hash(path.read_bytes()) for path in stamps])
        except OSError:
            raise _Uncacheable from None
        # After an edit there is no telling whether this process imported the old text or the new.
        if any(_stamp(path) != stamp for path, stamp in stamps.items()):
            raise _Uncacheable
        return self._digests.setdefault(top, digest)


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _hash(value: object) -> bytes:
    return hashlib.sha256(value if isinstance(value, bytes) else repr(value).encode()).digest()


sources = Sources(LAYERS)
unsaved: dict[str, str | None] = {}  # each entry that this process could not write, and why


def _key(entry: Any, signature: Any, cpu: object) -> str:
    if _settings() != _first_settings():  # A callee keeps the settings that it was first compiled with.
        raise _Uncacheable
    return _hash((_identity(entry), list(map(str, signature)), _settings(), cpu, _VERSIONS)).hex()


def _identity(value: Any) -> object:
    """What tells an entry, or a value that it captured, from any other."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if not is_jitted(value) or value.py_func.__name__ == "<lambda>":  # Two lambdas can share a name and a line.
        raise _Uncacheable
    function, code = value.py_func, value.py_func.__code__
    captured = [*(cell.cell_contents for cell in function.__closure__ or ()), *(function.__defaults__ or ())]
    place = function.__module__, code.co_qualname, code.co_firstlineno
    return sources.digest(code.co_filename), place, list(map(_identity, captured))


def _settings() -> list[tuple[str, str]]:
    """Numba's settings, bounds checks among them, less those that cannot change a CPU's machine code."""
    return sorted(
        (name, repr(value))
        for name, value in vars(config).items()
        if name.isupper() and not any(word in name for word in ("CACHE", "THREAD", "CUDA", "YAML"))
    )


_first_settings = functools.cache(_settings)


def folders() -> list[Path]:
    """Where entries are looked for. A new one goes to the first that takes it."""
    if config.CACHE_DIR:
        return [Path(config.CACHE_DIR, "spider_gym")]
    return [Path(__file__).with_name("__pycache__"), Path(user_cache_dir("numba", appauthor=False), "spider_gym")]


class Cache(NullCache):  # type: ignore[misc]
    """Takes the place of Numba's cache, which watches only the function's own file."""

    def __init__(self, dispatcher: Any, on_miss: Callable[[], None]) -> None:
        self._dispatcher, self._on_miss = dispatcher, on_miss
        self._missed: dict[Any, str] = {}  # the file name of each signature that is being compiled

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(_Uncacheable):
            key = _key(self._dispatcher, signature, context.codegen().magic_tuple())
            name = f"{self._dispatcher.__name__[:40]}-{key[:32]}.jit"
            for folder in folders():
                if payload := _read(folder / name):
                    rtsys.initialize(context)  # all that loading needs; Numba's own cache imports its whole compiler
                    return CompileResult._rebuild(context, *pickle.loads(payload))
            self._missed[signature] = name
        self._on_miss()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        name = self._missed.pop(signature, None)
        if name is None or result.library.has_dynamic_globals:  # Those are addresses in this process.
            return
        payload = serialize.dumps(result._reduce())
        for folder in folders():
            try:
                _write(folder / name, payload)
            except OSError as error:  # A full or read-only disk costs a compile next time, not this run.
                failure = error.strerror
            else:
                with contextlib.suppress(OSError):
                    _evict(folder)
                return
        unsaved[name] = failure


def _checksum(name: str, payload: bytes) -> bytes:
    return _hash(name.encode() + payload)


def _read(path: Path) -> bytes | None:
    """An entry's payload, or None if it is missing, unreadable or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    if checksum != _checksum(path.name, payload):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # marks it as in use
    return payload


def _write(path: Path, payload: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"partial-{secrets.token_hex(8)}.jit")  # If a kill leaves it, eviction finds it.
    try:
        partial.write_bytes(_checksum(path.name, payload) + payload)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _evict(folder: Path) -> None:
    entries = []
    for path in folder.glob("*.jit"):
        with contextlib.suppress(OSError):  # Another process may be evicting too.
            status = path.stat()
            entries.append((status.st_mtime, status.st_size, path))
    total = 0
    for used, size, path in sorted(entries, reverse=True):
        total += size
        if total > MAX_BYTES and time.time() - used > MIN_IDLE_SECONDS:
            with contextlib.suppress(OSError):
                path.unlink()
