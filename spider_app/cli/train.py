"""`spider-gym train`."""

import itertools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from spider_agents import training
from spider_agents.training.settings import DEFAULT_MINUTES, ImitateSettings, PlannerSettings, PpoSettings, Settings
from spider_app.cli.common import RayOption, err, note, out, print_json, printable, progress_bar
from spider_app.cli.tables import learning_words

app = typer.Typer(help="Train an agent.", no_args_is_help=True)
_LINES_WHEN_PIPED = 10


def _setting(text: str, default: object, panel: str | None = None) -> Any:
    """An option that is None unless given, so that a resumed run can tell which settings the user means to change."""
    return typer.Option(help=text, show_default=str(default), rich_help_panel=panel)


def _learning(text: str, default: object) -> Any:
    return _setting(text, default, "Learning")


def _environment(text: str, default: object) -> Any:
    return _setting(text, default, "Environment")


Out = Annotated[Path | None, typer.Option("--out", help="The run folder to make.", show_default="a new one in runs/")]
Resume = Annotated[Path | None, typer.Option(help="Go on with the run in this folder.")]
Minutes = Annotated[float | None, _setting("How long the whole run trains.", DEFAULT_MINUTES)]
Steps = Annotated[int | None, _setting("Or for how many steps. This makes a run repeatable.", "no limit")]
Seed = Annotated[int | None, _setting("Seeds the weights and the deals.", Settings.seed)]
StartFrom = Annotated[str | None, _setting("A run folder, a file of weights, or a bundled agent's name.", "nothing")]
ValidationGames = Annotated[int | None, _setting("For each suit count.", Settings.validation_games)]
ValidateEvery = Annotated[float | None, _setting("Seconds between validations.", Settings.validate_every)]
CheckpointEvery = Annotated[float | None, _setting("Seconds between checkpoints.", Settings.checkpoint_every)]
Device = Annotated[str | None, _setting("A torch device: cpu, cuda, mps or auto.", Settings.device)]
Threads = Annotated[int | None, _setting("Threads for torch.", "the cores, up to 4")]
Json = Annotated[bool, typer.Option("--json", help="Print the run's record as JSON.")]


@app.command()
def ppo(
    suits: Annotated[list[int] | None, _setting("Suit counts to mix, as in --suits 1 2.", PpoSettings.suits)] = None,
    curriculum: Annotated[bool | None, _setting("Add the suit counts one by one.", "off")] = None,
    minutes: Minutes = None,
    steps: Steps = None,
    seed: Seed = None,
    folder: Out = None,
    resume: Resume = None,
    start_from: StartFrom = None,
    validation_games: ValidationGames = None,
    validate_every: ValidateEvery = None,
    checkpoint_every: CheckpointEvery = None,
    device: Device = None,
    threads: Threads = None,
    reward: Annotated[str | None, _environment("shaped, score or win.", PpoSettings.reward)] = None,
    avoid_repeats: Annotated[bool | None, _environment("Mask repeats.", "on, but for the score reward")] = None,
    patience: Annotated[int | None, _environment("Idle steps before truncation.", PpoSettings.patience)] = None,
    stall: Annotated[int | None, _environment("Idle steps that lose a training game.", "none")] = None,
    width: Annotated[int | None, _learning("Units for each column.", PpoSettings.width)] = None,
    games: Annotated[int | None, _learning("Games stepped together.", PpoSettings.games)] = None,
    rollout: Annotated[int | None, _learning("Steps of each game between updates.", PpoSettings.rollout)] = None,
    batch: Annotated[int | None, _learning("Steps in a minibatch.", PpoSettings.batch)] = None,
    epochs: Annotated[int | None, _learning("Passes over a rollout.", PpoSettings.epochs)] = None,
    learning_rate: Annotated[float | None, _learning("It falls in the second half.", PpoSettings.learning_rate)] = None,
    gamma: Annotated[float | None, _learning("The discount.", PpoSettings.gamma)] = None,
    gae_lambda: Annotated[float | None, _learning("GAE's lambda.", PpoSettings.gae_lambda)] = None,
    entropy: Annotated[float | None, _learning("The entropy bonus.", PpoSettings.entropy)] = None,
    as_json: Json = False,
) -> None:
    """Train a policy network with MaskablePPO. Ctrl-C keeps the work."""
    _train("ppo", **locals())


@app.command()
def imitate(
    suits: Annotated[list[int] | None, _setting("Suit counts to mix, as in --suits 1 2.", Settings.suits)] = None,
    minutes: Minutes = None,
    steps: Steps = None,
    seed: Seed = None,
    folder: Out = None,
    resume: Resume = None,
    start_from: StartFrom = None,
    teacher: Annotated[str | None, _setting("A run folder or weights of train planner.", "the bundled planner")] = None,
    budget: Annotated[
        str | None, _setting("The teacher's positions a line, or fast, default or strong.", ImitateSettings.budget)
    ] = None,
    validation_games: ValidationGames = None,
    validate_every: ValidateEvery = None,
    checkpoint_every: CheckpointEvery = None,
    device: Device = None,
    threads: Threads = None,
    width: Annotated[int | None, _learning("Units for each column.", ImitateSettings.width)] = None,
    games: Annotated[int | None, _learning("Games between updates.", ImitateSettings.games)] = None,
    window: Annotated[int | None, _learning("The most positions kept.", ImitateSettings.window)] = None,
    reuse: Annotated[float | None, _learning("How often a position is learned from.", ImitateSettings.reuse)] = None,
    batch: Annotated[int | None, _learning("Positions in a minibatch.", ImitateSettings.batch)] = None,
    learning_rate: Annotated[float | None, _learning("It falls after halfway.", ImitateSettings.learning_rate)] = None,
    gamma: Annotated[float | None, _learning("The discount of the value's targets.", ImitateSettings.gamma)] = None,
    as_json: Json = False,
) -> None:
    """Teach the policy network from the planner's games. Ctrl-C keeps the work."""
    options: dict[str, Any] = locals() | {"budget": int(budget) if budget and budget.isdecimal() else budget}
    _train("imitate", **options)


@app.command()
def planner(
    suits: Annotated[list[int] | None, _setting("Suit counts to draw from.", "1 2 2 2 4 4")] = None,
    minutes: Minutes = None,
    steps: Steps = None,
    seed: Seed = None,
    folder: Out = None,
    resume: Resume = None,
    start_from: StartFrom = None,
    workers: Annotated[
        int | None, _setting("Threads that play. Results do not depend on it.", "1, or with --ray one a CPU")
    ] = None,
    ray: RayOption = None,
    validation_games: ValidationGames = None,
    validation_budget: Annotated[int | None, _setting("Positions a line.", PlannerSettings.validation_budget)] = None,
    validate_every: Annotated[float | None, _setting("In seconds.", PlannerSettings.validate_every)] = None,
    checkpoint_every: Annotated[float | None, _setting("In seconds.", PlannerSettings.checkpoint_every)] = None,
    budget: Annotated[int | None, _learning("Positions a line in self-play.", PlannerSettings.budget)] = None,
    games: Annotated[int | None, _learning("Games between updates.", PlannerSettings.games)] = None,
    window: Annotated[int | None, _learning("The most positions kept.", PlannerSettings.window)] = None,
    reuse: Annotated[float | None, _learning("How often a position is learned from.", PlannerSettings.reuse)] = None,
    td_lambda: Annotated[float | None, _learning("TD's lambda.", PlannerSettings.td_lambda)] = None,
    gamma: Annotated[float | None, _learning("The discount at each deal.", PlannerSettings.gamma)] = None,
    win_bonus: Annotated[float | None, _learning("In games' worth of progress.", PlannerSettings.win_bonus)] = None,
    batch: Annotated[int | None, _learning("Positions in a minibatch.", PlannerSettings.batch)] = None,
    learning_rate: Annotated[float | None, _learning("It falls to a twentieth.", PlannerSettings.learning_rate)] = None,
    as_json: Json = False,
) -> None:
    """Train the planner's value network by self-play. Ctrl-C keeps the work."""
    _train("planner", **locals())


def _train(trainer: str, folder: Path | None, resume: Path | None, as_json: bool, **options: Any) -> None:
    if folder is not None and resume is not None and folder.resolve() != resume.resolve():
        raise ValueError("a resumed run stays in its folder: give --resume or --out, not both")
    unused = (Path(f"runs/{trainer}-{number}") for number in itertools.count(1))
    folder = resume or folder or next(path for path in unused if not path.exists())
    settings = {name: value for name, value in options.items() if value not in (None, [])}
    train = getattr(training, f"train_{trainer}")
    try:
        with progress_bar() as bar, warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            task = bar.add_task("starting", total=100)
            report = _reporter(lambda percent, text: bar.update(task, completed=percent, description=text))
            record = train(folder, resume=resume is not None, report=report, **settings)
    except KeyboardInterrupt:
        if (folder / "run.json").exists():
            note(f"stopped; to go on: spider-gym train {trainer} --resume {folder}")
        raise
    if as_json:
        print_json({"folder": str(folder), **record})
        return
    steps, seconds, name = record["steps"], record["seconds"], printable(folder)
    out.print(f"{steps:,} steps in {seconds:,.0f} s, {steps / seconds:,.0f} a second.", soft_wrap=True)
    out.print(f"Best on the validation deals: {_win_rates(record['best'])}.", soft_wrap=True)
    if "learned_from" in record:
        out.print(f"Learned from {learning_words(record['learned_from'])}.")
    out.print(f"Next: spider-gym eval {name}, or tensorboard --logdir {name}", soft_wrap=True)


def _win_rates(validation: dict[str, Any]) -> str:
    return ", ".join(f"{rate:.1%} of {suits}-suit games" for suits, rate in validation["win_rate"].items())


def _reporter(show: Callable[[int, str], object]) -> Callable[[dict[str, Any]], None]:
    lines = 0

    def report(news: dict[str, Any]) -> None:
        nonlocal lines
        if "validation" in news:
            note(f"validation at {news['validation']['steps']:,} steps: won {_win_rates(news['validation'])}")
            return
        measure, key = ("agreeing", "agreement") if "agreement" in news else ("winning", "win_rate")
        text = f"{news['steps']:,} steps, {measure} {news.get(key, 0):.0%}"
        show(int(100 * news["progress"]), text)
        if not err.is_terminal and int(news["progress"] * _LINES_WHEN_PIPED) > lines:
            lines = int(news["progress"] * _LINES_WHEN_PIPED)
            note(f"{news['progress']:.0%}: {text}")

    return report
