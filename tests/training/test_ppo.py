"""Our own PPO loop: its estimates, its optimizer, its threads and its processes."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer

import spider_agents
from spider_agents import tensors
from spider_agents.training import RelationalNetwork, load_weights, train_ppo
from spider_agents.training.devices import Processes, Threads
from spider_agents.training.network import Muon, PolicyNetwork
from spider_agents.training.ppo import Actor, PpoSettings, Rollout, Trainer, estimate_advantages, subsample
from spider_gym.vector import SpiderVectorEnv

TINY = {"num_envs": 16, "n_steps": 8, "batch_size": 32, "width": 8, "validation_games": 2, "threads": 1}
UPDATE = 16 * 8


def played(**changes):
    settings = PpoSettings.new(TINY | {"n_steps": 40, "suits": [1, 4]} | changes)
    torch.manual_seed(0)
    actor = Actor(PolicyNetwork(settings.architecture), settings, 0, Threads(torch.device("cpu"), 1))
    return actor.collect(Rollout.blank(settings), 0).steps


def weights(folder):
    return tensors.read(folder / "checkpoint.safetensors")[0]


@pytest.mark.parametrize("stall", [None, 3])
def test_returns_are_those_of_sb3_and_only_patience_credits_a_truncated_game(stall):
    steps = played(patience=3, stall=stall)
    estimate_advantages(steps, np.ones(16, np.float32), 0.9, 0.8)
    assert not steps["live"].all()
    for game in steps.T:
        game = game[: np.flatnonzero(~game["live"])[-1] + 1]
        ends, live = np.flatnonzero(~game["live"]), game["live"]
        rewards = game["reward"].copy()
        rewards[ends - 1] += 0.9 * game["value"][ends] * (stall is None)
        buffer = RolloutBuffer(live.sum(), spaces.Discrete(1), spaces.Discrete(1), "cpu", gamma=0.9, gae_lambda=0.8)
        buffer.rewards[:, 0], buffer.values[:, 0] = rewards[live], game["value"][live]
        buffer.episode_starts[:, 0] = np.roll(~live, 1)[live]
        buffer.compute_returns_and_advantage(torch.zeros(1), np.ones(1, bool))
        np.testing.assert_allclose(game["return"][live], buffer.returns[:, 0], atol=1e-5)


def test_advantages_are_normalized_for_each_suit_count():
    steps = played()
    for suits in (1, 4):
        advantages = steps["advantage"][steps["live"] & (steps["suits"] == suits)]
        assert (advantages.mean(), advantages.std()) == pytest.approx((0, 1), abs=1e-4)


def test_subsampling_prefers_large_advantages_and_its_weights_undo_that():
    steps, rng = played(stall=3).ravel()[:64], np.random.default_rng(0)
    weighed, kept = np.zeros(64), np.zeros(64)
    for _ in range(20_000):
        rows = subsample(steps, 32, rng)
        weighed[rows] += steps["weight"][rows]
        kept[rows] += 1
    np.testing.assert_allclose(weighed / 20_000, steps["live"], atol=0.08)
    assert np.corrcoef(kept, np.abs(steps["advantage"]))[0, 1] > 0.5


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_muon_steps_as_torchs_does(shape):
    torch.manual_seed(0)
    starts = [torch.randn(shape), torch.randn(6, 6), torch.randn(shape)]  # The first and the last share a stack.
    ours, theirs = ([start.clone().requires_grad_() for start in starts] for _ in range(2))
    optimizers = (
        Muon(ours, 0.0, torch.float32),
        torch.optim.Muon(theirs, momentum=0.9, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        for scale, our, their in zip((1, 1, 1000), ours, theirs, strict=True):
            our.grad = their.grad = scale * torch.randn_like(our)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = 0.1
            optimizer.step()
    for start, our, their in zip(starts, ours, theirs, strict=True):
        assert (our - their).norm() < 0.05 * (their - start).norm()


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_actors_thread_changes_no_result(tmp_path, precision):
    for threads in (1, 2):
        train_ppo(tmp_path / str(threads), steps=4 * UPDATE, precision=precision, **TINY | {"threads": threads})
    np.testing.assert_equal(weights(tmp_path / "1"), weights(tmp_path / "2"))


def test_work_that_the_hosts_threads_do_ahead_comes_in_order():
    before = torch.get_num_threads()
    with Threads(torch.device("meta"), 3) as threads:
        assert list(threads.map(abs, range(0, -20, -1))) == list(range(20))
    assert torch.get_num_threads() == before


def test_micro_batches_add_up_to_the_minibatch():
    gradients = []
    for size in (64, 10):
        settings = PpoSettings.new(TINY | {"batch_size": 64, "micro_batch_size": size, "precision": "float32"})
        trainer = Trainer(settings, 0, False, Processes())
        trainer.learner.learn(Rollout(played(n_steps=8)), 0, Threads(torch.device("cpu"), 1))
        gradients.append([parameter.grad for parameter in trainer.network.parameters()])
    assert gradients[0][0].any()
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-6)


def test_an_error_in_the_actors_thread_reaches_the_caller(tmp_path):
    def reward(transition):
        if (tmp_path / "run.json").exists():
            raise ZeroDivisionError("in my reward")
        return transition.won

    with pytest.raises(ValueError, match="raised ZeroDivisionError: in my reward"):
        train_ppo(tmp_path, steps=UPDATE, reward=reward, **TINY | {"threads": 2})


def test_a_teacher_labels_the_pupils_positions_and_the_weights(tmp_path):
    steps = played(teacher="planner", budget=20, n_steps=2)
    assert steps["good"].any(-1).all()
    assert not (steps["good"] & ~steps["mask"]).any()
    for name, teacher in (("alone", None), ("taught", "planner")):
        train_ppo(tmp_path / name, steps=UPDATE, teacher=teacher, budget=20, **TINY)
    assert spider_agents.make("ppo", path=tmp_path / "taught").learned_from == "planner"
    assert not np.array_equal(weights(tmp_path / "alone")["move.weight"], weights(tmp_path / "taught")["move.weight"])


def test_a_run_takes_the_network_that_it_starts_from(tmp_path):
    train_ppo(tmp_path / "a", steps=UPDATE, layers=2, **TINY)
    few = {name: value for name, value in TINY.items() if name not in ("size", "width")}
    settings = train_ppo(tmp_path / "b", steps=UPDATE, start_from=tmp_path / "a", **few)["settings"]
    assert (settings["observation"], settings["width"], settings["layers"]) == ("pieces", 8, 2)
    with pytest.raises(ValueError, match="has observation pieces: leave out"):
        train_ppo(tmp_path / "c", start_from=tmp_path / "a", observation="features")
    with pytest.raises(ValueError, match="has layers 2: leave out"):
        train_ppo(tmp_path / "c", start_from=tmp_path / "a", layers=1)


def test_added_layers_begin_as_the_identity_and_then_learn(tmp_path):
    train_ppo(tmp_path / "shallow", steps=UPDATE, layers=2, **TINY)
    train_ppo(tmp_path / "deep", steps=2 * UPDATE, layers=4, start_from=tmp_path / "shallow", **TINY)
    envs = SpiderVectorEnv(8, observation="pieces")
    observations, infos = envs.reset(seed=0)
    outputs = []
    for layers in (2, 4):
        load_weights(network := RelationalNetwork(width=8, layers=layers), tmp_path / "shallow")
        outputs.append(network(observations, infos["action_mask"]))
    torch.testing.assert_close(*outputs, rtol=0, atol=0)
    learned = tensors.read(tmp_path / "deep/checkpoint.safetensors")[0]
    assert all(learned[f"{name}_{index}.weight"].any() for name in ("pool", "spread", "relate") for index in (1, 2))


def test_a_run_from_the_bundled_policy_has_its_settings_and_never_ends_worse(tmp_path):
    news, wrecking = [], {"learning_rate": 0.5, "validation_games": 20, "num_envs": 16, "batch_size": 32}
    record = train_ppo(tmp_path, steps=1, start_from="ppo", report=news.append, **wrecking)
    bundled = tensors.read_metadata(tensors.BUNDLED / "ppo.safetensors")["training"]["settings"]
    for name in ("size", "width", "layers", "observation"):
        assert record["settings"][name] == bundled[name]
    assert record["settings"]["gamma"] == PpoSettings.new({"size": "medium"}).gamma != PpoSettings.gamma
    first, last = record["validation"]
    assert record["best"] == first
    assert first["steps"] == 0
    assert first["win_rate"]["1"] > 0.8 > last["win_rate"]["1"]
    assert not any("win_rate" in each for each in news)  # No game has had the time to be won.


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "least"), [({"width": 32}, 0.45), ({"observation": "features", "width": 24}, 0.4)], ids=str
)
def test_a_short_run_learns_to_win(tmp_path, settings, least):
    record = train_ppo(tmp_path, steps=100_000, learning_rate=0.005, n_steps=16, validation_games=100, **settings)
    played = spider_agents.evaluate(spider_agents.make("ppo", path=tmp_path), 1, range(10_000, 10_100))
    assert played.win_rate == record["best"]["win_rate"]["1"] > least
    assert json.loads((tmp_path / "run.json").read_text()) == record


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": "huge"}, "size must be one of"),
        ({"size": "small", "observation": "cards"}, "use train sb3"),
        ({"layers": 2, "observation": "features"}, "for the relational network"),
        ({"keep": 0}, "keep must be a number above 0"),
        ({"policy": "MlpPolicy", "optimizer": "muon"}, "has no setting 'policy'"),
        ({"curriculum": True}, "several suit counts"),
        ({"teacher": "planner", "budget": "huge"}, "budget"),
        ({"size": "large", "batch_size": 2**18}, "batch_size"),
    ],
)
def test_a_mistake_is_named_and_makes_no_folder(tmp_path, settings, message):
    with pytest.raises(ValueError, match=message):
        train_ppo(tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


RANK = """
import os, sys, torch
from spider_agents.training import ppo, train_ppo

learn = ppo.Learner.learn

def spy(self, rollout, *others):
    curves = learn(self, rollout, *others)
    seen = {"weights": self._network.state_dict(), "actions": torch.tensor(rollout.steps["action"].copy())}
    torch.save(seen, f"rank-{os.environ['RANK']}.pt")
    return curves

ppo.Learner.learn = spy
train_ppo("run", minutes=0.01, **%r)
"""


@pytest.mark.slow
def test_two_processes_play_their_own_games_and_keep_the_same_weights(tmp_path):
    (tmp_path / "rank.py").write_text(RANK % TINY)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    subprocess.run([*torchrun, "--nproc-per-node=2", "rank.py"], cwd=tmp_path, check=True, timeout=300)
    first, second = (torch.load(tmp_path / f"rank-{rank}.pt") for rank in range(2))
    torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)
    assert not torch.equal(first["actions"], second["actions"])
    assert np.array_equal(weights(tmp_path / "run")["move.weight"], first["weights"]["move.weight"])
    assert json.loads((tmp_path / "run/run.json").read_text())["curve"][0]["steps"] == 2 * UPDATE
    assert len(list((tmp_path / "run").glob("events.*"))) == 1
    refusal = r"with 1 processes: it trained with 2\. Resume it under torchrun --nproc-per-node 2"
    with pytest.raises(ValueError, match=refusal):
        train_ppo(tmp_path / "run", resume=True, minutes=1)


def test_a_run_of_one_process_is_told_to_resume_without_torchrun(tmp_path, monkeypatch):
    train_ppo(tmp_path, steps=UPDATE, **TINY)
    two = Processes()
    two.count = 2
    monkeypatch.setattr("spider_agents.training.ppo.Processes", lambda: two)
    with pytest.raises(ValueError, match=r"with 2 processes: it trained with 1\. Resume it without torchrun,"):
        train_ppo(tmp_path, resume=True, steps=2 * UPDATE)
