"""`spider-gym eval`."""

import contextlib
import dataclasses
import enum
import itertools
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from spider_agents import Aggregate, Evaluation, aggregate, compare
from spider_agents.evaluation.comparison import Measured
from spider_agents.evaluation.evaluate import (
    BENCHMARK_DEALS,
    MAX_CONCURRENCY,
    VALIDATION_DEALS,
    check_concurrency,
    make_runner,
    run,
)
from spider_agents.evaluation.log import LogSection, ResultsLog
from spider_agents.evaluation.results import StartKey, check_unfinished, start_of
from spider_agents.evaluation.runner import Runner
from spider_agents.policy.agent import PolicyAgent
from spider_agents.solver import winnable_deals
from spider_agents.workers import Pool, make_pool
from spider_app.cli.agents import (
    AGENT_HELP,
    AgentName,
    EnvOption,
    Groups,
    ImportOption,
    SampleOption,
    VecNormalizeOption,
    find,
    load_agents,
    warn_of_repeats,
    warn_of_shared_seeds,
)
from spider_app.cli.common import (
    RayOption,
    SuitCountsOption,
    WorkersOption,
    check,
    check_outputs,
    note,
    print_json,
    printable,
    progress_bar,
)
from spider_app.cli.positions import whole_game
from spider_app.cli.reports import label, save_csv, save_plot, save_table, show, suit_words, table_format, write_replays
from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.options import STEP_LIMIT
from spider_gym.positions import read_file

# The deals that `spider-gym eval` plays: the benchmark's, the validation set's or a file's.

USUAL_GAMES = 1000


class DealSet(NamedTuple):
    starts: dict[int, dict[int, StartKey]]  # by suit count, then by deal number or by position number in the file
    caption: str
    summary: dict[str, Any]


def numbered(suit_counts: list[int], games: int | None, *, validation: bool) -> DealSet:
    name, deals = ("validation", VALIDATION_DEALS) if validation else ("benchmark", BENCHMARK_DEALS)
    deals = deals[: games or USUAL_GAMES]
    return DealSet(
        {suits: {deal: deal for deal in deals} for suits in suit_counts or [2]},
        f"{name.capitalize()} deals {deals[0]:,} to {deals[-1]:,}",
        {"set": name, "first": deals[0], "last": deals[-1]},
    )


def winnable_only(suit_counts: list[int], games: int | None) -> DealSet:
    """The same benchmark deals as `numbered`, less those that the solver has not won."""
    starts, caption, summary = numbered(suit_counts, games, validation=False)
    kept = {suits: set(winnable_deals(suits)) for suits in starts}
    left_out = {suits: [deal for deal in deals if deal not in kept[suits]] for suits, deals in starts.items()}
    return DealSet(
        {suits: {deal: deal for deal in deals if deal in kept[suits]} for suits, deals in starts.items()},
        f"{caption} that a solver wins by seeing every card",
        summary | {"winnable": {"solver_sees_every_card": True, "left_out": left_out}},
    )


def from_file(path: Path, suit_counts: list[int], games: int | None) -> DealSet:
    starts: dict[int, dict[int, StartKey]] = {suits: {} for suits in suit_counts}
    for number, found in enumerate(read_file(path, replay_time=0), 1):
        suits, name = found.record["suits"], f"position {number} of {path}"
        if (suits in suit_counts or not suit_counts) and len(starts.setdefault(suits, {})) != games:
            game = whole_game(name, found.record, "an agent cannot play it out")
            check_unfinished(name, game)
            starts[suits][number] = start_of(game)
    for suits in starts:
        if not starts[suits]:
            raise UsageError(f"{path} has no {suits}-suit position: leave out --suits to play all that it has")
        if games is not None and len(starts[suits]) < games:
            warnings.warn(f"--games {games:,} is more than the {suits}-suit positions of {path}", stacklevel=1)
    count = sum(map(len, starts.values()))
    return DealSet(
        starts,
        f"{count:,} position{'s' * (count > 1)} of {printable(path.name)}",
        {"set": "file", "file": str(path), "positions": count},
    )


# `spider-gym eval`.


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
        raise UsageError("name an AGENT, or runs with --group NAME=PATTERN (see spider-gym eval --help)")
    check_concurrency(concurrency, workers, ray)
    suit_counts = [checks.suit_count(count) for count in dict.fromkeys(suits or [])]
    if winnable and (validation or deals is not None):
        raise UsageError("--winnable knows the benchmark deals alone: leave out --validation and --deals")
    if winnable:
        deal_set = winnable_only(suit_counts, games)
    elif deals is None:
        deal_set = numbered(suit_counts, games, validation=validation)
    elif validation:
        raise UsageError("--deals and --validation each say what to play: give one")
    else:
        deal_set = from_file(deals, suit_counts, games)
    starts = {count: list(numbered.values()) for count, numbered in deal_set.starts.items()}
    singles = list(dict.fromkeys(agents or ()))
    if len(singles) < len(agents or ()):
        warnings.warn("an agent that is named twice plays once", stacklevel=1)
    recipes = find(group or (), singles)
    names = list(dict.fromkeys(itertools.chain(singles, *recipes.values())))
    inputs = [*(Path(AgentName.parse(name).source) for name in names), *filter(None, [deals])]
    check_outputs([csv, table, picture, results], folder=save_replays, inputs=inputs)
    if table is not None:
        table_format(table)
    if picture is not None:
        check(picture)

    with contextlib.redirect_stdout(sys.stderr):  # What an agent prints must not get into the JSON.
        specs = load_agents(names, env, sample, vecnormalize, imports)
        warn_of_repeats(recipes, specs)
        warn_of_shared_seeds(recipes)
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
        show(evaluations, aggregates, comparisons, caption, teachers)
    if csv is not None:
        save_csv(csv, evaluations, deal_set.starts)
    if table is not None:
        save_table(table, subjects)
    if picture is not None:
        save_plot(picture, subjects, comparisons, caption)
    if save_replays is not None:
        write_replays(save_replays, evaluations, deal_set.starts)


def _subjects(evaluations: Sequence[Evaluation], singles: Sequence[str], recipes: Groups) -> list[Measured]:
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
            progress.update(task, description=f"{label(runner.name)}, {suit_words(runner.suits)}")
            deals = starts[runner.suits]
            evaluations.append(run(runner, deals, pool, lambda _: progress.advance(task), section, concurrency))
    return evaluations
