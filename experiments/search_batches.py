"""`speed`: sampling and playouts on a batch of Games, in seconds. `mcts`: the example's win rate, in ten minutes."""

import runpy
import statistics
import sys
import time

import numpy as np

import store
from spider_agents.evaluation import BENCHMARK_DEALS, VALIDATION_DEALS
from spider_gym import Game

ROWS, DEPTH, ROUNDS, GAMES = 4096, 100, 9, 100


def speed() -> None:
    view, rng = Game(2, VALIDATION_DEALS[0]).view(), np.random.default_rng(0)
    rates: dict[str, list[float]] = {"samples": [], "random": [], "greedy": []}
    for _ in range(ROUNDS):
        for policy in ("random", "greedy"):
            began, games, sampled = time.perf_counter(), view.sample_batch(ROWS, rng), time.perf_counter()
            rates[policy].append(games.playout(DEPTH, rng, policy).sum() / (time.perf_counter() - sampled))
            rates["samples"].append(ROWS / (sampled - began))
    store.add("search_batches", "speed", {name: statistics.median(values) for name, values in rates.items()})


def mcts() -> None:
    agent = runpy.run_path(str(store.ROOT / "examples" / "rollout_agent.py"))["RolloutAgent"]()
    store.add("search_batches", "mcts", {"suits": store.measure(agent, (1, 2), BENCHMARK_DEALS[:GAMES])})


if __name__ == "__main__":
    for name in sys.argv[1:] or ("speed", "mcts"):
        {"speed": speed, "mcts": mcts}[name]()
