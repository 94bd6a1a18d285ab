"""The bundled agents on the benchmark deals, one core a game. Arguments such as `ppo` or `planner@fast` pick agents."""

import sys

import spider_agents
import store
from spider_agents.evaluation import BENCHMARK_DEALS, VALIDATION_DEALS
from spider_app.cli.agents import load_agents

GAMES = {"random": 1000, "greedy": 1000, "heuristic": 1000, "ppo": 1000, "planner@fast": 1000, "planner@default": 200}


def main(names: list[str]) -> None:
    for name, agent, source, _ in load_agents(names or list(GAMES), None, False):
        spider_agents.evaluate(agent, 1, VALIDATION_DEALS[:1])  # compiles
        benchmark = store.measure(agent, (1, 2, 4), BENCHMARK_DEALS[: GAMES[name]])
        store.add("agents", name, {"source": source, "benchmark": benchmark})


if __name__ == "__main__":
    main(sys.argv[1:])
