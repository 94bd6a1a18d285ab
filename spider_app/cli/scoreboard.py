"""`spider-gym scoreboard`: the baselines under the protocol, and a user's runs placed among them."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from spider_agents import Aggregate, protocol
from spider_agents.agent import Agent
from spider_agents.evaluation.evaluate import make_runner, run
from spider_agents.evaluation.tables import Style
from spider_agents.policy.agent import PolicyAgent
from spider_agents.protocol import DEALS, FinishedRun
from spider_agents.scoreboard import BASELINES, Row, budget_words, cells, ranked, rival_of, shipped_rows
from spider_agents.training.record import VALIDATION
from spider_agents.workers import make_pool
from spider_app.cli import plot, reports
from spider_app.cli.agents import ImportOption, agent_from, load_agents, matching_runs
from spider_app.cli.common import RayOption, WorkersOption, check_outputs, note, out, print_json, progress_bar
from spider_gym import checks
from spider_gym.checks import SUIT_COUNTS, UsageError
from spider_gym.formats import files
from spider_gym.options import STEP_LIMIT


def scoreboard(
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="RUN...", help="The run folders of one recipe, or a pattern such as 'runs/mine-*'."),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="Your row's name.", show_default="how the folders' names begin")
    ] = None,
    suits: Annotated[
        list[int] | None,
        typer.Option(metavar="N...", help="Suit counts.", show_default="those that the runs trained on, or all"),
    ] = None,
    track: Annotated[
        str | None, typer.Option(help="score, shaped or open.", show_default="the one that the records show")
    ] = None,
    agent: Annotated[
        str | None,
        typer.Option(
            metavar="MODULE:FUNCTION", help="Makes an agent from a file of weights, for your own network or search."
        ),
    ] = None,
    imports: ImportOption = None,
    games: Annotated[
        int, typer.Option(metavar="N", min=1, max=len(DEALS), help="Fewer deals give a quick, provisional row.")
    ] = len(DEALS),
    workers: WorkersOption = None,
    ray: RayOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with the learning curves.")] = False,
    table: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the table: .md or .tex.")] = None,
    picture: Annotated[
        Path | None, typer.Option("--plot", metavar="FILE", help="Draw the learning curves: .png, .svg or .pdf.")
    ] = None,
) -> None:
    """Show the scoreboard. Given runs, check them against the protocol, evaluate them and place them."""
    if not runs and (name or track or agent or imports or games != len(DEALS)):
        raise UsageError("--name, --track, --agent, --import and --games are for your runs: name their folders too")
    if agent and imports:
        raise UsageError("--agent builds the agent itself, so leave out --import")
    counts = [checks.suit_count(count) for count in suits or ()]
    check_outputs([table, picture])
    style = None if table is None else Style(reports.table_format(table))
    if picture is not None:
        reports.check_figure_path(picture)
    folders = list(dict.fromkeys(Path(folder) for pattern in runs or () for folder in matching_runs(pattern)))
    finished = [FinishedRun.read(folder) for folder in folders]
    entries = list(protocol.entries(finished, counts))
    for each in finished:
        each.track(track)
    for words in filter(None, (members[0].why_this_budget() for _, members in entries)):
        note(f"{words}.")

    own = []
    with contextlib.redirect_stdout(sys.stderr), make_pool(workers, ray) as pool, progress_bar() as progress:
        agents = {each.folder: _final_agent(each, agent, imports) for each in finished}
        task = progress.add_task("evaluating", total=games * sum(len(members) for _, members in entries))
        for count, members in entries:
            runners = [make_runner(agents[each.folder], count, 0, "raise", "agent", STEP_LIMIT) for each in members]
            results = []
            for each, runner in zip(members, runners, strict=True):
                protocol.check_fair(f"the agent of {each.folder}", runner.conditions)
                named = dataclasses.replace(runner, name=str(each.folder))
                results.append(run(named, DEALS[:games], pool, lambda _: progress.advance(task)))
            may_search = not isinstance(played := runners[0].agent, PolicyAgent) or played.takes_views
            claimed = track or ("open" if may_search else None)
            own.append(Row.of(Aggregate(name or _shared_name(folders), tuple(results)), members, claimed))

    shipped = shipped_rows(counts or [row.suits for row in own] or SUIT_COUNTS)
    try:
        if as_json:
            print_json({"rows": [_summary(row, own) for row in ranked([*shipped, *own])]})
        else:
            _print(shipped, own)
    finally:  # A pipe that closes early must not cost the files.
        if table is not None and style is not None:
            files.write_atomically(table, f"{style.table(cells(shipped, own, style), words=4)}\n".encode())
        if picture is not None:
            reports.save_figure(draw(shipped, own), picture)


def _final_agent(finished: FinishedRun, maker: str | None, imports: list[str] | None) -> Agent:
    if maker is not None:
        return agent_from(maker, finished.weights)
    if finished.record["trainer"] == "custom" and "architecture" not in finished.metadata:
        raise UsageError(
            f"{finished.folder} holds a network of your own: add --agent my_module:load, where load(path) puts those"
            " weights in your network with load_weights and returns an agent from from_policy"
        )
    return load_agents([str(finished.weights)], None, False, None, imports)[0].agent


def _shared_name(folders: Sequence[Path]) -> str:
    names = [folder.resolve().name for folder in folders]
    shared = os.path.commonprefix(names)  # noqa: RUF071 (these are names, not paths)
    return (
        names[0] if len(names) == 1 else shared.removesuffix("seed").rstrip("-_=. ") or folders[0].resolve().parent.name
    )


def _summary(row: Row, own: Sequence[Row]) -> dict[str, Any]:
    summary = row.summary() | {"yours": row in own, "provisional": row in own and bool(row.shortfalls())}
    if (mine := rival_of(row, own)) is not None:
        summary["your_lead"], summary["your_lead_interval"] = mine.less(row)
    return summary


def _print(shipped: Sequence[Row], own: Sequence[Row]) -> None:
    out.print(
        "Final weights on the first benchmark deals; intervals over seeds and deals", style="bold", soft_wrap=True
    )
    heading, *rows = cells(shipped, own, Style("plain"))
    reports.print_table([words.replace(" ", "\n") for words in heading], rows)
    if own:
        out.print("Your lead is your win rate less that row's, paired by deal, at the same budget.", soft_wrap=True)
    for words in dict.fromkeys(" and ".join(row.shortfalls()) for row in own if row.shortfalls()):
        out.print(f"Provisional: it has {words} that the protocol asks for.", soft_wrap=True)


def draw(shipped: Sequence[Row], own: Sequence[Row] = ()) -> Any:
    """A panel of validation curves for each budget and suit count; with a user's rows, only for theirs."""
    from matplotlib.figure import Figure

    drawn = [row for row in ranked([*shipped, *own]) if row.curves]
    budgets, counts = (list(dict.fromkeys(getattr(row, key) for row in own or drawn)) for key in ("budget", "suits"))
    figure = Figure(figsize=(1.5 + 4 * len(counts), 0.8 + 3.2 * len(budgets)), dpi=150, layout="constrained")
    legend = {}
    for budget, panels in zip(budgets, figure.subplots(len(budgets), len(counts), squeeze=False), strict=True):
        for count, axes in zip(counts, panels, strict=True):
            for row in (row for row in drawn if (row.budget, row.suits) == (budget, count)):
                words = reports.label(row.agent, 32) + " (yours)" * (row in own)
                legend[words] = "black" if row in own else f"C{list(BASELINES).index(row.agent)}"
                plot.draw_runs(axes, row.agent, list(row.curves), legend[words])
            plot.finish_panel(axes, f"{VALIDATION}win_rate_{count}_suit", plot.Axis.STEPS)
            axes.set_title(f"{axes.get_title()}, {budget_words(budget)} steps", fontsize=10)
    plot.add_legend(figure, legend, legend.values(), columns=3 * len(counts))
    return figure
