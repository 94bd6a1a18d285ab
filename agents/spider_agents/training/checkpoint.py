"""Where a run's files are written, and read back to resume.

checkpoint.safetensors  all that resuming needs, in one file, so that it is never half written
best.safetensors        the weights that did best on the validation deals
run.json                the run's record, for people and plots
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from spider_agents import tensors
from spider_agents.tensors import BEST, Tensors
from spider_agents.training.record import RECORD
from spider_agents.training.weights import Stateful, restore_weights, to_arrays
from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.formats import files

CHECKPOINT = "checkpoint.safetensors"


@dataclass
class Checkpointer:
    """The model's tensors are stored under their own names, and each other part's under that part's name."""

    folder: Path
    model: Stateful
    parts: Mapping[str, Stateful]
    metadata: Mapping[str, Any]

    def __post_init__(self) -> None:
        for name, part in self.parts.items():
            if not hasattr(part, "state_dict") or not hasattr(part, "load_state_dict"):
                raise UsageError(f"{name} must have state_dict and load_state_dict, and {checks.show(part)} does not")
        self._infinite_by_design = _not_finite(self._tensors())  # such as an attention mask

    def write_checkpoint(self, record: Mapping[str, Any]) -> None:
        stored = self._tensors()
        self._check_finite(stored)
        tensors.save(self.folder / CHECKPOINT, stored, {**self.metadata, "run": record})
        files.write_atomically(self.folder / RECORD, json.dumps(record, indent=1).encode() + b"\n")

    def write_best(self, record: Mapping[str, Any], validation: Mapping[str, Any]) -> None:
        training = {name: record[name] for name in ("trainer", "settings", "versions")}
        tensors.save(
            self.folder / BEST, self.weights(), {**self.metadata, "training": training, "validation": validation}
        )

    def weights(self) -> Tensors:
        """The model's tensors, checked not to have diverged."""
        weights = to_arrays(self.model.state_dict())
        self._check_finite(weights)
        return weights

    def restore(self, stored: Tensors, metadata: Mapping[str, Any]) -> None:
        files.check_format(metadata, self.metadata["format"], self.metadata["version"])
        restore_weights(self.model, stored)
        for name, part in self.parts.items():
            state = {key[len(name) + 1 :]: array for key, array in stored.items() if key.split(".")[0] == name}
            if isinstance(part, torch.optim.Optimizer):
                _restore_optimizer(part, state)
            elif isinstance(part, torch.nn.Module):
                restore_weights(part, stored, f"{name}.")
            elif missing := part.state_dict().keys() - state.keys():
                raise UsageError(f"its checkpoint has no {_joined(name, min(missing))}")
            else:
                part.load_state_dict({key: array if array.ndim else array.item() for key, array in state.items()})

    def _tensors(self) -> Tensors:
        stored = to_arrays(self.model.state_dict())
        for name, part in self.parts.items():
            state = _optimizer_state(part) if isinstance(part, torch.optim.Optimizer) else part.state_dict()
            named = to_arrays({_joined(name, key): value for key, value in state.items()})
            if clashes := named.keys() & stored.keys():
                raise UsageError(f"the model and {name} both have a tensor {min(clashes)}: give {name} another name")
            stored |= named
        return stored

    def _check_finite(self, stored: Tensors) -> None:
        if _not_finite(stored) - self._infinite_by_design:
            raise UsageError(f"training diverged; {self.folder} keeps its last checkpoint. Try a lower learning rate")


def check_unused(folder: Path) -> None:
    """Refuse a folder that holds a run. One that failed before its first step has nothing to lose."""
    if (folder / CHECKPOINT).exists():
        record = tensors.read_metadata(folder / CHECKPOINT).get("run")
        in_use = not isinstance(record, dict) or record.get("steps") != 0
    else:
        in_use = folder.exists() and not folder.is_dir()
    if in_use:
        raise UsageError(f"{folder} is in use: go on with its run by --resume (resume=True), or give another folder")


def read_checkpoint(folder: Path) -> tuple[Tensors, dict[str, Any]]:
    """A checkpoint's tensors, and its metadata, which has the run's record under "run"."""
    if not (folder / CHECKPOINT).is_file():
        raise UsageError(f"it has no {CHECKPOINT}. Give the folder of an earlier run")
    return tensors.read(folder / CHECKPOINT)


def _joined(part: str, key: str) -> str:
    return f"{part}.{key}" if key else part


def _not_finite(stored: Tensors) -> set[str]:
    return {name for name, array in stored.items() if array.dtype.kind == "f" and not np.isfinite(array).all()}


def _optimizer_state(optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    """Each parameter's moments and count. The learning rate and the like come from the trainer's code."""
    states = optimizer.state_dict()["state"].items()
    return {f"{index}.{key}": value for index, state in states for key, value in state.items() if value is not None}


def _restore_optimizer(optimizer: torch.optim.Optimizer, stored: Tensors) -> None:
    saved = optimizer.state_dict()
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    for index, parameter in enumerate(parameters):
        prefix = f"{index}."
        state = {key.removeprefix(prefix): array for key, array in stored.items() if key.startswith(prefix)}
        if not state:  # It has had no update yet.
            continue
        if isinstance(optimizer, torch.optim.Adam | torch.optim.AdamW):  # The fused form checks no sizes.
            shapes = {"step": (), "exp_avg": tuple(parameter.shape), "exp_avg_sq": tuple(parameter.shape)}
            if any(key not in state or state[key].shape != shape for key, shape in shapes.items()):
                raise UsageError(f"its optimizer's state does not fit parameter {index}")
        saved["state"][index] = {key: torch.tensor(array) for key, array in state.items()}
    optimizer.load_state_dict(saved)
