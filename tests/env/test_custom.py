"""Custom rewards and observations, and the built-in observations that are made from Views."""

import copy
import itertools
import pickle
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Graph, MultiBinary, MultiDiscrete, Text
from gymnasium.utils.env_checker import check_env

from envs import ID, make, make_vec, plainly, random_actions
from positions import endgame, midgame, playable, position
from spider_gym import DEAL, Game, Observation, UsageError, custom, potential
from spider_gym.options import SPACE_NOTE
from spider_gym.sb3 import make_vec_env

MODES = ["NextStep", "SameStep", "Disabled"]
TOPS_SPACE = Box(0, 127, (10,), np.int8)
TOPS = Observation(lambda views: views.top, TOPS_SPACE)
NESTED = Observation(
    lambda views: {"hidden": views.hidden / 5, "more": {"deals": views.deals_left, "top": views.top}},
    Dict({"hidden": Box(0, 21, (10,), np.float32), "more": Dict({"deals": Discrete(6), "top": TOPS_SPACE})}),
)


def by_score(t):
    return np.where(t.illegal, -1, t.after.score - t.before.score)


def careless_actions(envs, rng):
    """Legal actions, but for one in ten, which is any."""
    masks = envs.unwrapped.action_masks()
    return np.where(rng.random(len(masks)) < 0.1, rng.integers(211, size=len(masks)), random_actions(masks, rng))


def reset_finished(envs, result):
    finished = result[2] | result[3]
    if envs.metadata["autoreset_mode"].value == "Disabled" and finished.sum() > 1:  # One is left finished for a while.
        return envs.reset(options={"reset_mask": finished})
    return None


class TestReward:
    @pytest.mark.parametrize("mode", MODES)
    def test_the_score_written_by_a_user_pays_as_the_built_in_one(self, mode):
        lift = position("AS", "KS..2S", "|* KH", *["9D", "9C", "5D", "5C", "7D", "7C", "JD"])  # Action 1 lifts a run.
        options = {"autoreset_mode": mode, "patience": 6, "deals": [lift, *playable(range(9)), 7], "threads": 2}
        ours, built_in, rng = make_vec(4, reward=by_score, **options), make_vec(4, **options), np.random.default_rng(0)
        assert plainly(ours.reset(seed=0)) == plainly(built_in.reset(seed=0))
        rewards = set()
        for step in range(150):
            actions = careless_actions(ours, rng) if step else np.ones(4, int)
            result = ours.step(actions)
            assert plainly(result) == plainly(built_in.step(actions))
            assert plainly(reset_finished(ours, result)) == plainly(reset_finished(built_in, result))
            rewards.update(result[1].tolist())
        assert rewards >= {-1, 99}

    @pytest.mark.parametrize("mode", MODES)
    def test_a_transition_holds_the_position_before_any_autoreset(self, mode):
        seen, start = [], endgame("KS..2S", "AS")
        envs = make_vec(3, reward=lambda t: seen.append(t) or np.full(3, 5), autoreset_mode=mode, patience=1)
        envs.reset(seed=0, options={"game": [start, Game(1, 7), Game(1, 7)]})
        assert envs.step([10, 100, 0])[1].tolist() == [5, 5, 5]
        (t,) = seen
        assert (t.before[0], t.after[0].won, t.after.deals_left.tolist()) == (start.view(), True, [0, 4, 5])
        assert plainly([t.action, t.won, t.terminated]) == [[10, 100, 0], [True, False, False], [True, False, False]]
        assert plainly([t.illegal, t.truncated]) == [[False, False, True]] * 2
        stepped = [mode == "SameStep", True, mode == "SameStep"]
        assert envs.step([100, 100, 100])[1].tolist() == [5 * flag for flag in stepped]
        t = seen[1]
        assert (t.stepped.tolist(), t.won.any(), t.before[0] == t.after[0]) == (stepped, False, not stepped[0])
        with pytest.raises(ValueError, match="read-only"):
            t.won[0] = True

    @pytest.mark.parametrize("mode", MODES)
    def test_a_potential_pays_alike_alone_and_inside_a_function(self, mode):
        reveals, rng = potential(lambda views: -views.hidden.sum(1)), np.random.default_rng(0)
        pair = [make_vec(8, reward=each, autoreset_mode=mode, patience=2) for each in (reveals, lambda t: reveals(t))]
        paid = [[envs.reset(seed=0)[0].sum()] for envs in pair]
        for _ in range(40):
            actions = careless_actions(pair[0], rng)
            for envs, rewards in zip(pair, paid, strict=True):
                rewards += envs.step(actions)[1].tolist()
        assert (paid[0], set(paid[0][1:])) == (paid[1], {0, 1})

    def test_a_potential_pays_after_minus_before_whatever_its_dtype(self):
        env = make(reward=potential(lambda views: views.deals_left.astype(np.uint8)))
        env.reset(seed=0)
        assert [env.step(action)[1] for action in (100, 0)] == [-1.0, 0.0]

    def test_a_potential_of_squared_heights_does_not_wrap(self):
        env = make(reward=potential(lambda views: -(views.height**2).sum(1)))
        env.reset(options={"game": endgame("KS..2S", "AS", "KH..2H", "AH")})
        assert env.step(4)[1] == 0
        assert env.step(env.unwrapped.to_action((4, 0, 1)))[1] == 12**2 - 11**2 - 1

    @pytest.mark.parametrize("wrap", [lambda shaping: shaping, lambda shaping: lambda t: shaping(t)])
    def test_with_gamma_every_way_to_the_end_has_the_same_discounted_return(self, wrap):
        shaping = potential(lambda views: views.height[:, 0] + 7 * views.completed, gamma=0.5)
        env = make(reward=wrap(shaping), max_episode_steps=4)
        for actions in ([10], [12, 20], [2, 12], [2, 20, 10]):
            env.reset(options={"game": endgame("KS..2S", "AS")})
            steps = [env.step(action) for action in actions]
            assert (steps[-1][2], sum(0.5**t * step[1] for t, step in enumerate(steps))) == (True, -(12 + 7 * 7))
        env.reset(options={"game": endgame("KS..2S", "AS")})
        *_, last = [env.step(action) for action in (2, 20, 2, 20)]
        assert last[1:4] == (0.5 * (12 + 49) - 49, False, True)  # A truncated game keeps its potential.


class TestObservation:
    @pytest.mark.filterwarnings("error", "ignore:.*unconventional shape")
    @pytest.mark.parametrize("observation", [TOPS, NESTED, "grid", "text"])
    def test_the_checker_has_no_warning(self, observation):
        check_env(make(observation=observation, reward=by_score).unwrapped, skip_render_check=True)

    @pytest.mark.parametrize("observation", ["cards", TOPS, NESTED, "grid", "text"])
    def test_sb3_shows_the_users_values_at_an_episodes_end(self, observation):
        venv, game = (
            make_vec_env(2, observation=observation, reward=lambda t: t.action / 8, max_episode_steps=2),
            Game(1, 7),
        )
        venv.set_options({"deal": 7})
        venv.reset()
        for _ in range(2):
            observations, rewards, _, infos = venv.step(np.full(2, 100))
            game.play(DEAL)
        assert (rewards.tolist(), infos[1]["episode"]["r"]) == ([12.5, 12.5], 25)
        np.testing.assert_equal(infos[1]["terminal_observation"], game.view().observe(observation))
        new = venv.game(1).view().observe(observation)
        np.testing.assert_equal(
            *((observations["hidden"][1], new["hidden"]) if observation is NESTED else (observations[1], new))
        )

    def test_values_may_reach_bounds_that_differ_from_entry_to_entry(self):
        high = np.array([0.5] * 4 + [0.4] * 6, np.float32)
        observation = Observation(lambda views: views.hidden / 10, Box(0, high))
        assert make(observation=observation).reset(seed=0)[0].tolist() == high.tolist()

    def test_each_call_returns_fresh_arrays(self):
        env = make(observation=TOPS)
        first = env.reset(seed=0)[0]
        kept = first.tolist()
        env.step(100)[0][:] = 0
        assert first.tolist() == kept

    def test_text_is_the_view_as_a_string(self):
        game = midgame(4, 3)
        assert make(observation="text").reset(options={"game": game})[0] == str(game.view())

    def test_the_grid_has_top_cards_first_and_cuts_no_column(self):
        grid = endgame("|KH QS..2S", "QH..AH", "KS AS", suits=2).view().observe("grid")
        rank, suit, face_down, movable = grid[:13], grid[13:17], grid[17], grid[18]
        assert (rank[:, :11, 0].argmax(0) + 1).tolist() == list(range(2, 13))
        assert (suit[0, :, 0].sum(), suit[1, :, 1].sum(), movable.sum(0)[:3].tolist()) == (11, 12, [11, 12, 1])
        assert (np.argwhere(face_down).tolist(), grid[:17, 11, 0].any()) == ([[11, 0]], False)
        tall = endgame("AS 2S 3S 4S 5S 6S 7S 8S 9S TS JS QS KS " * 8, suits=1).view().observe("grid")
        assert (tall[:13, :, 0].sum(0) == 1).all()
        assert (Game(1, 0).view().observe("grid")[19] == 5).all()


def broken(views):
    return 1 / 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reward": broken}, r"the reward \S+:broken raised ZeroDivisionError: .*test_custom.py, line"),
        ({"reward": potential(broken)}, r"Potential\(broken\) raised ZeroDivisionError.*test_custom.py, line"),
        ({"reward": potential(lambda views: views.hidden)}, r"<lambda>.*shape \(2,\).*shape \(2, 10\)"),
        ({"reward": lambda t: 1.0}, r"<lambda> must return numbers of shape \(2,\).* not 1.0"),
        ({"reward": lambda t: None}, "not None"),
        ({"reward": lambda t: ["a", "b"]}, "must return numbers"),
        ({"reward": lambda t: [0, np.nan]}, "NaN, and gave nan for game 1"),
        ({"reward": lambda t: [np.inf, 0]}, "gave inf for game 0"),
        ({"observation": Observation(broken, TOPS_SPACE)}, r"Observation\(broken\) raised ZeroDivisionError"),
        ({"observation": Observation(lambda v: v.top[0], TOPS_SPACE)}, r"shape \(2, 10\).* shape \(10,\)"),
        ({"observation": Observation(lambda v: v.top / 2, TOPS_SPACE)}, "float64, and its space has the dtype int8"),
        ({"observation": Observation(lambda v: v.score, Box(0, 9, (), np.int8))}, "500, where its space allows 0 to 9"),
        ({"observation": Observation(lambda v: v.hidden, Box(0, 4, (10,)))}, r"5.0 at \[0\], where .* 0.0 to 4.0"),
        ({"observation": Observation(lambda v: -v.hidden, TOPS_SPACE)}, r"-5 at \[0\], where .* 0 to 127"),
        ({"observation": Observation(lambda v: v.top * np.inf, Box(0, np.inf, (10,)))}, "inf at .* must be finite"),
        ({"observation": Observation(lambda v: v.deals_left, Discrete(5))}, "5, where its space allows 0 to 4"),
        ({"observation": Observation(lambda v: v.hidden, MultiDiscrete([6] * 9 + [4]))}, r"4 at \[9\], .* 0 to 3"),
        ({"observation": Observation(lambda v: v.hidden, MultiBinary(10))}, "allows 0 to 1"),
        ({"observation": Observation(lambda v: ["long", "a"], Text(3))}, "'long', which is outside its space"),
        ({"observation": Observation(lambda v: v.top * np.nan, Box(0, 1, (10,)))}, "returned nan at .* no NaN"),
        ({"observation": Observation(lambda v: {"hidden": v.top}, NESTED.space)}, r"keys \['hidden', 'more'\]"),
        ({"observation": Observation(lambda v: {"a": v.score}, Dict(a=TOPS_SPACE))}, "at 'a', must return"),
    ],
)
def test_a_function_that_fails_is_named(options, cause):
    envs = make_vec(2, **options)
    with pytest.raises(ValueError, match=cause) as caught:
        envs.reset(seed=0)
        envs.step([100, 100])
    assert not isinstance(caught.value, UsageError)  # It is a bug in the function, which deserves a traceback.


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (lambda: {"reward": 3}, "reward must be one of .* a function of a Transition"),
        (lambda: {"reward": "math:pi"}, "math:pi must be a function"),
        (lambda: {"reward": "math:tau_"}, "defines no tau_"),
        (lambda: {"reward": "no_such_module:reward"}, "cannot import no_such_module:reward"),
        (lambda: {"reward": "a b:"}, "write it as my_module:name"),
        (lambda: {"reward": potential(3)}, "potential needs a function"),
        (lambda: {"reward": potential(broken, gamma=99)}, "gamma must be a number"),
        (lambda: {"observation": broken}, r"broken must be an Observation\(function, space\)"),
        (lambda: {"observation": Observation(TOPS_SPACE, broken)}, "needs a function of Views, then a space"),
        (lambda: {"observation": Observation(broken, Graph(TOPS_SPACE, None))}, "must be a Gymnasium Box"),
        (lambda: {"observation": "grid", "open_cards": True}, "open_cards cannot go with the observation grid"),
    ],
)
def test_a_bad_reward_or_observation_is_refused_at_once(options, cause):
    with pytest.raises(UsageError, match=cause):
        make(**options())


class Flaky:
    """A reward and an observation that fail on chosen calls, counted over both."""

    def __init__(self, fails):
        self.calls, self.fails = itertools.count(), fails

    def __call__(self, given):
        if self.fails(next(self.calls)):
            raise KeyboardInterrupt
        return given.top if hasattr(given, "top") else by_score(given)

    def options(self):
        return {"reward": self, "observation": Observation(self, TOPS_SPACE)}


@pytest.mark.parametrize("rules", [{"avoid_repeats": True}, {"undo": True}])
@pytest.mark.parametrize("form", [*MODES, "single", "sb3"])
def test_a_failed_step_or_reset_is_taken_back_whole(form, rules):
    def build(fails):
        options = rules | Flaky(fails).options() | {"patience": 5, "deals": [*playable(range(6)), 3]}
        if form == "single":
            return make(**options).unwrapped
        return (
            make_vec_env(3, record=True, **options)
            if form == "sb3"
            else make_vec(3, autoreset_mode=form, record=True, **options)
        )

    def snapshot(env):
        episodes = env.unwrapped._episodes
        replays = [*map(episodes.replay, range(episodes.size)), *episodes.recorder.finished.values()]
        return [replay.to_dict() for replay in replays], plainly(episodes.masks())

    def both(call):
        nonlocal failures
        before = snapshot(steady)
        while True:
            try:
                result = call(flaky)
                break
            except KeyboardInterrupt:
                failures += 1
                assert snapshot(flaky) == before
        expected = call(steady)
        for info in [*result[3], *expected[3]] if form == "sb3" and isinstance(result, tuple) else ():
            info.get("episode", {}).pop("t", None)
        assert plainly(result) == plainly(expected)
        return result

    rng, failures = np.random.default_rng(0), 0
    flaky, steady = build(lambda call: call and rng.random() < 0.15), build(lambda call: False)
    for env in (flaky, steady):
        if form == "sb3":
            env.seed(0)
        env.reset(**{} if form == "sb3" else {"seed": 0})
    for step in range(60):
        masks = steady.unwrapped.action_masks()
        actions = random_actions(masks, rng) if step % 5 else np.zeros(masks.shape[:-1], int)
        result = both(lambda env, actions=actions: env.step(actions))
        if step % 20 == 19 or (form == "single" and any(result[2:4])):
            both(lambda env: env.reset())
    assert failures > 10


class TestNames:
    @pytest.fixture
    def module(self, tmp_path, monkeypatch):
        (tmp_path / "my_ideas.py").write_text(
            "from gymnasium.spaces import Box\n"
            "from spider_gym import Observation, potential\n"
            "reveals = potential(lambda views: -views.hidden.sum(1))\n"
            "tops = Observation(lambda views: views.top, Box(0, 61, (10,)))\n"
        )
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
        yield "my_ideas"
        sys.modules.pop("my_ideas", None)

    def test_a_module_in_the_current_folder_is_found_and_a_pickle_holds_only_its_name(self, module):
        env = make(reward="my_ideas:reveals", observation="my_ideas:tops")
        env.reset(options={"game": endgame("|AS KS..2S", "KH..2H", "AH")})
        for each in (pickle.loads(pickle.dumps(env)), copy.deepcopy(env), env):
            observation, reward, *_ = each.step(each.unwrapped.to_action((0, 3, 12)))
            assert (observation[:4].tolist(), reward) == ([1, 18, 17, 2], 1)

    def test_a_file_named_like_a_standard_module_is_found(self, tmp_path):
        (tmp_path / "test.py").write_text("def reward(t):\n    return t.action + 0.5\n")
        code = f"""
import gymnasium
env = gymnasium.make({ID!r}, reward="test:reward")
env.reset()
print(env.step(100)[1])
"""
        make().reset()  # Compile here, so that the cache serves the child.
        command = [sys.executable, "-P", "-c", code]  # -P keeps the folder off the path, as for an installed script.
        assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout == "100.5\n"

    @pytest.mark.parametrize("name", ["json", "_symtable"], ids=["imported", "built in"])
    def test_a_file_that_another_module_would_hide_is_refused(self, module, name):
        Path(f"{name}.py").write_text("reward = abs\n")
        with pytest.raises(UsageError, match=f"another module named {name} .* Rename yours"):
            make(reward=f"{name}:reward")

    def test_a_bug_in_the_module_keeps_its_own_exception(self, module):
        Path("my_ideas.py").write_text("import no_such_package\n")
        with pytest.raises(ModuleNotFoundError, match="no_such_package"):
            make(reward="my_ideas:reward")

    def test_objects_are_named_by_the_module_that_holds_them(self, module):
        env = make(reward=custom.load("my_ideas:reveals"), observation=custom.load("./my_ideas.py:tops"))
        note = getattr(env.observation_space, SPACE_NOTE)
        assert (note["reward"], note["observation"]) == ("my_ideas:reveals", "my_ideas:tops")
        again = gymnasium.make(type(env.spec).from_json(env.spec.to_json()))
        assert getattr(again.observation_space, SPACE_NOTE) == note

    def test_a_name_tells_a_users_code_from_what_is_built_in(self):
        for options, own in [({"observation": "grid"}, False), ({"observation": NESTED, "reward": lambda t: 0}, True)]:
            note = getattr(make_vec(2, **options).single_observation_space, SPACE_NOTE)
            assert [custom.is_custom(note[key]) for key in ("observation", "reward")] == [own, own]
        assert not hasattr(NESTED.space, SPACE_NOTE)

    def test_a_spec_with_a_nameless_function_says_how_to_name_it(self):
        with pytest.raises(TypeError, match="my_module:name"):
            make(reward=lambda t: t.won).spec.to_json()
