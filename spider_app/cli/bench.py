"""`spider-gym bench`."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer
from rich import box
from rich.table import Table

from spider_app import speed
from spider_app.cli.common import note, out, print_json, progress_bar
from spider_gym import checks
from spider_gym.mdp.threads import MAX_THREADS

_THREADS = 2


def bench(
    seconds: Annotated[float, typer.Option(help="The length of each of a figure's five rounds.")] = 0.2,
    threads: Annotated[int, typer.Option(help="The thread count that the curve sets beside one thread.")] = _THREADS,
    curve: Annotated[bool, typer.Option(help="Also measure batches of 1 to 65,536 games.")] = True,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
) -> None:
    """Measure steps a second beside CartPole-v1: two suits, random legal actions, choosing them left out."""
    checks.number("--seconds", seconds, 0, 60, above=True)
    checks.integer("--threads", threads, 2, MAX_THREADS)
    if threads != _THREADS and not curve:
        note("--threads is not used with --no-curve")
    report: dict[str, Any] = {"machine": speed.machine(), "seconds": seconds, "rounds": speed.ROUNDS, "curve": []}
    with progress_bar() as bar:
        task = bar.add_task("measuring", total=3 + curve * len(speed.CURVE))
        for name, measure in (("calls", speed.calls), ("paths", speed.paths), ("own", speed.own)):
            report[name] = measure(seconds)
            bar.advance(task)
        for row in speed.curve(seconds, threads) if curve else ():
            report["curve"].append(row)
            bar.advance(task)
    if as_json:
        print_json(report)
        return
    out.print(", ".join(f"{name} {value}" for name, value in report["machine"].items()))
    _table(
        ("path", "games", "steps a second", "times CartPole"),
        "{path}|{games:,}|{steps_per_second:,.0f}|{times_cartpole:.1f}",
        report["paths"],
    )
    _table(
        ("1,024 games with", "steps a second", "share of built in"),
        "{case}|{steps_per_second:,.0f}|{share:.2f}",
        report["own"],
    )
    if curve:
        _table(
            ("games in make_vec", "one thread", f"{threads} threads", "gain"),
            "{games:,}|{one_thread:,.0f}|{threaded:,.0f}|{gain:.2f}",
            (row | {"gain": row["threaded"] / row["one_thread"]} for row in report["curve"]),
        )
    _table(("call", "microseconds"), "{call}|{microseconds:,.1f}", report["calls"])


def _table(headings: Sequence[str], cells: str, rows: Iterable[dict[str, Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index else "left")
    for row in rows:
        table.add_row(*cells.format_map(row).split("|"))
    out.print(table)
