"""What the trainers of the policy network share: where its weights come from, and how they are validated and kept."""

from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch

from spider_agents import tensors
from spider_agents.policy import checkpoints
from spider_agents.tensors import Tensors
from spider_agents.training.run import Report, Run, adam_state, checkpoint_in, restore_adam
from spider_agents.training.settings import PolicySettings
from spider_gym.formats.files import FilePath

P = TypeVar("P", bound=PolicySettings)
ADAM = {"eps": 1e-5, "fused": True}


class Start(NamedTuple):
    weights: Tensors  # empty for a run from nothing
    checkpoint: Tensors  # empty unless the run is resumed


def open_run(
    folder: FilePath, trainer: str, kind: type[P], given: Mapping[str, Any], resume: bool, report: Report | None
) -> tuple[Run[P], Start]:
    """The run's record inherits "learned_from" from the weights that it begins with."""
    weights, stored, document = checkpoints.read(checkpoint_in(folder)) if resume else ({}, {}, None)
    run = Run(folder, trainer, kind, given, document, report)
    if not resume and (start := run.settings.start_from) is not None:
        weights, _, document = checkpoints.read(tensors.locate(None if start == "ppo" else start, "ppo.safetensors"))
        if given.get("width", document["width"]) != document["width"]:
            raise ValueError(f"{start} has width {document['width']}: leave out the width to start from it")
        run.settings.width = run.record["settings"]["width"] = document["width"]
    run.record["learned_from"] = "rewards" if document is None else document["learned_from"]
    return run, Start(weights, stored)


def learning_rate(run: Run[P]) -> float:
    """Level for the first half of the run, and then falling to a fiftieth."""
    return run.settings.learning_rate * float(np.clip(2 * (1 - run.progress), 0.02, 1))


class PolicyTrainer(Generic[P]):
    """A Trainer of a SpiderPolicy, but for `update`."""

    def __init__(self, run: Run[P], policy: Any, start: Start) -> None:
        self._run, self.policy = run, policy
        if start.weights:
            policy.layers.load_state_dict({name: torch.tensor(array) for name, array in start.weights.items()})
        restore_adam(policy.optimizer, start.checkpoint)
        self._document = {
            "format": checkpoints.FORMAT,
            "version": checkpoints.VERSION,
            "width": run.settings.width,
            "env_options": run.settings.env_options,
            "learned_from": run.record["learned_from"],
        }

    def _weights(self) -> Tensors:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.policy.layers.state_dict().items()}

    def validate(self) -> None:
        weights = self._weights()
        self._run.validate(checkpoints.network_agent(weights, self._run.settings.env_options), weights, self._document)

    def checkpoint(self) -> None:
        self._run.checkpoint(self._weights() | adam_state(self.policy.optimizer), self._document)
