"""An agent on a fixed list of deals, each played to its end."""

import contextlib
import logging
import os
from collections.abc import Callable, Sequence
from typing import Any, Literal

from spider_agents.agent import Agent, AsyncAgent, Chooser, as_agent, name_of
from spider_agents.evaluation.concurrency import MAX_CONCURRENCY, play_concurrently
from spider_agents.evaluation.failures import Attribution
from spider_agents.evaluation.log import LogSection, ResultsLog
from spider_agents.evaluation.results import MAX_GAMES, Evaluation, GameResult
from spider_agents.evaluation.runner import Runner
from spider_agents.evaluation.scheduling import play_batches
from spider_agents.evaluation.starts import StartKey, check_deals
from spider_agents.parallel import Pool, make_pool
from spider_agents.parallel.local import InProcess
from spider_gym import Game, Games, checks
from spider_gym.formats.files import FilePath
from spider_gym.kernel import NEVER
from spider_gym.mdp.options import STEP_LIMIT, Options

BENCHMARK_DEALS = range(10_000)
VALIDATION_DEALS = range(10_000, 20_000)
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
        raise ValueError(f"an evaluation keeps every replay, so it plays at most {MAX_GAMES:,} deals: split the list")
    if checks.is_integer(deals):
        raise ValueError(f"deals must list deal numbers: give range({deals}) for that many, or [{deals}] for that one")
    if on_game is not None and not callable(on_game):
        raise ValueError(f"on_game must be a function of a finished game, not {checks.show(on_game)}")
    if not isinstance(results, str | os.PathLike | None):
        raise ValueError(f"results must be the path of a file, not {checks.show(results)}")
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
        raise ValueError(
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
