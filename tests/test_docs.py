"""Every Python block of the manual runs, a page's blocks in order, and prints what its comments say.

Every command of a shell block is one that `spider-gym` takes.
"""

import re
import shlex
import sys
from pathlib import Path

import pytest
import typer

from spider_app.cli import app, main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SLOW = {"README.md", "datasets.md", "extending.md", "jax.md", "agents.md", "training.md"}


def programs(page):
    """A page's blocks as one program; but each recipe of extending.md stands alone."""
    text = page.read_text("utf-8")
    parts = re.split(r"(?m)^(?=## )", text) if page.name == "extending.md" else [text]
    for part in parts:
        if code := "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", part)):
            title = page.name + part.splitlines()[0].lstrip("#") * (len(parts) > 1)
            yield pytest.param(page.name, code, id=title, marks=[pytest.mark.slow] * (page.name in SLOW))


@pytest.mark.parametrize(("name", "code"), [program for page in PAGES for program in programs(page)])
def test_the_examples_run(name, code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    if name == "datasets.md":  # as its first command does
        assert main(["dataset", "heuristic", "--games", "2", "--id", "spider/heuristic-v0"]) == 0
    code = code.replace("minutes=1)", "steps=1, validation_games=2)")
    # A long training is cut to its first update, and a whole benchmark to five deals.
    code = re.sub(r"\.learn\(\d+(_\d+)+", ".learn(1", code).replace("deals=range(1000)", "deals=range(5)")
    exec(compile(code, name, "exec"), {"__name__": "__main__"})
    printed = capsys.readouterr().out.splitlines()
    if name in ("game.md", "environment.md"):
        assert printed == re.findall(r"print\(.*\)  # (.*)", code)


def commands(page):
    """The words after `spider-gym`, wherever a shell block runs it."""
    for block in re.findall(r"(?ms)^```(?:sh|dockerfile)\n(.*?)^```", page.read_text("utf-8")):
        for line in block.replace("\\\n", " ").splitlines():
            words = shlex.split(line, comments=True)
            if "spider-gym" in words:
                words = words[words.index("spider-gym") + 1 :]
                yield words[: next((n for n, word in enumerate(words) if word in ("|", ">", "<", "&&")), None)]


def parse(words):
    """Parse a command line as the command does, and run nothing."""
    command, context = typer.main.get_command(app), None
    while True:
        context = command.make_context(command.name or "spider-gym", list(words), parent=context)
        if not hasattr(command, "commands"):
            return context.params
        _, command, words = command.resolve_command(context, [words[0], *context.args])


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands(page))], ids=lambda page: page.name)
def test_the_shell_blocks_are_commands(page):
    for words in commands(page):
        assert parse(words), words


@pytest.mark.parametrize("line", ["eval ppo --gmes 3", "train ppo --steps many", "train imitate"])
def test_a_wrong_command_would_be_noticed(line):
    with pytest.raises(typer.TyperException):
        parse(line.split())
