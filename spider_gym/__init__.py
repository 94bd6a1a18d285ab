"""Spider Solitaire as a reinforcement-learning environment. Importing this registers its ids with Gymnasium."""

import importlib
from types import ModuleType

import gymnasium

from spider_gym import wrappers
from spider_gym.checks import UsageError
from spider_gym.env import SpiderEnv
from spider_gym.game import Game, Games, Outcome, Replay, View, Views
from spider_gym.moves import ACTIONS, DEAL, UNDO, Command, IllegalMove, Move
from spider_gym.observations import Observation, split_observation
from spider_gym.options import STEP_LIMIT
from spider_gym.positions import read_positions
from spider_gym.replay import SideBySide
from spider_gym.rewards import Potential, Transition, potential
from spider_gym.scoring import Scoring
from spider_gym.text import SpiderTextEnv
from spider_gym.vector import SpiderVectorEnv

__version__ = "0.2.0"
__all__ = [
    "ACTIONS",
    "DEAL",
    "UNDO",
    "Command",
    "Game",
    "Games",
    "IllegalMove",
    "Move",
    "Observation",
    "Outcome",
    "Potential",
    "Replay",
    "Scoring",
    "SideBySide",
    "SpiderEnv",
    "SpiderTextEnv",
    "SpiderVectorEnv",
    "Transition",
    "UsageError",
    "View",
    "Views",
    "potential",
    "read_positions",
    "split_observation",
    "wrappers",
]

# A pickle names each class by its `__module__`. The public path stays the same when a class moves between modules.
for _public in map(globals().get, __all__):
    if isinstance(_public, type):
        _public.__module__ = __name__

for _name, _suits in (("", 1), ("-1Suit", 1), ("-2Suit", 2), ("-4Suit", 4)):
    gymnasium.register(
        f"SpiderSolitaire{_name}-v0",
        entry_point="spider_gym.env:SpiderEnv",
        vector_entry_point="spider_gym.vector:SpiderVectorEnv",
        max_episode_steps=STEP_LIMIT,
        kwargs={"suits": _suits},
    )
gymnasium.register(
    "SpiderSolitaire-Text-v0",
    entry_point="spider_gym.text:SpiderTextEnv",
    max_episode_steps=STEP_LIMIT,
    kwargs={"suits": 1},
)


def __getattr__(name: str) -> ModuleType:
    if name == "sb3":  # It imports torch, so it loads on first use.
        return importlib.import_module("spider_gym.sb3")
    raise AttributeError(f"module 'spider_gym' has no attribute {name!r}")
