"""`spider-gym train`. Its flags are made from the declarations in `spider_agents.training.settings`."""

import inspect
import itertools
import os
import typing
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from spider_agents import tensors, training
from spider_agents.policy import own_code
from spider_agents.training.declarations import Declaration, declared
from spider_agents.training.record import RECORD
from spider_agents.training.settings import ImitateSettings, PlannerSettings, PpoSettings, Settings
from spider_app.cli.common import err, note, out, print_json, printable, progress_bar
from spider_app.cli.reports import learning_words
from spider_gym.checks import UsageError

app = typer.Typer(help="Train an agent.", no_args_is_help=True)
_LINES_WHEN_PIPED = 10

_Out = Annotated[Path | None, typer.Option("--out", help="The run folder to make.", show_default="a new one in runs/")]
_Resume = Annotated[Path | None, typer.Option(help="Go on with the run in this folder.")]
_Json = Annotated[bool, typer.Option("--json", help="Print the run's record as JSON.")]


def _option(kind: type[Settings], setting: Declaration) -> inspect.Parameter:
    """A setting's flags. They give None unless typed, so that a resumed run can tell what the user means to change."""
    typed = setting.typed or typing.get_type_hints(kind)[setting.name]
    switches = [f"{flag}/--no-{flag[2:]}" for flag in setting.flags]
    option = typer.Option(
        *(switches if typed in (bool, bool | None) else setting.flags),
        help=setting.help.replace("`", ""),
        show_default=setting.default_text.replace("`", ""),
        metavar=setting.metavar,
        rich_help_panel=setting.panel,
    )
    annotation = Annotated[typed | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(setting.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _add_command(kind: type[Settings], summary: str) -> None:
    def command(folder: _Out = None, resume: _Resume = None, as_json: _Json = False, **options: Any) -> None:
        _train(kind.TRAINER, folder, resume, as_json, **options)

    *shared, _ = inspect.signature(command).parameters.values()
    options = [_option(kind, setting) for setting in declared(kind)]
    command.__signature__ = inspect.Signature([*shared, *options])  # type: ignore[attr-defined]
    app.command(kind.TRAINER, help=f"{summary} Ctrl-C keeps the work.")(command)


_add_command(PpoSettings, "Train a policy network with PPO.")
_add_command(ImitateSettings, "Teach the policy network from the planner's games.")
_add_command(PlannerSettings, "Train the planner's value network by self-play.")


def _train(trainer: str, folder: Path | None, resume: Path | None, as_json: bool, **options: Any) -> None:
    if folder is not None and resume is not None and folder.resolve() != resume.resolve():
        raise UsageError("a resumed run stays in its folder: give --resume or --out, not both")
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
        if (folder / RECORD).exists():
            note(f"stopped; to go on: spider-gym train {trainer} --resume {folder}")
        raise
    if "TORCHELASTIC_RUN_ID" in os.environ and os.environ["RANK"] != "0":
        return  # Under torchrun, the first process speaks for all.
    if as_json:
        print_json({"folder": str(folder), **record})
        return
    steps, seconds, name = record["steps"], record["seconds"], printable(folder)
    out.print(f"{steps:,} steps in {seconds:,.0f} s, {steps / seconds:,.0f} a second.", soft_wrap=True)
    out.print(f"Best on the validation deals: {_win_rates(record['best'])}.", soft_wrap=True)
    if record.get("learned_from"):
        out.print(f"Learned from {learning_words(record['learned_from'])}.")
    flags = "".join(f" --import {printable(module)}" for module in _modules_of(folder))
    out.print(
        f"Next: spider-gym eval {name}{flags}, spider-gym plot {name}, or tensorboard --logdir {name}", soft_wrap=True
    )


def _modules_of(folder: Path) -> list[str]:
    """The user's modules that a run's weights need in order to play."""
    return own_code.modules_named(tensors.read_metadata(folder / tensors.BEST))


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
