"""The `ppo` agent: a trained network with no search. It plays in NumPy; only an SB3 .zip needs torch."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_agents import tensors
from spider_agents.policy import network
from spider_agents.policy.agent import PolicyAgent
from spider_agents.tensors import Tensors
from spider_gym import checks
from spider_gym.formats import files
from spider_gym.formats.files import FilePath
from spider_gym.mdp.options import Options

FORMAT = "spider-gym-policy"
VERSION = 1
TORCH_FORMAT = "spider-gym-torch"  # the state_dict of a user's own network
TORCH_VERSION = 1
SOURCES = ("rewards", "planner")  # what weights learned from: rewards alone, or at some stage the planner's moves
Logits: TypeAlias = Callable[[NDArray[Any], NDArray[np.bool_]], NDArray[Any]]


class Chooser:
    """Takes the legal action with the highest logit, or samples one."""

    def __init__(self, logits: Logits, deterministic: bool) -> None:
        self._logits, self._deterministic = logits, deterministic
        self.reset(0)

    def reset(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def __call__(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> NDArray[np.intp]:
        keys = self._logits(observations, masks)
        if not self._deterministic:
            keys = keys + self._rng.gumbel(size=keys.shape)
        actions: NDArray[np.intp] = np.where(masks, keys, -np.inf).argmax(1)
        return actions


class TrainedPolicy(PolicyAgent):
    learned_from: str | None = None  # one of SOURCES; None for a .zip, which does not say


def network_agent(weights: Tensors, env_options: dict[str, Any], deterministic: bool = True) -> TrainedPolicy:
    return TrainedPolicy(Chooser(functools.partial(network.logits, weights), deterministic), env_options)


def metadata(width: int, env_options: dict[str, Any], learned_from: str | None) -> dict[str, Any]:
    """What a file of the network's weights says about them."""
    described = {"width": width, "env_options": env_options, "learned_from": learned_from}
    return {"format": FORMAT, "version": VERSION, **described}


def read_any(path: Path, *, plain: bool = False) -> tuple[Tensors, dict[str, Any]]:
    """All the tensors of a file in either format, and its metadata. With `plain`, the file may have none."""
    try:
        stored, found = tensors.read(path)
        if found.get("format") == TORCH_FORMAT:
            files.check_format(found, TORCH_FORMAT, TORCH_VERSION)
        elif found or not plain:
            files.check_format(found, FORMAT, VERSION)
            width = checks.integer('its "width"', found.get("width"), 1, network.MAX_WIDTH)
            tensors.select(stored, network.weight_shapes(width))
            if not isinstance(found.get("env_options"), dict):
                raise ValueError('it has no "env_options"')
            found.setdefault("learned_from", "rewards")
        if found.get("learned_from") is not None:
            checks.one_of('its "learned_from"', found["learned_from"], SOURCES)
        return stored, found
    except ValueError as error:
        raise ValueError(f"cannot load the policy {path}: {error}") from None


def read(path: Path) -> tuple[Tensors, Tensors, dict[str, Any]]:
    """The network's weights in a file, all of the file's tensors, and its metadata."""
    stored, found = read_any(path)
    if found["format"] != FORMAT:
        raise ValueError(f"{path} holds the weights of a network of your own")
    return {name: stored[name] for name in network.weight_shapes(found["width"])}, stored, found


def load(path: FilePath | None = None, *, deterministic: bool = True, **env_options: Any) -> TrainedPolicy:
    """The bundled policy, or the one in a .safetensors file, a run folder or a Stable-Baselines3 .zip.

    It plays with the environment options that it was trained with; `env_options` replace those. A .zip is unpickled,
    which can run code: load only those that you trust.
    """
    file, deterministic = tensors.locate(path, "ppo.safetensors"), checks.flag("deterministic", deterministic)
    if file.suffix.lower() == ".zip":
        from spider_agents.policy.sb3_zip import ZipPolicy

        policy = ZipPolicy(file)
        trained = policy.env_options
        agent = TrainedPolicy(Chooser(policy, deterministic), trained | env_options)
        fixed = ("observation", "open_cards", "actions", "undo")
    else:
        weights, _, found = read(file)
        agent = network_agent(weights, found["env_options"] | env_options, deterministic)
        agent.learned_from = found["learned_from"]
        trained, fixed = {"observation": "features"}, ("observation", "open_cards")  # type: ignore[assignment]
    for name in fixed:
        needed, given = getattr(Options.of(trained), name), getattr(Options.of(agent.env_options), name)
        if needed != given:
            raise ValueError(
                f"{file} was trained with {name}={needed!r}, so it cannot play with {given!r}: leave that out"
            )
    agent.name = "ppo" if path is None else str(path)
    return agent
