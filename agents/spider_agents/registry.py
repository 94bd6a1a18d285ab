"""The built-in agents, by name."""

import hashlib
import importlib
import inspect
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import spider_gym
from spider_agents import tensors
from spider_agents.agent import Agent
from spider_gym import checks
from spider_gym.checks import UsageError

# Each is "module:factory", imported on first use, so that naming an agent costs nothing.
AGENTS = {
    "random": "spider_agents.baselines:RandomAgent",
    "greedy": "spider_agents.baselines:GreedyAgent",
    "heuristic": "spider_agents.baselines:HeuristicAgent",
    "ppo": "spider_agents.policy.weights:load",
    "planner": "spider_agents.planner:load",
    "text": "spider_agents.text:TextAgent",
}
TRAINED = ("ppo", "planner")  # Their option `path` names their weights.


def make(name: str, **options: Any) -> Agent:
    """A built-in agent: "random", "greedy", "heuristic", "ppo", "planner" or "text". The keywords are its options."""
    module, _, attribute = AGENTS[checks.one_of("an agent's name", name, AGENTS)].partition(":")
    factory = getattr(importlib.import_module(module), attribute)
    signature = inspect.signature(factory)
    try:
        signature.bind(**options)
    except TypeError as error:
        raise UsageError(f"{name} {error}; its options are: {', '.join(signature.parameters) or 'none'}") from None
    agent: Agent = factory(**options)
    source = spider_gym.__version__
    if name in TRAINED:
        source = digest(tensors.locate(options.pop("path", None), f"{name}.safetensors"))
    agent.fingerprint = fingerprint(source, options)  # type: ignore[attr-defined]
    return agent


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(source: str, options: Mapping[str, Any]) -> str:
    """What a results log knows an agent by, from a digest of its weights or code, and its options that are JSON."""
    options = {key: value for key, value in options.items() if key != "imports"}  # which allows, and changes no game
    if isinstance(options.get("vecnormalize"), str | Path):
        options["vecnormalize"] = digest(Path(options["vecnormalize"]))
    text = json.dumps(
        [source, options], sort_keys=True, default=lambda item: item.item() if isinstance(item, np.generic) else None
    )
    return hashlib.sha256(text.encode()).hexdigest()[:32]
