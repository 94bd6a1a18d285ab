"""What Gymnasium and the libraries built on it expect."""

import copy
import dataclasses
import inspect
import multiprocessing
import pickle
import subprocess
import sys
import threading
import warnings

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

from envs import FEATURES, ID, OPEN_CARDS, OPEN_FEATURES, begin, make, make_vec, plainly, random_actions
from positions import endgame
from spider_gym import Game, Scoring, SpiderEnv, SpiderVectorEnv
from spider_gym.options import Options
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


@pytest.mark.parametrize(
    "options",
    [
        {"deals": range(5, 9), "suits": np.array([1, 2]), "scoring": Scoring(start=0)},
        {"deals": [np.int64(5), Game(2, 7), Game(4, 7).view()], "patience": np.int64(5)},
    ],
)
def test_a_spec_writes_any_argument_as_json(options):
    for env, remake in [
        (make(**options), gymnasium.make),
        (make_vec(3, autoreset_mode=AutoresetMode.SAME_STEP, **options), gymnasium.make_vec),
    ]:
        again = remake(EnvSpec.from_json(env.spec.to_json()))
        assert (plainly(again.reset(seed=0)), again.metadata) == (plainly(env.reset(seed=0)), env.metadata)


def test_a_plain_spec_equals_its_json_read_back():
    spec = make(suits=2).spec
    assert EnvSpec.from_json(spec.to_json()) == spec != make(suits=4).spec


@pytest.mark.filterwarnings("ignore:most of the actions")
@pytest.mark.parametrize(("limit", "cut_at"), [(-1, None), (None, 1000), (7, 7)])
def test_a_batch_made_from_a_spec_keeps_its_step_limit(limit, cut_at):
    envs = gymnasium.make_vec(make(max_episode_steps=limit, patience=None).spec, 1)
    for each in (envs, gymnasium.make_vec(envs.spec)):
        each.reset(seed=0)
        assert next((step for step in range(1, 1002) if each.step([0])[3][0]), None) == cut_at


@pytest.mark.parametrize("kind", [SpiderEnv, SpiderVectorEnv])
def test_help_shows_every_option_with_its_type_and_default(kind):
    shown = inspect.signature(kind).parameters
    for field in dataclasses.fields(Options):
        assert shown[field.name].default == field.default
    assert all(each.annotation is not each.empty and each.kind is not each.VAR_KEYWORD for each in shown.values())


@pytest.mark.parametrize("build", [make, lambda **options: make_vec(3, **options)], ids=["single", "vector"])
class TestRandomness:
    @staticmethod
    def games(env, seed=None):
        return plainly([env.reset(seed=seed)[0], env.reset()[0]])

    def test_copies_of_an_environment_that_was_never_seeded_deal_different_games(self, build):
        env = build()
        copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env)), env]
        assert len({str(self.games(each)) for each in copies}) == 3

    def test_an_assigned_generator_decides_the_games(self, build):
        env, found = build(), []
        for seed in (1, 2, 1):
            env.np_random = generator = np.random.default_rng(seed)
            found.append(self.games(env))
            assert (env.np_random, env.np_random_seed) == (generator, -1)
        assert found[0] == found[2] != found[1]

    @pytest.mark.parametrize("deals", [None, range(1000)])
    def test_np_random_seed_repeats_an_unseeded_run(self, build, deals):
        env = build(deals=deals)
        assert self.games(env) == self.games(build(deals=deals), env.np_random_seed)


def test_minaris_collector_plays_all_of_a_list_of_deals_and_its_seeds_repeat_them(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    collector, again, played = minari.DataCollector(make(deals=[1, 2], max_episode_steps=1)), make(deals=[1, 2]), set()
    for _ in range(40):  # It draws a seed for each reset.
        observation, _ = collector.reset()
        played.add(collector.unwrapped.game.deal)
        assert plainly(again.reset(seed=collector.unwrapped.np_random_seed)[0]) == plainly(observation)
    collector.close()
    assert played == {1, 2}


@pytest.mark.parametrize("build", [make, lambda: make_vec(16)], ids=["single", "vector"])
@pytest.mark.parametrize(("masked_of_five", "count"), [(2, 0), (3, 1)])
def test_mostly_masked_actions_are_warned_of_once(build, masked_of_five, count):
    env, rng = build(), np.random.default_rng(0)
    env.reset(seed=0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for step in range(600):
            result = env.step(random_actions(env.unwrapped.action_masks(), rng) * (step % 5 >= masked_of_five))
            if result[2] is True or result[3] is True:
                env.reset()
    assert ["MaskablePPO" in str(warning.message) for warning in caught] == [True] * count


def play_on(env, steps=30):
    """Steps and resets that depend on the position, the history and the random state."""
    rng, results = np.random.default_rng(0), []
    for _ in range(steps):
        results.append(plainly(env.step(random_actions(env.unwrapped.action_masks(), rng))))
        if results[-1][2] is True or results[-1][3] is True:
            env.reset()
    return [*results, plainly(env.reset())]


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

    @pytest.mark.parametrize("vectorization_mode", ["vector_entry_point", "sync"])
    @pytest.mark.parametrize("mode", AutoresetMode)
    def test_a_batch_equals_wrapped_single_environments(self, mode, vectorization_mode):
        sync = {"vectorization_mode": "sync", "vector_kwargs": {"autoreset_mode": mode}, "max_episode_steps": 2}
        inner = make_vec(
            2, **sync if vectorization_mode == "sync" else {"autoreset_mode": mode, "max_episode_steps": 2}
        )
        ours = DictObservation(inner, "obs", mask_dtype=bool)
        theirs = make_vec(2, wrappers=[lambda env: DictObservation(env, "obs", mask_dtype=bool)], **sync)
        assert ours.observation_space == theirs.observation_space
        assert plainly(ours.reset(seed=[0, 1])[0]) == plainly(theirs.reset(seed=[0, 1])[0])
        for _ in range(2):
            result, expected = ours.step(np.full(2, 100)), theirs.step(np.full(2, 100))
            assert plainly([result[0], result[4].get("final_obs")]) == plainly(
                [expected[0], expected[4].get("final_obs")]
            )
        some = [envs.reset(options={"reset_mask": np.array([True, False])})[0] for envs in (ours, theirs)]
        assert plainly(some[0]) == plainly(some[1])

    def test_a_copy_is_wrapped_alike(self):
        for env in (DictObservation(make(), "obs"), DictObservation(make_vec(2), "obs")):
            assert plainly(copy.deepcopy(env).reset(seed=0)) == plainly(env.reset(seed=0))

    def test_it_refuses_what_is_no_environment_and_one_key_for_both(self):
        with pytest.raises(ValueError, match="wraps a Spider environment"):
            DictObservation("SpiderSolitaire-v0")
        with pytest.raises(ValueError, match="must differ"):
            DictObservation(make(), observation_key="x", mask_key="x")
        with pytest.raises(ValueError, match="mask_dtype must be"):
            DictObservation(make(), mask_dtype="boolean")
