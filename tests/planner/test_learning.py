"""The planner's network, its targets and its trainer."""

import shutil

import numpy as np
import pytest
import torch

import spider_agents
from spider_agents import tensors
from spider_agents.planner import checkpoints, selfplay
from spider_agents.planner.nnue.network import DEAL_NOW, PLAY_ON, VALUE_OF_PROGRESS, quantize
from spider_agents.planner.selfplay import ADJUDICATED, LOSS, SAMPLE, TD_PARAMS, VICTORY, is_sound, set_targets
from spider_agents.planner.workspace import search_params
from spider_agents.training import planner_network, train_planner
from spider_agents.training.planner_network import ValueNetwork, make_batch
from spider_agents.training.transfer import EmbeddingBags

TINY = {"suits": [2], "games": 4, "budget": 20, "buffer_size": 1000, "validation_games": 2, "validation_budget": 20}


@pytest.fixture(scope="module")
def played():
    weights = checkpoints.read(tensors.BUNDLED / "planner.safetensors")[0]
    games = np.zeros(48, selfplay.GAME)
    games["suits"], games["deal"] = [1, 2, 4] * 16, range(2**32, 2**32 + 48)
    return weights, *selfplay.play_games(quantize(weights), search_params(100), games)


def with_targets(weights, samples, gamma, td_lambda, win_bonus):
    samples, returns = samples.copy(), np.array([(gamma, td_lambda, win_bonus)], TD_PARAMS)
    set_targets(quantize(weights), samples, len(samples), len(samples), returns)
    return samples


def test_undiscounted_returns_with_a_lambda_of_1_are_each_games_end_less_the_control_variates(played):
    weights, games, samples = played
    samples = with_targets(weights, samples, 1, 1, 0.5)
    each_game = np.split(samples, np.flatnonzero(samples["ending"])[:-1] + 1)
    assert {game[-1]["ending"] for game in each_game} == {LOSS, VICTORY, ADJUDICATED}
    for game, result in zip(each_game, games, strict=True):
        assert result["won"] == (game[-1]["ending"] != LOSS)
        if game[-1]["ending"] != ADJUDICATED:
            leaves = game[game["is_leaf"] == 1]
            end = game[-1]["final_progress"] + 0.5 * VALUE_OF_PROGRESS * result["won"]
            to_come = np.cumsum(leaves["control_variates"][::-1, 0])[::-1]
            np.testing.assert_allclose(leaves["value"], end - to_come, atol=1e-4)


@pytest.mark.parametrize("head", [PLAY_ON, DEAL_NOW])
def test_control_variates_average_out(played, head):
    samples = played[2][played[2]["is_leaf"] == 1]
    variates = samples["control_variates"][samples["head"] == head]
    assert (abs(variates.mean(0)) < 3 * variates.std(0) / len(variates) ** 0.5).all()


@pytest.mark.parametrize("head", [PLAY_ON, DEAL_NOW])
def test_control_variates_take_most_of_the_noise_out_of_the_targets(played, head):
    weights, _, samples = played
    plain = samples.copy()
    plain["control_variates"] = 0
    own = plain.copy()
    own["ending"] = ADJUDICATED  # The network's outputs become the targets.
    values = with_targets(weights, own, 1, 0, 0.3)["value"]
    errors = [abs(with_targets(weights, each, 0.85, 0, 0.3)["value"] - values) for each in (samples, plain)]
    with_variates, without = (np.median(each[samples["head"] == head]) for each in errors)
    assert with_variates < without / 2


@pytest.mark.parametrize("noise", [0, 0.02])  # Noise wakes the units that training has left unused.
def test_the_quantized_network_that_plays_agrees_with_the_torch_model(played, noise):
    weights, _, samples = played
    weights = weights + np.random.default_rng(0).normal(0, noise, len(weights)).astype(np.float32)
    samples = samples.copy()
    samples["ending"], samples["control_variates"] = ADJUDICATED, 0  # The quantized outputs become the targets.
    batch = make_batch(with_targets(weights, samples, 1, 1, 0))
    value, logit = (output.detach() for output in ValueNetwork(weights)(batch))
    np.testing.assert_allclose(value, batch.samples["value"], atol=0.03)
    np.testing.assert_allclose(logit.sigmoid(), batch.samples["win_probability"], atol=0.03)


def test_the_embeddings_gradient_is_that_of_torchs_own_embedding_bag(played, monkeypatch):
    weights, _, samples = played
    batch, ours, torchs = make_batch(with_targets(weights, samples, 1, 1, 0.5)), *map(ValueNetwork, [weights] * 2)
    ours.loss(batch).backward()

    monkeypatch.setattr(planner_network, "bags_on", lambda device, bags: EmbeddingBags.of(bags, device, False))
    torchs.loss(batch).backward()
    assert all(part.any() for part in checkpoints.named(ours.flat.grad.numpy()).values())
    torch.testing.assert_close(ours.flat.grad, torchs.flat.grad)


def test_stored_positions_are_checked_before_compiled_code_reads_them(played):
    samples = played[2].copy()
    assert is_sound(samples)
    samples["cards"][0, 104] = 120  # the first column's count
    assert not is_sound(samples)


def stored(folder):
    return checkpoints.read(folder / "checkpoint.safetensors")[1]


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
    steps = len(before["window"]) // SAMPLE.itemsize
    train_planner(tmp_path / "run", resume=True, steps=steps + 1)
    after = stored(tmp_path / "run")
    assert after["adam.0.step"] > before["adam.0.step"] > 0
    assert np.array_equal(*(tensors["window"].view(SAMPLE)["cards"][:steps] for tensors in (before, after)))
