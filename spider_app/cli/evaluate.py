"""`spider-gym eval`: plays agents and groups of runs on one set of deals, and compares them."""

import contextlib
import dataclasses
import enum
import itertools
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from spider_agents import Aggregate, Evaluation, aggregate, compare
from spider_agents.agent import fingerprint_of
from spider_agents.evaluation.comparison import Measured, check_same_conditions
from spider_agents.evaluation.deals import BENCHMARK_DEALS
from spider_agents.evaluation.evaluate import MAX_CONCURRENCY, check_concurrency, make_runner, run
from spider_agents.evaluation.log import ResultsLog, open_log
from spider_agents.evaluation.runner import Runner
from spider_agents.policy.agent import PolicyAgent
from spider_agents.workers import Pool, make_pool
from spider_app.cli import reports
from spider_app.cli.agents import (
    AGENT_HELP,
    AgentName,
    EnvOption,
    Groups,
    ImportOption,
    SampleOption,
    VecNormalizeOption,
    check_independent,
    find_groups,
    load_agents,
    trained_suits,
)
from spider_app.cli.common import (
    RayOption,
    SuitCountsOption,
    WorkersOption,
    check_outputs,
    note,
    print_json,
    progress_bar,
)
from spider_app.cli.deals import USUAL_GAMES, DealSet, from_file, numbered, winnable_only
from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.options import STEP_LIMIT


class OnIllegal(enum.StrEnum):
    RAISE = "raise"
    FORFEIT = "forfeit"


def eval_command(
    agents: Annotated[list[str] | None, typer.Argument(metavar="AGENT", help=f"{AGENT_HELP}.")] = None,
    group: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=PATTERN", help="Runs of one recipe, as mine='runs/a*', to compare over seeds. Repeatable."
        ),
    ] = None,
    suits: SuitCountsOption = None,
    games: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=len(BENCHMARK_DEALS),
            help="Games for each agent and suit count.",
            show_default=f"{USUAL_GAMES}, or all of --deals",
        ),
    ] = None,
    workers: WorkersOption = None,
    ray: RayOption = None,
    concurrency: Annotated[
        int,
        typer.Option(metavar="N", min=1, max=MAX_CONCURRENCY, help="Games at once, for an agent that waits."),
    ] = 1,
    validation: Annotated[bool, typer.Option("--validation", help="Play the validation deals, for tuning.")] = False,
    deals: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Play the deal numbers or the positions in this file.")
    ] = None,
    winnable: Annotated[
        bool, typer.Option("--winnable", help="Only the benchmark deals that a solver wins by seeing every card.")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Seeds the agents. The deals stay the same.")] = 0,
    on_illegal: Annotated[
        OnIllegal, typer.Option(help="Stop at an illegal move, or lose that game.")
    ] = OnIllegal.RAISE,
    patience: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            help="End a game after this many moves with no reveal, run or deal; 0 for never.",
            show_default="the agent's own, or 100",
        ),
    ] = None,
    max_steps: Annotated[
        int, typer.Option(metavar="N", min=0, help="End a game after this many moves; 0 for never.")
    ] = STEP_LIMIT,
    env: EnvOption = None,
    sample: SampleOption = False,
    vecnormalize: VecNormalizeOption = None,
    imports: ImportOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the tables.")] = False,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a row for each game.")] = None,
    table: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the win rates: .md or .tex.")] = None,
    picture: Annotated[
        Path | None, typer.Option("--plot", metavar="FILE", help="Draw the win rates: .png, .svg or .pdf.")
    ] = None,
    save_replays: Annotated[Path | None, typer.Option(metavar="DIR", help="Write a replay for each game.")] = None,
    results: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep finished games here, and resume from them.")
    ] = None,
    reuse: Annotated[
        bool, typer.Option("--reuse", help="The agents are the ones that played the games in --results: reuse those.")
    ] = False,
) -> None:
    """Play agents on the benchmark deals, and compare them deal by deal."""
    if not agents and not group:
        raise UsageError("name an AGENT, or runs with --group NAME=PATTERN (see spider-gym eval --help)")
    if reuse and results is None:
        raise UsageError("--reuse is for the games in a results log: give --results too, or leave it out")
    check_concurrency(concurrency, workers, ray)
    singles = list(dict.fromkeys(agents or ()))
    if len(singles) < len(agents or ()):
        warnings.warn("an agent that is named twice plays once", stacklevel=1)
    recipes = find_groups(group or (), singles)
    names = list(dict.fromkeys(itertools.chain(singles, *recipes.values())))
    deal_set = _deal_set(suits or [], trained_suits(names), games, deals, validation=validation, winnable=winnable)
    inputs = [*(Path(AgentName.parse(name).source) for name in names), *filter(None, [deals])]
    check_outputs([csv, table, picture], folder=save_replays, log=results, inputs=inputs)
    if table is not None:
        reports.table_format(table)
    if picture is not None:
        reports.check_figure_path(picture)

    with contextlib.redirect_stdout(sys.stderr):  # What an agent prints must not get into the JSON.
        specs = load_agents(names, env, sample, vecnormalize, imports)
        check_independent(recipes, specs)
        policies = [spec for spec in specs if isinstance(spec.agent, PolicyAgent)]
        if patience is not None and any("patience" in spec.options for spec in policies):
            warnings.warn("--patience takes the place of a policy's patience=", stacklevel=1)
        settings = seed, on_illegal.value, "agent" if patience is None else patience or None, max_steps or None
        runners = [
            dataclasses.replace(make_runner(spec.agent, count, *settings), name=spec.name)
            for count, spec in itertools.product(deal_set.starts, specs)
        ]
        for recipe, runs in recipes.items():
            check_same_conditions(recipe, [runner.conditions for runner in runners if runner.name in runs])
        with make_pool(workers, ray) as pool, open_log(results) as log:
            evaluations = _play(runners, deal_set, pool, concurrency, log, reuse)

    subjects = _subjects(evaluations, singles, recipes)
    aggregates = [subject for subject in subjects if isinstance(subject, Aggregate)]
    # Each is compared with those before it, so that a gain on the first has the same sign in every output.
    comparisons = [
        compare(later, base) for base, later in itertools.combinations(subjects, 2) if base.suits == later.suits
    ]
    caption = f"{deal_set.caption}, seed {seed}"
    teachers = {each.name: source for each in specs if (source := getattr(each.agent, "learned_from", None))}
    try:
        if as_json:
            groups = [each.summary() | {"runs": recipes[each.agent]} for each in aggregates]
            document = {
                "deals": deal_set.summary,
                "results": [evaluation.summary() for evaluation in evaluations],
                "learned_from": teachers,
                "comparisons": [comparison.summary() for comparison in comparisons],
            }
            print_json(document | ({"groups": groups} if groups else {}))
        else:
            reports.print_tables(evaluations, aggregates, comparisons, caption, teachers)
    finally:  # A pipe that closes early, as to `head`, must not cost the files.
        if csv is not None:
            reports.save_csv(csv, evaluations, deal_set.starts)
        if table is not None:
            reports.save_table(table, subjects)
        if picture is not None:
            reports.save_plot(picture, subjects, comparisons, caption)
        if save_replays is not None:
            reports.save_replays(save_replays, evaluations, deal_set.starts)


def _deal_set(
    suits: list[int], trained: list[int], games: int | None, file: Path | None, *, validation: bool, winnable: bool
) -> DealSet:
    suit_counts = [checks.suit_count(count) for count in dict.fromkeys(suits)]
    if winnable and (validation or file is not None):
        raise UsageError("--winnable knows the benchmark deals alone: leave out --validation and --deals")
    if winnable:
        return winnable_only(suit_counts or trained, games)
    if file is None:
        return numbered(suit_counts or trained, games, validation=validation)
    if validation:
        raise UsageError("--deals and --validation each say what to play: give one")
    return from_file(file, suit_counts, games, trained)


def _play(
    runners: Sequence[Runner], deal_set: DealSet, pool: Pool, concurrency: int, log: ResultsLog | None, reuse: bool
) -> list[Evaluation]:
    plans = [(runner, list(deal_set.starts[runner.suits].values())) for runner in runners]
    sections = [log.section(runner, deals, reuse=reuse) if log else None for runner, deals in plans]
    if log is not None:
        log.create()
    evaluations = []
    try:
        with progress_bar() as progress:
            task = progress.add_task("", total=sum(len(deals) for _, deals in plans))
            for (runner, deals), section in zip(plans, sections, strict=True):
                if log and section and not log.is_new:
                    note(section.reuse_words(runner, deals))
                progress.update(task, description=f"{reports.label(runner.name)}, {reports.suit_words(runner.suits)}")
                evaluations.append(run(runner, deals, pool, lambda _: progress.advance(task), section, concurrency))
    except (KeyboardInterrupt, Exception) as error:
        if log is not None:
            how = (
                "The same command"
                if all(fingerprint_of(each.agent) for each in runners)
                else "With --reuse, the command"
            )
            tell = note if isinstance(error, KeyboardInterrupt) else error.add_note
            tell(f"The finished games are in {log.path}. {how} goes on from there.")
        raise
    return evaluations


def _subjects(evaluations: Sequence[Evaluation], singles: Sequence[str], recipes: Groups) -> list[Measured]:
    """What is compared at each suit count: the agents that are named by themselves, and then the groups."""
    played = {(each.suits, each.agent): each for each in evaluations}
    subjects: list[Measured] = []
    for suits in dict.fromkeys(each.suits for each in evaluations):
        subjects += [played[suits, name] for name in singles]
        subjects += [aggregate([played[suits, run] for run in runs], name) for name, runs in recipes.items()]
    return subjects
