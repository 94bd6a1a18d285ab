"""What the commands share: some options, where they print, and how users' text and paths are made safe."""

import errno
import json
import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from spider_agents.parallel import MAX_WORKERS

RayOption = Annotated[
    str | None,
    typer.Option("--ray", metavar="ADDRESS", help="Play on a Ray cluster: HOST:PORT or auto."),
]
SuitCountsOption = Annotated[
    list[int] | None, typer.Option(metavar="N...", help="Suit counts, as in --suits 1 2 4.", show_default="2")
]
WorkersOption = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        min=1,
        max=MAX_WORKERS,
        help="Processes. Results do not depend on it.",
        show_default="1, or with --ray one a CPU",
    ),
]

# Strings are printed as they are. For style, pass `style=` or a `rich.text.Text`.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


def printable(text: object) -> str:
    """Text from a user or a file, on one line, with nothing in it that a terminal would obey."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def note(message: object) -> None:
    """One line on stderr."""
    err.print(printable(message), soft_wrap=True)


def print_json(document: Any) -> None:
    sys.stdout.write(json.dumps(document, indent=2, allow_nan=False) + "\n")


def progress_bar() -> Progress:
    """A Rich progress display on stderr, to use in a `with`. It is silent unless stderr is a terminal."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=err,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not err.is_terminal,
    )


def check_output(path: Path, *, folder: bool = False) -> None:
    """Fail now, and not after the work, if a file or a folder cannot be written there. Leaves nothing behind."""
    target = path.resolve()
    nearest = next(place for place in (target, *target.parents) if place.exists())
    try:
        if nearest == target and not folder:
            if not target.is_file():
                raise OSError(errno.EISDIR, "it is a folder" if target.is_dir() else "it is not a regular file")
            if not os.access(target, os.W_OK):
                raise OSError(errno.EACCES, "it is read-only")
            nearest = target.parent
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}. Give another path") from None


def check_outputs(paths: Iterable[Path | None], *, folder: Path | None = None, inputs: Iterable[Path] = ()) -> None:
    """`check_output` for each that is given; and none may be written over another, or over an input."""
    taken = {path.resolve() for path in inputs if path.is_file()}
    for path in [*paths, folder]:
        if path is not None:
            check_output(path, folder=path is folder)
            if path.resolve() in taken:
                raise ValueError(f"{path} is named twice, and would be written over: give each output its own path")
            taken.add(path.resolve())
