"""How many games and tasks a second one Ray driver can hand out and take in: under a minute, on an idle machine.

It joins a running cluster. For one of two workers on loopback, run it through the tests' own:

    python tests/ray_cluster.py python experiments/ray_overhead.py
"""

import sys
import time

import store
from spider_agents import evaluate
from spider_agents.evaluation.evaluate import VALIDATION_DEALS
from spider_agents.workers import make_pool

GAMES, TASKS = 50_000, 5000


def main() -> None:
    """Games that are given up at once, many to a task; and empty tasks, as a slow game has one to itself."""
    deals = range(VALIDATION_DEALS[0], VALIDATION_DEALS[0] + GAMES)
    with make_pool(None, "auto") as pool:
        evaluate(lambda view: None, deals=deals[:TASKS], ray="auto")  # until all workers are up
        began = time.perf_counter()
        evaluate(lambda view: None, deals=deals, ray="auto")
        played = time.perf_counter()
        pool.map(abs, range(TASKS))
        result = {
            "workers": pool.size,
            "games": GAMES,
            "tasks": TASKS,
            "task_seconds": pool.task_seconds,
            "games_a_second": GAMES / (played - began),
            "tasks_a_second": TASKS / (time.perf_counter() - played),
        }
    store.save("ray_overhead", result | {"ray": sys.modules["ray"].__version__, "machine": store.hardware()})


if __name__ == "__main__":
    main()
