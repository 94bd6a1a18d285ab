"""The three forms of the environment play alike."""

import functools
from collections import Counter

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit
from hypothesis import example, given
from hypothesis import strategies as st

from envs import FEATURES, OPEN_CARDS, make, make_vec, random_actions
from positions import endgame, position
from spider_gym import Game, Observation, SpiderEnv, potential
from spider_gym.sb3 import make_vec_env
from strategies import live_games, scorings, seeded, seeds, suit_counts

NESTED = Observation(
    lambda views: {"hidden": views.hidden / 104, "more": {"deals": views.deals_left, "top": views.top}},
    Dict(hidden=Box(0, 1, (10,), np.float32), more=Dict(deals=Discrete(6), top=Box(0, 127, (10,), np.int8))),
)
WINNING = 10  # in `endgame("KS..2S", "AS")`


def reads_everything(t):
    flags = t.won + 2 * t.illegal + 4 * t.terminated + 8 * t.truncated
    return flags + 16 * t.action + (t.after.score - t.before.height[:, 0]) / 8


@st.composite
def options(draw):
    compiled = draw(st.sampled_from([{}, FEATURES, OPEN_CARDS, {"observation": "pieces"}]))
    custom = {
        "observation": st.sampled_from([NESTED, "grid", "text"]),
        "reward": st.sampled_from([reads_everything, potential(lambda views: views.movable.sum(1), gamma=0.5)]),
    }
    common = {
        "suits": suit_counts | st.lists(suit_counts, min_size=1, max_size=3),
        "patience": st.none() | st.integers(1, 6),
        "max_episode_steps": st.integers(1, 9),
        "actions": st.sampled_from(["compact", "full"]),
        "scoring": scorings,
    }
    history = draw(st.sampled_from([{}, {"undo": True}, {"avoid_repeats": compiled is not OPEN_CARDS}]))
    return draw(st.fixed_dictionaries(common, optional={} if compiled else custom)) | compiled | history


def keeping_replays(env, replays, row):
    """Keep each episode's replay, which an autoreset would lose."""
    step = env.step

    def step_and_keep(action):
        result = step(action)
        if result[2] or result[3]:
            replays[row] = env.unwrapped.replay()
        return result

    env.step = step_and_keep


def assert_same(ours, theirs):
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        for key in ours:
            assert_same(ours[key], theirs[key])
    elif isinstance(ours, tuple) or getattr(ours, "dtype", None) == "O":
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert np.array_equal(ours, theirs)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_vector_environment_equals_single_ones_side_by_side(mode):
    met = Counter()

    @seeded(25)
    @given(
        options(),
        st.fixed_dictionaries({"threads": st.integers(1, 3), "record": st.booleans(), "copy": st.booleans()}),
        st.lists(st.none() | live_games, min_size=1, max_size=3),
        seeds,
    )
    @example({"reward": reads_everything, "max_episode_steps": 1}, {"record": True}, [endgame("KS..2S", "AS")] * 9, 0)
    def check(options, vector_options, games, seed):
        size, rng, replays = len(games), np.random.default_rng(seed), {}
        ours = make_vec(size, autoreset_mode=mode, **options, **vector_options)
        theirs = SyncVectorEnv(
            [functools.partial(make, disable_env_checker=True, **options)] * size, autoreset_mode=mode
        )
        row_seeds = rng.integers(2**63, size=size).tolist()
        result = ours.reset(seed=row_seeds, options={"game": games})
        theirs.reset()
        for row, env in enumerate(theirs.envs):
            keeping_replays(env, replays, row)
            _, info = env.reset(seed=row_seeds[row], options={"game": games[row]})
            assert_same(result[1]["action_mask"][row], info["action_mask"])
        for _ in range(14):
            masks = result[-1]["action_mask"]
            assert_same(masks, ours.unwrapped.action_masks())
            actions = np.where(rng.random(size) < 0.3, WINNING, random_actions(masks, rng))
            result, expected = ours.step(actions), theirs.step(actions)
            ended, ends = expected[2] | expected[3], expected[4].get("final_info", expected[4])
            ends["action_mask"][ended, 100] = 1
            assert_same(result, expected)
            assert result[0] in ours.observation_space
            met.update(won=ends["is_success"].sum(), cut=expected[3].sum(), illegal=ends["illegal"].sum())
            for row in np.flatnonzero(ended) if vector_options["record"] else ():
                assert ours.unwrapped.replay(row) == replays[row]
            if mode is AutoresetMode.DISABLED and ended.any():
                result, expected = (envs.reset(options={"reset_mask": ended}) for envs in (ours, theirs))
                assert_same(result[0], expected[0])
        ours.close()

    check()
    assert min(met.values()) > 0, met


class TestStepLimit:
    @pytest.mark.parametrize("form", ["single", "sync", "vector", "sb3"])
    def test_a_reward_sees_it_in_every_form(self, form):
        options = {"max_episode_steps": 5, "reward": lambda t: -100.0 * t.truncated}
        if form in ("single", "sb3"):
            env = make(**options) if form == "single" else make_vec_env(1, **options)
        else:
            env = make_vec(1, vectorization_mode="sync" if form == "sync" else None, **options)
        env.reset()
        rewards = [env.step(100 if form == "single" else np.array([100]))[1] for _ in range(5)]
        assert np.ravel(rewards).tolist() == [0, 0, 0, 0, -100]

    @pytest.mark.parametrize(
        ("build", "limit"),
        [
            (lambda: make(max_episode_steps=3), 3),
            (lambda: TimeLimit(SpiderEnv(), 3), 3),
            (lambda: TimeLimit(make(max_episode_steps=2), 3), 2),
            (lambda: make(max_episode_steps=3).unwrapped, None),
        ],
    )
    def test_a_replay_names_it(self, build, limit):
        env = build()
        env.reset(options={"game": Game(1, 7)})
        assert [env.step(100)[3] for _ in range(limit or 4)][-1] == bool(limit)
        assert env.unwrapped.replay().ending == ("step limit" if limit else None)

    def test_a_limit_that_counts_other_steps_cuts_no_episode_short(self):
        def twice(step, action):
            step(1)
            return step(10)

        class Wrapper(TimeLimit):
            def step(self, action):
                return twice(self.env.step, action)

        class Subclass(SpiderEnv):
            def step(self, action):
                return twice(super().step, action)

        for inner in (Wrapper(SpiderEnv(), 100), Subclass()):
            env = TimeLimit(inner, 3)
            env.reset(options={"game": position("KS", "")})
            assert [env.step(0)[3] for _ in range(3)] == [False, False, True]
