"""Pictures of a game: as text, as frames and GIFs, and in the replay player.

They are made from plain records and hold no rules. Only `frames` loads Pillow.
"""

from importlib.resources import files
from pathlib import PurePath

from spider_gym.checks import UsageError
from spider_gym.formats.files import FilePath

_SUFFIXES = {"GIF": (".gif",), "HTML": (".html", ".htm"), "JSON": (".json",)}


def read_static(name: str) -> str:
    """The text of a file in `static/`."""
    return (files(__name__) / "static" / name).read_text(encoding="utf-8")


def check_suffix(path: FilePath, kind: str) -> None:
    """Refuse to write "GIF", "HTML" or "JSON" under a name that promises another format. No suffix promises none."""
    suffix, fitting = PurePath(path).suffix, _SUFFIXES[kind]
    if suffix and suffix.lower() not in fitting:
        raise UsageError(f"cannot write {kind} to a {suffix} file: give {path} a name that ends in {fitting[0]}")
