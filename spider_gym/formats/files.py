"""Files: written whole or not at all, and read within limits."""

import json
import os
import secrets
import time
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from spider_gym.checks import UsageError

FilePath: TypeAlias = str | os.PathLike[str]
MAX_BYTES = 32 * 2**20
_NOT_UTF8 = "it is not UTF-8 text: save it as UTF-8"
_SECONDS_TO_WAIT = 10
_IN_USE = (5, 32)  # Windows' ERROR_ACCESS_DENIED and ERROR_SHARING_VIOLATION


def write_atomically(path: FilePath, content: bytes) -> None:
    """Replace a file in one step, making its folder if need be. After any failure the old file is as it was."""
    target = Path(path).resolve()
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            _replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _replace(source: Path, target: Path) -> None:
    """Windows refuses while another process has the target open, as `eval` has a run's weights for a moment."""
    deadline = time.monotonic() + _SECONDS_TO_WAIT
    while True:
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def read_bytes(path: FilePath, most: int = MAX_BYTES) -> bytes:
    with Path(path).open("rb") as file:
        return read_stream(file, most)


def read_stream(stream: BinaryIO, most: int = MAX_BYTES) -> bytes:
    """All of a stream. It stops reading at the limit, so an endless one is refused too."""
    content = stream.read(most + 1)
    if len(content) > most:
        raise UsageError(f"the file is larger than the limit of {most // 2**20} MB")
    return content


def decode(content: bytes) -> str:
    """UTF-8 text, with or without a byte-order mark."""
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(_NOT_UTF8) from None


def parse_json(content: bytes | str) -> Any:
    try:
        return json.loads(content)
    except UnicodeDecodeError:
        raise UsageError(_NOT_UTF8) from None
    except RecursionError:
        raise UsageError("the JSON is nested deeper than the limit of Python's parser") from None
    except ValueError as error:
        raise UsageError(f"it is cut short or is not JSON ({error})") from None


def check_format(document: Any, name: str, newest: int) -> int:
    """The version of a document that must be in the format `name`."""
    if not isinstance(document, dict) or document.get("format") != name:
        raise UsageError(f'it is not a {name} file: those begin with "format": "{name}"')
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise UsageError('its "version" is missing or is not a whole number from 1')
    if version > newest:
        raise UsageError(
            f"it has format version {version}, and this spider-gym reads up to {newest}: upgrade spider-gym"
        )
    return version
