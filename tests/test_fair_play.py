"""Reshuffling the hidden cards changes nothing that an agent gets, until a card is revealed."""

import functools
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import assume, given
from hypothesis import strategies as st

import spider_agents
from envs import legal, make, plainly
from positions import reshuffled
from spider_gym import Games, Observation, potential
from spider_gym.observations import OBSERVATIONS
from spider_gym.rewards import REWARDS
from strategies import live_games, seeded, seeds

ARRAYS = ("cards", "height", "hidden", "top", "movable", "unseen", "deals_left", "suits", "completed", "score", "won")


@st.composite
def twins(draw):
    """Two games that look the same and differ in their hidden cards."""
    game = draw(live_games)
    other = reshuffled(game, draw(seeds))
    assume(other.to_dict() != game.to_dict())
    return game, other


def all_of_a_view(game):
    view, views = game.view(), Games.of([game]).views()
    arrays = *map(view.observe, OBSERVATIONS), view.action_mask("full"), *(getattr(views, name) for name in ARRAYS)
    samples = view.sample(np.random.default_rng(0)), *view.sample_batch(2, np.random.default_rng(0))
    return (
        (view, hash(view), view.key(), str(view), repr(view), str(game), view.to_dict(), view.legal_moves()),
        (pickle.dumps(view), pickle.dumps(views), [np.asarray(array).tobytes() for array in arrays]),
        [sample.to_dict() for sample in samples],
    )


@seeded(40)
@given(twins())
def test_a_view_its_text_and_its_pickle(pair):
    assert all_of_a_view(pair[0]) == all_of_a_view(pair[1])


def sum_of_all(views):
    return sum(getattr(views, name).reshape(len(views), -1).sum(1) for name in ARRAYS)


# A reward or an observation that is added later is tested too. Each new pair of them would compile, hence these pairs.
ENVIRONMENTS = [
    *({"reward": name, "observation": "features" if name == "shaped" else "cards"} for name in REWARDS),
    *({"observation": name} for name in OBSERVATIONS if name not in ("cards", "features")),
    {"reward": potential(sum_of_all, gamma=0.5), "observation": Observation(sum_of_all, Box(-1e9, 1e9, ()))},
    {"render_mode": "ansi", "avoid_repeats": True},
    {"render_mode": "rgb_array", "actions": "full"},
]


@pytest.mark.parametrize("options", ENVIRONMENTS)
@seeded(8)
@given(pair=twins())
def test_observations_masks_rewards_infos_and_frames(options, pair):
    env, twin = (make(disable_env_checker=True, **options) for _ in pair)
    assert plainly(env.reset(options={"game": pair[0]})) == plainly(twin.reset(options={"game": pair[1]}))
    for _ in range(3):
        assert np.array_equal(env.render(), twin.render())
        view = env.unwrapped.game.view()
        quiet = [action for action in legal(env.unwrapped.action_masks()) if view.after(view.to_move(action))]
        result = env.step(action := (quiet or [0])[0])  # Action 0 is always masked.
        assert plainly(result) == plainly(twin.step(action))
        if result[2]:
            break


@seeded(8)
@given(pair=twins())
def test_the_text_environments_prompts_and_refusals(pair):
    env, twin = (gymnasium.make("SpiderSolitaire-Text-v0", disable_env_checker=True) for _ in pair)
    assert env.reset(options={"game": pair[0]}) == twin.reset(options={"game": pair[1]})
    view = pair[0].view()
    wrong = [f"{src}->{(src + 1) % 10} x{view.movable[src] + 1}" for src in range(10)]  # These reach under the run.
    for reply in ["pass", *wrong, *[str(move) for move in view.legal_moves() if view.after(move)][:1]]:
        assert env.step(reply) == twin.step(reply)


@functools.cache
def agent(name):
    return spider_agents.make(name, **{"budget": 200} if name == "planner" else {})


def moves_until_a_reveal(name, game):
    game, moves = game.copy(), []
    agent(name).reset(0)
    while len(moves) < 8 and game.legal_moves() and (move := agent(name).act(game.view())) is not None:
        moves.append(move)
        if game.play(move).revealed:
            break
    return moves


@pytest.mark.parametrize("name", ["random", "greedy", "heuristic", "ppo", "planner"])
@seeded(10)
@given(pair=twins())
def test_the_bundled_agents_moves(name, pair):
    assert moves_until_a_reveal(name, pair[0]) == moves_until_a_reveal(name, pair[1])
