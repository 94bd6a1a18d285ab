"""Short ways to an environment, for tests.

Each choice of observation, `open_cards` and reward compiles for seconds, so tests keep to the default and these three.
"""

import hashlib

import gymnasium
import numpy as np

ID = "spider_gym:SpiderSolitaire-v0"
FEATURES = {"observation": "features", "reward": "shaped"}
OPEN_CARDS = {"open_cards": True, "reward": "win", "actions": "full"}
OPEN_FEATURES = {"observation": "features", "open_cards": True}


def make(**options):
    return gymnasium.make(ID, **options)


def make_vec(num_envs, **options):
    return gymnasium.make_vec(ID, num_envs, **options)


def begin(game, **options):
    """An environment at a game's position, with its first observation and info."""
    env = make(**options)
    return env, *env.reset(options={"game": game})


def legal(mask):
    return np.flatnonzero(mask).tolist()


def random_actions(masks, rng):
    """A legal action for each row, or 0 where there is none."""
    return (rng.random(masks.shape) * masks).argmax(axis=-1)


def plainly(value):
    """Nested results as lists and dicts, which `==` compares whole."""
    if isinstance(value, dict):
        return {key: plainly(item) for key, item in value.items()}
    if isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.dtype == object):
        return [plainly(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def digest_of_steps(env, steps):
    """Step any form of the environment, each time with the first legal action, and hash all that it returns."""
    digest = hashlib.sha256()
    for _ in range(steps):
        observation, reward, *ends, _ = env.step(env.unwrapped.action_masks().argmax(-1))
        parts = observation.values() if isinstance(observation, dict) else [observation]
        for part in (*parts, np.float32(reward), *ends):
            digest.update(np.asarray(part).tobytes())
        if isinstance(env, gymnasium.Env) and any(ends):
            env.reset()
    return digest.hexdigest()[:16]
