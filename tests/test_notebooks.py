"""The notebooks run, with less training than they ask for, and their stored outputs are current and fit to publish."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from run_notebooks import NOTEBOOKS, stamp

SMALL = "steps, games, seeds = 8192, 10, [0, 1]"  # goes at the end of a cell that is tagged "parameters"
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def assert_shows_a_picture_and_a_player(notebook):
    shown = [output.get("data", {}) for output in outputs(notebook)]
    assert any("image/png" in data for data in shown)
    assert any("<iframe" in data.get("text/html", "") for data in shown)


def percentages(notebook):
    texts = [output.get("text") or output.get("data", {}).get("text/plain", "") for output in outputs(notebook)]
    return [float(number) for number in re.findall(r"([\d.]+)%", " ".join(texts))]


@pytest.mark.slow
@each_notebook
def test_a_notebook_runs(path, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(path, 4)
    saved, shortened = percentages(notebook), [c for c in notebook.cells if "parameters" in c.metadata.get("tags", ())]
    for cell in shortened:
        cell.source += f"\n{SMALL}"
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert_shows_a_picture_and_a_player(notebook)
    if not shortened:  # A network rounds differently on another CPU, which can turn a few games.
        assert percentages(notebook) == pytest.approx(saved, abs=5)


@each_notebook
def test_stored_outputs_are_from_the_present_code_weights_and_defaults(path):
    notebook = nbformat.read(path, 4)
    assert notebook.metadata.get("spider_gym") == {"stamp": stamp(notebook)}, "run experiments/run_notebooks.py"


@each_notebook
def test_stored_outputs_are_small_and_hold_no_warning_or_local_path(path):
    notebook = nbformat.read(path, 4)
    assert_shows_a_picture_and_a_player(notebook)
    assert path.stat().st_size < 400_000
    assert not [output for output in outputs(notebook) if output.get("name") == "stderr" or "traceback" in output]
    assert not re.findall(r"[\s'\"(=>]/(?:tmp|home|root|var|Users)/\S*", path.read_text(encoding="utf-8"))


def test_the_quick_starts_better_player_wins_its_game():
    assert any(output.get("text", "").startswith("won: True") for output in outputs(nbformat.read(NOTEBOOKS[0], 4)))
