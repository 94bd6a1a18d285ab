"""The pickles of release 0.1 open whole. That release, or an early build of it, wrote every fixture here."""

import hashlib
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import spider_agents
import users_code
from envs import digest_of_steps, make_vec, plainly, random_actions
from spider_agents import migration
from spider_gym import DEAL, Game, Games, IllegalMove, Move, Replay, Scoring, UsageError

FIXTURES = Path(__file__).parent / "fixtures"
RELEASED = FIXTURES / "release-0.1" / "pickles"
EXPECTED = json.loads((RELEASED / "expected.json").read_bytes())
EARLY = pickle.loads((FIXTURES / "objects-v1.pickle").read_bytes())
PICKLES = {
    **{path.stem: path.read_bytes() for path in sorted(RELEASED.glob("*.pickle"))},
    **{f"early {name}": content for name, content in EARLY.items()},
    "users": (FIXTURES / "users-objects-0.1.pickle").read_bytes(),
}
DEALS = [10_000, 10_001]


@pytest.fixture(params=["migrated", "migrated and pickled again"])
def load(request):
    def load(name):
        migrated = migration.loads(PICKLES[name])
        return migrated if request.param == "migrated" else pickle.loads(pickle.dumps(migrated))

    return load


def evaluation(agent, **options):
    return spider_agents.evaluate(spider_agents.make(agent) if isinstance(agent, str) else agent, 1, DEALS, **options)


def replays(result):
    return [game.replay for game in result.games]


@pytest.mark.parametrize("build", ["", "early "])
def test_a_game_and_its_parts(load, build):
    game = Game(2, 10_007, scoring=Scoring(start=400))
    for _ in range(3):
        game.play(game.legal_moves()[0])
    if not build:
        game.undo()
    assert load(f"{build}outcome") == game.play(DEAL)
    assert (load(f"{build}game").replay(), load(f"{build}view")) == (game.replay(), game.view())
    replay = game.replay() if build else Replay.from_dict(EXPECTED["replay"])
    assert load(f"{build}replay") == replay
    assert load(f"{build}beside")._repr_html_() == replay.beside(replay)._repr_html_()
    assert (load(f"{build}move"), load(f"{build}deal")) == (Move(1, 2, 3), DEAL)
    assert repr(load(f"{build}error")) == repr(IllegalMove("no"))


def test_batches(load):
    games = Games.of([migration.load(RELEASED / "game.pickle"), Game(4, 10_008, scoring=load("scoring"))])
    assert [game.to_dict() for game in load("games")] == [EXPECTED["game"], games[1].to_dict()]
    assert (list(load("views")), load("games")[1].scoring) == (list(games.views()), Scoring(start=400))


def test_results(load):
    greedy, heuristic = evaluation("greedy"), evaluation("heuristic")
    for name in ("evaluation", "early evaluation"):
        result = load(name)
        assert (result.agent, result.suits, result.patience, result.max_steps) == ("greedy", 1, 100, 1000)
        assert (result.games, result.win_rate) == (greedy.games, 0.5)
    for name, agents in [("comparison", ("heuristic", "greedy")), ("early comparison", ("greedy", "random"))]:
        old = load(name)
        assert ((old.a, old.b), old.games, old.only_a, old.only_b, old.difference) == (agents, 2, 1, 0, 0.5)
        assert old.interval == pytest.approx(spider_agents.compare(heuristic, greedy).interval)
    runs = [replays(evaluation("random", seed=seed, max_steps=20)) for seed in (0, 1)]
    assert ([replays(run) for run in load("aggregate").evaluations], load("aggregate").win_rates) == (runs, [0, 0])
    assert [[str(move) for move in load("advice").moves], load("advice").chance] == EXPECTED["advice"]
    assert (load("early advice").moves, load("early advice").chance) == ([DEAL], 0.5)


@pytest.mark.parametrize("name", ["random", "greedy", "heuristic", "early random", "early greedy"])
def test_a_baseline_plays_as_a_new_one(load, name):
    old, new = (evaluation(agent, max_steps=30) for agent in (load(name), name.split()[-1]))
    assert replays(old) == replays(new)


@pytest.mark.parametrize("name", EXPECTED["next_60_steps"])
def test_an_environment_plays_on_as_it_did_in_the_release(load, name):
    env = load(name)
    if name in EXPECTED["replays"]:
        assert (env.unwrapped.replay(0) if name == "envs" else env.unwrapped.replay()).to_dict() == (
            EXPECTED["replays"][name]
        )
    assert digest_of_steps(env, 60) == EXPECTED["next_60_steps"][name]


def test_an_environment_that_was_never_reset_still_has_no_seed(load):
    (first, info), (second, _) = load("env_unstarted").reset(), load("env_unstarted").reset()
    assert (info["suits"], np.array_equal(first, second)) == (4, False)


@pytest.mark.parametrize(("name", "digest"), [("early env", "6656804f907c"), ("early envs", "525ea70186a8")])
def test_an_early_environment_plays_on_as_it_did(load, name, digest):
    env, rng, results = load(name), np.random.default_rng(0), []
    for _ in range(400):
        results.append(plainly(env.step(random_actions(env.unwrapped.action_masks(), rng))))
        if results[-1][2] is True or results[-1][3] is True:
            replay = env.unwrapped.replay().to_dict()
            results.append({key: replay[key] for key in ("ending", "deal", "start", "moves")})
            env.reset()
    assert hashlib.sha256(repr(results).encode()).hexdigest()[:12] == digest


class TestAUsersOwnObject:
    def test_it_keeps_what_it_holds_and_what_it_shares(self, load):
        mine = load("users")
        assert (mine.same_game is mine.game, mine.env_class) == (True, users_code.CountingEnv)
        assert (mine.game.moves, mine.values[mine.game.view()]) == ([DEAL], 0.5)
        assert (mine.replay.tag, mine.replay.annotations[1]["advice"]) == ("mine", DEAL)
        assert list(mine.transition.after) == [mine.game.view()]

    def test_a_subclass_of_the_environment_plays_on_with_its_reward(self, load):
        mine = load("users")
        mine.scale = 3
        assert (type(mine.env), mine.env.resets, mine.env.step(100)[1]) == (users_code.CountingEnv, 1, -3)
        assert (mine.env.replay().moves, mine.env.replay().illegal) == ([DEAL, DEAL], [(1, 0)])

    def test_finished_rows_begin_anew_with_the_suit_count_that_was_set(self, load):
        envs = load("users").envs
        observations, *_, infos = envs.step([0, 0])
        assert (infos["suits"].tolist(), observations.tolist()) == ([4, 4], envs.views().top.tolist())
        assert envs.step([100, 100])[0] is observations

    def test_seeds_that_were_waiting_for_a_reset_still_hold(self, load):
        assert plainly(load("users").seeded.reset()) == plainly(make_vec(2).reset(seed=[3, 4])[0])

    def test_agents_made_from_functions_play(self, load):
        mine, policy = load("users"), spider_agents.from_policy(users_code.first_legal, avoid_repeats=True)
        policy.name = "first"
        assert replays(evaluation(mine.policy, max_steps=9)) == replays(evaluation(policy, max_steps=9))
        assert (mine.text.name, evaluation(mine.text).games[0].replay.moves) == ("dealer", [DEAL] * 5)


@pytest.mark.parametrize("name", PICKLES)
def test_a_plain_load_fails_or_gives_what_the_migration_gives(name):
    try:
        loaded = pickle.loads(PICKLES[name])
    except (ImportError, AttributeError, UsageError):
        return
    assert repr(loaded) == repr(migration.loads(PICKLES[name]))


def test_a_plain_load_names_the_migration_where_it_reaches_our_code():
    with pytest.raises(UsageError, match=r"spider_agents\.migration\.load"):
        pickle.loads(PICKLES["early game"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"cspider_agents.planner.agent\nPlanner\n.", r'trained agent .* make\("planner", path='),
        (b"cspider_agents.policy.trained\nTrainedPolicy\n.", r'trained agent .*make\("ppo", path='),
        (PICKLES["game"][:500], "cut short or is not a pickle"),
        (b'{"format": "spider-gym-replay"}', "cut short or is not a pickle"),
        (b"cspider_agents.parallel.pool\nPool\n.", "holds spider_agents.parallel.pool.Pool, which was internal"),
    ],
    ids=["planner", "ppo", "cut short", "JSON", "internal"],
)
def test_what_cannot_be_migrated_is_refused_with_a_way_out(content, cause):
    with pytest.raises(UsageError, match=cause):
        migration.loads(content)


def test_nothing_imports_the_migration_and_it_loads_no_torch():
    code = """
import sys, spider_agents, spider_app.cli
assert "spider_agents.migration" not in sys.modules and "train_ppo" in spider_agents.training.__all__
import spider_agents.migration
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
