"""The `spider-gym` command: its subcommands, and how each kind of failure ends it."""

import errno
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

MISTAKE = 2
INTERRUPTED = 130

try:
    import typer

    import spider_gym
    from spider_agents.evaluation.failures import raised_in_custom_code
    from spider_agents.workers import describe
    from spider_app.cli import bench, dataset, evaluate, play, plot, scoreboard, train, warm, watch
    from spider_app.cli.common import DISK_FULL, SuitsGroup, note
    from spider_app.cli.positions import hint, solve
    from spider_gym.checks import MissingExtra, UsageError
except KeyboardInterrupt:  # The imports take long enough for a change of mind.
    raise SystemExit(INTERRUPTED) from None

_FILE_ERRORS = (*DISK_FULL, errno.EACCES, errno.EROFS, errno.EIO)  # A failed write names no file.


class _Commands(SuitsGroup):
    def invoke(self, ctx: Any) -> Any:
        """Typer takes these exceptions for a wish to stop, and says nothing. From a user's code they are bugs."""
        try:
            return super().invoke(ctx)
        except (EOFError, BrokenPipeError, typer.Exit, typer.Abort) as error:
            if isinstance(error, EOFError) or raised_in_custom_code(error):
                raise RuntimeError(describe(error)) from error
            raise


app = typer.Typer(cls=_Commands, add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
app.add_typer(train.app, name="train")
app.command("eval")(evaluate.eval_command)
app.command()(scoreboard.scoreboard)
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


def main(args: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status.

    Bad input gives one line on stderr and status 2. Any other exception is a bug, in the user's code or in ours. It
    passes through, so that Python shows its traceback and exits with 1.
    """
    args = sys.argv[1:] if args is None else args
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows is cp1252, and a name may be in any script.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _say
            status = typer.main.get_command(app).main(args or ["--help"], "spider-gym", standalone_mode=False)
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except Exception as error:
        if not _is_bad_input(error):
            raise
        if type(error).__name__ != "NoArgsIsHelpError":  # Typer keeps that class private. It has shown the help.
            _say("; ".join([_message(error), *getattr(error, "__notes__", ())]))
        return MISTAKE
    return status if isinstance(status, int) else 0


def _is_bad_input(error: Exception) -> bool:
    """A missing extra or a full disk is no bug, whoever meets it."""
    if isinstance(error, MissingExtra) or (isinstance(error, OSError) and error.errno in DISK_FULL):
        return True
    about_a_file = isinstance(error, OSError) and (error.filename is not None or error.errno in _FILE_ERRORS)
    return (about_a_file or isinstance(error, UsageError | typer.TyperException)) and not raised_in_custom_code(error)


def _message(error: Exception) -> str:
    if isinstance(error, typer.TyperException):
        context = getattr(error, "ctx", None)
        return error.format_message() + (f" (see {context.command_path} --help)" if context else "")
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or type(error).__name__


def _say(message: object, *_: object, **__: object) -> None:
    note("spider-gym: " + " ".join(str(message).split()))
