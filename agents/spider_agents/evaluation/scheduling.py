"""Spreads an evaluation's batches over a pool of workers."""

import contextlib
import functools
import itertools
import time
from collections.abc import Generator, Iterable
from typing import TypeAlias

from spider_agents.evaluation.results import GameResult
from spider_agents.evaluation.runner import Batch, Runner
from spider_agents.parallel.pool import QUEUED_PER_WORKER, Pool, WorkerDied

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
