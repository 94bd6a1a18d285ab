"""The `spider-gym` command."""

import sys
from collections.abc import Sequence
from typing import Annotated

MISTAKE = 2
INTERRUPTED = 130

try:
    import typer

    import spider_gym
    from spider_app.cli import bench, dataset, evaluate, hint, play, solve, train, watch
    from spider_app.cli.arguments import SuitsGroup
    from spider_app.cli.common import note, note_on_compiling
    from spider_gym.extras import MissingExtra
except KeyboardInterrupt:  # The imports take long enough for a change of mind.
    raise SystemExit(INTERRUPTED) from None

app = typer.Typer(cls=SuitsGroup, add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
app.add_typer(train.app, name="train")
app.command("eval")(evaluate.evaluate)
app.command()(watch.watch)
app.command()(play.play)
app.command()(hint.hint)
app.command()(solve.solve)
app.command()(dataset.dataset)
app.command()(bench.bench)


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


def _describe(error: Exception) -> str:
    if isinstance(error, typer.TyperException):
        context = getattr(error, "ctx", None)
        return error.format_message() + (f" (see {context.command_path} --help)" if context else "")
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "; ".join([str(error) or type(error).__name__, *getattr(error, "__notes__", ())])


def main(args: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake gives one line on stderr."""
    args = sys.argv[1:] if args is None else args
    try:
        with note_on_compiling():
            status = typer.main.get_command(app).main(args or ["--help"], "spider-gym", standalone_mode=False)
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except (ValueError, OSError, MissingExtra, typer.TyperException) as error:
        if type(error).__name__ != "NoArgsIsHelpError":  # Typer keeps that class private. It has shown the help.
            note("spider-gym: " + " ".join(_describe(error).split()))
        return MISTAKE
    return status if isinstance(status, int) else 0
