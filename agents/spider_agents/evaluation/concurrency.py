"""Many games at once in this process, for an agent that spends its time waiting, as for a language model."""

import asyncio
import copy
import dataclasses
import functools
import io
import itertools
import pickle
import sys
import threading
import types
import warnings
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

import cloudpickle

from spider_agents.agent import Agent
from spider_agents.evaluation.failures import Attribution, is_custom
from spider_agents.evaluation.results import GameResult
from spider_agents.evaluation.runner import Chunk, Played, Runner
from spider_agents.workers import ClosurePickler, describe, hand_out

# These are copied part by part, so that one part that cannot be copied does not make the whole shared.
_CONTAINERS = (
    *(dict, list, tuple, set, functools.partial, property, staticmethod, classmethod),
    *(types.FunctionType, types.MethodType, types.CellType, types.SimpleNamespace),
)
# Code keeps its file's name, for tracebacks. An asyncio lock or queue is there to be shared.
_ALWAYS_SHARED = (
    *(types.ModuleType, types.CodeType),
    *(asyncio.Lock, asyncio.Semaphore, asyncio.Event, asyncio.Barrier, asyncio.Queue),
)


def play_concurrently(runner: Runner, chunks: Iterable[Chunk], concurrency: int, *, drain: bool) -> Played:
    """Each chunk with its results as it finishes, with a thread and a copy of the agent for each chunk in play.

    After an error no new game begins. With `drain`, the games in play are finished before that error is raised.
    """
    cancelled = threading.Event()
    idle: list[Runner] = []
    errors: list[BaseException] = []
    copying = Attribution(runner.name, lambda: "as it was copied for concurrent games")
    with copying:
        snapshot = _Snapshot(runner.agent)
    if snapshot.uncopyable:
        warnings.warn(
            f"concurrent games share the parts of {runner.name} that cannot be copied"
            f" ({', '.join(sorted(snapshot.uncopyable))}), so keep no game's state in them",
            stacklevel=1,
        )

    def play(twin: Runner, chunk: Chunk, job: Future[list[GameResult]]) -> None:
        try:
            results = twin.play(chunk)
        except BaseException as error:
            job.set_exception(error)
        else:
            idle.append(twin)
            job.set_result(results)

    def submit(chunk: Chunk) -> Future[list[GameResult]]:
        if not idle:
            with copying:
                idle.append(dataclasses.replace(runner, agent=snapshot.new_agent(), cancelled=cancelled.is_set))
        job = Future[list[GameResult]]()
        # A daemon, so that a call that never returns cannot keep the program from ending after Ctrl-C.
        threading.Thread(target=play, args=[idle.pop(), chunk, job], daemon=True).start()
        return job

    try:
        for chunk, job in hand_out(submit, itertools.takewhile(lambda _: not errors, chunks), lambda: concurrency):
            if (error := job.exception()) is None:
                yield chunk, job.result()
                continue
            errors.append(error)
            if not drain:
                break
            if len(errors) == 1:
                reason = "; ".join([describe(error), *getattr(error, "__notes__", ())])
                warnings.warn(f"{reason}. The games in play are being finished; Ctrl-C drops them", stacklevel=1)
    finally:
        cancelled.set()
    if errors:
        raise errors[0]


class _Snapshot(ClosurePickler):
    """Makes copies of an agent that share no game's state.

    `copy.deepcopy` would share functions and classes, and with them the variables that they close over, their globals
    and their class attributes. cloudpickle copies those too. A part that cannot be copied, such as a client with open
    connections, is shared, and a part with a `__deepcopy__` method is copied by that method.
    """

    def __init__(self, agent: Agent) -> None:
        self._pickled = io.BytesIO()
        super().__init__(self._pickled)
        self.uncopyable: set[str] = set()  # the names of those parts' classes
        self._set_aside: list[tuple[Any, bool]] = []  # each part that is not pickled, and whether it copies itself
        self._registered: list[types.ModuleType] = []
        try:
            self.dump(agent)
        finally:
            for module in self._registered:
                cloudpickle.unregister_pickle_by_value(module)

    def new_agent(self) -> Agent:
        memo: dict[int, Any] = {}
        parts = [copy.deepcopy(part, memo) if copies_itself else part for part, copies_itself in self._set_aside]

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, index: int) -> Any:
                return parts[index]

        agent: Agent = Unpickler(io.BytesIO(self._pickled.getvalue())).load()
        return agent

    def persistent_id(self, part: Any) -> int | None:
        """None to pickle a part, or else its place among those set aside."""
        copies_itself = False
        if isinstance(part, type):
            if _is_plain_custom_class(part):
                return None
        elif not isinstance(part, _ALWAYS_SHARED):
            copies_itself = hasattr(type(part), "__deepcopy__")
            if not copies_itself and (isinstance(part, _CONTAINERS) or hasattr(type(part), "act")):
                return None
            try:
                (copy.deepcopy if copies_itself else cloudpickle.dumps)(part)
            except Exception:
                copies_itself = False
                self.uncopyable.add(type(part).__name__)
            else:
                if not copies_itself:
                    return None
        self._set_aside.append((part, copies_itself))
        return len(self._set_aside) - 1

    def reducer_override(self, part: Any) -> Any:
        """Pickle a user's functions and classes by value, also those that could be imported."""
        module = _custom_module(part) if isinstance(part, type | types.FunctionType) else None
        if module is not None and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self._registered.append(module)
        reduced = super().reducer_override(part)
        if not isinstance(part, type) or reduced is NotImplemented:
            return reduced
        # By a class's tracking id, cloudpickle would find the original in this process, and make no copy.
        make_class, (*arguments, _tracking_id, extra), *rest = reduced
        return make_class, (*arguments, None, extra), *rest


def _custom_module(definition: Any) -> types.ModuleType | None:
    module = sys.modules.get(definition.__module__)
    file = getattr(module, "__file__", None) or "<none>"
    return module if is_custom(definition.__module__, file) else None


def _is_plain_custom_class(kind: type) -> bool:
    """Enums, exceptions and the classes of other frameworks are known by their identity, so they are never copied."""
    plain = hasattr(kind, "act") or (type(kind) is type and not issubclass(kind, BaseException))
    return plain and ("<locals>" in kind.__qualname__ or _custom_module(kind) is not None)
