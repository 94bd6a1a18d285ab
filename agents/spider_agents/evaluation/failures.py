"""Makes each failure of a user's code say whose it is and where it happened."""

import traceback
from collections.abc import Callable
from pathlib import Path
from types import FrameType

from spider_agents.parallel.messages import describe
from spider_agents.parallel.runtime_env import OUR_PACKAGES, is_installed


class AgentExit(RuntimeError):
    """Stands in for an exception that would end a program or a loop without a word, such as SystemExit."""


class Attribution:
    """Around a user's code: an exception leaves with the note "`name` failed `when()`, in FILE, line N"."""

    def __init__(self, name: str, when: Callable[[], str]) -> None:
        self._name, self._when = name, when

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None:
            return
        verb = "was interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
        note = f"{self._name} {verb} {self._when()}, in {own_line(error) or _lines(error)[-1][0]}"
        if isinstance(error, KeyboardInterrupt | Exception) and not isinstance(error, StopIteration):
            error.add_note(note)
            return
        stand_in = AgentExit(describe(error))
        stand_in.add_note(note)
        raise stand_in from error


def own_line(error: BaseException) -> str | None:
    """The innermost line of the user's own code in the traceback of an exception, or else of its cause."""
    lines = [*_lines(error.__cause__), *_lines(error)] if error.__cause__ else _lines(error)
    return next((line for line, frame in reversed(lines) if _is_own(frame)), None)


def _lines(error: BaseException) -> list[tuple[str, FrameType]]:
    return [(f"{_file(frame)}, line {line}", frame) for frame, line in traceback.walk_tb(error.__traceback__)]


def _file(frame: FrameType) -> str:
    """Code from a script or a notebook loses its file's name as cloudpickle sends it to a worker."""
    code = frame.f_code
    if code.co_filename == "<dynamic-code>":
        return str(frame.f_globals.get("__file__", f"the cell of {code.co_qualname}"))
    return code.co_filename


def _is_own(frame: FrameType) -> bool:
    package, file = str(frame.f_globals.get("__name__")).partition(".")[0], _file(frame)
    return package not in OUR_PACKAGES and not file.startswith("<frozen") and not is_installed(Path(file))
