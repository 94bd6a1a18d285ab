"""The published tables on training. Importing this adds them to `tables.TABLES`."""

import math
import statistics
from collections.abc import Iterable
from typing import Any

import store
from ppo_bundled import SETTINGS as BUNDLED_RUN
from spider_agents.training.declarations import Declaration, declared
from spider_agents.training.settings import ImitateSettings, PlannerSettings, PolicySettings, PpoSettings, Settings
from spider_agents.training.settings.ppo import SIZES
from tables import SUITS, _rate, _table, _whole, published


def _own(kind: type[Settings], base: type[Settings]) -> list[Declaration]:
    """The settings that `kind` adds to `base`, or declares otherwise."""
    inherited = {(each.name, each.default_text) for each in declared(base)}
    return [each for each in declared(kind) if (each.name, each.default_text) not in inherited]


def _settings(settings: Iterable[Declaration]) -> str:
    rows = [
        [", ".join(f"`{flag}`" for flag in each.flags) + " †" * each.adjustable, each.default_text, each.help]
        for each in settings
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
def ppo_sizes() -> str:
    flags = {each.name: each.flags[0] for each in declared(PpoSettings)}
    rows: list[list[object]] = [
        [f"`{flags[name]}`", *(f"{size[name]}" if name in size else "" for size in SIZES.values())]
        for name in flags
        if any(name in size for size in SIZES.values())
    ]
    shapes = [PpoSettings.of({"size": size}).architecture.weight_shapes().values() for size in SIZES]
    weights = [_whole(sum(map(math.prod, each))) for each in shapes]
    return _table(["", *(f"`{size}`" for size in SIZES)], [["weights", *weights], *rows])


@published
def ppo_bundled() -> str:
    run = store.load("ppo_bundled")
    words = {
        name: " ".join(map(str, value)) if isinstance(value, list) else value for name, value in BUNDLED_RUN.items()
    }
    speed = store.load("train_speed")["cpu/medium"]["trainers"][-1]["steps_per_second"]
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in words.items())
    return (
        f"```sh\nspider-gym train ppo {flags}\n```\n\nThe run made {run['steps']:,} steps in"
        f" {run['seconds'] / 60:.0f} minutes, on two cores that other work shared. At [the speed\nof an idle"
        f" machine](#training-speed), those steps take {run['steps'] / speed / 60:.0f} minutes. The bundled weights"
        f" are the run's best in validation,\nfrom step {run['best']['steps']:,}."
    )


@published
def ppo_units() -> str:
    units = store.load("ppo_bundled")["units"]
    rows = [[f"`{name}.safetensors`", each["units"], each["inactive"]] for name, each in units.items()]
    return _table(["bundled weights", "hidden units", "never active"], rows)


@published
def train_speed() -> str:
    rows = [
        [*key.split("/"), row["trainer"], _whole(row["steps_per_second"]), f"{row['times_maskable_ppo']:.1f}"]
        for key, result in store.load("train_speed").items()
        for row in result["trainers"]
    ]
    return _table(["device", "size", "trainer", "steps a second", "times MaskablePPO"], rows)


@published
def ppo_from_nothing() -> str:
    labels = {"columns": "a minute, the column network", "small": "a minute, `--size small`"}
    runs = [("the README's ten lines", seed, result) for seed, result in store.load("readme_mlp").items()]
    for key, result in store.load("ppo_from_nothing").items():
        name, seed = key.split("/")
        runs.append((labels[name], seed, result))
    rows = [
        [label, seed, _whole(result["steps"]), *(_rate(result["benchmark"].get(suits)) for suits in SUITS)]
        for label, seed, result in runs
    ]
    return _table(["training", "seed", "steps", *SUITS.values()], rows)


@published
def ppo_time() -> str:
    parts, runs = ("environment", "acting", "learning"), store.load("ppo_from_nothing")
    rows = [
        [label, *(f"{statistics.mean(run['seconds_in'][part] for run in own):.1f}" for part in parts)]
        for name, label in (("columns", "the column network"), ("small", "`--size small`"))
        for own in [[run for key, run in runs.items() if key.startswith(name)]]
    ]
    return _table(["seconds in", *parts], rows)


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
