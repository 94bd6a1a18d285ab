"""Plays many games at once in this process, for an agent that spends its time waiting, as for a language model."""

import copy
import dataclasses
import itertools
import threading
import warnings
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from spider_agents.agent import Agent
from spider_agents.evaluation.failures import AgentExit, Attribution
from spider_agents.evaluation.results import GameResult
from spider_agents.evaluation.runner import Batch, Runner
from spider_agents.evaluation.scheduling import Played
from spider_agents.parallel.messages import describe
from spider_agents.parallel.pool import hand_out

MAX_CONCURRENCY = 1024


def play_concurrently(runner: Runner, batches: Iterable[Batch], concurrency: int, *, drain: bool) -> Played:
    """As `play_batches`, with a thread and a copy of the agent for each game in play.

    After an error no new game begins. With `drain`, the games in play are finished before that error is raised.
    """
    cancelled = threading.Event()
    idle: list[Runner] = []
    errors: list[BaseException] = []
    copier = _Copier(runner.name)

    def play(own: Runner, batch: Batch, job: Future[list[GameResult]]) -> None:
        try:
            results = own.play(batch)
        except BaseException as error:
            job.set_exception(error if isinstance(error, Exception) else _as_error(error))
        else:
            idle.append(own)
            job.set_result(results)

    def submit(batch: Batch) -> Future[list[GameResult]]:
        if not idle:
            idle.append(dataclasses.replace(runner, agent=copier.copy(runner.agent), cancelled=cancelled.is_set))
        job = Future[list[GameResult]]()
        # A daemon, so that a call that never returns cannot keep the program from ending after Ctrl-C.
        threading.Thread(target=play, args=[idle.pop(), batch, job], daemon=True).start()
        return job

    try:
        for batch, job in hand_out(submit, itertools.takewhile(lambda _: not errors, batches), lambda: concurrency):
            if (error := job.exception()) is None:
                yield batch, job.result()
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


def _as_error(interrupt: BaseException) -> Exception:
    """Ctrl-C reaches only the main thread, so an agent raised this itself."""
    error = AgentExit(describe(interrupt))
    error.__notes__, error.__cause__ = getattr(interrupt, "__notes__", []), interrupt
    return error


class _Copier:
    """Makes deep copies of an agent. A part that cannot be copied, as a client with open connections, is shared."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._shared: dict[int, Any] | None = None

    def copy(self, agent: Agent) -> Agent:
        with Attribution(self._name, lambda: "as it was copied for concurrent games"):
            if self._shared is None:
                self._shared = {id(part): part for part in _uncopyable(agent, set())}
                if kinds := sorted({type(part).__name__ for part in self._shared.values()}):
                    warnings.warn(
                        f"concurrent games share the parts of {self._name} that cannot be copied ({', '.join(kinds)}),"
                        " so keep no game's state in them",
                        stacklevel=1,
                    )
            return copy.deepcopy(agent, dict(self._shared))


def _uncopyable(item: Any, seen: set[int]) -> list[Any]:
    """What keeps `item` from being copied. Agents and containers hold games' state, so only their parts are given."""
    if id(item) in seen:
        return []
    seen.add(id(item))
    try:
        copy.deepcopy(item)
    except Exception:
        if hasattr(item, "act"):
            parts = [getattr(item, name, None) for name in getattr(item, "__slots__", ())]
            parts += getattr(item, "__dict__", {}).values()
        elif isinstance(item, dict | list | tuple | set):
            parts = list(item.values() if isinstance(item, dict) else item)
        elif hasattr(item, "__self__"):  # A bound method is copied with its object.
            parts = [item.__self__]
        else:
            return [item]
        return [found for part in parts for found in _uncopyable(part, seen)]
    return []
