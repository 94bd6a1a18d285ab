"""Weights both ways between torch and safetensors files."""

import json
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file

from spider_agents import tensors
from spider_agents.policy import weights
from spider_agents.policy.network import Architecture
from spider_agents.tensors import Tensors
from spider_agents.training.network import PolicyNetwork, RelationalNetwork
from spider_agents.training.policy import IN_A_ZIP, SpiderPolicy
from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.formats.files import FilePath


class Stateful(Protocol):
    """Anything with torch's pair of methods. Its state is tensors, arrays or numbers, by name."""

    def state_dict(self) -> Mapping[str, Any]: ...

    def load_state_dict(self, state: Any, /) -> object: ...


def save_weights(model: Any, path: FilePath, *, learned_from: str | None = None, **env_options: Any) -> None:
    """Write the weights of a torch module, or of an SB3 model's policy, as a .safetensors file.

    The file of a `RelationalNetwork` or a `SpiderPolicy` is an agent, which plays without torch under `env_options`.
    By default those are the options of a `SpiderPolicy`'s environment, or else `avoid_repeats=True`. `learned_from`
    labels the file "rewards" or "planner"; the default is the label of the weights last loaded, or else "rewards".
    """
    metadata = describe(model, env_options)
    if learned_from is not None:
        metadata["learned_from"] = checks.one_of("learned_from", learned_from, weights.SOURCES)
    tensors.save(path, to_arrays(stored_part(model, metadata).state_dict()), metadata)


def load_weights(model: Any, path: FilePath) -> None:
    """Put weights into a torch module, or into an SB3 model's policy. Nothing is unpickled or imported.

    `path` is a .safetensors file, a run folder (its best weights), an SB3 .zip, or "ppo" for the bundled policy.
    If a network of ours has more layers than the weights, the rest start as the identity. A `SpiderPolicy` with fewer
    is given more, and a new optimizer.
    """
    policy, (stored, metadata) = _policy_of(model), read_weights(path)
    theirs = architecture_in(stored, metadata)
    try:
        if isinstance(policy, SpiderPolicy) and theirs is not None:
            policy.make_room_for(theirs, stored, "" if metadata else IN_A_ZIP)
        network, part = _network_of(model), stored_part(model, metadata)
        if network is not None and theirs is not None:
            _check_fits(network.architecture, theirs, is_sb3=policy is not network)
            prefix = "" if part is network else IN_A_ZIP
            stored = {prefix + name: zeros for name, zeros in network.architecture.added_to(theirs).items()} | stored
        if policy is network:
            stored = {name.removeprefix(IN_A_ZIP): array for name, array in stored.items()}
        restore_weights(part, stored)
    except UsageError as error:
        raise UsageError(f"the weights of {path} do not fit this {type(policy).__name__}: {error}") from None
    if network is not None:
        network.learned_from, network.start_from = metadata.get("learned_from"), str(path)


def _check_fits(ours: Architecture, theirs: Architecture, is_sb3: bool) -> None:
    if ours.name != theirs.name:
        raise UsageError(f'they read observation="{theirs.observation}", and it reads "{ours.observation}"')
    if not ours.holds(theirs):
        size = {name: value for name, value in vars(theirs).items() if value != getattr(ours, name)}
        keywords = ", ".join(f"{name}={value}" for name, value in size.items())
        raise UsageError(f"make it with policy_kwargs={json.dumps(size)}" if is_sb3 else f"make it with {keywords}")


def architecture_in(stored: Tensors, metadata: Mapping[str, Any]) -> Architecture | None:
    """Which of our networks these weights are, if any. An SB3 .zip has no metadata, but its tensors tell."""
    if metadata.get("format") == weights.FORMAT:
        return weights.architecture_of(metadata)
    return None if metadata else Architecture.of(stored, IN_A_ZIP)


def read_weights(path: FilePath) -> tuple[Tensors, dict[str, Any]]:
    """The tensors and the metadata of what `load_weights` takes. Another program's file has no metadata."""
    file = tensors.locate(None if path == "ppo" else path, weights.BUNDLED)
    if file.suffix.lower() != ".zip":
        return weights.read(file, plain=True)
    with file.open("rb") as archive:
        try:
            states: Any = load_from_zip_file(archive, load_data=False, device="cpu")[1]
            stored = to_arrays(states["policy"])
        except (ValueError, KeyError):
            raise UsageError(f"cannot load {file}: it is cut short or is not a model from SB3's model.save()") from None
    return stored, {}


def describe(model: Any, env_options: Mapping[str, Any]) -> dict[str, Any]:
    """The metadata of a file of this model's weights. A subclass may compute anything, so its file is no agent."""
    policy, network = _policy_of(model), _network_of(model)
    if network is None or type(policy) not in (SpiderPolicy, PolicyNetwork, RelationalNetwork):
        return {"format": weights.TORCH_FORMAT, "version": weights.TORCH_VERSION}
    if isinstance(model, BaseAlgorithm) and getattr(model.get_vec_normalize_env(), "norm_obs", False):
        raise UsageError("the model sees observations through VecNormalize, which a file of weights would leave out")
    agent = network.agent(**(policy.env_options if policy is not network else {}) | dict(env_options))
    metadata = weights.metadata(network.architecture, agent.env_options, network.learned_from)
    return (
        metadata | {"gamma": model.gamma} if isinstance(model, BaseAlgorithm) and hasattr(model, "gamma") else metadata
    )


def stored_part(model: Any, metadata: Mapping[str, Any]) -> Stateful:
    """The object whose state a file with this metadata holds."""
    policy, network = _policy_of(model), _network_of(model)
    if not hasattr(policy, "state_dict") or not hasattr(policy, "load_state_dict"):
        raise UsageError(f"the model must be a torch module or an SB3 model, not {checks.show(model)}")
    part: Stateful = network if network is not None and metadata.get("format") == weights.FORMAT else policy
    return part


def _policy_of(model: Any) -> Any:
    return model.policy if isinstance(model, BaseAlgorithm) else model


def _network_of(model: Any) -> PolicyNetwork | None:
    policy = _policy_of(model)
    network = policy.layers if isinstance(policy, SpiderPolicy) else policy
    return network if isinstance(network, PolicyNetwork) else None


def to_arrays(state: Mapping[str, Any]) -> Tensors:
    """A state_dict in NumPy. The arrays may share its memory."""
    arrays = {}
    for name, value in state.items():
        if isinstance(value, torch.Tensor):
            value = (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
        if not isinstance(value, np.ndarray | np.number | int | float):
            raise UsageError(
                f"a file of weights holds tensors and numbers, and {name} is {checks.show(value)}: leave that part out."
                " In place of a scheduler, set the learning rate from run.progress"
            )
        arrays[name] = np.asarray(value)
    return arrays


def restore_weights(model: Stateful, stored: Tensors, prefix: str = "") -> None:
    """Load the model's tensors from `stored`, which may hold more. After an error the model is as it was."""
    state = to_arrays(model.state_dict())
    for name, array in state.items():
        if (key := prefix + name) not in stored or stored[key].shape != array.shape:
            found = list(stored[key].shape) if key in stored else "missing"
            raise UsageError(f"the tensor {key} should be {list(array.shape)}, and is {found}")
        if (np.isfinite(array) & ~np.isfinite(stored[key])).any():
            raise UsageError(f"the tensor {key} holds NaN or infinity")
    convert: Any = torch.tensor if isinstance(model, torch.nn.Module) else np.asarray
    model.load_state_dict({name: convert(stored[prefix + name]) for name in state})
