"""A run's folder, and the state that its checkpoints hold.

checkpoint.safetensors  all that resuming needs, in one file, so that it is never half written
best.safetensors        the weights that did best on the validation deals
run.json                the run's record, for people and plots
events.out.tfevents.*   its curves, for TensorBoard
"""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch.utils.tensorboard import SummaryWriter

from spider_agents import tensors
from spider_agents.tensors import BEST, CHECKPOINT, Tensors
from spider_agents.training.record import RECORD, Record, checked_record, provenance
from spider_agents.training.weights import Stateful, restore_weights, to_arrays
from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.formats import files


class RunFolder:
    """Reads a run's files at any time, and writes them while it holds the folder's lock."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def check_unused(self) -> None:
        """Refuse a folder that holds trained weights or a record. A run that made no step has nothing to lose."""
        path = self.path
        if path.exists() and not path.is_dir():
            raise UsageError(f"{path} is a file: give a folder for the run")
        if (path / CHECKPOINT).exists():
            best_is_trained = (path / BEST).exists() and _steps_in(path / BEST, "validation") != 0
            if _steps_in(path / CHECKPOINT, "run") != 0 or best_is_trained:
                raise UsageError(f"{path} holds a run: go on with it by --resume (resume=True), or give another folder")
        elif kept := [name for name in (BEST, RECORD) if (path / name).exists()]:
            raise UsageError(f"{path} holds the {' and '.join(kept)} of an earlier run: give another folder")

    def read_record(self) -> Record:
        """The record in the checkpoint, which run.json only copies."""
        if not (self.path / CHECKPOINT).is_file():
            way_out = f"Begin a new run with --start-from {self.path}" if (self.path / BEST).exists() else ""
            raise UsageError(f"it has no {CHECKPOINT}. {way_out or 'Give the folder of an earlier run'}")
        metadata = tensors.read_metadata(self.path / CHECKPOINT) or tensors.read(self.path / CHECKPOINT)[1]
        return checked_record(metadata.get("run"))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            with self._writing():
                self.path.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(FileLock(self.path / ".lock", timeout=0))
                except Timeout:
                    raise UsageError(
                        f"another trainer is working in {self.path}: stop it, or give another folder"
                    ) from None
            yield

    @contextlib.contextmanager
    def logging(self, steps: int) -> Iterator[None]:
        """Open TensorBoard's log. It forgets the points that a killed run logged after its checkpoint at `steps`."""
        with self._writing():
            self._board = SummaryWriter(str(self.path), purge_step=steps + 1 if steps else 0, flush_secs=10)
        with self._board:
            yield

    def log(self, steps: int, values: Mapping[str, float]) -> None:
        with self._writing():
            for name, value in values.items():
                self._board.add_scalar(name, value, steps)

    def write_checkpoint(self, stored: Tensors, metadata: Mapping[str, Any], record: Record) -> None:
        with self._writing():
            tensors.save(self.path / CHECKPOINT, stored, {**metadata, "run": record})
            files.write_atomically(self.path / RECORD, json.dumps(record, indent=1).encode() + b"\n")

    def write_best(self, weights: Tensors, metadata: Mapping[str, Any], record: Record) -> None:
        training = provenance(record)
        with self._writing():
            tensors.save(self.path / BEST, weights, {**metadata, "training": training, "validation": record["best"]})

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not error.strerror:
                raise
            kept = " Its last checkpoint is intact: mend that and use --resume" * (self.path / CHECKPOINT).exists()
            raise OSError(error.errno, f"cannot write to {self.path}: {error.strerror}.{kept}") from None


def _steps_in(file: Path, key: str) -> object:
    found = tensors.read_metadata(file).get(key)
    return found.get("steps") if isinstance(found, dict) else None


class TrainingState:
    """A model and the other parts of a trainer, as tensors: the model's by their names, and a part's under its name."""

    def __init__(self, model: Stateful, parts: Mapping[str, Stateful]) -> None:
        for name, part in parts.items():
            if not hasattr(part, "state_dict") or not hasattr(part, "load_state_dict"):
                raise UsageError(f"{name} must have state_dict and load_state_dict, and {checks.show(part)} does not")
        self.model, self._parts = model, parts
        self._infinite_by_design = _not_finite(self._gathered())  # such as an attention mask

    def tensors(self) -> Tensors:
        """Everything, checked not to have diverged. The arrays may share the parts' memory."""
        return self._checked(self._gathered())

    def weights(self) -> Tensors:
        """Likewise, the model's alone."""
        return self._checked(to_arrays(self.model.state_dict()))

    def restore(self, stored: Tensors) -> None:
        restore_weights(self.model, stored)
        for name, part in self._parts.items():
            state = {key[len(name) + 1 :]: array for key, array in stored.items() if key.split(".")[0] == name}
            if isinstance(part, torch.optim.Optimizer):
                _restore_optimizer(part, state)
            elif isinstance(part, torch.nn.Module):
                restore_weights(part, stored, f"{name}.")
            elif missing := part.state_dict().keys() - state.keys():
                raise UsageError(f"its checkpoint has no {_joined(name, min(missing))}")
            else:
                part.load_state_dict({key: array if array.ndim else array.item() for key, array in state.items()})

    def _gathered(self) -> Tensors:
        stored = to_arrays(self.model.state_dict())
        for name, part in self._parts.items():
            state = _optimizer_state(part) if isinstance(part, torch.optim.Optimizer) else part.state_dict()
            named = to_arrays({_joined(name, key): value for key, value in state.items()})
            if clashes := named.keys() & stored.keys():
                raise UsageError(f"the model and {name} both have a tensor {min(clashes)}: give {name} another name")
            stored |= named
        return stored

    def _checked(self, stored: Tensors) -> Tensors:
        if _not_finite(stored) - self._infinite_by_design:
            raise UsageError("training diverged, and the run keeps its last checkpoint. Try a lower learning rate")
        return stored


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
