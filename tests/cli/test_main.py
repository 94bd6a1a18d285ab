import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

import spider_gym
from spider_app.cli.common import SuitsGroup


def test_help_lists_the_commands_without_importing_an_extra():
    code = "import sys; from spider_app.cli import main; main([]); main(['train', '-h'])"
    code += "; print(any(name in sys.modules for name in ('torch', 'minari', 'ray', 'matplotlib')))"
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
    "failure",
    [
        *("int('x')", "open('lost.npy')", "spider_gym.Game(3)", "raise typer.BadParameter('x')"),
        *("raise EOFError", "raise BrokenPipeError(32, 'x')", "raise SystemExit(0)", "raise typer.Exit"),
    ],
)
@pytest.mark.parametrize("command", ["eval mine:agent", "watch mine:agent --deal 0"])
def test_a_bug_in_an_agent_shows_its_traceback(crashed, mine, command, failure):
    mine(f"import spider_gym, typer\ndef agent(view): {failure}")
    shown = crashed(command)
    assert "mine:agent failed at move 1 of 2-suit deal 0" in shown and 'mine.py", line 2, in agent' in shown


@pytest.mark.parametrize("failure", ["import lost", "import sys; sys.exit(0)", "import spider_gym; spider_gym.Game(3)"])
@pytest.mark.parametrize("command", ["eval mine:agent", "eval ppo --import mine", "eval ppo --env reward=mine:reward"])
def test_a_bug_in_a_module_shows_its_traceback(crashed, mine, command, failure):
    mine(failure)
    assert 'mine.py", line 1, in <module>' in crashed(command)


def test_a_bug_of_ours_shows_its_traceback(crashed, monkeypatch):
    monkeypatch.setattr("spider_app.cli.evaluate.find_groups", lambda *_: int("x"))
    assert "ValueError: invalid literal" in crashed("eval greedy")


@pytest.mark.slow
def test_from_a_worker_a_bug_exits_with_1_and_an_illegal_move_with_2(refused, mine):
    mine("import spider_gym\ndef agent(view): spider_gym.Game(3)\ndef passer(view): return view.parse_move('pass')")
    command = [sys.executable, "-m", "spider_app.cli", "eval", "mine:agent", "--games", "1", "--workers", "2"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, 'mine.py", line 2, in agent' in done.stderr) == (1, True)
    assert "--on-illegal forfeit" in refused("eval mine:passer --games 1 --workers 2")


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
