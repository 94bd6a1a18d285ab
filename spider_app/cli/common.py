"""What the commands share: some options, how words are parsed, where they print, and the checks of output paths."""

import errno
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterable
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from typer.core import TyperGroup, TyperOption

from spider_agents.agent import printable
from spider_agents.evaluation.results import LOG_FORMAT, check_replaceable
from spider_agents.workers import MAX_WORKERS
from spider_gym import replay
from spider_gym.checks import UsageError

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SUITS = "--suits"
_NUMBERS = re.compile(r"[0-9]+(,[0-9]+)*,?")

RayOption = Annotated[
    str | None,
    typer.Option("--ray", metavar="ADDRESS", help="Play on a Ray cluster: HOST:PORT or auto."),
]
SuitCountsOption = Annotated[
    list[int] | None,
    typer.Option(
        metavar="N...", help="Suit counts, as in --suits 1 2 4.", show_default="those that the runs trained on, or 2"
    ),
]
WorkersOption = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        min=1,
        max=MAX_WORKERS,
        help="How many processes play. The results do not depend on it.",
        show_default="1, or with --ray one a CPU",
    ),
]

# Strings are printed as they are. For style, pass `style=` or a `rich.text.Text`.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


class SuitsGroup(TyperGroup):
    """What Typer has no setting for: one `--suits` takes several values, and a flag is never another flag's value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        command: Any = self
        for word in args:
            command = getattr(command, "commands", {}).get(word, command)
        _check_values_given([each for each in command.get_params(ctx) if isinstance(each, TyperOption)], args)
        several = any(_SUITS in parameter.opts and parameter.multiple for parameter in command.params)
        return super().parse_args(ctx, _repeat_suits_flag(args) if several else args)


def _check_values_given(options: list[TyperOption], args: list[str]) -> None:
    """Typer would take the second word of `--out --json` for a folder."""
    by_flag = {flag: option for option in options for flag in (*option.opts, *option.secondary_opts)}
    for flag, value in pairwise(takewhile(lambda word: word != "--", args)):
        if flag in by_flag and not by_flag[flag].is_flag and value.partition("=")[0] in by_flag:
            raise UsageError(f"{flag} needs a value before {value}. If that is its value, write {flag}={value}")


def _repeat_suits_flag(args: list[str]) -> list[str]:
    """Turn `--suits 1 2 4`, or `--suits 1,2,4`, into the flag three times."""
    words: list[str] = []
    listing = False
    for index, arg in enumerate(args):
        if arg == "--":
            return words + args[index:]
        for word in arg.split("=", 1) if arg.startswith(_SUITS + "=") else [arg]:
            if listing and _NUMBERS.fullmatch(word):
                for number in word.rstrip(",").split(","):
                    words += [number] if words[-1] == _SUITS else [_SUITS, number]
            else:
                listing = word == _SUITS
                words.append(word)
    return words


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
        raise UsageError(f"cannot write {path}: {error.strerror}. Give another path") from None


def check_outputs(
    paths: Iterable[Path | None], *, folder: Path | None = None, log: Path | None = None, inputs: Iterable[Path] = ()
) -> None:
    """`check_output` for each that is given. None may replace another, an input, or stored work such as weights."""
    taken = {path.resolve() for path in inputs if path.is_file()}
    for path in [*paths, log, folder]:
        if path is not None:
            check_output(path, folder=path is folder)
            if path.resolve() in taken:
                raise UsageError(f"{path} is named twice, and would be written over: give each output its own path")
            check_replaceable(path, LOG_FORMAT if path is log else replay.FORMAT)
            taken.add(path.resolve())
