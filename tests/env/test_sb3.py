"""The Stable-Baselines3 adapter."""

import functools

import numpy as np
import pytest
import torch
from gymnasium.error import ResetNeeded
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

import spider_gym
from envs import FEATURES, make, make_vec, plainly, random_actions
from positions import endgame
from spider_gym import Game, Move
from spider_gym.sb3 import make_vec_env


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, FEATURES])
def test_the_checker_has_no_warning(options):
    check_env(make(render_mode="rgb_array", **options), skip_render_check=False)


def test_it_is_a_vec_env_reached_from_the_package():
    assert isinstance(spider_gym.sb3.make_vec_env(2), VecEnv)
    assert not hasattr(spider_gym, "sb4")


def test_it_equals_monitored_single_environments():
    options = {"suits": [1, 2], "patience": 5, "max_episode_steps": 9}
    ours = make_vec_env(4, threads=2, **options)
    theirs = DummyVecEnv([lambda: Monitor(make(**options))] * 4)
    theirs._seeds = ours.seed(3)
    for venv in (ours, theirs):
        venv.set_options([{"game": endgame("KS..2S", "AS")}, {"deal": 7}, {}, {}])
    assert plainly(ours.reset()) == plainly(theirs.reset())
    assert plainly(ours.reset_infos[1]["action_mask"]) == plainly(theirs.reset_infos[1]["action_mask"])
    rng, endings = np.random.default_rng(0), set()
    for step in range(60):
        masks = get_action_masks(ours)
        assert plainly(masks) == plainly(get_action_masks(theirs))
        actions = random_actions(masks, rng) if step % 7 else np.full(4, 10)
        result, expected = ours.step(actions), theirs.step(actions)
        for info, other, new, mask in zip(
            result[3], expected[3], theirs.reset_infos, get_action_masks(ours), strict=True
        ):
            assert plainly(info["action_mask"]) == plainly(mask)
            if "episode" in other:
                other["action_mask"], other["episode"]["t"] = new["action_mask"], info["episode"]["t"]
                endings.add((info["is_success"], info["TimeLimit.truncated"]))
        assert plainly(result) == plainly(expected)
        assert plainly(ours.reset_infos) == plainly(
            [new | {"TimeLimit.truncated": False} for new in theirs.reset_infos]
        )
        assert [array.dtype for array in result[:3]] == [array.dtype for array in expected[:3]]
    assert endings >= {(True, False), (False, True)}


def test_what_a_step_returned_is_not_overwritten():
    venv = make_vec_env(2, seed=0, max_episode_steps=2)
    results, kept = [venv.reset()], []
    for _ in range(4):
        kept.append(plainly(results[-1]))
        results.append(venv.step(np.full(2, 100)))
    assert plainly(results[:-1]) == kept


@pytest.mark.parametrize("seed", [np.int64(5), 2**64 - 1])
def test_a_seed_is_the_single_environments(seed):
    assert plainly(make_vec_env(2, seed=seed).reset()[0]) == plainly(make().reset(seed=seed)[0])


def test_models_with_different_seeds_share_no_stream_of_deals():
    def deals(seed):
        venv = make_vec_env(64)
        MaskablePPO("MlpPolicy", VecNormalize(venv), n_steps=1, seed=seed, device="cpu").get_env().reset()
        return {game.deal for game in venv.get_attr("game")}

    assert (len(deals(0) | deals(1)), deals(0)) == (128, deals(0))


def test_a_seed_means_what_it_does_to_the_vector_environment():
    for options in ({}, {"deals": range(10, 15)}):
        assert plainly(make_vec_env(3, seed=9, **options).reset()) == plainly(make_vec(3, **options).reset(seed=9)[0])


def test_it_answers_for_its_games_and_refuses_unknown_names():
    venv = make_vec_env(3, record=True, render_mode="rgb_array")
    assert is_masking_supported(venv)
    venv.set_options([{"game": endgame("KS..2S", "AS")}, {"deal": 7}, {}])
    venv.reset()
    assert venv.get_attr("game", 1)[0].to_dict() == Game(1, 7).to_dict()
    assert plainly(venv.env_method("action_masks", indices=[2, 0])) == plainly(venv.action_masks()[[2, 0]])
    venv.step(np.array([10, 100, 100]))
    assert venv.env_method("replay", indices=0)[0].moves == [Move(1, 0, 1)]
    assert (venv.get_attr("render_mode"), venv.render().ndim) == (["rgb_array"] * 3, 3)
    assert not venv.has_attr("lives")
    for call in (venv.get_attr, venv.env_method, functools.partial(venv.set_attr, value=1)):
        with pytest.raises(AttributeError, match="lives"):
            call("lives")


def test_bad_input_is_named():
    venv = make_vec_env(2)
    with pytest.raises(ResetNeeded):
        venv.step(np.full(2, 100))
    venv.reset()
    with pytest.raises(ValueError, match="game 1: an action must be from 0 to 210"):
        venv.step(np.array([100, 211]))
    assert venv.step(np.full(2, 100))[3][0]["score"] == 499
    venv.set_options([{}, {"game": endgame()}])
    with pytest.raises(ValueError, match=r"game 1: .* finished game"):
        venv.reset()
    with pytest.raises(ValueError, match="suits must be"):
        make_vec_env(2, suits=3)


@pytest.mark.filterwarnings("error::UserWarning")
def test_maskable_ppo_trains_and_is_evaluated_with_no_masked_action_and_no_warning():
    threads = torch.get_num_threads()
    venv = VecNormalize(make_vec_env(4, strict=True, threads=2, max_episode_steps=6, **FEATURES), norm_obs=False)
    model = MaskablePPO("MlpPolicy", venv, n_steps=8, batch_size=32, n_epochs=1, seed=0, device="cpu").learn(64)
    _, lengths = evaluate_policy(model, venv, n_eval_episodes=4, return_episode_rewards=True)
    assert (lengths, len(model.ep_info_buffer), list(model.ep_success_buffer)) == ([6] * 4, 8, [False] * 8)
    assert torch.get_num_threads() == threads
