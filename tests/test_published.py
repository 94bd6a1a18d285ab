"""The docs agree with the stored results, and those with the bundled weights."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from spider_agents.tensors import BUNDLED

ROOT = Path(__file__).parent.parent


def check(root):
    return subprocess.run([sys.executable, root / "experiments/publish.py", "--check"], capture_output=True, text=True)


def test_every_table_and_plot_is_that_of_the_stored_results():
    done = check(ROOT)
    assert done.returncode == 0, done.stderr


def test_a_changed_result_is_noticed_in_tables_and_plots(tmp_path):
    for folder in ("docs", "experiments"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "README.md", tmp_path)
    path = tmp_path / "experiments/results/env_speed.json"
    results = json.loads(path.read_text())
    results["paths"][0]["steps_per_second"] *= 2
    path.write_text(json.dumps(results))
    assert "results.md, speed.png" in check(tmp_path).stderr


@pytest.mark.parametrize("name", ["ppo", "planner@fast", "planner@default", "planner@strong"])
def test_the_published_figures_are_those_of_the_bundled_weights(name):
    measured = json.loads((ROOT / "experiments/results/agents.json").read_text())[name]["source"]
    assert measured == hashlib.sha256((BUNDLED / f"{name.split('@')[0]}.safetensors").read_bytes()).hexdigest()


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}, anchor
