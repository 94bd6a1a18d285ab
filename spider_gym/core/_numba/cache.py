"""Machine code on disk: one file for each compiled function, named by a hash of all that went into it.

A name never changes its meaning, so there is no index to go stale, and any number of versions can share a folder.
"""

import contextlib
import hashlib
import os
import pickle
import pkgutil
import secrets
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core import config, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

from spider_gym.core._numba.fingerprint import Uncacheable, fingerprint

MAX_BYTES = 256 * 2**20  # Past this size, a folder loses the entries that have gone unused the longest,
MIN_IDLE_SECONDS = 24 * 3600  # but none that was used this recently.
_CHECKSUM_BYTES = 32
_MACHINERY = hashlib.sha256(
    b"".join(
        pkgutil.get_data(__package__, name) or b"" for name in ("cache.py", "jit.py", "fingerprint.py", "pipeline.py")
    )
).digest()

unsaved: dict[str, str | None] = {}  # each entry that this process could not write, and why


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
        try:
            key = fingerprint(self._dispatcher, signature, context.codegen().magic_tuple(), _MACHINERY)
        except Uncacheable as error:
            warnings.warn(f"{self._dispatcher.__qualname__} is compiled anew in every process: {error}", stacklevel=1)
            return None
        name = f"{self._dispatcher.__name__.strip('<>')[:40]}-{key[:32]}.jit"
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
    return hashlib.sha256(name.encode() + payload).digest()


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
