"""`spider-gym plot`, and the bands that it draws."""

import json
from pathlib import Path

import numpy as np
import pytest

from spider_agents.training.record import Curve, band, new_record
from spider_app.cli.reports import save_figure


def write_run(name, rates, every=100):
    points = [{"steps": every * n, "seconds": n} for n in range(1, len(rates) + 1)]
    record = new_record("ppo") | {"settings": {}, "curve": [point | {"loss": 1} for point in points]}
    for point, rate in zip(points, rates, strict=True):
        record["validation"].append(point | {"win_rate": {"1": rate, "2": rate / 2}, "mean_runs": {"1": 3, "2": 1}})
    Path(name).mkdir()
    Path(name, "run.json").write_text(json.dumps(record))


@pytest.fixture
def drawn(monkeypatch):
    figures = []
    monkeypatch.setattr(
        "spider_app.cli.plot.save_figure", lambda *given: (figures.append(given[0]), save_figure(*given))
    )
    return figures


def test_a_band_is_students_interval_where_every_run_has_a_value():
    found = band([Curve(np.array([0, 10, 20]), np.array([0, 1, 2])), Curve(np.array([5, 15]), np.array([1.5, 2.5]))])
    np.testing.assert_allclose([found.x, found.mean], [[5, 10, 15], [1, 1.5, 2]])
    np.testing.assert_allclose(found.high - found.mean, 12.706 / 2, rtol=1e-3)  # t for one degree of freedom
    assert band([Curve(np.array([1]), np.array([1])), Curve(np.array([2]), np.array([1]))]) is None


def test_each_suit_count_gets_a_panel_with_each_groups_mean(cli, drawn):
    for name, rates in {"a0": [0.2, 0.4], "a1": [0.4, 0.8], "$b_": [0.1]}.items():
        write_run(name, rates)
    assert cli("plot $b_ --group mine=a* --out curves.svg").status == 0
    one, two = drawn[0].axes
    assert (one.get_title(), two.get_title()) == ("validation win rate, 1 suit", "validation win rate, 2 suits")
    np.testing.assert_allclose(two.lines[-1].get_xydata(), [[100, 0.15], [200, 0.3]])
    assert "mine (2 runs, 95% band)" in Path("curves.svg").read_text()


def test_a_run_with_no_validation_yet_is_drawn_by_its_win_rate_in_training(cli, drawn):
    write_run("whole", [0.5])
    write_run("stopped", [])
    record = json.loads(Path("stopped/run.json").read_text())
    record["curve"] = [{"steps": 10, "seconds": 1, "win_rate": 0.25}]
    Path("stopped/run.json").write_text(json.dumps(record))
    status, _, err = cli("plot stopped")
    assert (status, "no validation yet in stopped" in err) == (0, True)
    (axes,) = drawn[0].axes
    assert (axes.get_title(), axes.lines[0].get_xydata().tolist()) == ("training win rate", [[10, 0.25]])
    assert cli("plot whole stopped").status == 0
    assert [axes.get_title().split()[0] for axes in drawn[1].axes] == ["validation", "validation", "training"]


def test_a_released_run_is_drawn(cli, pytestconfig):
    run = pytestconfig.rootpath / "tests/fixtures/ppo-run-v1"
    assert cli(["plot", run, "--curve", "value_loss", "--x", "seconds"]).status == 0
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "name a run folder"),
        ("nowhere", "it has no run.json"),
        ("a --curve reward", "give --curve one of: loss, validation/mean_runs_1_suit"),
        ("a --out curves.gif", "must end in .png"),
        ("damaged", "its curves are damaged"),
    ],
)
def test_a_mistake_gives_one_line(refused, words, message):
    write_run("a", [0.5])
    write_run("damaged", [0.5])
    Path("damaged/run.json").write_text(Path("a/run.json").read_text().replace('"loss": 1', '"loss": []'))
    assert message in refused(f"plot {words}")
