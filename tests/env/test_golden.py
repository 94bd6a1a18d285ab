"""Recorded episodes pin what each id means. If a change fails these on purpose, it needs a new id, `-v1`."""

import hashlib
import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from envs import FEATURES, OPEN_CARDS, OPEN_FEATURES
from spider_gym import Replay

GOLDEN = Path(__file__).parents[1] / "fixtures" / "golden"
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


def play(name, options):
    """Play a golden replay's moves from its seed. Returns the new replay, and a digest of each kind of result."""
    env_id, seed = EPISODES[name]
    env = gymnasium.make(f"spider_gym:{env_id}", **options)
    observation, info = env.reset(seed=seed)
    steps = [(observation, 0, False, False, info)]
    steps += [env.step(env.unwrapped.to_action(move)) for move in Replay.load(GOLDEN / f"{name}.json").moves]
    observations, rewards, terminated, truncated, infos = zip(*steps, strict=True)
    results = {
        "observations": observations,
        "masks": [info["action_mask"] for info in infos],
        "rewards": rewards,
        "ends": [terminated, truncated],
    }
    # Rounded, since the last bit of a float may differ between machines.
    rounded = {key: np.rint(np.array(value, float) * 997).astype("<i8") for key, value in results.items()}
    return env.unwrapped.replay(), {key: hashlib.sha256(value).hexdigest()[:12] for key, value in rounded.items()}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", EPISODES)
def test_a_golden_episode_plays_out_the_same(name, variant):
    replay, digests = play(name, VARIANTS[variant])
    assert replay == Replay.load(GOLDEN / f"{name}.json")
    assert digests == json.loads((GOLDEN / "digests.json").read_bytes())[name][variant]


def test_the_golden_episodes_hold_a_win_and_a_loss():
    assert {Replay.load(GOLDEN / f"{name}.json").ending for name in EPISODES} >= {"won", "patience"}
