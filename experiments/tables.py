"""The published tables, each a function of the stored results. Its name marks its place in the docs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import store
from bundled_agents import GAMES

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
def speed_curve() -> str:
    rows = [
        [*map(_whole, (row["games"], row["one_thread"], row["threaded"])), f"{row['threaded'] / row['one_thread']:.2f}"]
        for row in store.load("env_speed")["curve"]
    ]
    return _table(["games", "one thread", "two threads", "gain"], rows)


@published
def speed_calls() -> str:
    rows = [[f"`{row['call']}`", f"{row['microseconds']:,.1f}"] for row in store.load("env_speed")["calls"]]
    return _table(["call", "microseconds"], rows)


@published
def batch_memory() -> str:
    memory = store.load("env_speed")["memory"]
    first, *_, last = memory["peak_megabytes"]
    rows = [
        ["memory held for a game in a batch of 4,096, outputs aside", f"{memory['bytes_a_game']:,.0f} bytes"],
        [f"peak memory after a tenth of {memory['steps']:,} steps, and after all", f"{first:.1f} MB, {last:.1f} MB"],
    ]
    return _table(["measure", "figure"], rows)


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


@published
def planner_budgets() -> str:
    rows = [
        [
            name,
            f"{int(budget):,}",
            *(f"{_rate(each)}, {1000 * each['seconds_per_game']:.0f} ms" for each in point.values()),
        ]
        for name, variant in store.load("planner_budgets").items()
        for budget, point in variant["budgets"].items()
    ]
    return _table(["variant", "budget", *SUITS.values()], rows)


@published
def planner_tao() -> str:
    rows = [
        [
            f"`{name}`",
            f"{each['wins']} of {each['games']}",
            f"{each['mean_runs']:.2f}",
            f"{each['peak_bytes'] / 1e6:.0f} MB",
        ]
        for name, each in store.load("planner_tao").items()
    ]
    return _table(["budget", "won", "runs", "peak memory"], rows)


@published
def solver() -> str:
    rows = [
        [suits, f"{each['solved']} of {each['games']}", f"{each['median_seconds']:.2f}", _whole(each["median_moves"])]
        for suits, each in store.load("solver").items()
    ]
    return _table(["suits", "solved", "median seconds", "median moves"], rows)


@published
def play_latency() -> str:
    stored = store.load("play_latency")
    rows = [
        [name.replace("_", " "), stored[name]["samples"], stored[name]["median_ms"], stored[name]["p95_ms"]]
        for name in ("idle", "during_deep_hint")
    ]
    return _table([stored["browser"], "moves", "median ms", "95th percentile"], rows)
