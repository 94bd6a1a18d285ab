"""The planner's network, its targets and its trainer."""

import shutil

import numpy as np
import pytest

import spider_agents
from spider_agents import tensors
from spider_agents.planner import agent as planner
from spider_agents.planner import learn, selfplay
from spider_agents.planner.nnue.network import DEAL_NOW, WORTH_OF_PROGRESS, rounded
from spider_agents.training import train_planner

TINY = {"suits": [2], "games": 4, "budget": 20, "window": 1000, "validation_games": 2, "validation_budget": 20}


@pytest.fixture(scope="module")
def played():
    weights = planner.read(tensors.BUNDLED / "planner.safetensors")[0]
    games = np.zeros(48, selfplay.GAME)
    games["suits"], games["deal"] = [1, 2, 4] * 16, range(2**32, 2**32 + 48)
    return weights, *selfplay.play_games(rounded(weights), planner.search_terms(100), games)


def with_targets(weights, samples, gamma, td_lambda, win_bonus):
    samples, returns = samples.copy(), np.array([(gamma, td_lambda, win_bonus)], learn.RETURNS)
    learn.set_targets(rounded(weights), samples, len(samples), len(samples), returns)
    return samples


def test_undiscounted_returns_with_a_lambda_of_1_are_each_games_end_less_the_luck_to_come(played):
    weights, games, samples = played
    samples = with_targets(weights, samples, 1, 1, 0.5)
    each_game = np.split(samples, np.flatnonzero(samples["ending"])[:-1] + 1)
    assert {game[-1]["ending"] for game in each_game} == {selfplay.LOST, selfplay.WON, selfplay.CUT}
    for game, result in zip(each_game, games, strict=True):
        assert result["won"] == (game[-1]["ending"] != selfplay.LOST)
        if game[-1]["ending"] != selfplay.CUT:
            chosen, end = game[game["chosen"] == 1], game[-1]["final"] + 0.5 * WORTH_OF_PROGRESS * result["won"]
            np.testing.assert_allclose(chosen["worth"], end - np.cumsum(chosen["luck"][::-1, 0])[::-1], atol=1e-4)


def test_only_deals_have_luck_and_it_averages_out(played):
    samples = played[2][played[2]["chosen"] == 1]
    luck = samples["luck"][samples["output"] == DEAL_NOW]
    assert not samples["luck"][samples["output"] != DEAL_NOW].any()
    assert (abs(luck.mean(0)) < 4 * luck.std(0) / len(luck) ** 0.5).all()


def test_the_rounded_network_that_plays_agrees_with_the_one_that_learns(played):
    weights, _, samples = played
    samples = samples.copy()
    samples["ending"], samples["luck"] = selfplay.CUT, 0  # which makes the rounded outputs their own targets
    samples = with_targets(weights, samples, 1, 1, 0)
    gradient = np.zeros_like(weights)
    for sample in samples[::20]:
        gradient[:] = 0
        learn.add_gradient(weights, sample.reshape(1), gradient)
        assert abs(planner.named(gradient)["output_bias"]).max() < 0.02  # a bias's gradient is its output's error


def test_the_gradient_of_every_tensor_matches_finite_differences(played):
    weights, _, samples = played
    samples = with_targets(weights, samples[:400], 1, 1, 0.5)
    # Unused units have decayed to zero, where a ReLU has no slope to compare.
    weights = weights + np.random.default_rng(0).normal(0, 0.03, len(weights)).astype(np.float32)
    gradient, unused = np.zeros_like(weights), np.zeros_like(weights)
    learn.add_gradient(weights, samples, gradient)
    for name, part in planner.named(gradient).items():
        step = np.zeros_like(weights)
        planner.named(step)[name][...] = 0.002 * part / np.linalg.norm(part)
        up, down = (learn.add_gradient(weights + sign * step, samples, unused) for sign in (1, -1))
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
