"""`Run` around a plain training loop, and weights between torch and files."""

import json
import os
import shutil
import signal
from unittest.mock import Mock

import numpy as np
import pytest
import safetensors.torch
import torch
from sb3_contrib import MaskablePPO
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import spider_agents
from spider_agents import tensors
from spider_agents.training import RelationalNetwork, Run, SpiderPolicy, load_weights, save_weights
from spider_agents.training.checkpoints import RunFolder
from spider_agents.training.planner import ReplayBuffer
from spider_agents.training.run import CustomSettings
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


def scripted(folder, results, **settings):
    """A run whose weights count its steps. `results` lists the suit counts at which each count's agent plays at all."""
    run, model = Run(folder, validate_steps=1, **settings), torch.nn.Linear(1, 1)
    model.bias.data.zero_()

    def agent():
        wins_at = results[int(model.bias.item())]
        return lambda view: HEURISTIC.act(view) if view.suits in wins_at else None

    return run, model, agent


def advance(run, model, steps):
    for _ in range(steps):
        model.bias.data += 1
        run.advance(1)


def best_count(folder):
    return tensors.read(folder / "best.safetensors")[0]["bias"].item()


HEURISTIC = spider_agents.make("heuristic")


def test_best_weights_that_are_newer_than_the_checkpoint_stay(tmp_path, monkeypatch):
    run, model, agent = scripted(tmp_path, {1: [1]}, steps=1, **QUICK)
    with pytest.raises(OSError, match="disk"), run.training(model, agent):
        monkeypatch.setattr(RunFolder, "write_checkpoint", Mock(side_effect=OSError("full disk")))
        advance(run, model, 1)
    monkeypatch.undo()
    with pytest.raises(ValueError, match="holds a run"):
        Run(tmp_path)
    run, model, agent = scripted(tmp_path, {2: []}, resume=True)
    with run.training(model, agent):
        model.bias.data += 1
        advance(run, model, 1)
    assert best_count(tmp_path) == 1
    assert run.record["best"]["mean_runs"]["1"] > 0 == run.record["validation"][-1]["mean_runs"]["1"]


@pytest.mark.parametrize(("first", "kept"), [([1], 2), ([1, 2], 1)])
def test_best_weights_are_measured_again_when_the_suits_change(tmp_path, monkeypatch, first, kept):
    monkeypatch.setattr(CustomSettings, "ADJUSTABLE", CustomSettings.ADJUSTABLE | {"suits"})  # as the planner's are
    for settings in ({"suits": 1, "steps": 1, **QUICK}, {"suits": 2, "steps": 2, "resume": True}):
        run, model, agent = scripted(tmp_path, {1: first, 2: []}, **settings)
        with run.training(model, agent):
            advance(run, model, 1)
    assert best_count(tmp_path) == kept
    assert list(run.record["best"]["win_rate"]) == ["2"]


def test_a_resume_never_rolls_back_what_another_trainer_did_meanwhile(tmp_path):
    loop(tmp_path, steps=30, **QUICK)
    late, model = Run(tmp_path, resume=True), network()
    loop(tmp_path, resume=True, steps=90)
    with pytest.raises(ValueError, match="another trainer has gone on"), late.training(model, agent_of(model)):
        pass
    assert Run(tmp_path, resume=True).steps == 90


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_sigterm_writes_a_checkpoint(tmp_path):
    run, model = Run(tmp_path, steps=9, **QUICK), network()
    with pytest.raises(SystemExit, match="143"), run.training(model, agent_of(model)):
        run.advance(2)
        signal.raise_signal(signal.SIGTERM)
    assert Run(tmp_path, resume=True).steps == 2
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_program_that_exits_writes_a_checkpoint(tmp_path):
    run, model = Run(tmp_path, steps=9, **QUICK), network()
    with pytest.raises(SystemExit, match="15"), run.training(model, agent_of(model)):
        run.advance(2)
        raise SystemExit(15)
    assert Run(tmp_path, resume=True).steps == 2


def test_tensorboard_forgets_what_a_killed_run_logged_after_its_checkpoint(tmp_path):
    run, model = Run(tmp_path, steps=3, **QUICK), network()
    with pytest.raises(ZeroDivisionError), run.training(model, agent_of(model)):
        run.advance(2, loss=1)
        raise ZeroDivisionError
    (first,) = tmp_path.glob("events.*")
    first.rename(tmp_path / "events.out.tfevents.0")  # Files are read by name, which holds only whole seconds.
    run = Run(tmp_path, resume=True)
    with run.training(model, agent_of(model)):
        for _ in range(3):
            run.advance(1, loss=2)
    accumulator = plugin_event_accumulator.EventAccumulator(str(tmp_path)).Reload()
    assert [point.step for point in accumulator.Tensors("train/loss")] == [1, 2, 3]


def test_a_run_of_the_relational_network_is_an_agent(tmp_path):
    run, model = Run(tmp_path, steps=1, config={"gamma": 0.9}, **QUICK), RelationalNetwork(width=8, layers=2)
    with run.training(model, lambda: model.agent(reward=lambda t: t.won, patience=7), **model.optimizers(0.1)):
        run.advance(1)
    agent, env = spider_agents.make("ppo", path=tmp_path), make_vec_env(4, seed=0, observation="pieces")
    assert (agent.gamma, agent.patience, agent.env_options["avoid_repeats"]) == (0.9, 7, True)
    observations, masks = env.reset(), env.action_masks()
    scores, values = model(torch.tensor(observations), torch.tensor(masks))
    assert masks[np.arange(4), scores.argmax(1)].all()
    for ours, theirs in zip((scores.softmax(1), values), agent.predict(observations, masks), strict=True):
        np.testing.assert_allclose(ours.detach(), theirs, atol=1e-5)
    with pytest.raises(ValueError, match="make it with width=8, layers=2"):
        load_weights(RelationalNetwork(), tmp_path)
    load_weights(RelationalNetwork(size="medium"), "ppo")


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
    env = make_vec_env(8, seed=0, observation="pieces", avoid_repeats=True, patience=40)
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


def test_deeper_weights_that_are_damaged_leave_a_policy_as_it_was(tmp_path):
    env = make_vec_env(4, observation="pieces")
    shallow, deep = (MaskablePPO(SpiderPolicy, env, policy_kwargs={"width": 8, "layers": n}) for n in (1, 2))
    deep.policy.layers.value.bias.data.fill_(float("nan"))
    deep.save(tmp_path / "deep.zip")
    layers, optimizer = shallow.policy.layers, shallow.policy.optimizer
    with pytest.raises(ValueError, match="holds NaN"):
        load_weights(shallow, tmp_path / "deep.zip")
    incomplete = {name: each for name, each in deep.policy.state_dict().items() if name != "layers.value.bias"}
    with pytest.raises(ValueError, match=r"layers\.value\.bias .* is missing"):
        shallow.policy.load_state_dict(incomplete, strict=False)
    assert (shallow.policy.layers, shallow.policy.optimizer) == (layers, optimizer)


@pytest.mark.parametrize("layers", [1, 2])
def test_a_zip_in_half_precision_loads_whether_or_not_the_policy_must_grow(tmp_path, layers):
    env = make_vec_env(4, observation="pieces")
    ours, theirs = (MaskablePPO(SpiderPolicy, env, policy_kwargs={"width": 8, "layers": n}) for n in (layers, 2))
    theirs.policy.half()
    theirs.save(tmp_path / "half.zip")
    load_weights(ours, tmp_path / "half.zip")
    torch.testing.assert_close(ours.policy.state_dict(), theirs.policy.float().state_dict())


def test_a_policy_that_took_deeper_weights_learns_in_all_layers_and_loads_again(tmp_path):
    env, few = make_vec_env(4, seed=0, observation="pieces"), {"n_steps": 4, "batch_size": 16, "n_epochs": 1}
    save_weights(deep := RelationalNetwork(width=8, layers=3), tmp_path / "deep.safetensors")
    model = MaskablePPO(SpiderPolicy, env, policy_kwargs={"width": 8}, **few)
    load_weights(model.policy, tmp_path / "deep.safetensors")
    torch.testing.assert_close(model.policy.layers.state_dict(), deep.state_dict())
    model.learn(16).save(tmp_path / "model.zip")
    assert not torch.equal(model.policy.layers.relate_1.weight, deep.relate_1.weight)
    again = MaskablePPO.load(tmp_path / "model.zip", env)
    torch.testing.assert_close(again.policy.state_dict(), model.policy.state_dict())
    torch.testing.assert_close(*(each.policy.optimizer.state_dict()["state"] for each in (again, model)))
    observations, masks = env.reset(), env.action_masks()
    values = spider_agents.make("ppo", path=tmp_path / "model.zip").predict(observations, masks)[1]
    np.testing.assert_allclose(values, model.policy.layers(observations, masks)[1].detach(), atol=1e-5)
    deeper = MaskablePPO(SpiderPolicy, env, policy_kwargs={"width": 8, "layers": 4}, **few)
    load_weights(deeper, tmp_path / "model.zip")
    np.testing.assert_allclose(values, deeper.policy.layers(observations, masks)[1].detach(), atol=1e-5)
    with pytest.raises(ValueError, match="make it with layers=3"):
        load_weights(RelationalNetwork(width=8, layers=2), tmp_path / "deep.safetensors")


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
