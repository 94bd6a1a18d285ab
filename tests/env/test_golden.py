"""Recorded episodes pin what each id means. If a change fails these on purpose, it needs a new id, `-v1`."""

import functools
import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from envs import FEATURES, OPEN_CARDS, OPEN_FEATURES
from spider_gym import Replay

GOLDEN = Path(__file__).parents[1] / "fixtures" / "golden"
DIGESTS = json.loads((GOLDEN / "digests.json").read_bytes())
EPISODES = {
    "default": ("SpiderSolitaire-v0", 0),
    "1suit": ("SpiderSolitaire-1Suit-v0", 1),
    "2suit": ("SpiderSolitaire-2Suit-v0", 2),
    "4suit": ("SpiderSolitaire-4Suit-v0", 4),
}
VARIANTS = {
    "cards score": {},
    "features shaped": FEATURES,
    "pieces score": {"observation": "pieces"},
    "open cards win": OPEN_CARDS,
    "open features": OPEN_FEATURES,
}
FAIR_VARIANTS = [key for key, options in VARIANTS.items() if "open_cards" not in options]


def play(name, options, actions):
    """Play from a golden episode's seed. Returns the environment, and a digest of each kind of result."""
    env_id, seed = EPISODES[name]
    env = gymnasium.make(f"spider_gym:{env_id}", **options)
    observation, info = env.reset(seed=seed)
    steps = [(observation, 0, False, False, info), *map(env.step, actions)]
    observations, rewards, terminated, truncated, infos = zip(*steps, strict=True)
    results = {
        "observations": observations,
        "masks": [info["action_mask"] for info in infos],
        "rewards": rewards,
        "ends": [terminated, truncated],
    }
    # Rounded, since the last bit of a float may differ between machines.
    rounded = {key: np.rint(np.array(value, float) * 997).astype("<i8") for key, value in results.items()}
    return env, {key: hashlib.sha256(value).hexdigest()[:12] for key, value in rounded.items()}


@functools.cache
def actions_of(name):
    """A golden replay's compact actions, which are the same in the full set."""
    replay = Replay.load(GOLDEN / f"{name}.json")
    game, actions = replay.at(0), []
    for move in replay.moves:
        actions.append(game.view().to_action(move))
        game.play(move)
    return actions


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", EPISODES)
def test_a_golden_episode_plays_out_the_same(name, variant):
    env, digests = play(name, VARIANTS[variant], actions_of(name))
    assert env.unwrapped.replay() == Replay.load(GOLDEN / f"{name}.json")
    assert digests == DIGESTS[name][variant]


@pytest.mark.slow
def test_they_play_out_the_same_without_bounds_checks():
    """The tests run with Numba's bounds checks, and users without, which is other machine code.

    Each variant compiles for seconds, so those with open cards are left out.
    """
    actions = json.dumps({name: actions_of(name) for name in EPISODES})
    folders = os.pathsep.join([str(Path(__file__).parents[1]), *os.environ.get("PYTHONPATH", "").split(os.pathsep)])
    variables = os.environ | {"NUMBA_BOUNDSCHECK": "0", "PYTHONPATH": folders}
    child = subprocess.run([sys.executable, __file__, actions], env=variables, capture_output=True, check=True)
    assert json.loads(child.stdout) == {name: {key: DIGESTS[name][key] for key in FAIR_VARIANTS} for name in EPISODES}


def test_the_golden_episodes_hold_a_win_and_a_loss():
    assert {Replay.load(GOLDEN / f"{name}.json").ending for name in EPISODES} >= {"won", "patience"}


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    print(
        json.dumps({name: {key: play(name, VARIANTS[key], given[name])[1] for key in FAIR_VARIANTS} for name in given})
    )
