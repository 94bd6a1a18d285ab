"""The `spider-gym` command."""

import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

from spider_gym.checks import UsageError

MISTAKE = 2
INTERRUPTED = 130

try:
    import typer

    import spider_gym
    from spider_agents.evaluation.runner import AgentExit
    from spider_agents.workers import WorkerFailure, describe
    from spider_app.cli import bench, dataset, evaluate, play, plot, train, warm, watch
    from spider_app.cli.common import SuitsGroup, note
    from spider_app.cli.positions import hint, solve
    from spider_gym.checks import MissingExtra
except KeyboardInterrupt:  # The imports take long enough for a change of mind.
    raise SystemExit(INTERRUPTED) from None


class _Commands(SuitsGroup):
    """Typer takes some exceptions for a wish to stop, and says nothing. From a user's code they are failures."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (EOFError, BrokenPipeError, typer.Exit, typer.Abort) as error:
            if isinstance(error, EOFError) or hasattr(error, "__notes__"):
                raise UsageError("; ".join([describe(error), *getattr(error, "__notes__", ())])) from error
            raise


app = typer.Typer(cls=_Commands, add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
app.add_typer(train.app, name="train")
app.command("eval")(evaluate.evaluate)
app.command()(plot.plot)
app.command()(watch.watch)
app.command()(play.play)
app.command()(hint)
app.command()(solve)
app.command()(dataset.dataset)
app.command()(bench.bench)
app.command()(warm.warm)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"spider-gym {spider_gym.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Spider Solitaire as a reinforcement-learning environment: train, evaluate and watch agents."""


def _message(error: Exception) -> str:
    if isinstance(error, typer.TyperException):
        context = getattr(error, "ctx", None)
        return error.format_message() + (f" (see {context.command_path} --help)" if context else "")
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or type(error).__name__


def _say(message: object, *_: object, **__: object) -> None:
    note("spider-gym: " + " ".join(str(message).split()))


def main(args: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake gives one line on stderr."""
    args = sys.argv[1:] if args is None else args
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows is cp1252, and a name may be in any script.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _say
            status = typer.main.get_command(app).main(args or ["--help"], "spider-gym", standalone_mode=False)
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except (ValueError, OSError, MissingExtra, AgentExit, WorkerFailure, typer.TyperException) as error:
        if type(error).__name__ != "NoArgsIsHelpError":  # Typer keeps that class private. It has shown the help.
            _say("; ".join([_message(error), *getattr(error, "__notes__", ())]))
        return MISTAKE
    return status if isinstance(status, int) else 0
