"""Every Python block of the manual runs, a page's blocks in order, and prints what its comments say."""

import re
import sys
from pathlib import Path

import pytest

from spider_app.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SLOW = {"README.md", "datasets.md", "extending.md", "jax.md", "policies.md", "training.md"}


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
    # A long training is cut to its first update, and a whole benchmark to five deals.
    code = re.sub(r"\.learn\(\d+(_\d+)+", ".learn(1", code).replace("deals=range(1000)", "deals=range(5)")
    exec(compile(code, name, "exec"), {"__name__": "__main__"})
    printed = capsys.readouterr().out.splitlines()
    if name in ("game.md", "environment.md"):
        assert printed == re.findall(r"print\(.*\)  # (.*)", code)
