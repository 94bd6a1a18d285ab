"""Users' own Stable-Baselines3 models play as they trained, or are refused."""

import importlib
import pickle
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers import NormalizeObservation, TransformObservation
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import spider_agents
from spider_agents.training import SpiderPolicy
from spider_app.cli import main
from spider_gym import Game, Observation
from spider_gym.env import SpiderEnv
from spider_gym.sb3 import make_vec_env

OPTIONS = {"observation": "features", "reward": "shaped", "avoid_repeats": True}
SMALL = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "seed": 0, "device": "cpu"}
DEALS = [10_000, 10_001, 10_002]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def trained(env, algorithm=MaskablePPO, policy="MlpPolicy", **policy_kwargs):
    model = algorithm(policy, env, policy_kwargs={"net_arch": [8]} | policy_kwargs, **SMALL).learn(1)
    model.save("model.zip")
    return model


def load(**options):
    return spider_agents.make("ppo", path="model.zip", **options)


def moves(agent):
    return [game.replay.moves for game in spider_agents.evaluate(agent, 1, DEALS, max_steps=60).games]


def moves_in_sb3(model, wrap):
    """Each deal alone, in the wrapped environment, as a user would play the model."""
    for deal in DEALS:
        games = make_vec_env(1, deals=[deal], record=True, max_episode_steps=60, **OPTIONS)
        env = wrap(games)
        observations, dones = env.reset(), [False]
        while not dones[0]:
            actions, _ = model.predict(observations, action_masks=games.action_masks(), deterministic=True)
            observations, _, dones, _ = env.step(actions)
        yield games.replay(0).moves


def frozen(env):
    normalized = VecNormalize.load("stats.pkl", env)
    normalized.training = False
    return normalized


def stack(env):
    return VecFrameStack(env, 3)


@pytest.mark.parametrize(
    ("algorithm", "policy", "options"),
    [
        (MaskablePPO, "MlpPolicy", OPTIONS | {"patience": 30}),
        (MaskablePPO, SpiderPolicy, OPTIONS),
        (PPO, "MlpPolicy", {"actions": "full", "undo": True}),
        (DQN, "MlpPolicy", {}),
    ],
)
def test_a_users_zip_plays_with_the_options_that_it_was_trained_with(tmp_path, algorithm, policy, options):
    small = {"buffer_size": 10} if algorithm is DQN else {"n_steps": 32}
    model = algorithm(policy, make_vec_env(2, **options), seed=0, device="cpu", **small)
    model.save(tmp_path / "model.zip")
    agent = spider_agents.make("ppo", path=tmp_path / "model.zip")
    assert all(agent.env_options[name] == value for name, value in options.items() if name != "reward")
    result = spider_agents.evaluate(agent, 1, [10_000])
    assert result.games[0].replay.moves
    if algorithm is MaskablePPO:
        view = Game(1, 10_000).view()
        action, _ = model.predict(view.observe("features"), action_masks=view.action_mask() != 0, deterministic=True)
        assert result.games[0].replay.moves[0] == view.to_move(action)
    with pytest.raises(ValueError, match="cannot play with"):
        spider_agents.make("ppo", path=tmp_path / "model.zip", undo=not options.get("undo", False), avoid_repeats=False)


def test_a_zip_from_another_environment_is_refused(tmp_path):
    PPO("MlpPolicy", gymnasium.make("CartPole-v1"), device="cpu").save(tmp_path / "pole.zip")
    with pytest.raises(ValueError, match="which no Spider environment has"):
        spider_agents.make("ppo", path=tmp_path / "pole.zip")


def test_a_zip_of_the_release_plays_the_same_game(pytestconfig):
    agent = spider_agents.make("ppo", path=pytestconfig.rootpath / "tests/fixtures/sb3-model-v1.zip")
    assert (agent.env_options["avoid_repeats"], agent.patience) == (True, 30)
    assert [str(move) for move in moves(agent)[0][:6]] == [
        "7->4 x1",
        "0->5 x1",
        "0->7 x1",
        "7->8 x2",
        "4->2 x2",
        "2->5 x3",
    ]


def test_a_normalized_model_is_refused_without_its_statistics_and_plays_with_them(capsys):
    env = VecNormalize(make_vec_env(4, **OPTIONS))
    model = trained(env)
    env.save("stats.pkl")
    with pytest.raises(ValueError, match=r"trained under VecNormalize.*--vecnormalize"):
        load()
    assert moves(load(vecnormalize="stats.pkl")) == list(moves_in_sb3(model, frozen))
    assert moves(load(vecnormalize="stats.pkl")) != list(moves_in_sb3(model, lambda env: env))
    assert main(["eval", "model.zip", "ppo", "--games", "1", "--vecnormalize", "stats.pkl"]) == 0
    assert main(["eval", "ppo", "--vecnormalize", "stats.pkl"]) == 2
    assert main(["eval", "model.zip", "--vecnormalize", "model.zip"]) == 2
    assert "not a file from VecNormalize.save()" in capsys.readouterr().err


def test_raw_observations_need_no_statistics_and_take_none():
    env = VecNormalize(make_vec_env(1, **OPTIONS), norm_obs=False)
    model = trained(env)
    assert moves(load()) == list(moves_in_sb3(model, lambda env: env))
    env.save("stats.pkl")
    trained(make_vec_env(1, **OPTIONS))
    with pytest.raises(ValueError, match="not trained under VecNormalize"):
        load(vecnormalize="stats.pkl")


@pytest.mark.filterwarnings("ignore:.*masked")
@pytest.mark.parametrize("normalized", [False, True])
def test_dqn_keeps_original_observations_either_way_and_is_told_apart(normalized):
    env = make_vec_env(2, **OPTIONS)
    DQN("MlpPolicy", VecNormalize(env) if normalized else env, buffer_size=40, seed=0).learn(20).save("model.zip")
    if normalized:
        with pytest.raises(ValueError, match="trained under VecNormalize"):
            load()
    else:
        assert moves(load())


@pytest.mark.parametrize("normalized", ["no", "inside", "outside"])
def test_a_frame_stack_is_refused_alone_and_followed_game_by_game(normalized):
    def wrapping(normalize):
        inside, outside = lambda env: stack(normalize(env)), lambda env: normalize(stack(env))
        return {"no": stack, "inside": inside, "outside": outside}[normalized]

    model, given = trained(wrapping(VecNormalize)(make_vec_env(2, **OPTIONS))), {"avoid_repeats": True}
    if normalized != "no":
        model.get_vec_normalize_env().save("stats.pkl")
        given["vecnormalize"] = "stats.pkl"
    with pytest.raises(ValueError, match="VecFrameStack"):
        load(**given)
    agent = load(wrap=stack, **given)
    assert moves(agent) == list(moves_in_sb3(model, wrapping(frozen)))
    replay = spider_agents.evaluate(agent, 1, DEALS[:1], max_steps=20).games[0].replay
    assert [note["moves"][0][0] for note in agent.explain(replay).annotations.values()][:20] == replay.moves


def test_a_space_with_no_note_is_not_played_on_a_guess():
    trained(stack(make_vec_env(1, **OPTIONS)))
    with pytest.raises(ValueError, match="does not say whether it trained with avoid_repeats"):
        load(wrap=stack)


@pytest.mark.filterwarnings("ignore:.*masked")
def test_an_lstm_remembers_each_game_apart():
    model = trained(make_vec_env(2, **OPTIONS), RecurrentPPO, "MlpLstmPolicy", lstm_hidden_size=8)
    agent = load()
    replay = spider_agents.evaluate(agent, 1, DEALS, max_steps=30).games[1].replay
    notes, state = agent.explain(replay).annotations, (torch.zeros(1, 1, 8), torch.zeros(1, 1, 8))
    assert [notes[t]["moves"][0][0] for t in range(30)] == replay.moves
    for t in range(30):
        view = replay.at(t).view()
        with torch.no_grad():
            found, state = model.policy.get_distribution(
                torch.tensor(view.observe("features"))[None], state, torch.zeros(1)
            )
    (a, p), (b, q) = notes[29]["moves"][:2]
    expected = found.distribution.probs[0, view.to_action(a)] / found.distribution.probs[0, view.to_action(b)]
    assert p / q == pytest.approx(expected.item(), abs=2e-3)


def rescaled(env):
    return TransformObservation(env, lambda seen: 2 * seen - 1, env.observation_space)


@pytest.mark.parametrize("wrapper", [NormalizeObservation, rescaled])
def test_other_numbers_of_the_same_length_are_refused(wrapper):
    trained(wrapper(SpiderEnv(**OPTIONS)))
    for given in ({}, {"observation": "features", "avoid_repeats": True}):
        with pytest.raises(ValueError, match=r"no Spider environment has|never has"):
            load(**given)


def blank(views):
    return np.zeros((len(views), *LIKE_FEATURES.shape), np.float32)


LIKE_FEATURES = SpiderEnv(observation="features").observation_space
SAME_LENGTH, ANOTHER = Observation(blank, LIKE_FEATURES), Observation(blank, LIKE_FEATURES)


def test_an_own_observation_of_the_same_length_is_known_by_its_name():
    trained(make_vec_env(1, observation=SAME_LENGTH))
    with pytest.raises(ValueError, match="SAME_LENGTH as its observation"):
        load()
    for other in ("features", ANOTHER):
        with pytest.raises(ValueError, match="cannot play with"):
            load(observation=other)
    assert moves(pickle.loads(pickle.dumps(load(observation=SAME_LENGTH))))


def test_a_models_own_classes_come_from_the_current_folder(monkeypatch, capsys):
    def evaluated():
        sys.modules.pop("cnn", None)
        importlib.invalidate_caches()
        return main(["eval", "model.zip", "--games", "1", "--max-steps", "5"]), capsys.readouterr().err

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source = "from stable_baselines3.common.torch_layers import FlattenExtractor\nclass Mine(FlattenExtractor): pass\n"
    Path("cnn.py").write_text(source)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(Path.cwd())
        trained(make_vec_env(1), features_extractor_class=importlib.import_module("cnn").Mine)
    assert evaluated() == (0, "")
    Path("cnn.py").write_text(source.replace("Mine", "Renamed"))
    status, error = evaluated()
    assert (status, "Mine" in error, error.count("\n")) == (2, True, 1)
    Path("cnn.py").unlink()
    status, error = evaluated()
    assert (status, "it uses the module cnn" in error, error.count("\n")) == (2, True, 1)
