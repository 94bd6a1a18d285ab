"""The solver, which sees every card, on the benchmark deals with its 10 seconds: about five minutes."""

import statistics
import time

import store
from spider_agents import solve
from spider_agents.evaluation.evaluate import BENCHMARK_DEALS, VALIDATION_DEALS
from spider_gym import Game

GAMES = {1: 50, 2: 50, 4: 200}


def main() -> None:
    solve(Game(1, VALIDATION_DEALS[0]))  # compiles
    for suits in (1, 2, 4):
        seconds, lengths = [], []
        for deal in BENCHMARK_DEALS[: GAMES[suits]]:
            began, line = time.perf_counter(), solve(Game(suits, deal))
            seconds.append(time.perf_counter() - began)
            lengths += [len(line)] if line else []
        medians = {"median_seconds": statistics.median(seconds), "median_moves": statistics.median(lengths)}
        store.add("solver", str(suits), {"games": GAMES[suits], "solved": len(lengths), **medians})


if __name__ == "__main__":
    main()
