"""The published tables on the planner as a teacher. Importing this adds them to `tables.TABLES`."""

import store
from tables import SUITS, _rate, _table, published


@published
def planner_labels() -> str:
    stored = store.load("planner_teacher")
    played = stored["labels"]
    rows = [
        [f"games won {how}", *(f"{each[key]} of {played['games']}" for each in played["suits"].values())]
        for key, how in (("planner", "by the planner"), ("labels", "by following its labels"))
    ]
    if timed := stored.get("speed"):
        rates = (f"{rate:,.0f}" for rate in timed["labels_a_second"].values())
        rows.append([f"labels a second, over {timed['labels']:,} labels", *rates])
    return _table([f"budget {played['budget']}", *SUITS.values()], rows)


@published
def planner_dagger() -> str:
    run = store.load("planner_teacher")["dagger"]
    return _table(["labels", "games", "won"], [[f"{run['labels']:,}", run["result"]["games"], _rate(run["result"])]])
