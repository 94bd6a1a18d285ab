"""The published tables on datasets and Ray. Importing this adds them to `tables.TABLES`."""

import store
from tables import SUITS, _table, published


@published
def dataset_memory() -> str:
    rows = [
        [f"`{each['agent']}`", f"{int(games):,}", f"{each['peak_mb']:,.0f} MB", f"{each['disk_mb']:,.0f} MB"]
        for games, each in store.load("dataset_memory").items()
    ]
    return _table(["agent", "games", "peak memory", "on disk"], rows)


@published
def ray_overhead() -> str:
    if not (run := store.load("ray_overhead")):
        return "No result is stored."
    local, ray, feed = run["local_seconds"], run["ray_seconds"], run["feed"]
    evaluation = f"`{run['agent']}`, {SUITS[str(run['suits'])]}, {run['games']:,} games, {run['workers']} workers"
    in_games = [run["games"] * run[key] / run["workers"] for key in ("seconds_per_game", "seconds_per_game_on_ray")]
    times = [
        ["the whole run", f"{local:.1f} s", f"{ray:.1f} s", f"{ray / local - 1:+.1%}"],
        ["a worker's time in games", *(f"{seconds:.1f} s" for seconds in in_games), ""],
        [
            "their ratio",
            f"{local / in_games[0]:.3f}",
            f"{ray / in_games[1]:.3f}",
            f"{ray / in_games[1] / (local / in_games[0]) - 1:+.1%}",
        ],
    ]
    busy = []
    for seconds in sorted({0.01, run["seconds_per_game"], 20}):
        tasks_a_game = min(seconds / feed["task_seconds"], 1)
        cost = 1 / feed["games_a_second"] + tasks_a_game / feed["tasks_a_second"]
        busy.append([f"{seconds:.3g}", f"{seconds / cost:,.0f}"])
    return "\n\n".join(
        [
            _table([evaluation, "local workers", f"Ray {run['ray']}", "overhead"], times),
            f"The driver fed {feed['games_a_second']:,.0f} games a second ({feed['games']:,} games), or"
            f" {feed['tasks_a_second']:,.0f} empty tasks a second ({feed['tasks']:,} tasks).",
            _table(["seconds a game", "workers that one driver keeps busy"], busy),
        ]
    )
