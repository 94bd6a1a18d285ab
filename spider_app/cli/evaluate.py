"""`spider-gym eval`."""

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
from spider_agents.evaluation.comparison import Measured
from spider_agents.evaluation.concurrency import MAX_CONCURRENCY
from spider_agents.evaluation.evaluate import BENCHMARK_DEALS, check_concurrency, make_runner, run
from spider_agents.evaluation.log import LogSection, ResultsLog
from spider_agents.evaluation.runner import Runner
from spider_agents.evaluation.starts import StartKey
from spider_agents.parallel import Pool, make_pool
from spider_agents.policy.agent import PolicyAgent
from spider_app.cli import deal_sets, eval_plot, exports, figures, groups, tables
from spider_app.cli.agents import (
    AGENT_HELP,
    AgentName,
    EnvOption,
    ImportOption,
    SampleOption,
    VecNormalizeOption,
    load_agents,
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
from spider_gym import checks
from spider_gym.mdp.options import STEP_LIMIT


class OnIllegal(enum.StrEnum):
    RAISE = "raise"
    FORFEIT = "forfeit"


def evaluate(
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
            help="Games an agent and suit count.",
            show_default=f"{deal_sets.USUAL_GAMES}, or all of --deals",
        ),
    ] = None,
    workers: WorkersOption = None,
    ray: RayOption = None,
    concurrency: Annotated[
        int,
        typer.Option(metavar="N", min=1, max=MAX_CONCURRENCY, help="Games at once, for an agent that waits."),
    ] = 1,
    validation: Annotated[bool, typer.Option("--validation", help="Play the validation deals, for tuning.")] = False,
    deals: Annotated[Path | None, typer.Option(metavar="FILE", help="Play the positions in this file.")] = None,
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
            help="End a game after so many moves with no reveal, run or deal; 0 for never.",
            show_default="the agent's own, or 100",
        ),
    ] = None,
    max_steps: Annotated[
        int, typer.Option(metavar="N", min=0, help="End a game after so many moves; 0 for never.")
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
) -> None:
    """Play agents on the benchmark deals, and compare them deal by deal."""
    if not agents and not group:
        raise ValueError("name an AGENT, or runs with --group NAME=PATTERN (see spider-gym eval --help)")
    check_concurrency(concurrency, workers, ray)
    suit_counts = [checks.suit_count(count) for count in dict.fromkeys(suits or [])]
    if winnable and (validation or deals is not None):
        raise ValueError("--winnable knows the benchmark deals alone: leave out --validation and --deals")
    if winnable:
        deal_set = deal_sets.winnable(suit_counts, games)
    elif deals is None:
        deal_set = deal_sets.numbered(suit_counts, games, validation=validation)
    elif validation:
        raise ValueError("--deals and --validation each say what to play: give one")
    else:
        deal_set = deal_sets.from_file(deals, suit_counts, games)
    starts = {count: list(numbered.values()) for count, numbered in deal_set.starts.items()}
    singles = list(dict.fromkeys(agents or ()))
    if len(singles) < len(agents or ()):
        warnings.warn("an agent that is named twice plays once", stacklevel=1)
    recipes = groups.find(group or (), singles)
    names = list(dict.fromkeys(itertools.chain(singles, *recipes.values())))
    inputs = [*(Path(AgentName.parse(name).source) for name in names), *filter(None, [deals])]
    check_outputs([csv, table, picture, results], folder=save_replays, inputs=inputs)
    if table is not None:
        exports.table_format(table)
    if picture is not None:
        figures.check(picture)

    with contextlib.redirect_stdout(sys.stderr):  # What an agent prints must not get into the JSON.
        specs = load_agents(names, env, sample, vecnormalize, imports)
        groups.warn_of_repeats(recipes, specs)
        groups.warn_of_shared_seeds(recipes)
        policies = [spec for spec in specs if isinstance(spec.agent, PolicyAgent)]
        if patience is not None and any("patience" in spec.options for spec in policies):
            warnings.warn("--patience takes the place of a policy's own patience=", stacklevel=1)
        results_log = None if results is None else ResultsLog(results)
        plans: list[tuple[Runner, LogSection | None]] = []
        for count, spec in itertools.product(starts, specs):
            limit = "agent" if patience is None else patience or None
            runner = make_runner(spec.agent, count, seed, on_illegal.value, limit, max_steps or None)
            runner = dataclasses.replace(runner, name=spec.name)
            plans.append(
                (runner, results_log.section(runner, starts[count], spec.fingerprint()) if results_log else None)
            )
        try:
            with make_pool(workers, ray, [runner for runner, _ in plans]) as pool:
                evaluations = _play(plans, starts, pool, concurrency)
        except (KeyboardInterrupt, Exception) as error:
            if results is not None and results.exists():
                tell = note if isinstance(error, KeyboardInterrupt) else error.add_note
                tell(f"The finished games are in {results}. The same command goes on from there.")
            raise

    subjects = _subjects(evaluations, singles, recipes)
    aggregates = [subject for subject in subjects if isinstance(subject, Aggregate)]
    comparisons = [compare(a, b) for a, b in itertools.combinations(subjects, 2) if a.suits == b.suits]
    caption = f"{deal_set.caption}, seed {seed}"
    teachers = {each.name: source for each in specs if (source := getattr(each.agent, "learned_from", None))}
    if as_json:
        print_json(
            {
                "deals": deal_set.summary,
                "results": [evaluation.summary() for evaluation in evaluations],
                "learned_from": teachers,
                "comparisons": [comparison.summary() for comparison in comparisons],
            }
            | ({"groups": [each.summary() | {"runs": recipes[each.agent]} for each in aggregates]} if recipes else {})
        )
    else:
        tables.show(evaluations, aggregates, comparisons, caption, teachers)
    if csv is not None:
        exports.save_csv(csv, evaluations, deal_set.starts)
    if table is not None:
        exports.save_table(table, subjects)
    if picture is not None:
        eval_plot.save(picture, subjects, comparisons, caption)
    if save_replays is not None:
        exports.save_replays(save_replays, evaluations, deal_set.starts)


def _subjects(evaluations: Sequence[Evaluation], singles: Sequence[str], recipes: groups.Groups) -> list[Measured]:
    """What is compared at each suit count: the agents that are named by themselves, and then the groups."""
    played = {(each.suits, each.agent): each for each in evaluations}
    subjects: list[Measured] = []
    for suits in dict.fromkeys(each.suits for each in evaluations):
        subjects += [played[suits, name] for name in singles]
        subjects += [aggregate([played[suits, run] for run in runs], name) for name, runs in recipes.items()]
    return subjects


def _play(
    plans: Sequence[tuple[Runner, LogSection | None]], starts: dict[int, list[StartKey]], pool: Pool, concurrency: int
) -> list[Evaluation]:
    evaluations = []
    with progress_bar() as progress:
        task = progress.add_task("", total=sum(len(starts[runner.suits]) for runner, _ in plans))
        for runner, section in plans:
            progress.update(task, description=f"{tables.label(runner.name)}, {tables.suit_words(runner.suits)}")
            deals = starts[runner.suits]
            evaluations.append(run(runner, deals, pool, lambda _: progress.advance(task), section, concurrency))
    return evaluations
