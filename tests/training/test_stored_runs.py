"""Run folders and weights of earlier releases play, plot and resume."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3.common.vec_env import VecNormalize

import spider_agents
from spider_agents import tensors, training
from spider_agents.training.record import curves_of, read_record
from spider_gym import Game

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASED = FIXTURES / "release-0.1"
VALUES = json.loads((RELEASED / "values.json").read_bytes())
NORMALIZED = "stable_baselines3.common.vec_env:VecNormalize"


def copied(source, tmp_path):
    return Path(shutil.copytree(FIXTURES / source, tmp_path / "run"))


@pytest.mark.parametrize("name", [name for name in VALUES if name != "planner"])
def test_a_policy_gives_the_value_that_it_gave(name):
    path = RELEASED / name if name.endswith(".zip") else RELEASED / "runs" / name
    agent = spider_agents.make("ppo", path=path, **{"wrap": VecNormalize} if name == "sb3-mlp" else {})
    observation, info = gymnasium.make("SpiderSolitaire-v0", suits=2, **agent.env_options).reset(
        options={"deal": 10_000}
    )
    assert agent.predict(observation[None], info["action_mask"][None])[1][0] == pytest.approx(VALUES[name], abs=1e-5)
    assert agent.gamma in (0.99, 0.995)


@pytest.mark.parametrize(
    ("source", "trainer", "adam"),
    [
        ("ppo-run-v1", "ppo", "adam"),
        ("ppo-run-v2", "ppo", "muon_adam"),
        ("release-0.1/runs/ppo-columns", "ppo", "muon_adam"),
        ("release-0.1/runs/ppo-relational", "ppo", "muon_adam"),
        ("release-0.1/runs/ppo-teacher", "ppo", "adam"),
        ("release-0.1/runs/sb3-columns", "sb3", "adam"),
        ("release-0.1/runs/sb3-relational", "sb3", "adam"),
        ("release-0.1/runs/sb3-mlp", "sb3", "adam"),
        ("run-v2", "ppo", "muon_adam"),
    ],
)
def test_a_run_goes_on_with_its_settings_and_its_optimizer(tmp_path, source, trainer, adam):
    folder, code = copied(source, tmp_path), {"wrap": NORMALIZED} if "mlp" in source else {}
    before, stored = read_record(folder), json.loads((folder / "run.json").read_bytes())
    updates = tensors.read(folder / tensors.CHECKPOINT)[0][f"{adam}.0.step"]
    with pytest.raises(ValueError, match=f"it is a run of train {trainer}"):
        training.train_planner(folder, resume=True)
    record = getattr(training, f"train_{trainer}")(folder, resume=True, steps=before["steps"] + 1, **code)
    settings = record["settings"]
    assert (before["settings"] | {"steps": before["steps"] + 1}).items() <= settings.items()
    assert (settings["num_envs"], settings["n_steps"]) == (16, 8)
    assert record["curve"][:-1] == stored["curve"]
    updates += settings.get("keep", 1) * 16 * 8 / settings["batch_size"]
    assert tensors.read(folder / tensors.CHECKPOINT)[0][f"{adam}.0.step"] == updates


def test_a_planners_run_advises_as_it_did_and_goes_on(tmp_path):
    shutil.unpack_archive(RELEASED / "runs/planner.tar.xz", tmp_path, filter="data")
    agent = spider_agents.make("planner", path=tmp_path / "planner", budget=30)
    assert agent.advise(Game(2, 10_000).view()).chance == pytest.approx(VALUES["planner"], rel=1e-3, abs=0)
    steps = read_record(tmp_path / "planner")["steps"]
    record = training.train_planner(tmp_path / "planner", resume=True, steps=steps + 1)
    assert record["steps"] > steps
    assert (record["settings"]["buffer_size"], record["settings"]["batch_size"]) == (1000, 8)


@pytest.mark.parametrize("source", ["release-0.1/runs/imitate", "imitate-run-v1"])
def test_a_run_of_the_removed_trainer_goes_on_as_a_new_run(tmp_path, source):
    folder = copied(source, tmp_path)
    with pytest.raises(ValueError, match=r"--start-from .* --teacher planner"):
        training.train_ppo(folder, resume=True)
    tiny = {"num_envs": 4, "n_steps": 4, "batch_size": 8, "validation_games": 1}
    assert training.train_ppo(tmp_path / "new", start_from=folder, steps=1, **tiny)["learned_from"] == "planner"


def test_every_run_has_its_curves():
    for file in RELEASED.glob("runs/*/run.json"):
        assert any(name.startswith("validation/win_rate") for name in curves_of(read_record(file)))


def test_a_custom_loop_goes_on_from_the_weights_that_were_saved_beside_it(tmp_path):
    model, saved = torch.nn.Linear(2, 3), torch.nn.Linear(2, 3)
    training.load_weights(saved, RELEASED / "linear.safetensors")
    run = training.Run(copied("release-0.1/runs/custom", tmp_path), resume=True)
    with run.training(model, spider_agents.make("greedy"), optimizer=torch.optim.Adam(model.parameters())):
        np.testing.assert_equal(model.weight.detach().numpy(), saved.weight.detach().numpy())
    assert (run.steps, run.settings.config) == (20, {"note": [1, 2]})


def test_the_trainers_are_reached_from_the_package_which_loads_no_torch():
    code = "import spider_agents as a, sys; assert 'train_ppo' in a.training.__all__ and 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
