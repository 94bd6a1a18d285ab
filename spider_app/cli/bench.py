"""`spider-gym bench`: prints what `spider_app.speed` measures."""

from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import Annotated, Any

import typer
from rich import box
from rich.table import Table

from spider_app import speed
from spider_app.cli.common import note, out, print_json, progress_bar
from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.episodes import MAX_THREADS

_THREADS = 2


def bench(
    seconds: Annotated[
        float | None,
        typer.Option(help="Seconds for each of the five rounds of a measurement.", show_default="0.2, or 3 to train"),
    ] = None,
    threads: Annotated[
        int, typer.Option(help="Threads: the curve compares this many with one, and the trainers use this many.")
    ] = _THREADS,
    curve: Annotated[bool, typer.Option(help="Also measure batches of 1 to 65,536 games.")] = True,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
    train: Annotated[bool, typer.Option("--train", help="Measure train ppo beside MaskablePPO instead.")] = False,
    size: Annotated[str | None, typer.Option(help="With --train: the network's size.", show_default="small")] = None,
    device: Annotated[str | None, typer.Option(help="With --train: a torch device.", show_default="cpu")] = None,
) -> None:
    """Measure steps a second beside CartPole-v1: two suits and random legal actions, whose choice is not timed."""
    seconds = checks.number("--seconds", (3.0 if train else 0.2) if seconds is None else seconds, 0, 60, above=True)
    if train:
        _bench_training(seconds, as_json, size=size or "small", device=device or "cpu", threads=threads)
        return
    if size or device:
        raise UsageError("--size and --device are for the trainers: add --train, or leave them out")
    checks.integer("--threads", threads, 2, MAX_THREADS)
    if threads != _THREADS and not curve:
        note("--threads is not used with --no-curve")
    report: dict[str, Any] = {"machine": speed.machine(), "seconds": seconds, "rounds": speed.ROUNDS, "curve": []}
    with progress_bar() as bar:
        task = bar.add_task("measuring", total=3 + curve * len(speed.CURVE))
        for name, measure in (("calls", speed.calls), ("paths", speed.paths), ("own", speed.custom)):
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


def _bench_training(seconds: float, as_json: bool, **settings: Any) -> None:
    with checks.extra("train"):
        from spider_app import training_speed
    with progress_bar() as bar:
        task = bar.add_task("measuring", total=speed.ROUNDS * len(training_speed.TRAINERS))
        rows = training_speed.trainers(seconds, lambda: bar.advance(task), speed.ROUNDS, **settings)
        host = training_speed.host(speed.ROUNDS, settings["size"], settings["threads"])
    machine = speed.machine() | {"torch": version("torch")}
    if as_json:
        method = {"machine": machine, "seconds": seconds, "rounds": speed.ROUNDS}
        print_json(method | settings | {"trainers": rows, "host": host})
        return
    out.print(", ".join(f"{name} {value}" for name, value in (machine | settings).items()))
    _table(
        ("trainer", "steps a second", "times MaskablePPO"),
        "{trainer}|{steps_per_second:,.0f}|{times_maskable_ppo:.1f}",
        rows,
    )
    _table(
        ("the host alone, threads", "steps a second", "times one thread", "bytes a position"),
        "{threads}|{steps_per_second:,.0f}|{times_one_thread:.2f}|{bytes:,.0f}",
        host,
    )


def _table(headings: Sequence[str], cells: str, rows: Iterable[dict[str, Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index else "left")
    for row in rows:
        table.add_row(*cells.format_map(row).split("|"))
    out.print(table)
