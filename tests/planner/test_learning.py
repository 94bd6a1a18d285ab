"""The planner's network, its targets and its trainer."""

import shutil

import numpy as np
import pytest

import spider_agents
from spider_agents import planner, tensors
from spider_agents.planning import learn, selfplay
from spider_agents.planning.search import Room
from spider_agents.training import train_planner

TINY = {"suits": [2], "games": 4, "budget": 20, "window": 1000, "validation_games": 2, "validation_budget": 20}


@pytest.fixture(scope="module")
def played():
    weights = planner.read(tensors.BUNDLED / "planner.safetensors")[0]
    games, samples = np.zeros(9, selfplay.GAME), np.zeros(9 * selfplay.MOST_SAMPLES, selfplay.SAMPLE)
    games["suits"], games["deal"] = [1, 2, 4] * 3, range(2**32, 2**32 + 9)
    count = selfplay.play_games(weights, planner.search_terms(100), Room.of(100, 2000), games, samples)
    return weights, games, samples[:count]


def set_targets(weights, samples, gamma, td_lambda, win_bonus):
    returns = np.array([(gamma, td_lambda, win_bonus)], learn.RETURNS)
    learn.set_targets(weights, samples, len(samples), len(samples), returns)


def test_undiscounted_returns_with_a_lambda_of_1_are_each_games_end(played):
    weights, games, samples = played
    set_targets(weights, samples, 1, 1, 0.5)
    ends = samples[samples["last"] == 1]
    assert ends["won"].tolist() == games["won"].tolist()
    assert 0 < games["won"].sum() < len(games)
    game_of = np.cumsum(samples["last"], dtype=int) - samples["last"]
    expected = ends["final"] + 0.5 * selfplay.WORTH_OF_PROGRESS * ends["won"]
    np.testing.assert_allclose(samples["worth"], expected[game_of], atol=1e-5)


def test_the_gradient_of_every_tensor_matches_finite_differences(played):
    weights, _, samples = played
    set_targets(weights, samples, 1, 1, 0.5)
    picks, gradient, unused = np.arange(len(samples)), np.zeros_like(weights), np.zeros_like(weights)
    learn.add_gradient(weights, samples, picks, gradient)
    for name, part in planner.named(gradient).items():
        step = np.zeros_like(weights)
        planner.named(step)[name][...] = 0.002 * part / np.linalg.norm(part)
        up, down = (learn.add_gradient(weights + sign * step, samples, picks, unused) for sign in (1, -1))
        assert (up - down) / 2 == pytest.approx(step @ gradient, rel=0.03), name


def test_stored_positions_are_checked_before_compiled_code_reads_them(played):
    samples = played[2].copy()
    assert selfplay.is_sound(samples)
    samples["cards"][0, 104] = 120  # the first column's count
    assert not selfplay.is_sound(samples)


def stored(folder):
    return planner.read(folder / "checkpoint.safetensors")[1]


def test_training_does_not_depend_on_the_workers_and_its_weights_play(tmp_path):
    for workers in (1, 3):
        record = train_planner(tmp_path / str(workers), steps=1500, workers=workers, **TINY)
    assert np.array_equal(stored(tmp_path / "1")["output"], stored(tmp_path / "3")["output"])
    assert stored(tmp_path / "1")["output"].any()
    agent = spider_agents.make("planner", path=tmp_path / "3", budget=20)
    assert spider_agents.evaluate(agent, 2, [10_000, 10_001]).mean_runs == record["best"]["mean_runs"]["2"]


def test_a_version_1_run_resumes_with_its_optimizer_and_its_positions(tmp_path, pytestconfig):
    shutil.copytree(pytestconfig.rootpath / "tests/fixtures/planner-run-v1", tmp_path / "run")
    before = stored(tmp_path / "run")
    steps = len(before["window"]) // selfplay.SAMPLE.itemsize
    train_planner(tmp_path / "run", resume=True, steps=steps + 1)
    after = stored(tmp_path / "run")
    assert after["adam.0.step"] > before["adam.0.step"] > 0
    assert np.array_equal(*(tensors["window"].view(selfplay.SAMPLE)["cards"][:steps] for tensors in (before, after)))
