"""An agent on a fixed list of deals, each played to its end."""

import contextlib
import copy
import dataclasses
import functools
import itertools
import logging
import os
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future
from typing import Any, Literal, TypeAlias

from spider_agents.agent import Agent, AsyncAgent, Chooser, as_agent, name_of
from spider_agents.evaluation.deals import BENCHMARK_DEALS as BENCHMARK_DEALS
from spider_agents.evaluation.deals import VALIDATION_DEALS as VALIDATION_DEALS
from spider_agents.evaluation.log import LogSection, ResultsLog
from spider_agents.evaluation.results import MAX_GAMES, Evaluation, GameResult, StartKey, check_deals
from spider_agents.evaluation.runner import AgentExit, Attribution, Batch, Runner
from spider_agents.workers import QUEUED_PER_WORKER, InProcess, Pool, WorkerDied, describe, hand_out, make_pool
from spider_gym import Game, Games, checks
from spider_gym.checks import UsageError
from spider_gym.core.episodes import NEVER
from spider_gym.formats.files import FilePath
from spider_gym.options import STEP_LIMIT, Options

# Spreads an evaluation's batches over a pool of workers.

Played: TypeAlias = Generator[tuple[Batch, list[GameResult]], None, None]


def play_batches(runner: Runner, batches: Iterable[Batch], pool: Pool) -> Played:
    """Each batch with its results, in the order that they finish. Closing the generator stops the workers."""
    waiting, done, spent = iter(batches), 0, 1e-9
    unfinished: dict[int, list[Batch]] = {}

    def next_bundle() -> list[Batch]:
        """Quick batches share a task. Bundles grow only with the work done, so a short run reaches every worker."""
        size = min(int(pool.task_seconds * done / spent), done // (QUEUED_PER_WORKER * pool.size))
        if bundle := list(itertools.islice(waiting, max(size, 1))):
            unfinished[bundle[0].start] = bundle
        return bundle

    finished = pool.as_finished(functools.partial(_play_timed, runner), iter(next_bundle, []), runner.name)
    try:
        with contextlib.closing(finished):
            for bundle, (results, seconds) in finished:
                del unfinished[bundle[0].start]
                done, spent = done + len(bundle), spent + seconds
                yield from zip(bundle, results, strict=True)
    except WorkerDied as death:  # Tasks begin in order, so the earliest that are unfinished were in play.
        in_play = itertools.chain.from_iterable(itertools.islice(unfinished.values(), pool.size))
        games = runner.name_games(game for batch in in_play for game in enumerate(batch.deals, batch.start))
        death.add_note(f"the workers were playing {games}")
        raise


def _play_timed(runner: Runner, bundle: list[Batch]) -> tuple[list[list[GameResult]], float]:
    began = time.perf_counter()
    return [runner.play(batch) for batch in bundle], time.perf_counter() - began


# Plays many games at once in this process, for an agent that spends its time waiting, as for a language model.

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


# An agent on a fixed list of deals, each played to its end.

_LOG = logging.getLogger("spider_agents")


def evaluate(
    agent: Agent | AsyncAgent | Chooser,
    suits: int | None = None,
    deals: Sequence[int | Game] | Games = range(1000),
    seed: int = 0,
    workers: int | None = None,
    on_illegal: Literal["raise", "forfeit"] = "raise",
    *,
    patience: int | Literal["agent"] | None = "agent",
    max_steps: int | None = STEP_LIMIT,
    on_game: Callable[[GameResult], object] | None = None,
    ray: str | None = None,
    concurrency: int = 1,
    results: FilePath | None = None,
) -> Evaluation:
    """Play each of `deals` once. Deals 0 to 9,999 are the benchmark; tune on 10,000 to 19,999.

    - `agent`: an Agent, or a plain function of a view. Either may be async.
    - `suits`: by default, that of the Games in `deals`, or else 2.
    - `deals`: deal numbers, or Games, each played on from its position now and left unchanged.
    - `seed`: each game's seed for the agent comes from this and the game's index.
    - `workers`: how many processes play: by default one, or with `ray` one a CPU. The results do not depend on it.
    - `on_illegal`: whether an illegal move raises IllegalMove or loses that game.
    - `patience`: a game ends after this many moves in a row with no reveal, run or deal. By default it is the agent's
      own `patience`, or else the environment's 100. None turns it off.
    - `max_steps`: a game ends after this many moves. None turns it off.
    - `on_game`: called in this process with each finished game, in no fixed order, as for a progress bar.
    - `ray`: play on the Ray cluster at "HOST:PORT" or "auto". The results are the same.
    - `concurrency`: how many games are in play at once in this process, each with a copy of the agent.
    - `results`: a file that keeps each finished game, and from which the same call resumes.
    """
    counted = deals if isinstance(deals, Games) else deals[: MAX_GAMES + 1] if checks.is_list(deals) else ()
    if len(counted) > MAX_GAMES:
        raise UsageError(f"an evaluation keeps every replay, so it plays at most {MAX_GAMES:,} deals: split the list")
    if checks.is_integer(deals):
        raise UsageError(f"deals must list deal numbers: give range({deals}) for that many, or [{deals}] for that one")
    if on_game is not None and not callable(on_game):
        raise UsageError(f"on_game must be a function of a finished game, not {checks.show(on_game)}")
    if not isinstance(results, str | os.PathLike | None):
        raise UsageError(f"results must be the path of a file, not {checks.show(results)}")
    check_concurrency(concurrency, workers, ray)
    starts, suits = check_deals(deals, suits)
    runner = make_runner(agent, suits, seed, on_illegal, patience, max_steps)
    section = None
    if results is not None:
        results_log = ResultsLog(results)
        section = results_log.section(runner, starts, str(getattr(agent, "fingerprint", "")))
        results_log.create()  # A path that cannot be written fails now, and not after the first game.
        if held := sum(len(batch.deals) for batch in runner.batches(starts) if batch in section.finished):
            # The file cannot see a change in the agent's code, so the user is told what it stands in for.
            _LOG.warning("%s holds %d of the %d games of %s", results, held, len(starts), runner.name)
    with make_pool(workers, ray, [runner]) as pool:
        return run(runner, starts, pool, on_game, section, concurrency)


def check_concurrency(concurrency: Any, workers: Any, ray: Any) -> None:
    if checks.integer("concurrency", concurrency, 1, MAX_CONCURRENCY) > 1 and (workers not in (None, 1) or ray):
        raise UsageError(
            "concurrency is for an agent that waits, and plays in this process; workers and ray are for one that"
            " computes: give only one kind"
        )


def make_runner(agent: Any, suits: Any, seed: Any, on_illegal: Any, patience: Any, max_steps: Any) -> Runner:
    """The runner for an evaluation's arguments, which are checked here."""
    agent = as_agent(agent)
    with Attribution(type(agent).__name__, lambda: "as its name and patience were read"):
        name = name_of(agent)
        if isinstance(patience, str) and patience == "agent":
            patience = getattr(agent, "patience", Options.patience)
    return Runner(
        agent,
        name,
        checks.suit_count(suits),
        checks.integer("seed", seed, 0),
        None if patience is None else checks.integer("patience, unless None,", patience, 1, NEVER),
        None if max_steps is None else checks.integer("max_steps, unless None,", max_steps, 1, 2**62),
        checks.one_of("on_illegal", on_illegal, ("raise", "forfeit")),
    )


def run(
    runner: Runner,
    deals: Sequence[StartKey],
    pool: Pool | None = None,
    on_game: Callable[[GameResult], object] | None = None,
    section: LogSection | None = None,
    concurrency: int = 1,
) -> Evaluation:
    """Play the batches that `section` does not hold yet, and add them to it."""
    games: dict[int, GameResult] = {}

    def finish(start: int, results: list[GameResult]) -> None:
        for index, result in enumerate(results, start):
            games[index] = result
            if on_game is not None:
                on_game(result)

    unplayed = []
    for batch in runner.batches(deals):
        if section is not None and batch in section.finished:
            finish(batch.start, section.finished[batch])
        else:
            unplayed.append(batch)
    if concurrency > 1:
        played = play_concurrently(runner, unplayed, concurrency, drain=section is not None)
    else:
        played = play_batches(runner, unplayed, pool or InProcess())
    with contextlib.closing(played):
        for batch, results in played:
            if section is not None:
                section.add(batch, results)
            finish(batch.start, results)
    in_order = tuple(games[index] for index in range(len(deals)))
    return Evaluation(runner.name, runner.suits, runner.seed, runner.patience, runner.max_steps, in_order)
