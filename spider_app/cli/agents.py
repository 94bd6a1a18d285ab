"""From the AGENT and `--group` arguments of a command to agents."""

import collections
import functools
import glob
import inspect
import json
import os
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, TypeAlias

import typer

import spider_agents
import spider_gym
from spider_agents import planner, registry, tensors
from spider_agents.agent import Agent, as_agent, resolved
from spider_agents.evaluation.failures import Attribution, raised_in_custom_code
from spider_agents.planner import checkpoints
from spider_agents.registry import AGENTS
from spider_gym import custom
from spider_gym.checks import SUIT_COUNTS, UsageError
from spider_gym.options import Options

Groups: TypeAlias = dict[str, list[str]]  # each recipe's name, with its runs as AGENT arguments

AGENT_HELP = (
    f"{', '.join(AGENTS)}, planner@BUDGET; a checkpoint (.safetensors, a run folder, an SB3 .zip); or module:callable."
    " Options follow a colon, as in module:callable:depth=3,width=8"
)
CHECKPOINT_SUFFIXES = (".safetensors", ".zip")
EnvOption = Annotated[
    list[str] | None,
    typer.Option(
        "--env", metavar="KEY=VALUE", help="An environment option for checkpoints, as observation=features. Repeatable."
    ),
]
SampleOption = Annotated[
    bool, typer.Option("--sample", help="Checkpoints sample their actions, in place of taking the likeliest.")
]
VecNormalizeOption = Annotated[
    str | None,
    typer.Option(
        "--vecnormalize", metavar="FILE", help="The statistics of the .zip, from VecNormalize.save; or false for none."
    ),
]
ImportOption = Annotated[
    list[str] | None,
    typer.Option("--import", metavar="MODULE", help="Let checkpoints use your code from this module. Repeatable."),
]

_IMPORT = re.compile(r"(?P<module>[^:]+):(?P<attribute>\w+(\.\w+)*)")
_KEY = r"[A-Za-z_][\w-]*"
# A value runs to the next ",key=" or ":key=", so it may be a list, a Windows path or a module:name.
_OPTION = re.compile(rf'[:,]({_KEY}=(?:"(?:[^"\\]|\\.)*"|.*?))(?=[:,]{_KEY}=|\Z)', re.DOTALL)
_WORDS = {"true": True, "false": False, "none": None}
_SET_BY_THE_COMMAND = ("suits", "deals", "strict", "render_mode")


class AgentSpec(NamedTuple):
    name: str  # as it was typed
    agent: Agent
    source: str  # a hash of its file of weights, or else the version of spider-gym
    options: dict[str, Any]


class AgentName(NamedTuple):
    """The parts of `source@budget:key=value,key=value`."""

    source: str
    budget: str
    options: dict[str, Any]

    @classmethod
    def parse(cls, name: str) -> Self:
        """The name of a file that exists is never split."""
        start = None if _exists(name) else re.search(f":{_KEY}=", name)
        source, listed = (name[: start.start()], name[start.start() :]) if start else (name, "")
        source, _, budget = source.rpartition("@") if "@" in source and not _exists(source) else (source, "", "")
        pairs = [_option(text) for text in _OPTION.findall(listed)]
        if len(dict(pairs)) < len(pairs):
            raise UsageError(f"{name} gives an option twice: give each once")
        return cls(source, budget, dict(pairs))


def _exists(name: str) -> bool:
    return os.path.exists(name)  # noqa: PTH110 (pathlib raises for a name that is too long)


def is_checkpoint(source: str) -> bool:
    return bool(source) and (Path(source).suffix.lower() in CHECKPOINT_SUFFIXES or Path(source).is_dir())


def is_replay(name: str) -> bool:
    """Whether an argument that may name an agent names a replay file."""
    path = Path(name)
    if name in AGENTS or AgentName.parse(name).options or is_checkpoint(name):
        return False
    return path.exists() or (path.suffix.lower() == ".json" and ":" not in path.name)


def load_agents(
    names: Sequence[str],
    env: Sequence[str] | None,
    sample: bool,
    vecnormalize: str | None = None,
    imports: Sequence[str] | None = None,
) -> list[AgentSpec]:
    """`env`, `sample` and `imports` are options for every policy among them, unless its name gives its own."""
    shared = dict(map(_option, env or ()))
    _import_custom_code(shared, imports or ())
    Options.of(shared)
    if ignored := [key for key in _SET_BY_THE_COMMAND if key in shared]:
        warnings.warn(f"--env {', '.join(ignored)} changes nothing: the command itself sets that", stacklevel=1)
    if sample:
        shared["deterministic"] = False
    if imports:
        shared["imports"] = list(imports)
    if shared and not any(map(_is_policy, names)):
        raise UsageError("--env, --sample and --import are for ppo and checkpoints, and none is named: leave them out")
    zips = [name for name in names if (file := _weights(name)) and file.suffix.lower() == ".zip"]
    if vecnormalize is not None and len(zips) != 1:
        raise UsageError(
            f"--vecnormalize holds the statistics of one SB3 .zip, and {len(zips)} are named."
            " For several, write each as model.zip:vecnormalize=stats.pkl"
        )
    if zips and str(Path.cwd()) not in sys.path:  # Unpickling imports the modules of a model's custom classes.
        sys.path.insert(0, str(Path.cwd()))
    statistics = {} if vecnormalize is None else dict([_option(f"vecnormalize={vecnormalize}")])
    return [_load(name, shared | statistics if name in zips else shared) for name in names]


def _option(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise UsageError(f"--env takes KEY=VALUE, as in --env observation=features, not {text!r}")
    try:
        parsed = json.loads(value)
    except (ValueError, RecursionError):
        parsed = _WORDS.get(value.lower(), value)
    return key.replace("-", "_"), parsed


def _weights(name: str) -> Path | None:
    """The file of weights of a trained agent."""
    source, _, options = AgentName.parse(name)
    if source in registry.TRAINED:
        return tensors.locate(None if options.get("path") is None else str(options["path"]), f"{source}.safetensors")
    return tensors.locate(source, "") if source not in AGENTS and is_checkpoint(source) else None


def _training_setting(name: str, key: str) -> Any:
    """A setting of the run that wrote an agent's weights, or None if their file does not say."""
    return tensors.training_settings(tensors.read_metadata(file)).get(key) if (file := _weights(name)) else None


def trained_suits(names: Sequence[str]) -> list[int]:
    """The suit counts that these agents' runs trained on, or else two suits. Bundled weights do not count."""
    runs = [name for name in names if (file := _weights(name)) and file.parent != tensors.BUNDLED]
    listed = [_training_setting(name, "suits") for name in runs]
    trained = [count for suits in listed for count in (suits if isinstance(suits, list) else [suits])]
    return [count for count in SUIT_COUNTS if count in trained] or [2]


def _is_policy(name: str) -> bool:
    return (file := _weights(name)) is not None and not tensors.has_format(file, checkpoints.FORMAT)


def _load(name: str, shared: dict[str, Any]) -> AgentSpec:
    (source, budget, options), file = AgentName.parse(name), _weights(name)
    if file is None and source not in AGENTS and not _IMPORT.fullmatch(source):
        raise UsageError(f"{name!r} is not an agent. Give {AGENT_HELP}")
    if "name" in options and (file is not None or source in AGENTS):
        raise UsageError(f"{source} takes no name=: an agent is known by its argument, and a group by --group's NAME")
    if file is not None and options.pop("path", None) is not None and source not in registry.TRAINED:
        raise UsageError(f"{name} names two files of weights: leave out path=")
    if file is not None and not _is_policy(name):
        if budget and "budget" in options:
            raise UsageError(f"{name} gives two budgets: give one")
        agent = spider_agents.make("planner", path=file, **({"budget": _budget(budget)} if budget else {}), **options)
        return AgentSpec(name, agent, registry.digest(file), options)
    if budget:
        raise UsageError(f"only the planner takes a budget: write {source} in place of {source}@{budget}")
    if file is not None:
        _import_custom_code(options)
        agent = spider_agents.make("ppo", path=file, **shared | options)
        return AgentSpec(name, agent, registry.digest(file), shared | options)
    if source == "text":
        agent = _text_agent(options)
    elif source in AGENTS:
        agent = spider_agents.make(source, **options)
    else:
        agent = as_agent(_build(source, _import(source), options))
    return AgentSpec(name, agent, spider_gym.__version__, options)


def agent_from(maker: str, weights: Path) -> Agent:
    """What a user's function, named as module:function, makes of a file of weights."""
    if not _IMPORT.fullmatch(maker) or not callable(function := _import(maker)):
        raise UsageError(f"--agent takes a function of a file of weights, as in my_module:load, not {maker!r}")
    with Attribution(maker, lambda: f"as it made the agent of {weights}"):
        made = function(weights)
    return as_agent(made)


def _budget(text: str) -> int | str:
    number = text.replace(",", "").replace("_", "")
    return int(number) if number.isdecimal() else text.lower()


def make_planner(budget: str, path: Path | None = None) -> planner.Planner:
    return planner.load(path, budget=_budget(budget))


def _text_agent(options: dict[str, Any]) -> Agent:
    if not _IMPORT.fullmatch(str(options.get("model"))):
        raise UsageError("text needs a function from a prompt to a reply: write text:model=my_module:ask")
    return spider_agents.make("text", **options | {"model": _import(options["model"])})


def _import_custom_code(options: dict[str, Any], modules: Sequence[str] = ()) -> None:
    """Import what a policy's options name before the policy does, so that a bug there is not taken for a bad file."""
    named = [str(options.get(key)) for key in ("reward", "observation", "policy", "wrap")]
    for name in [*filter(_IMPORT.fullmatch, named), *modules]:
        _import(name)


def _import(name: str) -> Any:
    try:
        with Attribution(name, lambda: "as it was imported"):
            return custom.load(name)
    except UsageError as error:
        if not raised_in_custom_code(error):  # The name is wrong, and the message says so.
            del error.__notes__
        raise


def _build(name: str, found: Any, options: dict[str, Any]) -> Any:
    """Call a class or a factory. A callable that needs one more argument is a function of a view."""
    is_class = isinstance(found, type)
    if not callable(found) or (hasattr(found, "act") and not is_class):
        if options:
            raise UsageError(f"{name} is made already, so it takes no options: name its class, or a function")
        return found
    signature = inspect.signature(found)
    try:
        signature.bind_partial(**options)
    except TypeError as error:
        raise UsageError(f"{name} {error}; its options are: {', '.join(signature.parameters) or 'none'}") from None
    needed = [
        parameter.name
        for parameter in signature.parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and parameter.name not in options
    ]
    if not needed:
        with Attribution(name, lambda: "as it was made"):
            return resolved(found(**options))
    if is_class or len(needed) > 1:
        raise UsageError(
            f"{name} needs the arguments {', '.join(needed)}: give them as in {name}:{needed[0]}=VALUE."
            " For a function of observations and masks, name one that returns spider_agents.from_policy(fn)"
        )
    return functools.partial(found, **options) if options else found


def find_groups(arguments: Sequence[str], agents: Sequence[str]) -> Groups:
    """The runs that each `--group NAME=PATTERN` matches. A name that is given again adds runs to its group."""
    groups: Groups = {}
    for argument in arguments:
        name, _, pattern = argument.partition("=")
        if not name or not pattern:
            raise UsageError(f"--group takes NAME=PATTERN, as in --group mine='runs/a*', not {argument!r}")
        if name in agents:
            raise UsageError(f"{name} names both a group and an agent: give the group another name")
        groups[name] = list(dict.fromkeys([*groups.get(name, []), *matching_runs(pattern)]))
    return groups


def matching_runs(pattern: str) -> list[str]:
    """A budget or options after the pattern go to each run. With no wildcard, it is any one agent."""
    source = AgentName.parse(pattern).source
    suffix = pattern.removeprefix(source)
    if source.startswith("~"):  # The pattern is quoted, so the shell has not expanded this.
        source = str(Path(source).expanduser())
    if glob.escape(source) == source or Path(source).exists():
        return [source + suffix]
    if found := sorted(filter(is_checkpoint, glob.glob(source, recursive=True))):  # noqa: PTH207 (it may be absolute)
        return [path + suffix for path in found]
    raise UsageError(f"{source} matches no run folder or checkpoint: check the pattern, and the current folder")


def check_independent(groups: Groups, specs: Sequence[AgentSpec]) -> None:
    """The intervals take each run for a new seed. A copy, a run in two groups or a run from the same seed is not."""
    by_name = {spec.name: spec for spec in specs}
    by_agent, by_seed = collections.defaultdict(list), collections.defaultdict(list)
    for group, runs in groups.items():
        for run in runs:
            source, budget, options = AgentName.parse(run)
            by_agent[by_name[run].source, is_checkpoint(source) or source, budget, str(options)].append((run, group))
            if isinstance(seed := _training_setting(run, "seed"), int):
                by_seed[group, seed].append(run)
    for same in by_agent.values():
        if len(same) > 1:
            places = " and ".join(f"{run} in {group}" for run, group in same)
            raise UsageError(f"{places} are the same agent, and would count as separate seeds: name it once")
    for (group, seed), runs in by_seed.items():
        if len(runs) > 1:
            raise UsageError(
                f"{' and '.join(runs)} were trained from one seed, {seed}, so the interval of {group} would be too"
                " narrow: train each run with its own --seed, or name them as agents and not as a group"
            )
