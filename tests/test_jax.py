"""The JAX game is held to the kernel: the same masks, observations, rewards and endings at every step."""

import functools
import os
import subprocess
import sys
from collections import Counter

import gymnasium
import jax
import numpy as np
import pytest

from positions import endgame, midgame, playable, reshuffled
from spider_agents import evaluate, make
from spider_gym import DEAL, Game, Move, Scoring
from spider_gym.jax import Spider, repeats

pytestmark = pytest.mark.slow
ROWS = 64  # One size of batch, so that each environment compiles once.
OPTIONS = {
    "score": {"scoring": Scoring(start=7, move=-2, deal=-5, run=50), "patience": 12, "max_episode_steps": 90},
    "shaped": {"reward": "shaped", "avoid_repeats": True, "patience": 40, "observation": "pieces"},
    "win": {"reward": "win", "patience": None, "max_episode_steps": -1},
}


@functools.cache
def compiled(name):
    env = Spider(**OPTIONS[name])
    return env, jax.jit(jax.vmap(env.step))


def row_of(states, row):
    return jax.tree.map(lambda part: part[row], states)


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
        ours = env.to_game(row_of(state, row))
        assert position(ours) == position(kernel.unwrapped.game(row))
    return state


def follow(games, lines, name="win"):
    """The compact actions of some lines of moves, up to the first move of each that has none."""
    actions = np.full((max(map(len, lines)), len(games)), 100)
    for row, (game, line) in enumerate(zip(games, lines, strict=True)):
        game = game.copy()
        for t, move in enumerate(line):
            if (action := game.view().to_action(move, "full")) > 210:
                break
            actions[t, row] = action
            game.play(move)
    return play_both(name, games, lambda t, _: np.resize(actions[t], ROWS), len(actions))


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
    follow([result.replay.at(0) for result in results], [result.replay.moves for result in results], "shaped")


def test_recorded_games(recorded):
    records = recorded("coolo_solutions.jsonl")[::3]
    lines = [[move if move == DEAL else Move(*move) for move in record["moves"]] for record in records]
    assert follow([Game.from_dict(record) for record in records], lines).won.sum() > ROWS // 2


@pytest.mark.parametrize("name", ["win", "shaped"])
def test_tall_columns_and_several_lifts_at_once(name):
    suits = "SSHHDDCC"
    tallest = endgame(" ".join(f"K{suit}..A{suit}" for suit in suits[:7]) + " KC..2C", "AC")
    uncovered = endgame("|AD KS..AS AH", "KH..2H", "KD..2D")
    ranks = "A23456789TJQK"
    most_pieces = endgame(" ".join(rank + suit for suit in suits for rank in ranks))
    apart = endgame("KS..AS 5D KH..AH KC..AC KD..6D", "4D..AD")
    stock = "AS AH " + " ".join(f"{rank}C" for rank in ranks[:8])
    dealt = endgame("KC..AC KS..2S", "KC..9C KH..2H", *(f"{rank}D" for rank in ranks[:7]), "KD..8D", stock=stock)
    games, lines = [tallest, uncovered, most_pieces, apart, dealt], [[Move(1, 0, 1)], [Move(0, 1, 1)], [Move(0, 1, 1)]]
    state = follow(games, [*lines, [Move(0, 2, 8)], [DEAL]], name)
    assert state.table.foundations[:5].sum(1).tolist() == [8, 7, 0, 6, 6]


@pytest.mark.parametrize("positions", [2, 101, 204])
def test_a_full_filter_seldom_takes_a_new_position_for_an_old_one(positions):
    """A new position is taken for an old one if each of three random words has all its bits."""
    seen, rng = np.array(repeats.empty_filter(positions)), np.random.default_rng(0)
    np.bitwise_or.at(seen, *repeats._places(rng.integers(2**32, size=(2, positions), dtype=np.uint32), len(seen)))
    _, bits = repeats._places(rng.integers(2**32, size=(2, 100_000), dtype=np.uint32), len(seen))
    share_of_words = sum(bits & ~word == 0 for word in seen[seen > 0]) / len(seen)
    assert 0 < (share_of_words**3).mean() < 1e-8


def chi_square(counts, expected):
    """Per cell, so near 1 for random counts."""
    return ((counts - expected) ** 2 / expected).mean()


def test_init_deals_whole_packs_evenly():
    env = Spider(suits=[1, 4], observation="pieces")
    states = jax.device_get(jax.jit(jax.vmap(env.init))(jax.random.split(jax.random.key(0), 20_000)))
    games = [env.to_game(row_of(states, row)) for row in range(20)]
    assert {(game.suits, game.deals_left, game.view().hidden) for game in games} == {
        (suits, 5, Game().view().hidden) for suits in (1, 4)
    }
    for row, game in enumerate(games):
        np.testing.assert_array_equal(states.observation[row], game.view().observe("pieces"))
        np.testing.assert_array_equal(states.legal_action_mask[row], game.view().action_mask())
    packs = states.table.unseen[states.table.copies[:, 3] > 0].astype(int)
    faces = 13 * (packs // 16) + packs % 16 - 1
    assert 9_700 < len(faces) < 10_300 and len(np.unique(faces, axis=0)) == len(faces)
    assert (np.sort(faces) == np.arange(104) // 2).all()
    assert 0.9 < chi_square(np.bincount((faces + 52 * np.arange(104)).ravel()), len(faces) / 52) < 1.1
    for gap in (1, 2, 10, 64):
        pairs = np.bincount((52 * faces[:, gap:] + faces[:, :-gap]).ravel()).reshape(52, 52)
        assert 0.85 < chi_square(pairs, pairs.sum() * (4 - 2 * np.eye(52)) / (104 * 103)) < 1.1


def test_a_random_deals_hidden_cards_lie_where_to_game_says():
    env, step = compiled("win")
    states = [env.init(key) for key in jax.random.split(jax.random.key(0), ROWS)]
    state, games = jax.tree.map(lambda *rows: np.stack(rows), *states), [env.to_game(state) for state in states]
    rng = np.random.default_rng(0)
    for _ in range(12):
        actions = (np.asarray(state.legal_action_mask) * rng.random((ROWS, 211))).argmax(1)
        for game, action in zip(games, actions, strict=True):
            if game.legal_moves():
                game.play(game.view().to_move(action))
        state = step(state, actions)
    np.testing.assert_array_equal(state.observation, [game.view().observe() for game in games])


def test_resample_keeps_what_shows_and_forgets_the_true_order():
    (env, _), game = compiled("win"), midgame(4, 10_001)
    resample, keys = jax.jit(jax.vmap(env.resample, (None, 0))), jax.random.split(jax.random.key(0), 600)
    ours, theirs = (jax.device_get(resample(env.from_game(each), keys)) for each in (game, reshuffled(game, 1)))
    assert jax.tree.all(jax.tree.map(np.array_equal, ours, theirs))
    samples = [env.to_game(row_of(ours, row)) for row in range(600)]
    assert all(sample.view() == game.view() for sample in samples)
    assert Counter(sample.to_dict()["stock"][-1] for sample in samples).keys() == game.view().unseen.keys()


def test_auto_reset_reports_an_ending_once_and_plays_on():
    env, game = Spider(suits=2, reward="win", avoid_repeats=True), endgame("KS..2S", "AS")
    step, key = jax.jit(env.auto_reset(env.step)), jax.random.key(0)
    ended = step(env.from_game(game), 10, key)
    assert (ended.reward, ended.terminated, ended.won, ended.steps, ended.table.deals_left) == (1, True, True, 0, 5)
    game.play(Move(1, 0, 1))
    assert (ended.score, ended.final_score, ended.final_steps) == (500, game.score, 1)
    np.testing.assert_array_equal(ended.final_observation, game.view().observe())
    np.testing.assert_array_equal(ended.observation, env.to_game(ended).view().observe())
    after = step(ended, 100, key)
    assert (after.reward, after.terminated, after.won, after.table.deals_left) == (0, False, False, 4)
    assert (after.final_score, after.final_steps) == (499, 1)
    np.testing.assert_array_equal(after.final_observation, after.observation)
    for outside in (-111, 211):
        assert (step(after, outside, key).reward, step(after, outside, key).table.deals_left) == (-1, 4)
    stuck = step(env.from_game(game), 100, key)  # A game that was over before its first step is reset too.
    assert stuck.terminated and step(stuck, 100, key).table.deals_left == 4
    masked = step(ended, -1, key)
    assert np.count_nonzero(masked.seen) <= 3  # It remembers one position, and none of the game before.


def rollout(env):
    """From a key to the state after four steps, which cross a reset if the step limit is 3."""

    def run(key):
        def advance(state, key):
            return env.auto_reset(env.step)(state, state.legal_action_mask.argmax(), key), None

        return jax.lax.scan(advance, env.init(key), jax.random.split(key, 4))[0]

    return run


@pytest.mark.parametrize("name", ["score", "shaped"])
def test_x64_changes_no_dtype(name):
    def shapes():
        env, key = Spider(**OPTIONS[name]), jax.random.key(0)
        return jax.eval_shape(lambda: [env.init(key), env.resample(rollout(env)(key), key)])

    plain = shapes()
    with jax.enable_x64():
        assert shapes() == plain


def test_a_step_has_no_sort_and_no_loop_of_unknown_length():
    program = str(jax.make_jaxpr(rollout(Spider(**OPTIONS["shaped"])))(jax.random.key(0)))
    assert " scan[" in program and " sort[" not in program and " while[" not in program


def test_a_fresh_state_can_be_donated_and_has_no_empty_array():
    env, _ = compiled("win")
    spend = jax.jit(lambda state: jax.tree.map(lambda part: ~part.astype(bool) * part, state), donate_argnums=0)
    for state in (env.init(jax.random.key(0)), env.from_game(Game())):
        assert all(part.size for part in jax.tree.leaves(state))  # Orbax refuses to save one.
        spend(state)
        assert state.observation.is_deleted()


def test_games_shard_over_two_devices():
    """JAX fixes its devices as it starts, so this needs a process of its own."""
    variables = {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    done = subprocess.run([sys.executable, __file__], env=os.environ | variables, capture_output=True, text=True)
    assert done.stdout.strip() == str([(2, 130)] * 4), done.stderr


def play_on_two_devices():
    """Under `shard_map` each device plays as it would alone. The slow options to compile are only traced."""
    mesh, games = jax.make_mesh((2,), ("games",)), jax.P("games")
    keys = jax.device_put(jax.random.split(jax.random.key(0), 4), jax.NamedSharding(mesh, games))
    env = Spider([1, 2], **OPTIONS["shaped"])
    run = jax.vmap(lambda key: env.resample(rollout(env)(key), key))
    jax.eval_shape(jax.shard_map(run, mesh=mesh, out_specs=games), keys)
    with jax.set_mesh(mesh):
        jax.eval_shape(run, keys)
    run = jax.vmap(rollout(Spider(max_episode_steps=3)))
    explicit, manual = (jax.jit(each)(keys) for each in (run, jax.shard_map(run, mesh=mesh, out_specs=games)))
    jax.tree.map(np.testing.assert_array_equal, explicit, manual)
    print([shard.data.shape for state in (explicit, manual) for shard in state.observation.addressable_shards])


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: Spider(suits=3), "suits must be"),
        (lambda: Spider(reward="mine"), "'shaped'"),
        (lambda: Spider(observation="grid"), "'pieces'"),
        (lambda: Spider(max_episode_steps=-2), "max_episode_steps"),
        (lambda: Spider(avoid_repeats=True, patience=None, max_episode_steps=None), "set patience"),
        (lambda: Spider().from_game(Game().view()), "needs a Game"),
        (lambda: Spider().step(compiled("win")[0].from_game(Game()), np.zeros(2, int)), "vmap"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(ValueError, match=words):
        mistake()


if __name__ == "__main__":
    play_on_two_devices()
