"""What Gymnasium and the libraries built on it expect."""

import copy
import multiprocessing
import pickle
import subprocess
import sys
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

from envs import FEATURES, ID, OPEN_CARDS, OPEN_FEATURES, begin, make, make_vec, plainly, random_actions
from positions import endgame
from spider_gym import Game, Scoring
from spider_gym.wrappers import DictObservation


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options", [{}, {"suits": [1, 2, 4], "undo": True}, {"avoid_repeats": True}, FEATURES, OPEN_CARDS, OPEN_FEATURES]
)
def test_the_checker_has_no_warning(options):
    check_env(make(**options).unwrapped)


def test_results_are_python_numbers_and_fresh_arrays():
    env, first, info = begin(Game(1, 0))
    kept = plainly([first, info])
    _, reward, terminated, truncated, later = env.step(np.int64(100))
    env.unwrapped.action_masks()[:] = False
    assert [type(value) for value in (reward, terminated, truncated)] == [float, bool, bool]
    assert [type(value) for value in later.values()] == [np.ndarray, int, int, int, bool, bool]
    assert (plainly([first, info]), env.unwrapped.action_masks().any()) == (kept, True)


def test_the_mask_is_reached_through_wrappers():
    env = gymnasium.wrappers.RecordEpisodeStatistics(make())
    mask = env.reset(seed=0)[1]["action_mask"]
    assert plainly(env.get_wrapper_attr("action_masks")()) == plainly(mask.astype(bool))


def test_a_spec_survives_json():
    spec = make(suits=2, scoring={"start": 0}).spec
    assert isinstance(spec.entry_point, str) and isinstance(spec.vector_entry_point, str)
    env = gymnasium.make(EnvSpec.from_json(spec.to_json()))
    env.reset(seed=0)
    assert (env.unwrapped.game.suits, env.unwrapped.game.scoring) == (2, Scoring(start=0))


def through_read_only_buffers(env):
    buffers = []
    data = pickle.dumps(env, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=[bytes(buffer) for buffer in buffers])


def play_on(env, steps=30):
    """Steps and resets that depend on the position, the history and the random state."""
    rng, results = np.random.default_rng(0), []
    for _ in range(steps):
        results.append(plainly(env.step(random_actions(env.unwrapped.action_masks(), rng))))
        if results[-1][2] is True or results[-1][3] is True:
            env.reset()
    return [*results, plainly(env.reset())]


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env)), through_read_only_buffers]
)
@pytest.mark.parametrize(
    "build",
    [
        lambda: make(suits=[1, 2], undo=True, patience=9),
        lambda: make_vec(3, avoid_repeats=True, record=True, threads=2, copy=False, patience=4),
    ],
    ids=["single", "vector"],
)
def test_a_copy_keeps_the_game_in_progress_and_the_random_state(build, clone):
    env = build()
    env.reset(seed=0)
    env.step(np.full(env.action_space.shape, 100))
    other = clone(env)
    assert play_on(env) == play_on(other)


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe on Linux alone")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_batch_with_threads_steps_on_after_a_fork():
    envs, context = make_vec(4, threads=2), multiprocessing.get_context("fork")
    envs.reset(seed=0)
    envs.step([100] * 4)
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: theirs.send(play_on(envs, 5)), daemon=True)
    child.start()
    try:
        assert ours.poll(60)
        assert ours.recv() == play_on(envs, 5)
    finally:
        child.kill()
        child.join()


def test_a_closed_batch_can_be_closed_again_and_leaves_no_thread():
    before = set(threading.enumerate())
    envs = make_vec(4, threads=3)
    envs.reset(seed=0)
    envs.step([100] * 4)
    assert set(threading.enumerate()) - before
    envs.close()
    envs.close()
    assert not set(threading.enumerate()) - before


def test_frames_keep_one_even_size_whatever_the_heights():
    env, shapes = make(render_mode="rgb_array"), set()
    for game in (Game(1, 0), endgame("AS 2S 3S 4S 5S 6S 7S 8S 9S TS JS QS KS " * 8, suits=1)):
        env.reset(options={"game": game})
        shapes.add(env.render().shape)
    ((height, width, _),) = shapes
    assert (height % 2, width % 2, env.metadata["render_fps"] > 0) == (0, 0, True)


@pytest.mark.filterwarnings("ignore:.*HumanRendering")
def test_human_is_gymnasiums_window_over_the_frames(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    with make(render_mode="human") as env:
        env.reset(seed=0)
        assert (env.render_mode, env.unwrapped.render_mode) == ("human", "rgb_array")
        assert env.window.get_size() == env.unwrapped.render().shape[1::-1]
        assert "human" not in env.unwrapped.metadata["render_modes"]


def test_the_environments_load_no_torch():
    make().reset()  # Compile here, so that the cache serves the child.
    code = f"""
import sys, gymnasium
env, envs = gymnasium.make({ID!r}), gymnasium.make_vec({ID!r}, 2)
env.reset(), env.step(100), envs.reset(), envs.step([100, 100])
print(sorted({{"torch", "stable_baselines3", "spider_agents", "spider_app"}} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


class TestDictObservation:
    @pytest.mark.parametrize(
        ("observation_key", "mask_key", "dtype"),
        [("observations", "action_mask", np.float32), ("observation", "action_mask", bool), ("obs", "mask", np.int8)],
        ids=["RLlib", "TorchRL", "Tianshou"],
    )
    def test_the_mask_joins_the_observation(self, observation_key, mask_key, dtype):
        env = DictObservation(make(), observation_key=observation_key, mask_key=mask_key, mask_dtype=dtype)
        for observation, *_, info in (env.reset(options={"deal": 7}), env.step(100)):
            assert observation in env.observation_space
            assert (observation[mask_key].dtype, observation[observation_key].shape) == (dtype, (130,))
            assert plainly(observation[mask_key]) == plainly(info["action_mask"])
        assert gymnasium.make(EnvSpec.from_json(env.spec.to_json())).observation_space == env.observation_space

    def test_it_refuses_a_batch_and_one_key_for_both(self):
        with pytest.raises(ValueError, match="wraps a single environment"):
            DictObservation(make_vec(2))
        with pytest.raises(ValueError, match="must differ"):
            DictObservation(make(), observation_key="x", mask_key="x")
