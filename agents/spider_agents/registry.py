"""The built-in agents by name, each with the fingerprint by which a results log knows it."""

import functools
import hashlib
import importlib
import inspect
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import spider_gym
from spider_agents import tensors
from spider_agents.agent import Agent
from spider_gym import checks, custom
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
    """Make a built-in agent: `"random"`, `"greedy"`, `"heuristic"`, `"ppo"`, `"planner"` or `"text"`.

    The keywords are that agent's options, as in `make("planner", budget="fast")` or `make("ppo", path="runs/ppo-1")`.
    """
    module, _, attribute = AGENTS[checks.one_of("an agent's name", name, AGENTS)].partition(":")
    factory = getattr(importlib.import_module(module), attribute)
    signature = inspect.signature(factory)
    try:
        signature.bind(**options)
    except TypeError as error:
        raise UsageError(f"{name} {error}; its options are: {', '.join(signature.parameters) or 'none'}") from None
    before = _fingerprint(name, options)
    agent: Agent = factory(**options)
    # A trainer may have replaced the weights while they were loaded.
    agent.fingerprint = before if before == _fingerprint(name, options) else None  # type: ignore[attr-defined]
    return agent


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _fingerprint(name: str, options: Mapping[str, Any]) -> str | None:
    """A hash of our code, the weights and the options. None if custom code plays too, as that can change unseen."""
    settings = {key: value for key, value in options.items() if key != "path"}
    weights = tensors.locate(options.get("path"), f"{name}.safetensors") if name in TRAINED else None
    if weights is not None and (weights.suffix.lower() == ".zip" or not weights.is_file()):  # A .zip imports code.
        return None
    if settings.get("imports") or not all(map(_is_plain, settings.values())):
        return None
    parts = [name, _source_digest(), weights and digest(weights), settings]
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def _is_plain(value: object) -> bool:
    """Whether an option's value is data, and neither code nor the name of code."""
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    if isinstance(value, str):
        return not custom.is_custom(value)
    return value is None or isinstance(value, bool | float | spider_gym.Scoring) or checks.is_integer(value)


@functools.cache
def _source_digest() -> str:
    """Of the game's and the agents' code. The version number stays the same while someone edits a clone."""
    packages = Path(spider_gym.__file__).parent, Path(__file__).parent
    sources = [file.read_bytes() for package in packages for file in sorted(package.rglob("*.py"))]
    return hashlib.sha256(b"".join(sources)).hexdigest()
