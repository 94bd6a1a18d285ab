"""The bundled agents on the benchmark deals, one core a game: about two and a half hours on two cores.

Arguments such as `ppo` or `planner@fast` pick agents.
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

import store
from spider_agents import evaluate
from spider_agents.evaluation import BENCHMARK_DEALS, VALIDATION_DEALS
from spider_app.cli.agents import load_agents

GAMES = dict.fromkeys(["random", "greedy", "heuristic", "ppo", "planner@fast"], 10_000)
GAMES |= {"planner@default": 9000, "planner@strong": 500}  # about two core-hours each
BANDS = 5


def calibration(probabilities: Any, wins: Any, games: Any) -> Iterator[dict[str, float]]:
    """For each fifth of the scale: its estimates' mean, the share that ended in a win, and the gap's standard error.

    The estimates of one game share its result, so the error is clustered by game.
    """
    bands = np.minimum(probabilities * BANDS, BANDS - 1).astype(int)
    for band in np.unique(bands).tolist():
        inside = bands == band
        gaps = (wins - probabilities)[inside]
        by_game = np.bincount(games[inside].astype(int), gaps - gaps.mean())
        yield {
            "band": band,
            "games": len(np.unique(games[inside])),
            "mean": probabilities[inside].mean(),
            "won": wins[inside].mean(),
            "error": float(np.linalg.norm(by_game)) / len(gaps),
        }


def main(names: list[str]) -> None:
    for name, agent, source, _ in load_agents(names or list(GAMES), None, False):
        evaluate(agent, 1, VALIDATION_DEALS[:1])  # compiles
        deals, workers = BENCHMARK_DEALS[: GAMES[name]], store.cores()
        results = {str(suits): evaluate(agent, suits, deals, workers=workers) for suits in (1, 2, 4)}
        stored: dict[str, Any] = {
            "source": source,
            "benchmark": {key: store.figures(each) for key, each in results.items()},
            "wins": {key: store.wins(each) for key, each in results.items()},
        }
        if name.startswith("planner"):
            stored["calibration"] = {key: list(calibration(*store.estimates(each))) for key, each in results.items()}
        store.add("agents", name, stored)


if __name__ == "__main__":
    main(sys.argv[1:])
