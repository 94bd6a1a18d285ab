"""Failures in a user's code: whose they are, where they happened, and how to tell them from bad input."""

import site
import sys
import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from types import FrameType

from spider_agents.workers import describe
from spider_gym.checks import UsageError

_OUR_PACKAGES = ("spider_gym", "spider_agents", "spider_app")
_MARK = "_raised_in_custom_code"  # An attribute comes back from a worker, and the traceback's frames do not.


class Attribution:
    """Around a call of a user's code: an exception leaves with the note "`name` failed `when()`, in FILE, line N".

    One that would end a program or a loop without a word, such as SystemExit, leaves as a RuntimeError.
    """

    def __init__(self, name: str, when: Callable[[], str]) -> None:
        self._name, self._when = name, when

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None:
            return
        frames = _frames(error)
        # A user's agent may be an installed package, so here any third party's frame counts.
        line = custom_line(error) or next((line for line, frame in frames if _is_third_party(frame)), None)
        setattr(error, _MARK, line is not None)
        if line is None and not isinstance(error, UsageError):
            line = frames[0][0]
        verb = "was interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
        note = f"{self._name} {verb} {self._when()}" + (f", in {line}" if line else "")
        if isinstance(error, KeyboardInterrupt | Exception) and not isinstance(error, StopIteration):
            error.add_note(note)
            return
        stand_in = RuntimeError(describe(error))
        stand_in.add_note(note)
        raise stand_in from error


def raised_in_custom_code(error: BaseException) -> bool:
    """Whether an exception, or its cause, came through a user's code. That makes it a bug there, whatever its class."""
    return getattr(error, _MARK, False) or custom_line(error) is not None


def custom_line(error: BaseException) -> str | None:
    """The innermost line of a user's code in the traceback of an exception, or else of its cause."""
    frames = [*_frames(error), *(_frames(error.__cause__) if error.__cause__ else ())]
    return next((line for line, frame in frames if is_custom(frame.f_globals.get("__name__"), _file(frame))), None)


def is_custom(module: object, file: str) -> bool:
    """Whether code in that module and file is a user's: neither ours, nor part of Python or an installed package."""
    if _package(module) in _OUR_PACKAGES or file.startswith("<frozen") or file.endswith((".pyx", ".pxi")):
        return False
    if {"site-packages", "dist-packages"} & set(Path(file).parts):  # also those that PYTHONPATH or a .pth file adds
        return False
    if file.startswith("<"):  # typed in or generated, so only the module tells
        return module == "__main__"
    libraries = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    return not any(Path(file).resolve().is_relative_to(Path(library).resolve()) for library in libraries)


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _is_third_party(frame: FrameType) -> bool:
    return _package(frame.f_globals.get("__name__")) not in {*_OUR_PACKAGES, *sys.stdlib_module_names}


def _frames(error: BaseException) -> list[tuple[str, FrameType]]:
    """Each frame after the words "FILE, line N", the innermost first."""
    return [(f"{_file(frame)}, line {line}", frame) for frame, line in traceback.walk_tb(error.__traceback__)][::-1]


def _file(frame: FrameType) -> str:
    """Code from a script or a notebook loses its file's name as cloudpickle sends it to a worker."""
    code = frame.f_code
    if code.co_filename == "<dynamic-code>":
        return str(frame.f_globals.get("__file__", f"the cell of {code.co_qualname}"))
    return code.co_filename
