"""The published tables on users' rewards, observations and starts. Importing this adds them to `tables.TABLES`."""

import store
from tables import _rate, _table, _whole, published


@published
def speed_own() -> str:
    cases = store.load("env_speed").get("own", [])
    rows = [[each["case"], _whole(each["steps_per_second"]), f"{each['share']:.2f}"] for each in cases]
    return _table(["1,024 games with", "steps a second", "share of built in"], rows)


@published
def reverse_curriculum() -> str:
    runs, starts = store.load("reverse_curriculum"), {"curriculum": "moving back from wins", "fresh": "fresh deals"}
    rows = [
        [starts[kind], seed, *(f"{point['win_rate']:.1%}" for point in run["curve"][:-1]), _rate(run["curve"][-1])]
        for key, run in sorted(runs.items())
        for kind, seed in [key.split("/")]
    ]
    return _table(["starts", "seed", *(f"{point['steps']:,} steps" for point in runs["curriculum/0"]["curve"])], rows)
