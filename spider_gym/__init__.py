"""Spider Solitaire as a reinforcement-learning environment. Importing this registers its ids with Gymnasium."""

import importlib
from types import ModuleType

import gymnasium

from spider_gym import _moved, wrappers
from spider_gym.env import SpiderEnv
from spider_gym.game import ACTIONS, Games, Views
from spider_gym.game.game import Game
from spider_gym.game.moves import DEAL, UNDO, IllegalMove, Move
from spider_gym.game.reading import read_positions
from spider_gym.game.replay import Replay
from spider_gym.game.scoring import Scoring
from spider_gym.game.view import View
from spider_gym.mdp.encoding import split_observation
from spider_gym.mdp.observations import Observation
from spider_gym.mdp.options import STEP_LIMIT
from spider_gym.mdp.rewards import Transition, potential
from spider_gym.vector import SpiderVectorEnv

__version__ = "0.1.0"
__all__ = [
    "ACTIONS",
    "DEAL",
    "UNDO",
    "Game",
    "Games",
    "IllegalMove",
    "Move",
    "Observation",
    "Replay",
    "Scoring",
    "SpiderEnv",
    "SpiderVectorEnv",
    "Transition",
    "View",
    "Views",
    "potential",
    "read_positions",
    "split_observation",
    "wrappers",
]

_moved.install()

for _name, _suits in (("", 1), ("-1Suit", 1), ("-2Suit", 2), ("-4Suit", 4)):
    gymnasium.register(
        f"SpiderSolitaire{_name}-v0",
        entry_point="spider_gym.env:SpiderEnv",
        vector_entry_point="spider_gym.vector:SpiderVectorEnv",
        max_episode_steps=STEP_LIMIT,
        kwargs={"suits": _suits},
    )


def __getattr__(name: str) -> ModuleType:
    if name == "sb3":  # It imports torch, so it loads on first use.
        return importlib.import_module("spider_gym.sb3")
    raise AttributeError(f"module 'spider_gym' has no attribute {name!r}")
