"""`spider-gym dataset`: plays agents and reads replays, and writes their games as a Minari dataset."""

import contextlib
import dataclasses
import itertools
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.progress import Progress

from spider_agents.agent import printable
from spider_agents.evaluation.deals import HELD_OUT_DEALS, MAX_GAMES, held_out_deal
from spider_agents.evaluation.evaluate import make_runner, play_on
from spider_agents.evaluation.runner import Runner
from spider_agents.registry import AGENTS
from spider_agents.workers import Pool, make_pool
from spider_app.cli.agents import (
    AGENT_HELP,
    EnvOption,
    ImportOption,
    SampleOption,
    VecNormalizeOption,
    is_replay,
    load_agents,
    trained_suits,
)
from spider_app.cli.common import (
    DISK_FULL,
    RayOption,
    SuitCountsOption,
    WorkersOption,
    check_output,
    note,
    out,
    print_json,
    progress_bar,
)
from spider_app.cli.deals import USUAL_GAMES
from spider_app.cli.reports import label, suit_words
from spider_gym import Replay
from spider_gym.checks import UsageError
from spider_gym.options import STEP_LIMIT, Options, suit_choices

if TYPE_CHECKING:  # That module needs the `data` extra.
    from spider_agents.datasets import Recordings

_LAST_SEED = 2**30


def dataset(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="AGENT|REPLAY", help=f"A replay file or a folder of them; or {AGENT_HELP}."),
    ],
    name: Annotated[str, typer.Option("--id", metavar="NAME", help="The dataset's id, as spider/heuristic-v0.")],
    suits: SuitCountsOption = None,
    games: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=MAX_GAMES,
            help="Games for each agent and suit count.",
            show_default=str(USUAL_GAMES),
        ),
    ] = None,
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, max=_LAST_SEED, help="Chooses the deals, and seeds the agents.")
    ] = 0,
    observation: Annotated[
        str, typer.Option(metavar="NAME", help="cards, features, pieces, grid, text, or a custom my_module:name.")
    ] = str(Options.observation),
    reward: Annotated[str, typer.Option(metavar="NAME", help="score, win, shaped, or a custom my_module:name.")] = str(
        Options.reward
    ),
    drop_undos: Annotated[
        bool, typer.Option("--drop-undos", help="Leave out each undo, and the move that it took back.")
    ] = False,
    allow_benchmark: Annotated[
        bool, typer.Option("--allow-benchmark", help="Take replays of benchmark and validation deals too.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a dataset of that id.")] = False,
    workers: WorkersOption = None,
    ray: RayOption = None,
    env: EnvOption = None,
    sample: SampleOption = False,
    vecnormalize: VecNormalizeOption = None,
    imports: ImportOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Write agents' games, or saved replays, as a Minari dataset with action masks."""
    from spider_agents.datasets import Destination, Recordings, check_options, training_deals, write

    chosen = {"observation": observation, "reward": reward}
    destination = Destination(name, overwrite=overwrite)
    check_output(destination.folder, folder=True)
    found = {source: _replay_files(source) for source in sources}
    files = list({file.resolve(): file for listed in found.values() for file in listed}.values())
    names = [source for source, listed in found.items() if not listed]
    suit_counts = suit_choices(list(dict.fromkeys(suits or trained_suits(names))))
    if not names and (games, workers, ray) != (None, None, None):
        raise UsageError("--games, --workers and --ray are for agents, and only replays are named: leave them out")
    if not names and seed:
        note("--seed changes nothing: it is for agents, and only replays are named")
    for key in chosen.keys() & {setting.partition("=")[0].strip() for setting in env or ()}:
        note(f"--env {key} is for how a policy plays. The dataset stores the {key} {chosen[key]}: --{key} sets that")
    deals = training_deals(seed, games or USUAL_GAMES)

    with (
        contextlib.redirect_stdout(sys.stderr),  # What an agent prints must not get into the JSON.
        _naming_a_full_disk(destination.root),
        tempfile.TemporaryFile(dir=destination.root) as scratch,
        progress_bar() as progress,
    ):
        check_options(chosen)
        runners = [
            dataclasses.replace(make_runner(spec.agent, count, seed, "raise", "agent", STEP_LIMIT), name=spec.name)
            for spec, count in itertools.product(load_agents(names, env, sample, vecnormalize, imports), suit_counts)
        ]
        recordings = Recordings(scratch, drop_undos=drop_undos)
        for index, file in enumerate(progress.track(files, description="reading") if files else ()):
            replay = _load(file, allow_benchmark)
            if not suits or replay.final().suits in suit_counts:
                recordings.add(index, replay)
        if skipped := len(files) - recordings.games - recordings.empty:
            note(f"Replays of other suit counts, left out: {skipped:,}")
        with make_pool(workers, ray) as pool:
            for index, replay in _play(runners, deals, pool, progress):
                recordings.add(len(files) + index, replay)
        if not recordings.games:
            raise UsageError("there is nothing to write: no game has a move and one of the suit counts asked for")
        arguments = recordings.env_arguments() | chosen
        task = progress.add_task("writing", total=recordings.games)
        players = [*["replays"] * bool(files), *names]
        write(destination, recordings, arguments, players, lambda: progress.advance(task))

    summary = {"id": destination.id, "folder": str(destination.folder), "environment": arguments}
    _report(summary, recordings, as_json)


@contextlib.contextmanager
def _naming_a_full_disk(root: Path) -> Iterator[None]:
    """A failed write names no file."""
    try:
        yield
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        raise UsageError(
            f"cannot write the dataset in {root}: {error.strerror}. Make room, or set MINARI_DATASETS_PATH"
        ) from None


def _replay_files(source: str) -> list[Path]:
    """The replays that an argument names. There are none for an agent, and a run folder is an agent."""
    path = Path(source)
    if source in AGENTS or not path.is_dir() or any(path.glob("*.safetensors")):
        return [path] * is_replay(source)
    if files := sorted(path.rglob("*.json")):
        return files
    raise UsageError(f"{source} holds no replay (.json) and no weights: give a folder of replays, or a run's")


def _load(file: Path, allow_benchmark: bool) -> Replay:
    replay = Replay.load(file)
    if not allow_benchmark and (deal := held_out_deal(replay.at(0))) is not None:
        raise UsageError(
            f"{file} is of deal {deal}, and deals below {HELD_OUT_DEALS.stop:,} are kept for measuring"
            " agents, not for training them: leave it out, or give --allow-benchmark"
        )
    return replay


def _play(runners: Sequence[Runner], deals: range, pool: Pool, progress: Progress) -> Iterator[tuple[int, Replay]]:
    """Each game as it finishes, with its place among all of them."""
    for number, runner in enumerate(runners):
        task = progress.add_task(f"{label(runner.name)}, {suit_words(runner.suits)}", total=len(deals))
        with contextlib.closing(play_on(pool, runner, runner.chunks(deals))) as played:
            for chunk, results in played:
                yield from enumerate((result.replay for result in results), number * len(deals) + chunk.start)
                progress.advance(task, len(results))


def _report(summary: dict[str, Any], recordings: "Recordings", as_json: bool) -> None:
    if recordings.empty:
        note(f"Games with no move, left out: {recordings.empty:,}")
    if len(recordings.scorings) > 1:
        note("The games were scored in different ways. The dataset's rewards follow the default scoring.")
    if summary["environment"]["undo"]:
        note("The games have undos, so the environment has undo=True. --drop-undos leaves them out.")
    if summary["environment"]["actions"] == "full":
        note('Some moves have no compact action, so the environment has actions="full".')
    if as_json:
        print_json(summary | {"episodes": recordings.games, "wins": recordings.wins, "left_out": recordings.empty})
    else:
        line = f"Wrote {summary['id']} in {summary['folder']}: episodes {recordings.games:,}, won {recordings.wins:,}"
        out.print(printable(line), soft_wrap=True)
