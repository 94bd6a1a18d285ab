"""`evaluate`: an agent on a fixed list of deals, in this process or on a pool of workers."""

import contextlib
import functools
import itertools
import logging
import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from spider_agents.agent import Agent, AsyncAgent, Chooser, as_agent, name_of
from spider_agents.evaluation.deals import StartKey, check_deals
from spider_agents.evaluation.failures import Attribution
from spider_agents.evaluation.log import LogSection, open_log
from spider_agents.evaluation.results import Evaluation, GameResult
from spider_agents.evaluation.runner import Chunk, Played, Runner
from spider_agents.workers import QUEUED_PER_WORKER, InProcess, Pool, WorkerDied, make_pool
from spider_gym import Game, Games, checks
from spider_gym.checks import UsageError
from spider_gym.core.episodes import NEVER
from spider_gym.formats.files import FilePath
from spider_gym.options import STEP_LIMIT, Options

MAX_CONCURRENCY = 1024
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
    reuse: bool = False,
) -> Evaluation:
    """Play each of `deals` to its end. Deals 0 to 9,999 are the benchmark; tune on 10,000 to 19,999.

    Args:
        agent: An `Agent`, or a plain function of a view. Either may be async.
        suits: By default, the suit count of the Games in `deals`, or else 2.
        deals: Up to 1,000,000 deal numbers or Games. A Game is played on from its position now, and left unchanged.
        seed: The agent's seed for each game comes from this and the game's place in the list.
        workers: How many processes play: by default one, or with `ray` one a CPU. The results do not depend on it.
        on_illegal: Whether an illegal move raises `IllegalMove` or loses that game.
        patience: A game ends after this many moves in a row with no reveal, run or deal. By default it is the agent's
            `patience`, or else 100. `None` means no limit.
        max_steps: A game ends after this many moves. `None` means no limit.
        on_game: Called in this process with each finished game, in no fixed order, as for a progress bar.
        ray: Play on the Ray cluster at `"HOST:PORT"` or `"auto"`. The results are the same.
        concurrency: How many games are in play at once in this process, each with a copy of the agent. Up to 1,024.
        results: The path of a results log, which keeps each finished game. The same call resumes from it.
        reuse: Take the log's games under this agent's name even where the log cannot tell that the agent is the same.
    """
    if on_game is not None and not callable(on_game):
        raise UsageError(f"on_game must be a function of a finished game, not {checks.show(on_game)}")
    if not isinstance(results, str | os.PathLike | None):
        raise UsageError(f"results must be the path of a file, not {checks.show(results)}")
    if checks.flag("reuse", reuse) and results is None:
        raise UsageError("reuse is for the games in a results log: give results= too, or leave reuse out")
    check_concurrency(concurrency, workers, ray)
    starts, suits = check_deals(deals, suits)
    runner, section = make_runner(agent, suits, seed, on_illegal, patience, max_steps), None
    with make_pool(workers, ray) as pool, open_log(results) as log:
        if log is not None:
            section = log.section(runner, starts, reuse=reuse)
            log.create()
            _LOG.log(logging.INFO if log.is_new else logging.WARNING, section.reuse_words(runner, starts))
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
    """Play the chunks that `section` does not hold yet, and add them to it."""
    games: dict[int, GameResult] = {}

    def finish(start: int, results: list[GameResult]) -> None:
        for index, result in enumerate(results, start):
            games[index] = result
            if on_game is not None:
                on_game(result)

    unplayed = []
    for chunk in runner.chunks(deals):
        if section is not None and chunk in section.finished:
            finish(chunk.start, section.finished[chunk])
        else:
            unplayed.append(chunk)
    if concurrency > 1:
        from spider_agents.evaluation.concurrency import play_concurrently  # It imports asyncio, which is slow to load.

        played = play_concurrently(runner, unplayed, concurrency, drain=section is not None)
    else:
        played = play_on(pool or InProcess(), runner, unplayed)
    with contextlib.closing(played):
        for chunk, results in played:
            if section is not None:
                section.add(chunk, results)
            finish(chunk.start, results)
    in_order = tuple(games[index] for index in range(len(deals)))
    return Evaluation(runner.name, runner.suits, runner.seed, games=in_order, **runner.conditions)


def play_on(pool: Pool, runner: Runner, chunks: Iterable[Chunk]) -> Played:
    """Each chunk with its results, in the order that they finish. Closing the generator stops the workers."""
    waiting, done, spent = iter(chunks), 0, 1e-9
    unfinished: dict[int, list[Chunk]] = {}

    def next_task() -> list[Chunk]:
        """Quick chunks share a task. Tasks grow only with the work done, so a short run reaches every worker."""
        size = min(int(pool.task_seconds * done / spent), done // (QUEUED_PER_WORKER * pool.size))
        if task := list(itertools.islice(waiting, max(size, 1))):
            unfinished[task[0].start] = task
        return task

    finished = pool.as_finished(functools.partial(_play_timed, runner), iter(next_task, []), runner.name)
    try:
        with contextlib.closing(finished):
            for task, (results, seconds) in finished:
                del unfinished[task[0].start]
                done, spent = done + len(task), spent + seconds
                yield from zip(task, results, strict=True)
    except WorkerDied as death:  # Tasks begin in order, so the earliest that are unfinished were in play.
        in_play = itertools.chain.from_iterable(itertools.islice(unfinished.values(), pool.size))
        games = runner.name_games(game for chunk in in_play for game in enumerate(chunk.deals, chunk.start))
        death.add_note(f"the workers were playing {games}")
        raise


def _play_timed(runner: Runner, task: list[Chunk]) -> tuple[list[list[GameResult]], float]:
    began = time.perf_counter()
    return [runner.play(chunk) for chunk in task], time.perf_counter() - began
