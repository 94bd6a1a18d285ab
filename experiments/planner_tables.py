"""The published tables on the planner and on the solver's verdicts. Importing this adds them."""

import json
from collections import Counter
from itertools import pairwise
from typing import Any

import numpy as np

import store
from spider_agents.evaluation.statistics import difference_over_seeds
from spider_agents.planner.workspace import BUDGETS
from spider_agents.solver.search import PATH
from tables import SUITS, _table, published

CAUSES = "a wrong value", "a line that was not generated", "a careless deal", "giving up", "the step limit"
NO_MISTAKE = "no mistake found"


def _cause(game: dict[str, Any]) -> str:
    if game["ending"] == "step limit":
        return "the step limit"
    suspect = game["suspect"] or {}
    better, worse = suspect.get("better", 0), suspect.get("worse", 0)
    if better - worse <= 2 * (better + worse) ** 0.5:
        return NO_MISTAKE
    by_kind = {"gives up": "giving up", "deals": "a careless deal"}
    return by_kind.get(suspect["played"], CAUSES[0] if suspect["generated"] else CAUSES[1])


@published
def planner_losses() -> str:
    stored = [store.load("planner_losses")[suits] for suits in SUITS]
    lost = [list(each["lost"].values()) for each in stored]
    counts = [Counter(map(_cause, games)) for games in lost]
    rows: list[list[object]] = [["lost", *(f"{len(each['lost'])} of {each['games']:,}" for each in stored)]]
    rows += [[cause, *(count[cause] for count in counts)] for cause in (*CAUSES, NO_MISTAKE)]
    found = [[game["suspect"] for game in games if _cause(game) not in (CAUSES[-1], NO_MISTAKE)] for games in lost]
    rows += [
        ["mistakes after the last deal", *(sum(each["deals_left"] == 0 for each in some) for some in found)],
        [
            "mistakes that `default` makes too",
            *(sum(each["default_repeats"] for each in some) for some in found),
        ],
    ]
    return _table(["games", *SUITS.values()], rows)


def _gain(agent: str, baseline: str) -> str:
    """From two agents' results, as a digit for each deal. The baseline may have played more."""
    ours, theirs = (np.array([list(wins[: len(agent)])]) == "1" for wins in (agent, baseline))
    low, high = difference_over_seeds(ours, theirs)
    return f"{100 * (ours.mean() - theirs.mean()):+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"


@published
def planner_gains() -> str:
    wins = {budget: store.load("agents")[f"planner@{budget}"]["wins"] for budget in BUDGETS}
    rows = [
        [f"`{larger}` over `{smaller}`", f"{len(wins[larger]['4']):,}"]
        + [_gain(wins[larger][suits], wins[smaller][suits]) for suits in SUITS]
        for smaller, larger in pairwise(BUDGETS)
    ]
    return _table(["points of win rate", "deals", *SUITS.values()], rows)


@published
def planner_continued() -> str:
    stored = store.load("planner_continued")["last"]
    bundled, continued = ([stored[name][suits] for suits in SUITS] for name in ("bundled", "continued"))
    names = {"the bundled weights": bundled, f"after {stored['steps'] / 1e6:.1f} million more positions": continued}
    rows = [[name, *(f"{wins.count('1') / len(wins):.1%}" for wins in each)] for name, each in names.items()]
    rows.append(["points gained", *map(_gain, continued, bundled)])
    return _table([f"budget {stored['budget']}, {len(bundled[0]):,} validation deals", *SUITS.values()], rows)


def _band(row: dict[str, float]) -> str:
    return f"{row['mean']:.1%} said, {row['won']:.1%} ± {196 * row['error']:.1f} won ({row['games']:,})"


@published
def planner_calibration() -> str:
    rows = []
    for budget in BUDGETS:
        stored = store.load("agents")[f"planner@{budget}"]["calibration"]
        cells = {(suits, row["band"]): _band(row) for suits, bands in stored.items() for row in bands}
        for band in range(5):
            estimate = f"{20 * band} to {20 * band + 20}%"
            rows.append([f"`{budget}`", estimate, *(cells.get((suits, band), "") for suits in SUITS)])
    return _table(["budget", "estimate", *SUITS.values()], rows)


@published
def planner_targets() -> str:
    stages = "543210"
    rows = [
        [name, *("{:.2f} to {:.2f}".format(*noise[stage]) if stage in noise else "" for stage in stages)]
        for name, noise in store.load("planner_targets")["4"]["noise"].items()
    ]
    return _table(["line ends in", "5 deals left", *stages[1:]], rows)


@published
def planner_threads() -> str:
    stored = store.load("planner_threads")
    rows = [
        [f"`{budget}`", each["decisions"], *(f"{ms:.1f}" for ms in each["ms"]), f"{each['ms'][0] / each['ms'][1]:.2f}"]
        for budget, each in stored.items()
    ]
    return _table(["budget", "decisions", "ms on one thread", "ms on two", "gain"], rows)


@published
def solver_verdicts() -> str:
    rows = []
    for suits, each in json.loads(PATH.read_bytes())["suits"].items():
        others = each["unwinnable"], each["not found"]
        won = each["deals"] - sum(map(len, others))
        rows.append([suits, f"{won:,} of {each['deals']:,}", *(", ".join(map(str, n)) or "none" for n in others)])
    return _table(["suits", "won", "deals proved lost", "deals with no win found"], rows)
