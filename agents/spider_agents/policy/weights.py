"""Files of a policy's weights, and the `ppo` agent that plays them.

Our own networks play in NumPy. Only an SB3 .zip, or the weights of another SB3 policy, needs torch. A file may name a
user's code, but never makes us import it: the user gives the code again, or names its module.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from spider_agents import tensors
from spider_agents.policy.agent import Network, TrainedPolicy
from spider_agents.policy.network import Architecture, NumpyNetwork
from spider_agents.tensors import Tensors
from spider_gym import checks, custom
from spider_gym.checks import UsageError, extra
from spider_gym.formats import files
from spider_gym.formats.files import FilePath
from spider_gym.options import Options

FORMAT = "spider-gym-policy"
VERSION = 2  # Version 1 has no "architecture" and no "layers": it is always the column network.
TORCH_FORMAT = "spider-gym-torch"  # the state_dict of any other network
TORCH_VERSION = 1
SOURCES = ("rewards", "planner")  # what weights learned from: rewards alone, or at some stage the planner's moves
BUNDLED = "ppo.safetensors"
# In policy_kwargs, text under a key that ends so is the name of a class, as "features_extractor_class" takes.
_CLASS_KEYS = ("_class", "_fn")


def metadata(architecture: Architecture, env_options: Mapping[str, Any], learned_from: str | None) -> dict[str, Any]:
    """What a file of the network's weights says about them."""
    shape = {"architecture": architecture.name, "width": architecture.width, "layers": architecture.layers}
    options = stored_options(env_options)
    return {"format": FORMAT, "version": VERSION, **shape, "env_options": options, "learned_from": learned_from}


def stored_options(env_options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that matter to a trained policy, as JSON. The user's code stands as its name."""
    options = Options.of(env_options)
    named = {"observation": options.observation_name, "reward": options.reward_name}
    kept = ("observation", "reward", "actions", "avoid_repeats", "patience", "undo", "open_cards")
    return {name: named.get(name, getattr(options, name)) for name in kept if name in env_options}


def architecture_of(metadata: Mapping[str, Any]) -> Architecture:
    if metadata["version"] == 1:
        return Architecture("columns", metadata.get("width"))  # type: ignore[arg-type]
    return Architecture(*(metadata.get(key) for key in ("architecture", "width", "layers")))  # type: ignore[arg-type]


def read(path: Path, *, plain: bool = False) -> tuple[Tensors, dict[str, Any]]:
    """All the tensors of a file in either format, and its metadata. With `plain`, the file may have none."""
    try:
        stored, found = tensors.read(path)
        if found.get("format") == TORCH_FORMAT:
            files.check_format(found, TORCH_FORMAT, TORCH_VERSION)
        elif found or not plain:
            files.check_format(found, FORMAT, VERSION)
            tensors.select(stored, architecture_of(found).weight_shapes())
            if not isinstance(found.get("env_options"), dict):
                raise UsageError('it has no "env_options"')
            found.setdefault("learned_from", "rewards")
        if found.get("learned_from") is not None:
            checks.one_of('its "learned_from"', found["learned_from"], SOURCES)
        return stored, found
    except ValueError as error:
        raise UsageError(f"cannot load the policy {path}: {error}") from None


def load(
    path: FilePath | None = None,
    *,
    deterministic: bool = True,
    vecnormalize: FilePath | Literal[False] | None = None,
    imports: str | Sequence[str] = (),
    policy: Any = None,
    policy_kwargs: Mapping[str, Any] | None = None,
    wrap: Any = None,
    **env_options: Any,
) -> TrainedPolicy:
    """The bundled policy, or the one in a .safetensors file, a run folder or a Stable-Baselines3 .zip.

    It plays with the environment options that it was trained with; `env_options` replace those.

    - `vecnormalize`: the statistics of a .zip that trained under VecNormalize, as `VecNormalize.save` wrote them.
    - `policy`, `policy_kwargs`, `wrap`, `observation`: code of your own that it trained with, given again.
    - `imports`: or the modules from which the code that the file names may be imported.

    A .zip and its statistics are unpickled, which can run code: load only those that you trust.
    """
    file = tensors.locate(path, BUNDLED)
    deterministic = checks.flag("deterministic", deterministic)
    if vecnormalize not in (None, False) and not isinstance(vecnormalize, str | os.PathLike):
        raise UsageError(f"vecnormalize must be the path of a file, or False, not {checks.show(vecnormalize)}")
    code = _CodeFinder(file, imports)
    found: dict[str, Any]
    played: Network
    if file.suffix.lower() == ".zip":
        _refuse(file, "holds its policy", policy=policy, policy_kwargs=policy_kwargs)
        with extra("train"):
            from spider_agents.policy.sb3 import load_zip
        played, trained, gamma = load_zip(file, code.find_observation, loaded(wrap), vecnormalize, env_options)
        found = {"gamma": gamma}
    else:
        _refuse(file, "is no SB3 .zip", vecnormalize=vecnormalize or None)
        stored, found = read(file)
        if found["format"] == FORMAT:
            _refuse(file, "holds our network, with no wrappers", policy=policy, policy_kwargs=policy_kwargs, wrap=wrap)
            played = NumpyNetwork({name: stored[name] for name in architecture_of(found).weight_shapes()})
            trained = _playable(found["env_options"], code, env_options)
        else:
            given = {"policy": policy, "policy_kwargs": policy_kwargs, "wrap": wrap}
            played, trained = _sb3_network(file, stored, found, code, given | env_options)
    fixed = ("open_cards",) if isinstance(played, NumpyNetwork) else ("open_cards", "actions", "undo")
    agent = TrainedPolicy(played, trained | env_options, deterministic)
    _check_options(file, Options.of(trained), Options.of(agent.env_options), fixed)
    agent.name, agent.learned_from = "ppo" if path is None else str(path), found.get("learned_from")
    agent.gamma = _discount(found)
    return agent


def _discount(found: Mapping[str, Any]) -> float | None:
    """From the file itself, the run's settings, or the `config` of a user's own loop."""
    settings = tensors.training_settings(found)
    for place in (found, settings, settings.get("config")):
        if isinstance(place, Mapping) and isinstance(gamma := place.get("gamma"), int | float):
            return float(gamma)
    return None


def _refuse(file: Path, reason: str, **options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise UsageError(f"{file} {reason}, so it takes no {name}: leave that out")


def _playable(stored: dict[str, Any], code: "_CodeFinder", given: dict[str, Any]) -> dict[str, Any]:
    """A file's options, with no code that the user has not named. Play needs no reward."""
    observation = code.find_observation(stored.get("observation", "features"), given.get("observation"))
    return {key: value for key, value in stored.items() if not custom.is_custom(value)} | {"observation": observation}


def _sb3_network(
    file: Path, stored: Tensors, found: dict[str, Any], code: "_CodeFinder", given: dict[str, Any]
) -> tuple[Network, dict[str, Any]]:
    """The network of `train_sb3(policy=..., wrap=...)`, and the options that it trained with."""
    if not isinstance(found.get("policy"), str):
        raise UsageError(
            f"{file} holds the weights of a network of your own, which spider-gym cannot build. Put them in it with"
            " spider_agents.training.load_weights, and make the agent with from_policy"
        )
    if not all(isinstance(found.get(key), dict) for key in ("env_options", "policy_kwargs")):
        raise UsageError(f'cannot load the policy {file}: it has no "env_options" or no "policy_kwargs"')
    with extra("train"):
        from spider_agents.policy.sb3 import rebuild
    trained = _playable(found["env_options"], code, given)
    policy, wrap = (code.find(keyword, found.get(keyword), given[keyword]) for keyword in ("policy", "wrap"))
    kwargs = code.find_kwargs(found["policy_kwargs"], given["policy_kwargs"])
    try:
        return rebuild(stored, policy, kwargs, wrap, Options.of(trained)), trained
    except UsageError as error:
        raise UsageError(f"cannot load the policy {file}: {error}") from error


def _check_options(file: Path, trained: Options, playing: Options, fixed: tuple[str, ...]) -> None:
    pairs = {name: (getattr(trained, name), getattr(playing, name)) for name in fixed}
    for name, (needed, given) in (
        {"observation": (trained.observation_name, playing.observation_name)} | pairs
    ).items():
        if needed != given:
            raise UsageError(
                f"{file} was trained with {name}={needed!r}, so it cannot play with {given!r}: leave that out"
            )


def loaded(given: Any) -> Any:
    """What the user gave: the object itself, or the one that "module:name" names."""
    return custom.load(given) if custom.is_custom(given) else given


def _names_code(key: str, value: Any) -> bool:
    return key.endswith(_CLASS_KEYS) and custom.is_custom(value)


def loaded_kwargs(given: Mapping[str, Any]) -> dict[str, Any]:
    return {key: custom.load(value) if _names_code(key, value) else value for key, value in given.items()}


def stored_kwargs(given: Mapping[str, Any]) -> dict[str, Any]:
    """`policy_kwargs` as JSON. A class stands as its name, and any other object as {"object": its name}."""

    def plain(value: Any) -> bool:
        if isinstance(value, dict):
            return all(isinstance(key, str) and plain(item) for key, item in value.items())
        if isinstance(value, list | tuple):
            return all(map(plain, value))
        return value is None or isinstance(value, str | int | float)

    def stored(key: str, value: Any) -> Any:
        if plain(value):
            return _listed(value)
        return custom.name_of(value) if key.endswith(_CLASS_KEYS) else {"object": custom.name_of(value)}

    return {key: stored(key, value) for key, value in given.items()}


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _listed(item) for key, item in value.items()}
    return [_listed(item) for item in value] if isinstance(value, list | tuple) else value


def holds_code(key: str, value: Any) -> bool:
    """Whether an entry of stored `policy_kwargs` stands for something that JSON could not hold."""
    return _names_code(key, value) or (isinstance(value, dict) and value.keys() == {"object"})


def modules_named(metadata: Mapping[str, Any]) -> list[str]:
    """The modules that the metadata of a run's weights names for play."""
    classes = [value for key, value in metadata.get("policy_kwargs", {}).items() if _names_code(key, value)]
    named = [metadata.get("env_options", {}).get("observation"), metadata.get("policy"), metadata.get("wrap"), *classes]
    return sorted({custom.module_in(str(name)) for name in named if custom.is_custom(name)})


class _CodeFinder:
    """Finds the code that one file names, in what the user gave and in the modules that the user named."""

    def __init__(self, file: Path, imports: str | Iterable[str] = ()) -> None:
        listed = [imports] if isinstance(imports, str) else imports
        if not checks.is_list(listed) or not all(isinstance(module, str) for module in listed):
            raise UsageError(f"imports must list the names of modules, not {checks.show(imports)}")
        self._file = file
        self._modules = set(map(custom.module_in, listed))

    def find(self, keyword: str, stored: Any, given: Any = None) -> Any:
        """`given` if there is one, or else the file's value, which is imported only from a module that was named."""
        if given is not None:
            return loaded(given)
        if not custom.is_custom(stored):
            return stored
        module, name = custom.module_in(stored), stored.partition(":")[2]
        importable = module != "__main__" and name.isidentifier()
        if importable and module in self._modules:
            return custom.load(stored)
        allow = f"add --import {module} (in Python, imports={module!r})"
        raise UsageError(
            f"{self._file} was trained with {stored} as its {keyword}, and a file never makes spider-gym import code: "
            + (allow if importable else f'give it again, as in make("ppo", path=..., {keyword}=...)')
        )

    def find_observation(self, stored: Any, given: Any) -> Any:
        """Like `find`. An observation may have moved to another module, but one of another name is another one."""
        if not custom.is_custom(stored):
            return stored
        if given is None:
            self.find("observation", stored)  # It stays a name, which results files can hold.
            return stored
        before, now = (custom.name_of(each).rpartition(":")[2] for each in (stored, given))
        if before != now and before.isidentifier() and now.isidentifier():
            raise UsageError(f"{self._file} was trained with the observation {stored}, so it cannot play with {now}")
        return given

    def find_kwargs(self, stored: Mapping[str, Any], given: Mapping[str, Any] | None) -> dict[str, Any]:
        """Stored `policy_kwargs`, with the given entries in place of theirs."""
        kwargs = loaded_kwargs(given or {})
        for key, value in stored.items():
            if key not in kwargs:
                name = value["object"] if holds_code(key, value) and isinstance(value, dict) else value
                kwargs[key] = self.find("policy_kwargs", name) if holds_code(key, value) else value
        return kwargs
