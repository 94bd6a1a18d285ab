"""One evaluation on local workers and on a local Ray, and what Ray's driver can feed: about five minutes.

Run it on an idle machine.
"""

import argparse
import json
import sys
import time
from typing import Any

import store
from spider_agents import Agent, Evaluation, evaluate
from spider_agents.evaluation.evaluate import VALIDATION_DEALS
from spider_agents.evaluation.workers import TASK_SECONDS
from spider_agents.parallel import ray as cluster
from spider_app.cli.agents import load_agents

SECONDS = 120


def games_to_fill(agent: Agent, suits: int, workers: int) -> int:
    pace = evaluate(agent, suits, VALIDATION_DEALS[:20]).seconds_per_game
    return round(SECONDS * workers / pace)


def timed(agent: Agent, suits: int, deals: range, workers: int, ray: str | None) -> tuple[Evaluation, float]:
    """The time takes in starting and ending the workers, and for Ray its import."""
    began = time.perf_counter()
    result = evaluate(agent, suits, deals, workers=workers, ray=ray)
    return result, time.perf_counter() - began


def feed(games: int, workers: int) -> dict[str, Any]:
    """Games that are given up at once, many to a task; and empty tasks, as a slow game has one to itself."""
    deals, tasks = range(VALIDATION_DEALS[0], VALIDATION_DEALS[0] + games), max(games // 10, 1)
    with cluster.connect("local", workers) as pool:
        evaluate(lambda view: None, deals=deals[:tasks], ray="auto")  # until all workers are up
        began = time.perf_counter()
        evaluate(lambda view: None, deals=deals, ray="auto")
        played = time.perf_counter()
        pool.map(abs, range(tasks))
        rates = {"games_a_second": games / (played - began), "tasks_a_second": tasks / (time.perf_counter() - played)}
    return {"games": games, "tasks": tasks, "task_seconds": TASK_SECONDS, **rates}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", default="planner@fast")
    parser.add_argument("--suits", type=int, default=4)
    parser.add_argument("--games", type=int, help=f"by default, enough for about {SECONDS} seconds")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--feed-games", type=int, default=50_000)
    parser.add_argument("--no-store", action="store_true", help="only print the result")
    args = parser.parse_args()

    (spec,) = load_agents([args.agent], None, False)
    evaluate(spec.agent, args.suits, VALIDATION_DEALS[:1])  # compiles, for the workers too
    games = args.games or games_to_fill(spec.agent, args.suits, args.workers)
    deals = range(VALIDATION_DEALS[0], VALIDATION_DEALS[0] + games)
    here, local_seconds = timed(spec.agent, args.suits, deals, args.workers, None)
    there, ray_seconds = timed(spec.agent, args.suits, deals, args.workers, "local")
    if here != there:
        sys.exit("Ray's games differ from the local workers'")
    result = {
        "agent": args.agent,
        "suits": args.suits,
        "games": games,
        "workers": args.workers,
        "seconds_per_game": here.seconds_per_game,
        "seconds_per_game_on_ray": there.seconds_per_game,
        "local_seconds": local_seconds,
        "ray_seconds": ray_seconds,
        "feed": feed(args.feed_games, args.workers),
        "ray": sys.modules["ray"].__version__,
        "machine": store.hardware(),
    }
    print(json.dumps(result, indent=1))
    if not args.no_store:
        store.save("ray_overhead", result)


if __name__ == "__main__":
    main()
