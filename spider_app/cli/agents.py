"""From an AGENT on the command line to an agent."""

import hashlib
import importlib
import inspect
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

import spider_agents
import spider_gym
from spider_agents import planner, tensors
from spider_agents.agent import Agent, as_agent
from spider_agents.planner import checkpoints
from spider_agents.registry import AGENTS
from spider_gym.mdp.options import Options

AGENT_HELP = (
    f"{', '.join(AGENTS)}, planner@BUDGET; a checkpoint (.safetensors, a run folder, an SB3 .zip); or module:callable"
)
CHECKPOINT_SUFFIXES = (".safetensors", ".zip")
EnvOption = Annotated[
    list[str] | None,
    typer.Option(
        "--env", metavar="KEY=VALUE", help="An environment option for checkpoints, as observation=features. Repeatable."
    ),
]
SampleOption = Annotated[bool, typer.Option("--sample", help="Checkpoints draw their actions, and not the likeliest.")]

_IMPORT = re.compile(r"(?P<module>[^:]+):(?P<attribute>\w+(\.\w+)*)")
_WORDS = {"true": True, "false": False, "none": None}


class AgentSpec(NamedTuple):
    name: str  # as it was typed
    agent: Agent
    source: str  # a hash of the file with its weights or its code, or the version that it is built in to
    options: dict[str, Any]

    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps([self.source, self.options], sort_keys=True).encode()).hexdigest()[:32]


def is_replay(source: str) -> bool:
    """Whether an argument that may name an agent names a replay file."""
    path = Path(source)
    if source in AGENTS or path.suffix.lower() in CHECKPOINT_SUFFIXES or path.is_dir():
        return False
    return path.exists() or (path.suffix.lower() == ".json" and ":" not in path.name)


def load_agents(names: Sequence[str], env: Sequence[str] | None, sample: bool) -> list[AgentSpec]:
    options = dict(map(_option, env or ()))
    Options.of(options)
    if sample:
        options["deterministic"] = False
    specs = [_load(name, options) for name in names]
    if options and not any(spec.options for spec in specs):
        raise ValueError("--env and --sample are for ppo and checkpoints, and none is named: leave them out")
    return specs


def _option(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise ValueError(f"--env takes KEY=VALUE, as in --env observation=features, not {text!r}")
    try:
        parsed = json.loads(value)
    except (ValueError, RecursionError):
        parsed = _WORDS.get(value.lower(), value)
    return key.replace("-", "_"), parsed


def _load(name: str, options: dict[str, Any]) -> AgentSpec:
    source, _, budget = name.rpartition("@") if "@" in name and not Path(name).exists() else (name, "", "")
    path = Path(source)
    if source in ("ppo", "planner") or (source and (path.is_dir() or path.suffix.lower() in CHECKPOINT_SUFFIXES)):
        file = tensors.locate(None if source in AGENTS else path, f"{source}.safetensors")
        if tensors.has_format(file, checkpoints.FORMAT):
            return AgentSpec(name, make_planner(budget or "default", file), _digest(file), {})
        if budget:
            raise ValueError(f"only the planner takes a budget: write {source} in place of {name}")
        return AgentSpec(name, spider_agents.make("ppo", path=file, **options), _digest(file), options)
    if name in AGENTS:
        return AgentSpec(name, spider_agents.make(name), spider_gym.__version__, {})
    if match := _IMPORT.fullmatch(name):
        return _import(name, match["module"], match["attribute"])
    raise ValueError(f"{name!r} is not an agent. Give {AGENT_HELP}")


def make_planner(budget: str, path: Path | None = None) -> planner.Planner:
    number = budget.replace(",", "").replace("_", "")
    return planner.load(path, budget=int(number) if number.isdecimal() else budget.lower())


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _import(name: str, module_name: str, attribute: str) -> AgentSpec:
    module_name = module_name.removeprefix("./").removesuffix(".py").replace("/", ".")
    if not all(part.isidentifier() for part in module_name.split(".")):
        raise ValueError(f"{name} names no module: run from the file's folder, and write it as my_agent:MyAgent")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))  # first, as `python -m` has it
    try:
        found: Any = importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise ValueError(
            f"cannot import {name}: {error}. Modules come from the current folder and the installed packages"
        ) from None
    file = getattr(found, "__file__", None)
    for part in attribute.split("."):
        if not hasattr(found, part):
            raise ValueError(f"cannot import {name}: {file or module_name} defines no {attribute}")
        found = getattr(found, part)
    return AgentSpec(name, as_agent(_build(name, found)), _digest(Path(file)) if file else "", {})


def _build(name: str, found: Any) -> Any:
    """Call a class or a factory. A callable that needs one argument is a function of a view, and stays as it is."""
    is_class = isinstance(found, type)
    if not callable(found) or (hasattr(found, "act") and not is_class):
        return found
    needed = [
        parameter.name
        for parameter in inspect.signature(found).parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    if not needed:
        return found()
    if is_class or len(needed) > 1:
        raise ValueError(
            f"{name} needs the arguments {', '.join(needed)}: name a function that takes none and returns the agent."
            " For a function of observations and masks, that agent is spider_agents.from_policy(fn)"
        )
    return found
