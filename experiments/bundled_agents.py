"""The bundled agents on the benchmark deals, one core a game: about an hour on two cores.

Arguments such as `ppo` or `planner@fast` pick agents.
"""

import sys
from typing import Any

import numpy as np

import store
from spider_agents import evaluate
from spider_agents.evaluation.evaluate import BENCHMARK_DEALS, VALIDATION_DEALS
from spider_app.cli.agents import load_agents

GAMES = dict.fromkeys(["random", "greedy", "heuristic", "ppo", "planner@fast", "planner@default"], 1000)
GAMES["planner@strong"] = 500
BANDS = 5


def calibration(chances: Any, wins: Any) -> list[dict[str, float]]:
    """For each fifth of the scale: how many estimates fell in it, their mean, and the share that ended in a win."""
    band = np.minimum(chances * BANDS, BANDS - 1).astype(int)
    return [
        {"band": index, "estimates": int(inside.sum()), "mean": chances[inside].mean(), "won": wins[inside].mean()}
        for index in range(BANDS)
        if (inside := band == index).any()
    ]


def main(names: list[str]) -> None:
    for name, agent, source, _ in load_agents(names or list(GAMES), None, False):
        evaluate(agent, 1, VALIDATION_DEALS[:1])  # compiles
        deals, workers = BENCHMARK_DEALS[: GAMES[name]], store.cores() if name.startswith("planner") else 1
        results = {str(suits): evaluate(agent, suits, deals, workers=workers) for suits in (1, 2, 4)}
        stored: dict[str, Any] = {
            "source": source,
            "benchmark": {key: store.figures(each) for key, each in results.items()},
        }
        if name.startswith("planner"):
            stored["calibration"] = {key: calibration(*store.estimates(each)) for key, each in results.items()}
            stored["wins"] = {key: store.wins(each) for key, each in results.items()}
        store.add("agents", name, stored)


if __name__ == "__main__":
    main(sys.argv[1:])
