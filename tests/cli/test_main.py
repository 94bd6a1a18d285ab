import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

import spider_gym
from spider_app.cli.common import SuitsGroup


def test_help_lists_the_commands_without_importing_torch():
    code = "import sys; from spider_app.cli import main; main([]); main(['train', '-h']); print('torch' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert all(command in printed for command in ("eval", "watch", "train", "bench"))
    assert printed.endswith("False\n")


def test_version(cli):
    assert cli("--version") == (0, f"spider-gym {spider_gym.__version__}\n", "")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("evaluate", "No such command"),
        ("eval", "AGENT"),
        ("eval greedy --gmes 3", "--games"),
        ("eval greedy --games x", "--games"),
        ("watch greedy --suits 1 2", "extra argument"),
        ("train planner --resume --minutes 5", "--resume needs a value before --minutes."),
        ("train ppo --out --json", "write --out=--json"),
        ("eval greedy --games --suits=1", "--games needs a value before --suits=1."),
        ("train ppo --resume=--json", "cannot resume --json"),
    ],
)
def test_a_usage_error_is_one_line(refused, words, message):
    assert message in refused(words)


@pytest.mark.parametrize(
    "failure", ["EOFError", "BrokenPipeError(32, 'x')", "SystemExit(0)", "OSError(5, 'x')", "__import__('typer').Exit"]
)
@pytest.mark.parametrize("command", ["eval mine:agent", "watch mine:agent --deal 0"])
def test_an_agents_failure_is_never_silent(refused, mine, command, failure):
    mine(f"def agent(view): raise {failure}")
    line = refused(command)
    assert "mine:agent failed at move 1 of 2-suit deal 0" in line and line.endswith("mine.py, line 1\n")


def test_ctrl_c_is_quiet(cli, mine):
    mine("def agent(view): raise KeyboardInterrupt")
    assert cli("eval mine:agent") == (130, "", "")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--suits 1 2 4 x", "x [1, 2, 4]"),
        ("x --suits=1 4", "x [1, 4]"),
        ("x --suits 1,2, 4", "x [1, 2, 4]"),
        ("x --suits 1 --suits 2", "x [1, 2]"),
        ("--suits 1 -- 2", "2 [1]"),
    ],
)
def test_suits_takes_several_values_in_any_command_that_wants_a_list(words, expected):
    app, group = typer.Typer(cls=SuitsGroup), typer.Typer()
    app.add_typer(group, name="group")

    @group.command()
    def show(name: str, suits: list[int] = typer.Option()):  # noqa: B008
        print(name, suits)

    assert CliRunner().invoke(app, ["group", "show", *words.split()]).output == expected + "\n"
