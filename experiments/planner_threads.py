"""The time of a decision on one thread and on two: about a minute, on a quiet machine."""

import time

import store
from spider_agents import evaluate, planner
from spider_agents.evaluation import VALIDATION_DEALS


def main() -> None:
    games = evaluate(planner.load(budget="fast"), 4, VALIDATION_DEALS[:4]).games
    views = [game.replay.at(move).view() for game in games for move in game.replay.annotations]
    for budget in ("default", "strong"):
        agents, seconds = [planner.load(budget=budget, threads=threads) for threads in (1, 2)], [0.0, 0.0]
        for agent in agents:
            agent.advise(views[0])  # compiles
        for view in views:
            for index, agent in enumerate(agents):
                began = time.perf_counter()
                agent.advise(view)
                seconds[index] += time.perf_counter() - began
        store.add("planner_threads", budget, {"decisions": len(views), "ms": [1000 * s / len(views) for s in seconds]})


if __name__ == "__main__":
    main()
