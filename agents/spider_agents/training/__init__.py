"""Trainers, and the parts for writing one. They need the `train` extra: torch loads when a name is first used."""

import importlib
from typing import TYPE_CHECKING, Any

from spider_gym.checks import extra

if TYPE_CHECKING:
    from spider_agents.training.network import RelationalNetwork
    from spider_agents.training.planner import train_planner
    from spider_agents.training.policy import SpiderPolicy
    from spider_agents.training.ppo import train_ppo
    from spider_agents.training.run import Run
    from spider_agents.training.sb3 import train_sb3
    from spider_agents.training.weights import load_weights, save_weights

__all__ = [
    "RelationalNetwork",
    "Run",
    "SpiderPolicy",
    "load_weights",
    "save_weights",
    "train_planner",
    "train_ppo",
    "train_sb3",
]
_MODULES = {
    "RelationalNetwork": "network",
    "Run": "run",
    "SpiderPolicy": "policy",
    "load_weights": "weights",
    "save_weights": "weights",
    "train_planner": "planner",
    "train_ppo": "ppo",
    "train_sb3": "sb3",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with extra("train"):
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
