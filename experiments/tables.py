"""The published tables, each a function of the stored results. Its name marks its place in the docs."""

import dataclasses
import json
import math
import typing
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

import baselines as baseline_runs
import ppo_bundled as bundled
import store
from bundled_agents import GAMES
from spider_agents.evaluation.statistics import lead_on_shared_deals
from spider_agents.evaluation.tables import Style
from spider_agents.policy.network import SIZES
from spider_agents.scoreboard import BASELINES, budget_words, cells, shipped_rows
from spider_agents.solver.search import VERDICTS
from spider_agents.training.policy_runs import PolicySettings
from spider_agents.training.run import RunSettings
from spider_app.cli.train import default_text, settings_of

SUITS = {"1": "1 suit", "2": "2 suits", "4": "4 suits"}
TABLES: dict[str, Callable[[], str]] = {}


def published(function: Callable[[], str]) -> Callable[[], str]:
    TABLES[function.__name__] = function
    return function


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _rate(summary: dict[str, Any] | None) -> str:
    if summary is None:
        return ""
    low, high = summary["interval"]
    return f"{summary['win_rate']:.1%} ({100 * low:.1f} to {100 * high:.1f})"


def _points(difference: float, interval: Sequence[float]) -> str:
    return f"{100 * difference:+.1f} ({100 * interval[0]:+.1f} to {100 * interval[1]:+.1f})"


def _whole(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}"


def _agents() -> dict[str, Any]:
    return {name: store.load("agents")[name] for name in GAMES}


def _paths() -> dict[str, dict[str, Any]]:
    return {row["path"]: row for row in store.load("env_speed")["paths"]}


@published
def headline() -> str:
    agents, paths = _agents(), _paths()
    rows = [
        [f"`{name}`", *(f"{won[s]['win_rate']:.1%}" for s in SUITS), f"{won['4']['games']:,}"]
        for name, result in agents.items()
        for won in [result["benchmark"]]
    ]
    vector, single = paths["make_vec"], paths["gymnasium.make"]
    return (
        f"On one {store.load('env_speed')['machine']['processor']} core, a batch of {vector['games']:,} games makes"
        f" {vector['steps_per_second'] / 1e6:.1f} million steps a second,\n{vector['times_cartpole']:.0f} times as many"
        f" as CartPole-v1; one game makes {single['steps_per_second'] / 1e3:.0f} thousand. Games won on the benchmark"
        " deals, with no\npeeking ([intervals and methods](docs/results.md)):\n\n"
    ) + _table(["agent", *SUITS.values(), "games each"], rows)


@published
def machine() -> str:
    found = store.load("env_speed")["machine"]
    versions = ", ".join(f"{name} {found[name]}" for name in ("python", "gymnasium", "numba", "numpy"))
    return f"The machine is a virtual one with {found['cores']} {found['processor']} cores and no GPU; {versions}."


@published
def speed_paths() -> str:
    rows = [
        [name, f"{row['games']:,}", _whole(row["steps_per_second"]), f"{row['times_cartpole']:.1f}"]
        for name, row in _paths().items()
    ]
    return _table(["path", "games", "steps a second", "times CartPole-v1"], rows)


@published
def speed_custom() -> str:
    stored = store.load("env_speed")
    rows = [[each["case"], _whole(each["steps_per_second"]), f"{each['share']:.2f}"] for each in stored["own"]]
    memory = f"A game in a batch holds {stored['memory']['bytes_a_game']:,.0f} bytes, outputs aside."
    return _table(["1,024 games with", "steps a second", "share of built in"], rows) + f"\n\n{memory}"


@published
def first_use() -> str:
    uses = {"step": "import, make and a first step", "planner": "import and the planner's first move"}
    rows = [
        [uses[name], f"{seconds['first']:.1f} s", f"{seconds['compiled']:.2f} s"]
        for name, seconds in store.load("first_use").items()
    ]
    return _table(["from starting Python to the end of", "with an empty cache", "once compiled"], rows)


@published
def jax_speed() -> str:
    rows = [
        [device, name, _whole(result["games"]), _whole(rate)]
        for device, result in store.load("jax_speed").items()
        for name, rate in result["rates"].items()
    ]
    return _table(["device", "environment", "games", "steps a second"], rows)


@published
def train_speed() -> str:
    rows = [
        [*key.split("/"), row["trainer"], _whole(row["steps_per_second"]), f"{row['times_maskable_ppo']:.1f}"]
        for key, result in store.load("train_speed").items()
        for row in result["trainers"]
    ]
    return _table(["device", "size", "trainer", "steps a second", "times MaskablePPO"], rows)


@published
def host_speed() -> str:
    rows = [
        [size, row["threads"], _whole(row["steps_per_second"]), f"{row['times_one_thread']:.2f}", _whole(row["bytes"])]
        for size, result in store.load("host_speed").items()
        for row in result["rows"]
    ]
    return _table(["size", "threads", "steps a second", "times one thread", "bytes a position"], rows)


@published
def share_of_peak() -> str:
    rows = [
        [name, _whole(each["steps_per_second"]), _whole(each["peak"] / 1e9), f"{each['flops'] / each['peak']:.0%}"]
        for name, each in store.load("share_of_peak").items()
    ]
    return _table(["precision", "steps a second", "the core's GFLOP/s", "share used"], rows)


@published
def short_runs() -> str:
    results = store.load("short_runs")
    rows = [
        [
            f"{device}, {result['model']}",
            size,
            run["precision"],
            *map(_whole, (run["seconds"], run["steps"])),
            _rate(run["won"]),
            "" if run["gigabytes"] is None else f"{run['gigabytes']:.1f}",
        ]
        for device, result in results.items()
        for size, run in result["runs"].items()
    ]
    table = _table(["device", "size", "precision", "seconds", "steps", "won", "GB at most"], rows)
    return table + "\n\n**The whole check has not been run on an accelerator.**" * (results.keys() <= {"cpu"})


@published
def scoreboard() -> str:
    style = Style("markdown")
    tables = {
        label: [row[1:] for row in cells(shipped_rows([int(suits)]), [], style)] for suits, label in SUITS.items()
    }
    return "\n\n".join(f"**{label}**\n\n{style.table(rows, words=3)}" for label, rows in tables.items())


@published
def baselines() -> str:
    rows = [
        [f"`{name}`", f"`{command}`", ", ".join(map(budget_words, BASELINES[name]))]
        for name, command in baseline_runs.COMMANDS.items()
    ]
    return _table(["baseline", "trained by", "steps"], rows)


@published
def tuning() -> str:
    rows = [
        [f"`{name}`", *(f"{won['win_rate']:.1%} at {rate}" for rate, won in result["rates"].items())]
        for name, result in store.load("tuning").items()
    ]
    return _table(["baseline", "half", "its own rate", "twice"], rows)


@published
def speed_calls() -> str:
    rows = [[f"`{row['call']}`", f"{row['microseconds']:,.1f}"] for row in store.load("env_speed")["calls"]]
    return _table(["call", "microseconds"], rows)


@published
def agents() -> str:
    rows = [
        [
            f"`{name}`",
            suits,
            f"{each['games']:,}",
            _rate(each),
            f"{each['mean_runs']:.2f}",
            *map(_whole, (each["mean_score_won"], each["mean_score_lost"], each["median_moves_won"])),
            f"{1000 * each['seconds_per_game']:,.1f}",
        ]
        for suits in SUITS
        for name, result in _agents().items()
        if (each := result["benchmark"].get(suits))
    ]
    headings = ["agent", "suits", "games", "won", "runs", "score, won", "score, lost", "moves a win", "ms a game"]
    return _table(headings, rows)


def _gain(agent: str, baseline: str) -> str:
    """From two agents' results, as a digit for each deal. The baseline may have played more."""
    return _points(*lead_on_shared_deals(*(np.array([list(wins)]) == "1" for wins in (agent, baseline))))


@published
def planner_gains() -> str:
    wins = {budget: store.load("agents")[f"planner@{budget}"]["wins"] for budget in ("fast", "default", "strong")}
    rows = [
        [f"`{larger}` over `{smaller}`", f"{len(wins[larger]['4']):,}"]
        + [_gain(wins[larger][suits], wins[smaller][suits]) for suits in SUITS]
        for smaller, larger in pairwise(wins)
    ]
    return _table(["points of win rate", "deals", *SUITS.values()], rows)


@published
def planner_calibration() -> str:
    cells = {
        (suits, row["band"]): f"{row['mean']:.1%} said, {row['won']:.1%} ± {196 * row['error']:.1f} won"
        for suits, bands in store.load("agents")["planner@fast"]["calibration"].items()
        for row in bands
    }
    rows = [[f"{20 * n} to {20 * n + 20}%", *(cells.get((suits, n), "") for suits in SUITS)] for n in range(5)]
    return _table(["estimate", *SUITS.values()], rows)


@published
def solver() -> str:
    rows, verdicts = [], json.loads(VERDICTS.read_bytes())["suits"]
    for suits, each in store.load("solver").items():
        deals, unsolved = verdicts[suits]["deals"], verdicts[suits]["unwinnable"] + verdicts[suits]["not found"]
        timed = f"{each['solved']:,} of {each['games']:,}", f"{each['median_seconds']:.2f}", each["median_moves"]
        rows.append([suits, *timed[:2], _whole(timed[2]), f"{deals - len(unsolved):,} of {deals:,}"])
    return _table(["suits", "won in 10 s", "median seconds", "median moves", "won in 60 s"], rows)


@published
def ppo_bundled() -> str:
    commands, rows = [], []
    for number, (stage, run) in enumerate(bundled.stored_stages(), 1):
        commands.append(f"{bundled.command(number)} --out {bundled.folder_of(number)}\n")
        hours = run["seconds"] * stage.threads * stage.processes / 3600
        rows.append([number, _whole(run["steps"]), f"{hours:.1f}", _whole(stage.steps_kept(run))])
    return f"```sh\n{''.join(commands)}```\n\n" + _table(["stage", "steps", "core-hours", "weights kept at step"], rows)


@published
def one_minute() -> str:
    rows = [
        [seed, _whole(run["steps"]), _rate(run["won"]), _points(run["gain"], run["gain_interval"])]
        for seed, run in store.load("one_minute").items()
    ]
    return _table(["seed", "steps", "won", "points over `heuristic`"], rows)


def _flag(setting: str) -> str:
    return f"`--{setting.replace('_', '-')}`"


def _settings(kind: Any, base: Any = None) -> str:
    """The settings that `kind` adds to `base`, or declares otherwise."""
    inherited = dataclasses.fields(base) if base else ()
    rows = [
        [
            _flag(field.name) + " †" * (field.name in kind.ADJUSTABLE),
            default_text(field.default),
            typing.get_args(field.type)[1],
        ]
        for field in dataclasses.fields(kind)
        if field not in inherited
    ]
    return _table(["option", "default", "meaning"], rows)


@published
def run_settings() -> str:
    return _settings(RunSettings)


@published
def policy_settings() -> str:
    return _settings(PolicySettings, RunSettings)


@published
def ppo_settings() -> str:
    return _settings(settings_of("ppo"), PolicySettings)


@published
def sb3_settings() -> str:
    return _settings(settings_of("sb3"), PolicySettings)


@published
def planner_settings() -> str:
    return _settings(settings_of("planner"), RunSettings)


@published
def ppo_sizes() -> str:
    given = {f"`{size}`": {"size": size} for size in SIZES} | {"other networks": {"observation": "features"}}
    columns = [settings_of("ppo").new(each) for each in given.values()]
    weights = [_whole(sum(map(math.prod, each.architecture.weight_shapes().values()))) for each in columns[:-1]]
    rows = [
        [_flag(name), *(default_text(value or 0) for value in values)]
        for name in vars(columns[0])
        if name not in ("size", "observation", "suits") and len(set(values := [vars(c)[name] for c in columns])) > 1
    ]
    return _table(["", *given], [["weights", *weights, ""], *rows])
