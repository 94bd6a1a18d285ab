"""The built-in agents, by name."""

import importlib
import inspect
from typing import Any

from spider_agents.agent import Agent
from spider_gym import checks

# Each is "module:factory", imported on first use, so that naming an agent costs nothing.
AGENTS = {
    "random": "spider_agents.baselines.random:RandomAgent",
    "greedy": "spider_agents.baselines.greedy:GreedyAgent",
    "heuristic": "spider_agents.baselines.heuristic.agent:HeuristicAgent",
    "ppo": "spider_agents.policy.checkpoints:load",
    "planner": "spider_agents.planner:load",
}


def make(name: str, **options: Any) -> Agent:
    """A built-in agent: "random", "greedy", "heuristic", "ppo" or "planner". The keywords are that agent's options."""
    module, _, attribute = AGENTS[checks.one_of("an agent's name", name, AGENTS)].partition(":")
    factory = getattr(importlib.import_module(module), attribute)
    signature = inspect.signature(factory)
    try:
        signature.bind(**options)
    except TypeError as error:
        raise ValueError(f"{name} {error}; its options are: {', '.join(signature.parameters) or 'none'}") from None
    agent: Agent = factory(**options)
    return agent
