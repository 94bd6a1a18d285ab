"""Matplotlib figures as files."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from spider_gym.extras import extra
from spider_gym.formats import files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = (".png", ".svg", ".pdf")


def check(path: Path) -> None:
    """Fail before the work if `save` could not draw its result."""
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"cannot draw {path}: its name must end in {', '.join(_FORMATS)}")
    with extra("plot"):
        import matplotlib  # noqa: F401


def save(figure: "Figure", path: Path) -> None:
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:].lower())
    files.write_atomically(path, content.getvalue())
