"""Weights both ways between torch and safetensors files."""

import json
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file

from spider_agents import tensors
from spider_agents.policy import weights as checkpoints
from spider_agents.policy.network import Architecture
from spider_agents.tensors import Tensors
from spider_agents.training.network import PolicyNetwork
from spider_agents.training.policy import SpiderPolicy
from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.formats.files import FilePath

_IN_A_ZIP = "layers."  # what the names of a SpiderPolicy's tensors begin with


class Stateful(Protocol):
    """Anything with torch's pair of methods. Its state is tensors, arrays or numbers, by name."""

    def state_dict(self) -> Mapping[str, Any]: ...

    def load_state_dict(self, state: Any, /) -> object: ...


def save_weights(model: Any, path: FilePath, *, learned_from: str | None = None) -> None:
    """Write the weights of a torch module, or of an SB3 model's policy, as a .safetensors file.

    The file of a `SpiderPolicy` is an agent, which plays without torch. It is labelled `learned_from`: "rewards" or
    "planner", and by default as the weights that the policy was loaded with, or else "rewards".
    """
    metadata = describe(model)
    if learned_from is not None:
        metadata["learned_from"] = checks.one_of("learned_from", learned_from, checkpoints.SOURCES)
    tensors.save(path, to_arrays(stored_part(model, metadata).state_dict()), metadata)


def load_weights(model: Any, path: FilePath) -> None:
    """Put weights into a torch module, or into an SB3 model's policy. Nothing is unpickled or imported.

    `path` is a .safetensors file, a run folder (its best weights), an SB3 .zip, or "ppo" for the bundled policy.
    """
    policy = _policy_of(model)
    network = policy.layers if isinstance(policy, SpiderPolicy) else policy
    ours = network.architecture if isinstance(network, PolicyNetwork) else None
    stored, metadata = read_weights(path, None if ours is None else ours.observation)
    part = stored_part(model, metadata)
    try:
        if ours is not None and (theirs := architecture_in(stored, metadata)) is not None:
            _check_same(ours, theirs)
        if isinstance(policy, PolicyNetwork):
            stored = {name.removeprefix(_IN_A_ZIP): array for name, array in stored.items()}
        restore_weights(part, stored)
    except ValueError as error:
        raise UsageError(f"the weights of {path} do not fit this {type(policy).__name__}: {error}") from None
    if isinstance(policy, SpiderPolicy):
        policy.learned_from = metadata.get("learned_from")


def start_from(model: Any, path: FilePath) -> None:
    """`load_weights` for a trainer, whose error names the options that make the model."""
    try:
        load_weights(model, path)
    except ValueError as error:
        raise UsageError(f"{error}. Give the policy, observation and wrap that they were trained with") from None


def _check_same(ours: Architecture, theirs: Architecture) -> None:
    if ours.name != theirs.name:
        raise UsageError(f'they read observation="{theirs.observation}", so make its environment with that')
    if size := {name: value for name, value in vars(theirs).items() if value != getattr(ours, name)}:
        has = " and ".join(f"{name} {value}" for name, value in size.items())
        raise UsageError(f"they have {has}, so make it with policy_kwargs={json.dumps(size)}")


def architecture_in(stored: Tensors, metadata: Mapping[str, Any]) -> Architecture | None:
    """Which of our networks these weights are, if any. An SB3 .zip has no metadata, but its tensors tell."""
    if metadata.get("format") == checkpoints.FORMAT:
        return checkpoints.architecture_of(metadata)
    return None if metadata else Architecture.of(stored, _IN_A_ZIP)


def read_weights(path: FilePath, observation: object = None) -> tuple[Tensors, dict[str, Any]]:
    """The tensors and the metadata of what `load_weights` takes. Another program's file has no metadata."""
    file = checkpoints.locate(path, observation)
    if file.suffix.lower() != ".zip":
        return checkpoints.read_any(file, plain=True)
    with file.open("rb") as archive:
        try:
            states: Any = load_from_zip_file(archive, load_data=False, device="cpu")[1]
            stored = to_arrays(states["policy"])
        except (ValueError, KeyError):
            raise UsageError(f"cannot load {file}: it is cut short or is not a model from SB3's model.save()") from None
    return stored, {}


def describe(model: Any) -> dict[str, Any]:
    """The metadata of a file of this model's weights."""
    policy = _policy_of(model)
    if type(policy) is not SpiderPolicy:
        return {"format": checkpoints.TORCH_FORMAT, "version": checkpoints.TORCH_VERSION}
    if isinstance(model, BaseAlgorithm) and getattr(model.get_vec_normalize_env(), "norm_obs", False):
        raise UsageError("the model sees observations through VecNormalize, which a file of weights would leave out")
    return checkpoints.metadata(policy.layers.architecture, policy.env_options, policy.learned_from)


def stored_part(model: Any, metadata: Mapping[str, Any]) -> Stateful:
    """The object whose state a file with this metadata holds."""
    policy = _policy_of(model)
    if not hasattr(policy, "state_dict") or not hasattr(policy, "load_state_dict"):
        raise UsageError(f"the model must be a torch module or an SB3 model, not {checks.show(model)}")
    is_ours = isinstance(policy, SpiderPolicy) and metadata.get("format") == checkpoints.FORMAT
    part: Stateful = policy.layers if is_ours else policy
    return part


def _policy_of(model: Any) -> Any:
    return model.policy if isinstance(model, BaseAlgorithm) else model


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
    """Load the model's tensors from `stored`, which may hold more. After a ValueError the model is as it was."""
    state = to_arrays(model.state_dict())
    for name, array in state.items():
        if (key := prefix + name) not in stored or stored[key].shape != array.shape:
            found = list(stored[key].shape) if key in stored else "missing"
            raise UsageError(f"the tensor {key} should be {list(array.shape)}, and is {found}")
        if (np.isfinite(array) & ~np.isfinite(stored[key])).any():
            raise UsageError(f"the tensor {key} holds NaN or infinity")
    convert: Any = torch.tensor if isinstance(model, torch.nn.Module) else np.asarray
    model.load_state_dict({name: convert(stored[prefix + name]) for name in state})
