"""The `ppo` agent: a trained network with no search, loaded from a checkpoint. `training/checkpoint.py` writes those.

Our own network plays in NumPy. Only an SB3 .zip, or the weights of a policy of the user's, needs torch.
"""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spider_agents import tensors
from spider_agents.policy.agent import Network, TrainedPolicy
from spider_agents.policy.columns import FEATURE_SIZE
from spider_agents.policy.network import Architecture, NumpyNetwork
from spider_agents.policy.own_code import OwnCode, loaded
from spider_agents.tensors import Tensors
from spider_gym import checks, custom
from spider_gym.checks import UsageError, extra
from spider_gym.formats import files
from spider_gym.formats.files import FilePath
from spider_gym.options import Options

FORMAT = "spider-gym-policy"
VERSION = 2  # Version 1 has no "architecture" and no "layers": it is always the column network.
TORCH_FORMAT = "spider-gym-torch"  # the state_dict of a user's own network
TORCH_VERSION = 1
SOURCES = ("rewards", "planner")  # what weights learned from: rewards alone, or at some stage the planner's moves
_BUNDLED, _BUNDLED_FOR_FEATURES = tensors.BUNDLED / "ppo.safetensors", tensors.BUNDLED / "ppo-features.safetensors"


class _BundledPolicy(TrainedPolicy):
    def predict(self, observations: Any, masks: ArrayLike) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """A batch of "features" goes to the bundled weights for those."""
        if np.shape(observations)[1:] == (FEATURE_SIZE,):
            return self._for_features.predict(observations, masks)
        return super().predict(observations, masks)

    @functools.cached_property
    def _for_features(self) -> TrainedPolicy:
        return network_agent(read(_BUNDLED_FOR_FEATURES)[0], self.env_options | {"observation": "features"})


def network_agent(weights: Tensors, env_options: dict[str, Any]) -> TrainedPolicy:
    return TrainedPolicy(NumpyNetwork(weights), env_options)


def metadata(architecture: Architecture, env_options: dict[str, Any], learned_from: str | None) -> dict[str, Any]:
    """What a file of the network's weights says about them."""
    size = {"architecture": architecture.name, "width": architecture.width, "layers": architecture.layers}
    return {"format": FORMAT, "version": VERSION, **size, "env_options": env_options, "learned_from": learned_from}


def architecture_of(metadata: Mapping[str, Any]) -> Architecture:
    if metadata["version"] == 1:
        return Architecture("columns", metadata.get("width"))  # type: ignore[arg-type]
    return Architecture(*(metadata.get(key) for key in ("architecture", "width", "layers")))  # type: ignore[arg-type]


def locate(source: FilePath, observation: object = None) -> Path:
    """The file of some weights, or of "ppo", which has other weights for whoever asks for "features"."""
    file = tensors.locate(None if source == "ppo" else source, _BUNDLED.name)
    return _BUNDLED_FOR_FEATURES if file == _BUNDLED and observation == "features" else file


def read_any(path: Path, *, plain: bool = False) -> tuple[Tensors, dict[str, Any]]:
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


def read(path: Path) -> tuple[Tensors, Tensors, dict[str, Any]]:
    """The network's weights in a file, all of the file's tensors, and its metadata."""
    stored, found = read_any(path)
    if found["format"] != FORMAT:
        raise UsageError(f"{path} holds the weights of a network of your own")
    return _weights_in(stored, found), stored, found


def _weights_in(stored: Tensors, metadata: Mapping[str, Any]) -> Tensors:
    return {name: stored[name] for name in architecture_of(metadata).weight_shapes()}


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
    file = locate(tensors.locate(path, _BUNDLED.name), env_options.get("observation"))
    deterministic = checks.flag("deterministic", deterministic)
    if vecnormalize not in (None, False) and not isinstance(vecnormalize, str | os.PathLike):
        raise UsageError(f"vecnormalize must be the path of a file, or False, not {checks.show(vecnormalize)}")
    code, learned_from = OwnCode(file, imports), None
    if file.suffix.lower() == ".zip":
        _refuse(file, "holds its policy", policy=policy, policy_kwargs=policy_kwargs)
        with extra("train"):
            from spider_agents.policy.sb3 import load_zip
        played: Network
        played, trained = load_zip(file, code, loaded(wrap), vecnormalize, env_options)
    else:
        _refuse(file, "is no SB3 .zip", vecnormalize=vecnormalize or None)
        stored, found = read_any(file)
        learned_from = found.get("learned_from")
        if found["format"] == FORMAT:
            _refuse(file, "holds our network, with no wrappers", policy=policy, policy_kwargs=policy_kwargs, wrap=wrap)
            played = NumpyNetwork(_weights_in(stored, found))
            trained = _playable(found["env_options"], code, env_options)
        else:
            own = {"policy": policy, "policy_kwargs": policy_kwargs, "wrap": wrap}
            played, trained = _own_network(file, stored, found, code, own | env_options)
    fixed = ("open_cards",) if isinstance(played, NumpyNetwork) else ("open_cards", "actions", "undo")
    agent = (_BundledPolicy if file == _BUNDLED else TrainedPolicy)(played, trained | env_options, deterministic)
    _check_options(file, Options.of(trained), Options.of(agent.env_options), fixed)
    agent.name, agent.learned_from = "ppo" if path is None else str(path), learned_from
    return agent


def _refuse(file: Path, reason: str, **options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise UsageError(f"{file} {reason}, so it takes no {name}: leave that out")


def _playable(stored: dict[str, Any], code: OwnCode, given: dict[str, Any]) -> dict[str, Any]:
    """A file's options, with no code that the user has not named. Play needs no reward."""
    observation = code.find_observation(stored.get("observation", "features"), given.get("observation"))
    return {key: value for key, value in stored.items() if not custom.is_custom(value)} | {"observation": observation}


def _own_network(
    file: Path, stored: Tensors, found: dict[str, Any], code: OwnCode, given: dict[str, Any]
) -> tuple[Network, dict[str, Any]]:
    """The network of `train_ppo(policy=..., wrap=...)`, and the options that it trained with."""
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
    except ValueError as error:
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
