"""Pickles hold versioned records under public names. `objects-0.2.pickle` holds the `examples` as 0.2 pickled them."""

import copy
import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from gymnasium.error import ResetNeeded

import users_code
from envs import FEATURES, digest_of_steps, make, make_vec
from positions import endgame, midgame, playable
from spider_agents import migration
from spider_gym import DEAL, UNDO, Game, Games, IllegalMove, Replay, Scoring, UsageError, View, Views, potential
from spider_gym.game import state_of
from spider_gym.sb3 import make_vec_env
from spider_gym.wrappers import DictObservation

FIXTURE = Path(__file__).parent / "fixtures" / "objects-0.2.pickle"
PUBLIC_MODULES = {"spider_gym", "spider_gym.env", "spider_gym.sb3", "spider_gym.wrappers"}


def played_game():
    game = Game(2, 10_007, scoring=Scoring(start=400, deal=-3))
    for move in (game.legal_moves()[0], DEAL, UNDO, DEAL):
        outcome = game.play(move)
    return game, outcome


def annotated_replay():
    replay = Replay(played_game()[0], agent="mine", ending="gave up")
    replay.annotate(1, value=0.5, text="a note", moves=[(DEAL, 0.75)], advice=DEAL)
    replay.assists, replay.illegal = ["undo"], [(1, 55)]
    return replay


def batch():
    return Games.of([midgame(4, 10_001), endgame("AS 2S 3S 4S 5S 6S 7S 8S 9S TS JS QS KS " * 8, suits=1), endgame()])


def under_way(env, starts=None):
    if starts:
        env.unwrapped.set_starts([10_001, played_game()[0], midgame(4, 10_002).view()], weights=[1, 2, 3])
        env.unwrapped.set_suits([1, 4])
    env.reset() if hasattr(env, "step_async") else env.reset(seed=3)
    digest_of_steps(env, 25)
    return env


EXAMPLES = {
    "game": lambda: played_game()[0],
    "view": lambda: played_game()[0].view(),
    "replay": annotated_replay,
    "beside": lambda: annotated_replay().beside(annotated_replay()),
    "games": batch,
    "views": lambda: batch().views(),
    "small things": lambda: (played_game()[1], midgame(1, 10_000).legal_moves(), UNDO, Scoring(), IllegalMove("no")),
    "env": lambda: under_way(make(suits=[2, 4], avoid_repeats=True, patience=8, **FEATURES)),
    "env with undo": lambda: under_way(DictObservation(make(undo=True, deals=playable(range(3)), patience=6))),
    "envs": lambda: under_way(make_vec(3, record=True, threads=2, copy=False, patience=6, max_episode_steps=12)),
    "envs with starts": lambda: under_way(
        DictObservation(make_vec(2, autoreset_mode="SameStep", avoid_repeats=True, max_episode_steps=7)), starts=True
    ),
    "sb3": lambda: under_way(make_vec_env(2, seed=3, patience=6, reward=potential(users_code.face_up, gamma=0.5))),
    "sb3 before its reset": lambda: make_vec_env(3, seed=5, deals=range(10_000, 10_004)),
}


def behaviour(thing):
    """What tells one of the examples from any other. It changes the object."""
    if isinstance(thing, Game):
        return thing.replay().to_dict(), thing.to_dict(), [(thing.undo(), thing.to_dict()) for _ in range(2)]
    if isinstance(thing, View):
        return thing.to_dict(), thing.scoring, state_of(thing).tobytes()
    if isinstance(thing, Games):
        return thing.playout(20, np.random.default_rng(0)).tolist(), [game.to_dict() for game in thing]
    if isinstance(thing, Views):
        return list(thing), thing.top.tolist(), thing.movable.tolist()
    if hasattr(thing, "save_html"):
        return thing._repr_html_(), thing.to_dict() if isinstance(thing, Replay) else None
    if isinstance(thing, tuple):
        return repr(thing)
    if hasattr(thing, "step_async"):
        results = [digest_of_steps(thing, 20)] if thing.reset_infos[0] else [thing.reset().tolist()]
        return results, [
            info.get("episode", {}).get("r") for _ in range(9) for info in thing.step([0] * thing.num_envs)[3]
        ]
    env = thing.unwrapped
    histories = [env.replay()] if hasattr(env, "to_move") else [env.game(0).replay()]
    if getattr(env, "num_envs", 0) == 3:
        histories.append(env.replay(0))
    return histories, thing.observation_space, env.spec.id, env.np_random_seed, digest_of_steps(thing, 60)


def through_read_only_buffers(thing):
    """As Ray hands an object to a worker."""
    buffers = []
    content = pickle.dumps(thing, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(content, buffers=[bytes(buffer) for buffer in buffers])


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, through_read_only_buffers, lambda x: migration.loads(pickle.dumps(x))]
)
@pytest.mark.parametrize("name", EXAMPLES)
def test_a_copy_behaves_as_the_original_and_apart_from_it(name, clone):
    original = EXAMPLES[name]()
    other = clone(original)
    assert type(other) is type(original)
    assert behaviour(other) == behaviour(original)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_stored_pickle_opens_for_ever(name):
    stored = pickle.loads(FIXTURE.read_bytes())[name]
    assert behaviour(pickle.loads(stored)) == behaviour(EXAMPLES[name]())


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_pickle_names_only_public_classes(name):
    named = set()

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    Unpickler(io.BytesIO(pickle.dumps(EXAMPLES[name]()))).load()
    ours = [(module, name) for module, name in named if module.startswith("spider")]
    assert ours
    assert [(module, name) for module, name in ours if module not in PUBLIC_MODULES or name[0] == "_"] == []


@pytest.mark.parametrize("name", ["game", "view", "replay", "games", "views", "env with undo", "envs", "sb3"])
def test_a_newer_version_asks_for_an_upgrade(name):
    thing = EXAMPLES[name]()
    state = thing.__getstate__()
    state["spider_gym"]["version"] += 1
    with pytest.raises(UsageError, match="format version 2, and this spider-gym reads up to 1: upgrade"):
        object.__new__(type(thing)).__setstate__(state)


def test_an_empty_batch_and_a_long_game_pickle():
    game = endgame("KS..2S", "", "AS")
    for _ in range(2000):
        game.play((2, 1, 1))
        game.undo()
    loaded, empty = pickle.loads(pickle.dumps([game, Games.of([]).views()]))
    assert (loaded.moves, loaded.to_dict(), len(empty)) == (game.moves, game.to_dict(), 0)


def test_a_finished_single_environment_still_needs_a_reset():
    env = make().unwrapped
    env.reset(options={"game": endgame("KS..2S", "AS")})
    env.step(10)
    with pytest.raises(ResetNeeded, match="the episode is over"):
        pickle.loads(pickle.dumps(env)).step(100)
