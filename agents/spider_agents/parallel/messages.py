"""What passes between a pool and its worker processes: functions, tasks, results and exceptions, as bytes."""

import contextlib
import pickle
import socket
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import cloudpickle

# A worker's own state: the function of the latest call that it served, under that call's key.
_loaded: dict[str, Callable[[Any], Any]] = {}


class WorkerTraceback(Exception):
    """The cause of each exception from a worker, so that the worker's traceback is printed above the caller's."""

    def __init__(self, host: str, text: str) -> None:
        super().__init__(host, text)
        self.host = host

    def __str__(self) -> str:
        return "on {}\n{}".format(*self.args)


class WorkerFailure(RuntimeError):
    """Stands in for a worker's exception that cannot be raised as itself."""


class _Failure(NamedTuple):
    """An exception on its way back. Many cannot be pickled, or lose their notes, so its words travel beside it."""

    pickled: bytes
    words: str
    notes: list[str]
    cause: WorkerTraceback

    @classmethod
    def of(cls, error: BaseException) -> Self:
        pickled = b""
        if isinstance(error, Exception):  # An exit or an interrupt must not pass for the caller's own.
            with contextlib.suppress(Exception):
                pickled = cloudpickle.dumps(error)
        cause = WorkerTraceback(socket.gethostname(), "".join(traceback.format_exception(error)))
        return cls(pickled, describe(error), getattr(error, "__notes__", []), cause)

    def rebuilt(self) -> Exception:
        error: Exception = WorkerFailure(self.words)
        with contextlib.suppress(Exception):
            if describe(loaded := pickle.loads(self.pickled)) == self.words:
                error = loaded
        error.__notes__ = self.notes
        return error


def describe(error: BaseException) -> str:
    """An exception's class and message."""
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def pack(work: object, name: str) -> bytes:
    try:
        packed: bytes = cloudpickle.dumps(work)
    except (Exception, SystemExit) as error:
        raise ValueError(
            f"{name} cannot be sent to workers ({describe(error)}): use one worker, or create that part in reset()"
        ) from error
    return packed


def serve(key: str, function: Any, task: bytes, name: str) -> bytes:
    """In a worker: apply a packed function to a packed task. Whatever goes wrong comes back for `unpack` to raise."""
    try:
        if key not in _loaded:
            _loaded.clear()
            _loaded[key] = pickle.loads(function)
        return pack(_loaded[key](pickle.loads(task)), "a result")
    except BaseException as error:
        if key not in _loaded:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            error.add_note(f"{name} failed as a worker unpickled it, in {frame.filename}, line {frame.lineno}")
        return pickle.dumps(_Failure.of(error))


def unpack(answer: bytes) -> Any:
    """The result that `serve` gave."""
    result = pickle.loads(answer)
    if isinstance(result, _Failure):
        raise result.rebuilt() from result.cause
    return result
