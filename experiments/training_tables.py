"""The published tables on training. Importing this adds them to `tables.TABLES`."""

from collections.abc import Iterable
from typing import Any

import store
from spider_agents.training.declarations import Declaration, declared
from spider_agents.training.settings import ImitateSettings, PlannerSettings, PolicySettings, PpoSettings, Settings
from tables import SUITS, _rate, _table, _whole, published


def _own(kind: type[Settings], base: type[Settings]) -> list[Declaration]:
    """The settings that `kind` adds to `base`, or declares otherwise."""
    inherited = {(each.name, each.default_text) for each in declared(base)}
    return [each for each in declared(kind) if (each.name, each.default_text) not in inherited]


def _settings(settings: Iterable[Declaration]) -> str:
    rows = [
        [", ".join(f"`{flag}`" for flag in each.flags) + " †" * each.adjustable, each.default_text, each.help]
        for each in settings
        if each.has_flag
    ]
    return _table(["option", "default", "meaning"], rows) + (
        "\n\n† A resumed run may change this option." if any("†" in row[0] for row in rows) else ""
    )


@published
def run_settings() -> str:
    return _settings(declared(Settings))


@published
def policy_settings() -> str:
    return _settings(_own(PolicySettings, Settings))


@published
def ppo_settings() -> str:
    return _settings(_own(PpoSettings, PolicySettings))


@published
def imitate_settings() -> str:
    return _settings(_own(ImitateSettings, PolicySettings))


@published
def planner_settings() -> str:
    return _settings(_own(PlannerSettings, Settings))


@published
def ppo_from_nothing() -> str:
    labels = {"minute": "`train ppo --minutes 1`", "half_hour": "`train ppo --suits 1 2 --minutes 30`"}
    runs = [("the README's ten lines", seed, result) for seed, result in store.load("readme_mlp").items()]
    for name, label in labels.items():
        stored = sorted(store.load("ppo_from_nothing").items())
        runs += [(label, key.split("/")[1], result) for key, result in stored if key.startswith(name)]
    rows = [
        [
            label,
            seed,
            result["machine"]["cores_used"] if "seconds" in result else "",
            *map(_whole, (result.get("seconds"), result["steps"])),
            *(_rate(result["benchmark"].get(suits)) for suits in SUITS),
        ]
        for label, seed, result in runs
    ]
    return _table(["training", "seed", "cores", "seconds", "steps", *SUITS.values()], rows)


@published
def ppo_time() -> str:
    parts, rows = ("environment", "acting", "learning"), []
    for key, result in sorted(store.load("ppo_from_nothing").items()):
        if key.startswith("minute"):
            total = sum(result["seconds_in"][part] for part in parts)
            shares = (f"{result['seconds_in'][part] / total:.1%}" for part in parts)
            rows.append([key.split("/")[1], result["machine"]["cores_used"], _whole(result["steps"] / total), *shares])
    return _table(["seed", "cores", "steps a second", *parts], rows)


def _with_seeds(summary: dict[str, Any]) -> str:
    return f"{_rate(summary)}<br>{', '.join(f'{rate:.0%}' for rate in summary['win_rates'])}"


def _points(comparison: dict[str, Any]) -> str:
    low, high = (100 * end for end in comparison["interval"])
    text = f"{100 * comparison['difference']:+.1f} ({low:+.1f} to {high:+.1f})"
    return text if low <= 0 <= high else f"**{text}**"


@published
def ppo_choices() -> str:
    choices = {
        name if name.startswith("the") else f"`{name}`": each for name, each in store.load("ppo_choices").items()
    }
    tests = list(next(iter(choices.values()))["won"])
    won = [[name, *(_with_seeds(each["won"][test]) for test in tests)] for name, each in choices.items()]
    gaps = [
        [name, *(_points(each["less_the_defaults"][test]) for test in tests)]
        for name, each in list(choices.items())[1:]
    ]
    return f"{_table(['games won', *tests], won)}\n\n{_table(['points over the defaults', *tests], gaps)}"


@published
def imitate() -> str:
    rows = [
        [f"`train {name}`", _whole(stage["steps"]), *(_rate(stage["benchmark"][suits]) for suits in SUITS)]
        for name, stage in store.load("imitate").items()
    ]
    return _table(["stage", "steps", *SUITS.values()], rows)
