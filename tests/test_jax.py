"""The JAX game is held to the kernel: the same masks, observations, rewards and endings at every step."""

import functools
from collections import Counter

import gymnasium
import jax
import numpy as np
import pytest

from positions import endgame, midgame, playable, reshuffled
from spider_agents import evaluate, make
from spider_gym import DEAL, Game, Move, Scoring
from spider_gym.jax import Spider

pytestmark = pytest.mark.slow
ROWS = 64  # One size of batch, so that each environment compiles once.
OPTIONS = {
    "score": {"scoring": Scoring(start=7, move=-2, deal=-5, run=50), "patience": 12, "max_episode_steps": 90},
    "shaped": {"reward": "shaped", "avoid_repeats": True, "patience": 40},
    "win": {"reward": "win", "patience": None, "max_episode_steps": None},
}


@functools.cache
def compiled(name):
    env = Spider(**OPTIONS[name])
    return env, jax.jit(jax.vmap(env.step))


def position(game):
    return game.to_dict() | {"foundations": sorted(game.view().foundations)}


def play_both(name, games, choose, steps):
    """Step JAX and the kernel side by side, and return the last state."""
    env, step = compiled(name)
    games = [games[row % len(games)] for row in range(ROWS)]
    kernel = gymnasium.make_vec("SpiderSolitaire-v0", ROWS, autoreset_mode="Disabled", **OPTIONS[name])
    observations, info = kernel.reset(options={"game": games})
    state = jax.tree.map(lambda *rows: np.stack(rows), *map(env.from_game, games))
    rewards = terminated = truncated = np.zeros(ROWS)
    for t in range(steps + 1):
        np.testing.assert_array_equal(state.observation, observations)
        np.testing.assert_array_equal(state.legal_action_mask, info["action_mask"])
        np.testing.assert_allclose(state.reward, rewards, atol=1e-6)
        found = [state.terminated, state.truncated, state.won, state.score]
        np.testing.assert_array_equal(found, [terminated, truncated, info["is_success"], info["score"]])
        if t < steps:
            actions = choose(t, info["action_mask"])
            observations, rewards, terminated, truncated, info = kernel.step(actions)
            state = step(state, actions)
    state = jax.device_get(state)
    for row in range(ROWS):
        ours = env.to_game(jax.tree.map(lambda part, row=row: part[row], state))
        assert position(ours) == position(kernel.unwrapped.game(row))
    return state


def follow(games, lines):
    """The compact actions of some lines of moves, up to the first move of each that has none."""
    actions = np.full((max(map(len, lines)), len(games)), 100)
    for row, (game, line) in enumerate(zip(games, lines, strict=True)):
        game = game.copy()
        for t, move in enumerate(line):
            if (action := game.view().to_action(move, "full")) > 210:
                break
            actions[t, row] = action
            game.play(move)
    return play_both("win", games, lambda t, _: np.resize(actions[t], ROWS), len(actions))


@pytest.mark.parametrize("name", OPTIONS)
def test_random_games_with_some_masked_actions(name):
    rng = np.random.default_rng(0)
    games = [game for game in playable(range(70)) if len(game.legal_moves()) > 12 or game.deals_left][:46]
    games += [Game(suits, 10_000 + deal) for suits in (1, 2, 4) for deal in range(6)]

    def choose(_, masks):
        return np.where(
            rng.random(ROWS) < 0.05, rng.integers(211, size=ROWS), (masks * rng.random(masks.shape)).argmax(1)
        )

    state = play_both(name, games, choose, 200)
    assert state.won.any() and (name == "win" or state.truncated.any())


def test_the_planners_games():
    results = [
        game
        for suits in (1, 2, 4)
        for game in evaluate(make("planner", budget=100), suits, range(10_000, 10_006)).games
    ]
    state = follow([result.replay.at(0) for result in results], [result.replay.moves for result in results])
    assert state.won[: len(results)].tolist() == [result.won for result in results]


def test_recorded_games(recorded):
    records = recorded("coolo_solutions.jsonl")[::3]
    lines = [[move if move == DEAL else Move(*move) for move in record["moves"]] for record in records]
    assert follow([Game.from_dict(record) for record in records], lines).won.sum() > ROWS // 2


def test_tall_columns_and_several_lifts_at_once():
    suits = "SSHHDDCC"
    tallest = endgame(" ".join(f"K{suit}..A{suit}" for suit in suits[:7]) + " KC..2C", "AC")
    uncovered = endgame("|AD KS..AS AH", "KH..2H", "KD..2D")
    state = follow([tallest, uncovered], [[Move(1, 0, 1)], [Move(0, 1, 1)]])
    assert state.table.foundations[:2].sum(1).tolist() == [8, 7]


def test_init_deals_whole_packs_evenly():
    env = Spider(suits=[1, 4])
    states = jax.device_get(jax.jit(jax.vmap(env.init))(jax.random.split(jax.random.key(0), 2600)))
    games = [env.to_game(jax.tree.map(lambda part, row=row: part[row], states)) for row in range(20)]
    assert {(game.suits, game.deals_left, game.view().hidden) for game in games} == {
        (suits, 5, Game().view().hidden) for suits in (1, 4)
    }
    assert all(np.array_equal(game.view().observe(), states.observation[row]) for row, game in enumerate(games))
    assert all(140 < count < 260 for count in np.bincount(states.table.stock[:, 0] % 16)[1:])


def test_resample_keeps_what_shows_and_forgets_the_true_order():
    env, game = Spider(), midgame(4, 10_001)
    resample, keys = jax.jit(jax.vmap(env.resample, (None, 0))), jax.random.split(jax.random.key(0), 600)
    ours, theirs = (jax.device_get(resample(env.from_game(each), keys)) for each in (game, reshuffled(game, 1)))
    assert jax.tree.all(jax.tree.map(np.array_equal, ours, theirs))
    samples = [env.to_game(jax.tree.map(lambda part, row=row: part[row], ours)) for row in range(600)]
    assert all(sample.view() == game.view() for sample in samples)
    assert Counter(sample.to_dict()["stock"][-1] for sample in samples).keys() == game.view().unseen.keys()


def test_auto_reset_reports_an_ending_once_and_plays_on():
    env = Spider(suits=2, reward="win")
    step, key = jax.jit(env.auto_reset(env.step)), jax.random.key(0)
    ended = step(env.from_game(endgame("KS..2S", "AS")), 10, key)
    assert (ended.reward, ended.terminated, ended.won, ended.steps, ended.table.deals_left) == (1, True, True, 0, 5)
    after = step(ended, 100, key)
    assert (after.reward, after.terminated, after.won, after.table.deals_left) == (0, False, False, 4)
    for outside in (-111, 211):
        assert (step(after, outside, key).reward, step(after, outside, key).table.deals_left) == (-1, 4)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: Spider(suits=3), "suits must be"),
        (lambda: Spider(reward="mine"), "'shaped'"),
        (lambda: Spider(avoid_repeats=True, patience=None, max_episode_steps=None), "set patience"),
        (lambda: Spider().from_game(Game().view()), "needs a Game"),
        (lambda: Spider().step(Spider().from_game(Game()), np.zeros(2, int)), "vmap"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(ValueError, match=words):
        mistake()
