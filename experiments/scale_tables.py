"""The published tables on datasets and Ray. Importing this adds them to `tables.TABLES`."""

import store
from tables import _table, published


@published
def dataset_memory() -> str:
    rows = [
        [f"`{each['agent']}`", f"{int(games):,}", f"{each['peak_mb']:,.0f} MB", f"{each['disk_mb']:,.0f} MB"]
        for games, each in store.load("dataset_memory").items()
    ]
    return _table(["agent", "games", "peak memory", "on disk"], rows)


@published
def ray_overhead() -> str:
    run, busy = store.load("ray_overhead"), []
    for seconds in (0.01, 0.1, 1, 20):
        tasks_a_game = min(seconds / run["task_seconds"], 1)
        cost = 1 / run["games_a_second"] + tasks_a_game / run["tasks_a_second"]
        busy.append([f"{seconds:g}", f"{seconds / cost:,.0f}"])
    rates = (
        f"On Ray {run['ray']} with {run['workers']} workers, the driver fed {run['games_a_second']:,.0f} games a second"
        f" ({run['games']:,} games), or {run['tasks_a_second']:,.0f} empty tasks a second ({run['tasks']:,} tasks)."
    )
    return rates + "\n\n" + _table(["seconds a game", "workers that one driver keeps busy"], busy)
