"""`Run` around a plain training loop, and weights between torch and files."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from sb3_contrib import MaskablePPO
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import spider_agents
from spider_agents import tensors
from spider_agents.training import Run, SpiderPolicy, load_weights, save_weights
from spider_agents.training.replay_buffer import ReplayBuffer
from spider_gym.sb3 import make_vec_env

QUICK = {"validation_games": 2, "threads": 1}


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 211))


def agent_of(model):
    def choose(observations, masks):
        scores = model(torch.tensor(observations[:, :2], dtype=torch.float32)).numpy()
        return np.where(masks, scores, -np.inf).argmax(1)

    return spider_agents.from_policy(choose, patience=3)


def loop(folder, stop_at=None, optimizer=torch.optim.Adam, **settings):
    """Its updates depend on the weights and the optimizer's state alone, so a resumed run should match a whole one."""
    run, model, target = Run(folder, **settings), network(), network()
    optimizer = optimizer(model.parameters(), lr=0.01)
    with run.training(model, agent_of(model), optimizer=optimizer, target=target):
        while run.progress < 1:
            if run.steps == stop_at:
                raise KeyboardInterrupt
            inputs = torch.arange(8.0).reshape(4, 2)
            loss = (model(inputs) - target(inputs).detach() - 1).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            target[0].bias.data += 1
            run.advance(30, loss=loss)
    return run, model


@pytest.mark.parametrize("optimizer", [torch.optim.Adam, torch.optim.RMSprop])
def test_a_stopped_loop_resumes_to_the_same_tensors(tmp_path, optimizer):
    whole, _ = loop(tmp_path / "whole", optimizer=optimizer, steps=150, config={"rate": 0.01}, **QUICK)
    with pytest.raises(KeyboardInterrupt):
        loop(tmp_path / "parts", stop_at=60, optimizer=optimizer, steps=150, **QUICK)
    parts, _ = loop(tmp_path / "parts", optimizer=optimizer, resume=True)
    np.testing.assert_equal(*(tensors.read(run.folder / "checkpoint.safetensors")[0] for run in (whole, parts)))
    assert [point["loss"] for point in parts.record["curve"]] == [point["loss"] for point in whole.record["curve"]]
    assert json.loads((whole.folder / "run.json").read_text())["settings"]["config"] == {"rate": 0.01}
    assert {"train/loss", "validation/win_rate_1_suit"} <= set(
        EventAccumulator(str(whole.folder)).Reload().Tags()["scalars"]
    )


def test_validation_keeps_to_a_grid_of_steps_across_a_resume_and_trains_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        loop(tmp_path, stop_at=150, steps=330, validate_steps=100, **QUICK)
    run, model = loop(tmp_path, resume=True)
    assert [point["steps"] for point in run.record["validation"]] == [120, 210, 300, 330]
    assert model.training
    assert model[1].num_batches_tracked == 11


def test_a_loops_weights_load_into_its_network_and_eval_says_how(tmp_path, pytestconfig):
    shutil.copytree(pytestconfig.rootpath / "tests/fixtures/own-run-v1", tmp_path / "run")
    run, trained = loop(tmp_path / "run", resume=True, steps=90)
    assert [point["steps"] for point in run.record["curve"]] == [30, 60, 90]
    load_weights(model := network(), tmp_path / "run/checkpoint.safetensors")
    torch.testing.assert_close(model.state_dict(), trained.state_dict())
    with pytest.raises(ValueError, match="load_weights"):
        spider_agents.make("ppo", path=tmp_path / "run")
    with pytest.raises(ValueError, match=r"do not fit this Linear: the tensor weight should be \[1, 1\]"):
        load_weights(torch.nn.Linear(1, 1), tmp_path / "run")


def test_a_diverged_loop_keeps_its_last_checkpoint(tmp_path):
    run, model = Run(tmp_path, steps=9, checkpoint_every=0, **QUICK), network()
    with pytest.raises(ValueError, match="diverged"), run.training(model, agent_of(model)):
        run.advance(1)
        model[0].bias.data[0] = np.nan
        run.advance(1)
    assert Run(tmp_path, resume=True).steps == 1


def test_a_misused_run_says_how(tmp_path):
    run, model = Run(tmp_path / "run", steps=9, **QUICK), network()
    with pytest.raises(ValueError, match="inside `with run"):
        run.advance(1)
    with pytest.raises(ValueError, match="rate must have state_dict"), run.training(model, agent_of(model), rate=0.1):
        pass
    with pytest.raises(ValueError, match="no setting 'lr'"):
        Run(tmp_path, lr=0.1)
    assert not run.folder.exists()
    with pytest.raises(ValueError, match="the curve loss takes one number"), run.training(model, agent_of(model)):
        run.advance(1, loss=torch.ones(3))
    with pytest.raises(ValueError, match=r"cannot resume.*target"):
        loop(run.folder, resume=True)


def test_the_bundled_weights_go_to_torch_and_back(tmp_path):
    env = make_vec_env(8, seed=0, observation="features", avoid_repeats=True, patience=40)
    model, observations = MaskablePPO(SpiderPolicy, env), env.reset()
    load_weights(model, "ppo")
    save_weights(model, tmp_path / "mine.safetensors")
    mine, bundled = spider_agents.make("ppo", path=tmp_path / "mine.safetensors"), spider_agents.make("ppo")
    assert (mine.patience, mine.env_options["avoid_repeats"], mine.learned_from) == (40, True, "rewards")
    probabilities, values = mine.predict(observations, env.action_masks())
    np.testing.assert_equal((probabilities, values), bundled.predict(observations, env.action_masks()))
    np.testing.assert_allclose(
        values, model.policy.predict_values(torch.tensor(observations))[:, 0].detach(), atol=1e-5
    )
    with pytest.raises(ValueError, match='"width": 96'):
        load_weights(MaskablePPO(SpiderPolicy, env, policy_kwargs={"width": 8}), "ppo")


def test_files_of_safetensors_own_functions_go_both_ways(tmp_path):
    ours, theirs = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    save_weights(ours, tmp_path / "ours.safetensors")
    torch.testing.assert_close(safetensors.torch.load_file(tmp_path / "ours.safetensors"), ours.state_dict())
    safetensors.torch.save_file(theirs.state_dict(), tmp_path / "theirs.safetensors")
    load_weights(ours, tmp_path / "theirs.safetensors")
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    torch.save(theirs.state_dict(), tmp_path / "theirs.pt")
    with pytest.raises(ValueError, match="it is a zip file"):
        load_weights(ours, tmp_path / "theirs.pt")


def test_the_replay_buffer_draws_from_its_latest_records():
    buffer, rng = ReplayBuffer(5, np.dtype(np.int64)), np.random.default_rng(0)
    buffer.add(np.arange(1, 4))
    assert set(buffer.sample(rng, 200)) == {1, 2, 3}
    buffer.add(np.arange(4, 12))
    assert set(buffer.sample(rng, 200)) == {7, 8, 9, 10, 11}
    assert set(buffer.sample(rng, 200, latest=2)) == {10, 11}
