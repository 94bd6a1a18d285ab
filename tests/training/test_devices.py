"""Every trainer on a device: the one that SPIDER_GYM_DEVICE names, or else a stand-in, in a process of its own."""

import os
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import spider_agents
from positions import playable
from spider_agents import tensors
from spider_agents.planner.nnue.network import quantize
from spider_agents.planner.selfplay import GAME, play_games
from spider_agents.planner.workspace import search_params
from spider_agents.policy.network import Architecture
from spider_agents.training import devices, ppo, train_planner, train_ppo, train_sb3
from spider_agents.training.network import PolicyNetwork
from spider_agents.training.planner_network import ValueNetwork, first_weights, make_batch
from spider_gym import Game, UsageError, Views

DEVICE = os.environ.get("SPIDER_GYM_DEVICE")
if DEVICE == "stand-in":
    import stand_in

    DEVICE = str(stand_in.DEVICE)
on_a_device = pytest.mark.skipif(DEVICE is None, reason="it runs in the stand-in's process")
on_the_stand_in = pytest.mark.skipif("stand_in" not in sys.modules, reason="it runs in the stand-in's process")
POLICY = {"num_envs": 16, "n_steps": 4, "batch_size": 32, "width": 8, "validation_games": 2, "threads": 2}
PLANNER = {"suits": 1, "games": 1, "budget": 5, "batch_size": 64, "validation_games": 1, "validation_budget": 5}


@pytest.mark.slow
@pytest.mark.skipif(DEVICE is not None, reason="this is that process")
@pytest.mark.skipif(torch.__version__ < "2.10", reason="an older torch takes no device written in Python")
def test_all_of_these_pass_on_the_stand_in():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    done = subprocess.run(command, env=os.environ | {"SPIDER_GYM_DEVICE": "stand-in"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert " 1 skipped" in done.stdout


def batch(observation="pieces", count=40):
    views = Views.of([game.view() for game in playable(range(count))])
    return views.observe(observation), views.action_masks()


@on_a_device
@pytest.mark.parametrize("shape", [("relational", 16, 1), ("relational", 16, 3), ("columns", 16, 1)], ids=str)
def test_a_device_gives_the_outputs_and_gradients_of_the_cpu(shape):
    observations, masks = batch(Architecture(*shape).observation)
    masks[3:20, :100] = masks[3:20, 101:] = False  # Rows with no move make a long step between the moves' columns.
    masks[3:20, 100], found = True, []
    for device in ("cpu", DEVICE):
        torch.manual_seed(0)
        network = PolicyNetwork(Architecture(*shape)).to(device)
        policy, values = network.policy_and_values(network.inputs(observations, masks))
        taken = torch.tensor(masks.argmax(1)).to(device)
        outputs = [policy.log_prob(taken), policy.entropy(), values, network(observations, masks)[0].softmax(1)]
        gradients = torch.autograd.grad(sum(each.square().sum() for each in outputs), list(network.parameters()))
        found.append([each.detach().cpu() for each in (*outputs, *gradients)])
        assert masks[np.arange(len(masks)), policy.sample().cpu()].all()
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-4)


@on_a_device
def test_the_planners_network_has_the_gradients_of_the_cpu():
    weights, games = first_weights(np.random.default_rng(0)), np.zeros(1, GAME)
    games["suits"], games["deal"] = 2, 2**32
    samples = make_batch(play_games(quantize(weights), search_params(5, candidates=1), games)[1])
    weights += np.random.default_rng(1).normal(0, 0.01, weights.shape).astype(np.float32)
    networks = [ValueNetwork(weights).to(device) for device in ("cpu", DEVICE)]
    ours, theirs = (torch.autograd.grad(each.loss(samples), each.flat)[0].cpu() for each in networks)
    assert ours.any()
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-5)


@on_a_device
@pytest.mark.parametrize(
    ("train", "settings"),
    [
        (train_ppo, POLICY | {"layers": 2, "micro_batch_size": 12, "teacher": "planner", "budget": 5}),
        (train_sb3, POLICY),
        (train_planner, PLANNER | {"replay_ratio": 0.2}),
    ],
    ids=["ppo", "sb3", "planner"],
)
def test_a_run_goes_from_the_device_to_the_cpu_and_back(tmp_path, train, settings):
    record = train(tmp_path, steps=1, device=DEVICE, **settings)
    for device in ("cpu", DEVICE):
        before = tensors.read(tmp_path / tensors.CHECKPOINT)[0]
        record = train(tmp_path, resume=True, steps=record["steps"] + 1, device=device)
        assert record["device"].startswith(device)
        after = tensors.read(tmp_path / tensors.CHECKPOINT)[0]
        counts = [name for name in before if name.endswith(".step")]
        assert counts
        assert all(after[name] > before[name] > 0 for name in counts)  # The optimizer went on, and did not begin again.


@on_a_device
def test_validation_on_the_device_plays_as_the_weights_do_in_numpy(tmp_path):
    few = {"num_envs": 4, "n_steps": 4, "batch_size": 16, "validation_games": 5}
    record = train_ppo(tmp_path, steps=1, device=DEVICE, start_from="ppo", **few)
    played = spider_agents.evaluate(spider_agents.make("ppo"), 1, range(10_000, 10_005))
    assert record["validation"][0]["mean_runs"]["1"] == played.mean_runs > 4


@on_the_stand_in
def test_an_update_stays_in_one_thread_and_waits_once_a_step_with_few_shapes():
    settings = ppo.PpoSettings.new(POLICY | {"device": DEVICE, "num_envs": 256, "n_steps": 12, "batch_size": 512})
    updates = ppo.Trainer(settings, 0, False, devices.Processes()).updates(lambda steps: 0)
    next(updates)
    stand_in.Log.clear()
    next(updates)
    updates.close()
    assert stand_in.Log.syncs == 12 + 1 + 1  # the actions, the last values, and the losses
    assert not [name for name in stand_in.Log.threads if name.startswith("ThreadPoolExecutor")]
    assert 0 < stand_in.Log.uploaded / (13 * 256 + 3 * 512) < 3000
    piece_layer = {shapes for shapes in stand_in.Log.shapes[torch.ops.aten.addmm.default] if shapes[1][1] == 78}
    assert 0 < len(piece_layer) <= 4  # of 16 batches


@on_the_stand_in
def test_the_planner_waits_for_the_device_by_the_round_and_not_by_the_update(tmp_path):
    syncs = []
    for ratio in (0.2, 2):
        stand_in.Log.clear()
        train_planner(tmp_path / str(ratio), steps=1, device=DEVICE, replay_ratio=ratio, **PLANNER)
        syncs.append(stand_in.Log.syncs)
    assert syncs[0] == syncs[1] > 0


@on_the_stand_in
def test_the_stand_in_refuses_what_mps_does():
    with torch.no_grad():
        assert devices.choose_device(DEVICE) == stand_in.DEVICE
    ones, rows = torch.ones(2, device=DEVICE), torch.zeros(2, dtype=torch.int64, device=DEVICE)
    ones.grad = ones.clone()
    for refused in (
        lambda: torch.nn.utils.clip_grad_norm_([ones], 1, foreach=True),
        lambda: rows.scatter_reduce_(0, rows, rows, "amin"),
        lambda: torch.nn.functional.embedding_bag(rows, ones[:, None], rows),
        lambda: ones + torch.ones(2),
    ):
        with pytest.raises(RuntimeError, match=r"stand-in device has no|foreach|same device"):
            refused()


@pytest.mark.skipif(torch.cuda.is_available() or torch.backends.mps.is_available(), reason="auto finds a real one")
def test_auto_passes_over_a_device_that_is_there_and_does_not_work(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    with pytest.warns(UserWarning, match="auto passes over mps"):
        assert devices.choose_device("auto") == torch.device("cpu")


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA"), RuntimeError("MPS backend out of memory")], ids=str)
def test_running_out_of_memory_names_the_flag_and_leaves_the_folder_free(tmp_path, monkeypatch, error):
    def fail(*_):
        raise error

    with monkeypatch.context() as patched, pytest.raises(UsageError, match="give a smaller --micro-batch-size"):
        patched.setattr(torch.autograd, "backward", fail)
        train_ppo(tmp_path, steps=1, **POLICY)
    assert train_ppo(tmp_path, steps=1, micro_batch_size=8, **POLICY)["steps"] == 64


def test_a_micro_batch_of_the_large_network_keeps_under_three_gigabytes():
    settings, kept = ppo.PpoSettings.new({"size": "large"}), {}
    network = PolicyNetwork(settings.architecture).to("meta")
    games = Game(4, 2**32).view().sample_batch(ppo.DEVICE_MICRO_BATCH, np.random.default_rng(0))
    for _ in range(4):  # Fifty cards show, which is more pieces than a policy mostly has.
        games.step(np.full(len(games), 100))

    def keep(tensor):
        kept[id(tensor.untyped_storage())] = tensor.untyped_storage()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        network.policy_and_values(network.inputs(games.views().observe("pieces"), games.action_masks()))
    assert 5e8 < sum(storage.nbytes() for storage in kept.values()) < 3e9


@pytest.mark.parametrize(("gpus", "index", "backend"), [(4, 3, "cpu:gloo,cuda:nccl"), (2, 1, "gloo")])
def test_more_processes_than_gpus_share_them_without_nccl(monkeypatch, gpus, index, backend):
    launched = {"TORCHELASTIC_RUN_ID": "test", "RANK": "3", "LOCAL_RANK": "3", "WORLD_SIZE": "4"}
    for name, value in (launched | {"LOCAL_WORLD_SIZE": "4"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.cuda, "set_device", Mock())
    monkeypatch.setattr(devices, "_rehearse", Mock())
    monkeypatch.setattr(torch.distributed, "init_process_group", join := Mock())
    monkeypatch.setattr(torch.distributed, "destroy_process_group", Mock())
    with devices.Processes():
        assert devices.choose_device("cuda") == torch.device("cuda", index)
    join.assert_called_once_with(backend)


def test_torchrun_gives_each_process_its_share_of_the_cores(monkeypatch):
    monkeypatch.setattr(devices.loky, "cpu_count", lambda: 32)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    assert devices.thread_count(None, torch.device("cuda")) == 1
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert [devices.thread_count(None, torch.device(name)) for name in ("cuda", "cpu")] == [8, 4]
