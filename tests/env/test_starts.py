"""Episodes that begin at given positions, and curricula."""

import json
import pickle
import runpy
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from stable_baselines3.common.vec_env import VecNormalize

from envs import make, make_vec, plainly, random_actions
from positions import endgame, midgame, playable
from spider_gym import Game, Games, Replay, UsageError, Views
from spider_gym.sb3 import make_vec_env


def records(envs):
    return [envs.unwrapped.game(row).to_dict() for row in range(envs.num_envs)]


def test_deals_cycles_through_games_records_and_numbers():
    tall = endgame("AS 2S 3S 4S 5S 6S 7S 8S 9S TS JS QS KS " * 8, suits=1)
    games = [midgame(4, 3), tall, midgame(1, 1), *playable(range(20))]
    listed = [*games, games[0].to_dict(), json.dumps(games[2].to_dict()), 7]
    env, expected = make(suits=2, deals=listed), [*games, games[0], games[2], Game(2, 7), games[0]]
    for game in expected:
        observation, info = env.reset()
        assert env.unwrapped.game.to_dict() == game.to_dict()
        assert plainly([observation, info["action_mask"]]) == plainly(
            [game.view().observe(), game.view().action_mask()]
        )


def test_reset_takes_a_record_or_its_json():
    game, env = midgame(2, 2), make()
    for form in (game.to_dict(), json.dumps(game.to_dict())):
        env.reset(options={"game": form})
        assert env.unwrapped.game.to_dict() == game.to_dict()


def test_the_list_is_copied():
    game = Game(1, 7)
    env = make(deals=[game])
    game.play(game.legal_moves()[0])
    env.reset()
    assert env.unwrapped.game.to_dict() == Game(1, 7).to_dict()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_autoresets_draw_from_the_starts_and_their_replays_load(mode):
    games, rng = playable(range(12)), np.random.default_rng(0)
    envs = make_vec(8, autoreset_mode=mode, record=True, max_episode_steps=5, threads=2, avoid_repeats=True)
    envs.reset(seed=0)
    before = records(envs)
    envs.unwrapped.set_starts(Games.of(games))
    assert records(envs) == before
    for _ in range(20):
        envs.step(random_actions(envs.unwrapped.action_masks(), rng))
    for row in range(8):
        replay = envs.unwrapped.replay(row)
        assert replay.at(0).to_dict() in [game.to_dict() for game in games]
        assert Replay.from_dict(replay.to_dict()) == replay


def test_starts_are_drawn_in_proportion_to_their_weights():
    envs = make_vec(4000)
    envs.unwrapped.set_starts([1, 2, 3, 4, 5], weights=[0, 3e307, 0, 1.5e308, 0])
    envs.reset(seed=0)
    counts = Counter(envs.unwrapped.game(row).deal for row in range(4000))
    assert (set(counts), counts[2] / 4000) == ({2, 4}, pytest.approx(1 / 6, abs=0.025))


@pytest.mark.parametrize("form", [lambda view: [view], lambda view: Views.of([view]), lambda view: [view.to_dict()]])
def test_a_view_has_its_unseen_cards_shuffled_anew_each_time(form):
    view, envs = midgame(4, 3).view(), make_vec(20)
    envs.unwrapped.set_starts(form(view))
    envs.reset(seed=0)
    first = records(envs)
    envs.reset()
    both = first + records(envs)
    assert len({json.dumps(record) for record in both}) == 40
    assert {Game.from_dict(record).view() for record in both} == {view}
    assert envs.unwrapped.game(0).deal is None
    envs.reset(seed=0)
    assert records(envs) == first


def test_a_seed_gives_a_row_the_single_environments_starts_and_a_copy_keeps_them():
    env, envs, starts = make(), make_vec(3), [midgame(2, 2).view(), midgame(1, 1), 7, 8]
    for each in (env, envs):
        each.unwrapped.set_starts(starts)
    env = pickle.loads(pickle.dumps(env))
    for count in range(12):
        env.reset(seed=None if count else 6)
        envs.reset(seed=None if count else [5, 6, 7])
        assert env.unwrapped.game.to_dict() == records(envs)[1]


def test_none_goes_back_to_fresh_deals():
    env, plain = make(deals=[7]), make()
    env.unwrapped.set_starts([midgame(1, 1)])
    env.reset(seed=0)
    env.unwrapped.set_starts(None)
    assert plainly(env.reset(seed=1)) == plainly(plain.reset(seed=1))


def test_set_suits_holds_for_later_deals_and_a_position_keeps_its_own():
    envs = make_vec(300, suits=4)
    envs.unwrapped.set_suits([1, 2, 2])
    suits = envs.reset(seed=0)[1]["suits"]
    assert (set(suits.tolist()), (suits == 2).mean()) == ({1, 2}, pytest.approx(2 / 3, abs=0.1))
    envs.unwrapped.set_suits(1)
    envs.unwrapped.set_starts([7, Game(4, 7)])
    assert set(envs.reset()[1]["suits"].tolist()) == {1, 4}


def test_sb3_takes_a_curriculum_through_its_wrappers():
    venv = make_vec_env(2, max_episode_steps=1)
    wrapped = VecNormalize(venv)
    wrapped.reset()
    wrapped.env_method("set_starts", [endgame("KS..2S", "AS")])
    wrapped.step(np.full(2, 100))
    assert [(info["completed"], info["suits"]) for info in venv.reset_infos] == [(7, 4)] * 2
    wrapped.set_starts(None)
    wrapped.set_suits(2)
    assert [info["is_success"] for info in wrapped.step(np.full(2, 10))[3]] == [True, True]
    assert [(info["completed"], info["suits"]) for info in venv.reset_infos] == [(0, 2)] * 2
    with pytest.raises(UsageError, match="all the games"):
        venv.env_method("set_suits", 1, indices=[0])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda env: env.set_starts([]), "starts must be a list of 1 to"),
        (lambda env: env.set_starts(Game(1, 0)), "starts must be a list"),
        (lambda env: env.set_starts([1, endgame()]), r"starts\[1\]: cannot start from a finished game"),
        (lambda env: env.set_starts([1.5]), r"starts\[0\]: a deal number"),
        (lambda env: env.set_starts([{"columns": 3}]), r"starts\[0\]: a position's"),
        (lambda env: env.set_starts([1, 2], [1]), "weights must be 2 numbers"),
        (lambda env: env.set_starts([1, 2], [0, 0]), "one above 0"),
        (lambda env: env.set_starts([1, 2], [1, -1]), "at least 0"),
        (lambda env: env.set_starts([1, 2], [1, np.nan]), "finite"),
        (lambda env: env.set_starts(None, [1]), "weights need starts"),
        (lambda env: env.set_suits([1, 3]), "suits must be 1, 2 or 4"),
    ],
)
def test_a_refused_curriculum_changes_nothing(call, cause):
    env = make(suits=2, deals=[7])
    with pytest.raises(UsageError, match=cause):
        call(env.unwrapped)
    env.reset()
    assert env.unwrapped.game.to_dict() == Game(2, 7).to_dict()


@pytest.mark.slow
def test_the_reverse_curriculum_starts_near_wins_and_moves_back_to_fresh_deals():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "reverse_curriculum.py"))
    views, moves_left = example["won_positions"](example["TRAINING_DEALS"][:2])
    assert {view.completed for view, left in zip(views, moves_left, strict=True) if left == 1} <= {6, 7}
    curriculum, env, completed = example["MoveBack"](views, moves_left), make_vec_env(20, seed=0), []
    curriculum.init_callback(SimpleNamespace(get_env=lambda: env))
    curriculum.place_starts(env)
    for won in [False, *[True] * 15]:
        env.reset()
        completed.append(np.mean([info["completed"] for info in env.reset_infos]))
        curriculum.wins = [won] * example["EPISODES_A_STAGE"]
        curriculum.on_rollout_end()
    assert (min(completed[:2]) > 5, completed[-1], curriculum.horizon) == (True, 0, None)
