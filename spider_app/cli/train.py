"""`spider-gym train`. A trainer's flags are the fields of its settings."""

import dataclasses
import importlib
import inspect
import itertools
import logging
import os
import shlex
import typing
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from spider_agents import tensors, training
from spider_agents.agent import printable
from spider_agents.policy.weights import modules_named
from spider_agents.training.record import RECORD
from spider_app.cli.common import SuitsGroup, err, note, out, print_json, progress_bar
from spider_app.cli.reports import learning_words
from spider_gym.checks import UsageError, extra

TRAINERS = {
    "ppo": "Train a policy network with PPO.",
    "sb3": "Train with sb3-contrib's MaskablePPO, for your own SB3 policy, wrappers, callback or observation.",
    "planner": "Train the planner's value network by self-play.",
}
_LINES_WHEN_PIPED = 10
_METAVARS = {"suits": "N...", "start_from": "WEIGHTS", "starts": "FILE", "policy_kwargs": "JSON", "ray": "ADDRESS"}

_Out = Annotated[Path | None, typer.Option("--out", help="The run folder to make.", show_default="a new one in runs/")]
_Resume = Annotated[Path | None, typer.Option(help="Go on with the run in this folder.")]
_Json = Annotated[bool, typer.Option("--json", help="Print the run's record as JSON.")]


class _Trainers(SuitsGroup):
    """A trainer's settings stand beside its code, which imports torch. So its flags are made only once it is named."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args and args[0] in TRAINERS:
            self.commands[args[0]] = _command(args[0])
        return super().parse_args(ctx, args)


app = typer.Typer(cls=_Trainers, help="Train an agent. Ctrl-C keeps the work.", no_args_is_help=True)
for _name, _summary in TRAINERS.items():
    app.command(_name, help=_summary)(lambda: None)


def settings_of(trainer: str) -> Any:
    """A trainer's dataclass of settings."""
    with extra("train"):
        return getattr(importlib.import_module(f"spider_agents.training.{trainer}"), f"{trainer.capitalize()}Settings")


def default_text(default: Any) -> str:
    if isinstance(default, bool):
        return "on" if default else "off"
    if isinstance(default, int | float):
        return f"{default:,.10g}"
    return " ".join(map(str, default)) if isinstance(default, tuple) else default or ""


def _command(trainer: str) -> Any:
    def command(folder: _Out = None, resume: _Resume = None, as_json: _Json = False, **flags: Any) -> None:
        _train(trainer, folder, resume, as_json, {name: each for name, each in flags.items() if each not in (None, [])})

    *shared, _ = inspect.signature(command).parameters.values()
    flags = map(_flag, dataclasses.fields(settings_of(trainer)))
    command.__signature__ = inspect.Signature([*shared, *flags])  # type: ignore[attr-defined]
    alone = typer.Typer(add_completion=False)
    alone.command(trainer, help=TRAINERS[trainer])(command)
    return typer.main.get_command(alone)


def _flag(setting: dataclasses.Field[Any]) -> inspect.Parameter:
    """It gives None unless typed, so that a size's defaults and a resumed run's settings can fill in the rest."""
    declared, help = typing.get_args(setting.type)
    choices = [declared, *typing.get_args(declared)]
    typed = list[int] if declared == Sequence[int] else next(k for k in (str, bool, int, float) if k in choices)
    option = typer.Option(
        help=help.replace("`", ""), show_default=default_text(setting.default), metavar=_METAVARS.get(setting.name)
    )
    annotation = Annotated[typed | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(setting.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _train(trainer: str, folder: Path | None, resume: Path | None, as_json: bool, settings: dict[str, Any]) -> None:
    if folder is not None and resume is not None and folder.resolve() != resume.resolve():
        raise UsageError("a resumed run stays in its folder: give --resume or --out, not both")
    unused = (Path(f"runs/{trainer}-{number}") for number in itertools.count(1))
    folder = resume or folder or next(path for path in unused if not path.exists())
    name, train = printable(shlex.quote(folder.as_posix())), getattr(training, f"train_{trainer}")
    launched = "TORCHELASTIC_RUN_ID" in os.environ
    speaks = not launched or os.environ["RANK"] == "0"  # for all of torchrun's processes
    log, handler = logging.getLogger(training.__name__), _Notes()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        with progress_bar() as bar:
            task = bar.add_task("starting", total=100)
            report = _reporter(lambda percent, text: bar.update(task, completed=percent, description=text))
            record = train(folder, resume=resume is not None, report=report, **settings)
    except (KeyboardInterrupt, SystemExit):
        if speaks and (folder / RECORD).exists():
            launcher = f"torchrun --nproc-per-node {os.environ['LOCAL_WORLD_SIZE']} --no-python " if launched else ""
            note(f"stopped; to go on: {launcher}spider-gym train {trainer} --resume {name}")
        raise
    finally:
        log.removeHandler(handler)
    if speaks and as_json:
        print_json({"folder": str(folder), **record})
    elif speaks:
        _summarize(record, folder, name)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


def _summarize(record: dict[str, Any], folder: Path, name: str) -> None:
    steps, seconds = record["steps"], record["seconds"]
    out.print(f"{steps:,} steps in {seconds:,.0f} s, {steps / seconds:,.0f} a second.", soft_wrap=True)
    out.print(f"Best on the validation deals: {_win_rates(record['best'])}.", soft_wrap=True)
    if record.get("learned_from"):
        out.print(f"Learned from {learning_words(record['learned_from'])}.")
    modules = modules_named(tensors.read_metadata(folder / tensors.BEST))
    flags = "".join(f" --import {printable(shlex.quote(module))}" for module in modules)
    out.print(
        f"Next: spider-gym eval {name}{flags}, spider-gym plot {name}, or tensorboard --logdir {name}", soft_wrap=True
    )


def _win_rates(validation: dict[str, Any]) -> str:
    return ", ".join(f"{rate:.1%} of {suits}-suit games" for suits, rate in validation["win_rate"].items())


def _reporter(show: Callable[[int, str], object]) -> Callable[[dict[str, Any]], None]:
    lines = 0

    def report(news: dict[str, Any]) -> None:
        nonlocal lines
        if "validation" in news:
            note(f"validation at {news['steps']:,} steps: won {_win_rates(news['validation'])}")
            return
        text = f"{news['steps']:,} steps" + (f", winning {news['win_rate']:.0%}" if "win_rate" in news else "")
        show(int(100 * news["progress"]), text)
        if not err.is_terminal and int(news["progress"] * _LINES_WHEN_PIPED) > lines:
            lines = int(news["progress"] * _LINES_WHEN_PIPED)
            note(f"{news['progress']:.0%}: {text}")

    return report
