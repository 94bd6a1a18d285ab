"""`train sb3` with a user's reward, observation, starts, policy, wrappers and callbacks, and its result in play."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnvWrapper, VecFrameStack, VecNormalize

import spider_agents
from positions import endgame
from spider_agents import tensors
from spider_agents.training import SpiderPolicy, train_sb3
from spider_app.cli import main
from spider_gym.sb3 import make_vec_env

TINY = {"num_envs": 4, "n_steps": 8, "batch_size": 16, "validation_games": 3, "patience": 5, "threads": 1}
FLAGS = [word for name, value in TINY.items() for word in (f"--{name.replace('_', '-')}", str(value))]
UPDATE = 4 * 8
MINE = """
import numpy as np
from gymnasium.spaces import Box, Dict
from stable_baselines3.common.torch_layers import CombinedExtractor
from stable_baselines3.common.vec_env import VecFrameStack
from spider_gym import Observation

def reward(t):
    return np.full(len(t.won), 0.5)

box = Box(0, 127, (10,), np.int8)
tops = Observation(lambda views: {"top": views.top, "hidden": views.hidden}, Dict({"top": box, "hidden": box}))

class Extractor(CombinedExtractor):
    pass

def stack(env):
    return VecFrameStack(env, 2)
"""


@pytest.fixture(autouse=True)
def in_a_folder_with_a_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("ideas.py").write_text(MINE)
    yield
    sys.modules.pop("ideas", None)


def cli(words):
    """Run a command as a new process would: with the user's module not yet imported."""
    sys.modules.pop("ideas", None)
    return main(words.split() if isinstance(words, str) else words)


def validation_runs(agent):
    return spider_agents.evaluate(agent, 1, range(10_000, 10_003)).mean_runs


def moves(agent):
    return [game.replay.moves for game in spider_agents.evaluate(agent, 1, range(10_000, 10_003)).games]


def test_a_custom_reward_is_learned_from_and_is_not_needed_to_play(capsys):
    assert (
        cli(["train", "ppo", "--out", "run", "--steps", "512", "--reward", "ideas:reward", "--width", "8", *FLAGS]) == 0
    )
    point = json.loads(Path("run/run.json").read_text())["curve"][-1]
    assert point["return"] == pytest.approx(point["episode_length"] / 2, rel=1e-3)
    assert cli("eval run --games 2") == 0
    assert cli("train ppo --resume run --steps 544") == 2
    assert "give these again, as flags or as keywords: --reward (ideas:reward)" in capsys.readouterr().err
    assert "ideas" not in sys.modules
    assert cli("train ppo --resume run --steps 544 --reward ideas:reward") == 0


@pytest.mark.slow
def test_a_custom_observation_network_and_wrapper_play_once_their_module_is_named(capsys):
    kwargs = '{"net_arch": [8], "features_extractor_class": "ideas:Extractor"}'
    own = ["--observation", "ideas:tops", "--wrap", "ideas:stack", "--policy-kwargs", kwargs]
    assert cli(["train", "sb3", "--out", "run", "--steps", "32", *own, *FLAGS]) == 0
    assert "spider-gym eval run --import ideas," in capsys.readouterr().out
    for command in ("eval run --games 2", "watch run --deal 10000", "train sb3 --resume run"):
        assert cli(command) == 2
        assert "ideas:tops" in capsys.readouterr().err
        assert "ideas" not in sys.modules
    assert cli("eval run ppo --games 2 --import ideas --results results.jsonl") == 0
    assert cli("eval ppo --games 2 --results results.jsonl") == 0  # which used none of that module
    assert cli("eval run --games 2 --import ideas.py --import json --results results.jsonl --reuse") == 0
    assert cli("eval run --import idaes") == 2
    assert "cannot import idaes: No module" in capsys.readouterr().err
    Path("ideas.py").write_text(Path("ideas.py").read_text() + "# changed")
    assert cli("eval run --games 2 --import ideas --results results.jsonl") == 2
    assert cli("watch run --deal 10000 --import ideas") == 0
    assert cli(["train", "sb3", "--resume", "run", "--steps", "64", *own]) == 0
    ideas = sys.modules["ideas"]
    again = {
        "observation": ideas.tops,
        "wrap": ideas.stack,
        "policy_kwargs": {"features_extractor_class": ideas.Extractor},
    }
    assert moves(spider_agents.make("ppo", path="run", **again)) == moves(
        spider_agents.make("ppo", path="run", imports="ideas")
    )
    for left_out in again:
        with pytest.raises(ValueError, match=f"as its {left_out}.*--import ideas"):
            spider_agents.make("ppo", path="run", **{key: again[key] for key in again if key != left_out})


def test_our_networks_file_does_not_import_or_pass_over_an_observation_that_it_names():
    stored, metadata = tensors.read(tensors.BUNDLED / "ppo.safetensors")
    metadata["env_options"]["observation"] = "ideas:tops"
    tensors.save("odd.safetensors", stored, metadata)
    with pytest.raises(ValueError, match="--import ideas"):
        spider_agents.make("ppo", path="odd.safetensors")
    assert "ideas" not in sys.modules


@pytest.mark.parametrize(
    "change",
    [{"callback": ["ideas:stack"]}, {"policy": "ideas:Extractor"}, {"policy_kwargs": '{"a_fn": "ideas:stack"}'}],
)
def test_a_record_imports_nothing_that_it_names(change, pytestconfig):
    stored, metadata = tensors.read(pytestconfig.rootpath / "tests/fixtures/ppo-run-v1/checkpoint.safetensors")
    metadata["run"]["settings"] |= change
    tensors.save("run/checkpoint.safetensors", stored, metadata)
    with pytest.raises(ValueError, match="never makes spider-gym import"):
        train_sb3("run", resume=True)
    assert "ideas" not in sys.modules


@pytest.mark.parametrize(
    ("settings", "observation"),
    [({}, "pieces"), ({"policy": "MlpPolicy"}, "features"), ({"wrap": VecNormalize}, "features")],
)
def test_the_default_observation_suits_the_network(settings, observation):
    assert train_sb3("run", steps=1, **settings, **TINY)["settings"]["observation"] == observation


def test_the_grid_trains_a_stock_policy_that_plays_with_no_code_named():
    record = train_sb3("run", steps=1, observation="grid", policy_kwargs={"net_arch": [2]}, **TINY)
    agent = spider_agents.make("ppo", path="run")
    assert agent.env_options["observation"] == "grid"
    assert validation_runs(agent) == record["best"]["mean_runs"]["1"]


class Keeper(BaseCallback):
    def __init__(self):
        super().__init__()
        self.events = []

    def _on_training_start(self):
        self.events.append("start")

    def _on_rollout_end(self):
        self.events.append(self.num_timesteps)
        self.logger.record("mine", 7)

    def _on_step(self):
        return self.num_timesteps <= 3 * UPDATE

    def _on_training_end(self):
        self.events.append("end")


def test_a_callback_sees_one_training_logs_and_can_stop_it():
    first, second = Keeper(), Keeper()
    train_sb3("run", steps=UPDATE, width=8, callback=first, **TINY)
    record = train_sb3("run", resume=True, steps=100 * UPDATE, callback=[second])
    assert (first.events, second.events) == (["start", UPDATE, "end"], ["start", 2 * UPDATE, 3 * UPDATE, "end"])
    assert record["steps"] == record["validation"][-1]["steps"] == 3 * UPDATE
    assert record["curve"][-1]["mine"] == 7


def test_normalized_and_stacked_weights_play_as_the_model_did_and_resume_with_their_statistics():
    def wrap(env):
        return VecFrameStack(VecNormalize(env), 2)

    keeper, own = Keeper(), {"wrap": wrap, "policy_kwargs": {"net_arch": [8], "activation_fn": torch.nn.ReLU}}
    train_sb3("run", steps=2 * UPDATE, callback=keeper, **own, **TINY)
    keeper.model.save("model.zip")
    keeper.model.get_vec_normalize_env().save("stats.pkl")
    as_zip = spider_agents.make(
        "ppo", path="model.zip", wrap=wrap, vecnormalize="stats.pkl", avoid_repeats=True, patience=5
    )
    assert moves(spider_agents.make("ppo", path="run", **own)) == moves(as_zip)
    with pytest.raises(ValueError, match="give it again"):
        spider_agents.make("ppo", path="run")
    seen = keeper.model.get_vec_normalize_env().obs_rms.count
    train_sb3("run", resume=True, steps=3 * UPDATE, callback=(resumed := Keeper()), **own)
    assert resumed.model.get_vec_normalize_env().obs_rms.count > seen + UPDATE


def test_version_1_weights_of_a_stock_policy_still_play_the_same_game(pytestconfig):
    path = pytestconfig.rootpath / "tests/fixtures/mlp-weights-v1.safetensors"
    played = moves(spider_agents.make("ppo", path=path, wrap=VecNormalize))[0]
    assert [str(move) for move in played[:4]] == ["6->0 x1", "8->9 x1", "7->1 x1", "8->5 x1"]


class Wrapper(VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        return self.change(*self.venv.step_wait())


class ScoreAsReward(Wrapper):
    def change(self, observations, rewards, dones, infos):
        return observations, np.array([info["score"] for info in infos]) / 1000, dones, infos


class RewardAsObservation(Wrapper):
    def change(self, observations, rewards, dones, infos):
        return observations + rewards[:, None] + 1, rewards, dones, infos


class OtherActions(Wrapper):
    def step_async(self, actions):
        self.venv.step_async(np.full_like(actions, 100))

    def change(self, *step):
        return step


def test_a_wrapper_of_rewards_alone_leaves_a_policy_that_needs_neither_it_nor_torch():
    train_sb3("run", steps=1, wrap=ScoreAsReward, policy_kwargs={"width": 4}, **TINY)
    assert tensors.read("run/best.safetensors")[1]["width"] == 4
    assert moves(spider_agents.make("ppo", path="run"))


def test_games_begin_at_the_starts_in_a_list_or_a_file():
    start = endgame("KS..2S", "AS", suits=1)
    Path("starts.json").write_text(json.dumps(start.to_dict()))
    for name, starts in (("list", [start]), ("file", "starts.json")):
        point = train_sb3(name, steps=16 * UPDATE, starts=starts, reward="win", width=4, **TINY)["curve"][-1]
        assert point["win_rate"] == point["win_rate_1_suit"] > 0
    assert train_sb3("file", resume=True)["settings"]["starts"] == "starts.json"
    with pytest.raises(ValueError, match=r"--starts \(1\)"):
        train_sb3("list", resume=True)


def test_a_run_that_failed_before_its_first_step_leaves_its_folder_free():
    with pytest.raises(ValueError, match="raised AttributeError"):
        train_sb3("run", steps=1, reward=lambda t: t.wonn, width=4, **TINY)
    assert train_sb3("run", steps=1, reward=lambda t: t.won, width=4, **TINY)["steps"] == UPDATE


def test_a_run_can_start_from_a_zip():
    env = make_vec_env(1, observation="features")
    model = MaskablePPO(SpiderPolicy, env, policy_kwargs={"width": 4})
    model.save("ours.zip")
    record = train_sb3("run", steps=1, start_from="ours.zip", learning_rate=1e-9, **TINY)
    assert (record["settings"]["width"], record["learned_from"]) == (4, None)
    kept = tensors.read("run/best.safetensors")[0]["column.weight"]
    np.testing.assert_allclose(kept, model.policy.layers.column.weight.detach(), atol=1e-6)
    MaskablePPO("MlpPolicy", env).save("mlp.zip")
    with pytest.raises(ValueError, match=r"do not fit this .*Give the policy"):
        train_sb3("other", steps=1, start_from="mlp.zip", **TINY)
    train_sb3("other", steps=1, start_from="mlp.zip", policy="MlpPolicy", **TINY)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy": "Transformer"}, "policy must be SpiderPolicy, MlpPolicy"),
        ({"policy": "MlpPolicy", "width": 8}, "width is for SpiderPolicy"),
        ({"policy": "MlpPolicy", "policy_kwargs": {"depth": 2}}, "cannot make a .*depth"),
        ({"policy_kwargs": {"net_arch": [8]}}, "no use for net_arch.*--policy MlpPolicy"),
        ({"policy": "MlpPolicy", "observation": "ideas:tops"}, "give MultiInputPolicy"),
        ({"policy": "MultiInputPolicy"}, "needs a Dict observation"),
        ({"policy": "CnnPolicy", "observation": "grid"}, "features_extractor_class"),
        ({"policy_kwargs": "net_arch=[8]"}, "must be a dict, or JSON"),
        ({"policy": SpiderPolicy, "wrap": VecNormalize}, "unchanged by wrap"),
        ({"observation": "text"}, "learns from numbers"),
        ({"wrap": lambda env: None}, "wrap must return a VecEnv"),
        ({"wrap": RewardAsObservation}, "no rewards to put into them"),
        ({"wrap": OtherActions}, "change the policy's actions"),
        ({"callback": 3}, "callback must be"),
        ({"starts": 3}, "starts must be a list"),
    ],
)
def test_a_mistake_is_named_before_any_training(settings, message):
    with pytest.raises(ValueError, match=message):
        train_sb3("run", steps=1, **TINY | settings)
    assert not Path("run").exists()
