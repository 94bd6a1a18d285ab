"""A run folder and a run's clock: what every trainer does besides learning.

run.json                the settings, the versions and the curves, for people and plots
checkpoint.safetensors  all that resuming needs, in one file, so that it is never half written
best.safetensors        the weights that did best on the validation deals
events.out.tfevents.*   TensorBoard
"""

import contextlib
import dataclasses
import importlib.metadata
import json
import platform
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch.utils.tensorboard import SummaryWriter

from spider_agents import tensors
from spider_agents.agent import Agent
from spider_agents.evaluation.evaluate import VALIDATION_DEALS, evaluate
from spider_agents.tensors import BEST, Tensors
from spider_agents.training.settings import Settings
from spider_gym.formats import files
from spider_gym.formats.files import FilePath

FORMAT = "spider-gym-run"
VERSION = 1
CHECKPOINT = "checkpoint.safetensors"
MAX_CURVE_POINTS = 1000
_PACKAGES = ("spider-gym", "gymnasium", "numba", "numpy", "torch", "stable-baselines3", "sb3-contrib")
_MAX_USEFUL_THREADS = 4

S = TypeVar("S", bound=Settings)
Report: TypeAlias = Callable[[dict[str, Any]], object]


class Trainer(Protocol):
    def update(self) -> None:
        """Learn for a moment, add to the run's steps, and call its `log`."""

    def validate(self) -> None:
        """Call the run's `validate`."""

    def checkpoint(self) -> None:
        """Call the run's `checkpoint`."""


class Run(Generic[S]):
    """`record` is what run.json holds; a checkpoint holds a copy."""

    def __init__(
        self,
        folder: FilePath,
        trainer: str,
        kind: type[S],
        given: Mapping[str, Any],
        earlier: Mapping[str, Any] | None,
        report: Report | None,
    ) -> None:
        """A new run, or with `earlier`, a checkpoint's document, the same one again. Nothing is written yet."""
        self.folder, self._report = Path(folder), report
        if earlier is None:
            self.settings = kind.of(given)
            if self.folder.exists() and (not self.folder.is_dir() or (self.folder / CHECKPOINT).exists()):
                raise ValueError(f"{folder} is in use: go on with its run by --resume, or give another folder")
            self.record: dict[str, Any] = {"format": FORMAT, "version": VERSION, "trainer": trainer}
            self.record |= {"steps": 0, "seconds": 0.0, "seconds_in": {}, "best": None, "validation": [], "curve": []}
        else:
            self.record = self._resumed_record(earlier, trainer)
            self.settings = self._resumed_settings(kind, given)
        self.record["settings"] = dataclasses.asdict(self.settings)
        self.record["versions"] = {name: importlib.metadata.version(name) for name in _PACKAGES}
        self.record["versions"]["python"] = platform.python_version()
        self.device = _usable_device(self.settings.device)
        self._began: float | None = None
        self._saved_at = self._validated_at = self.seconds

    def _resumed_record(self, document: Mapping[str, Any], trainer: str) -> dict[str, Any]:
        record: dict[str, Any] = document.get("run", {})
        try:
            files.check_format(record, FORMAT, VERSION)
            if record["trainer"] != trainer:
                raise ValueError(f"it is a run of train {record['trainer']}")
        except ValueError as error:
            raise ValueError(f"cannot resume {self.folder}: {error}") from None
        return record

    def _resumed_settings(self, kind: type[S], given: Mapping[str, Any]) -> S:
        stored = self.record["settings"]
        budget = {"minutes": None, "steps": None} if {"minutes", "steps"} & set(given) else {}
        settings = kind.of(stored | budget | dict(given))
        for name in given:
            if name not in kind.ADJUSTABLE and getattr(settings, name) != stored.get(name):
                raise ValueError(
                    f"{self.folder} has {name}={stored.get(name)!r}, which a resumed run keeps."
                    f" To change it, begin a new run with --start-from {self.folder}"
                )
        return settings

    @property
    def seconds(self) -> float:
        """Time spent training and validating, over all of the run's sittings."""
        return float(self.record["seconds"]) if self._began is None else time.perf_counter() - self._began

    @property
    def progress(self) -> float:
        """From 0 to 1."""
        minutes, steps = self.settings.minutes, self.settings.steps
        return min(
            1.0, max(self.seconds / 60 / minutes if minutes else 0, self.record["steps"] / steps if steps else 0)
        )

    def seed(self) -> int:
        """A seed for what starts now. Runs, and the sittings of one run, get seeds far apart."""
        return int(np.random.SeedSequence([self.settings.seed, self.record["steps"]]).generate_state(1, np.uint64)[0])

    def train(self, trainer: Trainer) -> None:
        """Update until the run's end, validating and checkpointing on the way. Ctrl-C checkpoints too."""
        with self._sitting():
            trainer.checkpoint()
            try:
                while self.progress < 1:
                    trainer.update()
                    if self.seconds - self._validated_at >= self.settings.validate_every and self.progress < 1:
                        trainer.validate()
                        trainer.checkpoint()
                    elif self.seconds - self._saved_at >= self.settings.checkpoint_every:
                        trainer.checkpoint()
                if not any(point["steps"] == self.record["steps"] for point in self.record["validation"][-1:]):
                    trainer.validate()
            except KeyboardInterrupt:
                trainer.checkpoint()
                raise
            trainer.checkpoint()

    @contextlib.contextmanager
    def _sitting(self) -> Iterator[None]:
        """Hold the folder while training."""
        threads = torch.get_num_threads()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".lock", timeout=0), SummaryWriter(str(self.folder), flush_secs=10) as board:
                self._board = board
                torch.set_num_threads(self.settings.threads or min(threads, _MAX_USEFUL_THREADS))
                self._began = time.perf_counter() - self.seconds
                yield
        except Timeout:
            raise ValueError(f"another trainer is working in {self.folder}: stop it, or give another folder") from None
        except OSError as error:
            if not error.strerror:
                raise
            kept = " Its last checkpoint is intact: mend that and use --resume" * (self.folder / CHECKPOINT).exists()
            raise OSError(error.errno, f"cannot write to {self.folder}: {error.strerror}.{kept}") from None
        finally:
            torch.set_num_threads(threads)

    def spend(self, part: str, seconds: float) -> None:
        self.record["seconds_in"][part] = self.record["seconds_in"].get(part, 0.0) + seconds

    def log(self, **values: float) -> None:
        """Add a point to the training curves."""
        values = {name: float(f"{value:.5g}") for name, value in values.items() if np.isfinite(value)}
        curve, point = (
            self.record["curve"],
            {"steps": self.record["steps"], "seconds": round(self.seconds, 2), **values},
        )
        if len(curve) == MAX_CURVE_POINTS:
            del curve[1::2]
        # Points keep one spacing, so the curve's size is bounded however long the run is.
        if len(curve) < 2 or point["steps"] - curve[-1]["steps"] >= curve[1]["steps"] - curve[0]["steps"]:
            curve.append(point)
        for name, value in values.items():
            self._board.add_scalar(f"train/{name}", value, self.record["steps"])
        if self._report is not None:
            self._report({"progress": self.progress, **point})

    def validate(self, agent: Agent, weights: Tensors, document: Mapping[str, Any]) -> None:
        """Play the validation deals, and keep the weights if they are the best yet: by win rate, then by runs."""
        began, deals = time.perf_counter(), VALIDATION_DEALS[: self.settings.validation_games]
        results = {str(suits): evaluate(agent, suits, deals) for suits in sorted(set(self.settings.suits))}
        point = {
            "steps": self.record["steps"],
            "seconds": round(self.seconds, 2),
            "win_rate": {suits: result.win_rate for suits, result in results.items()},
            "mean_runs": {suits: result.mean_runs for suits, result in results.items()},
        }
        for suits, result in results.items():
            for name in ("win_rate", "mean_runs"):
                self._board.add_scalar(f"validation/{name}_{suits}_suit", getattr(result, name), point["steps"])
        if self.record["best"] is None or _merit(point) >= _merit(self.record["best"]):
            training = {name: self.record[name] for name in ("trainer", "settings", "versions")}
            tensors.save(self.folder / BEST, weights, {**document, "training": training, "validation": point})
            self.record["best"] = point
        self.record["validation"].append(point)
        self.spend("validation", time.perf_counter() - began)
        self._validated_at = self.seconds
        if self._report is not None:
            self._report({"progress": self.progress, "validation": point})

    def checkpoint(self, stored: Tensors, document: Mapping[str, Any]) -> None:
        if not all(np.isfinite(array).all() for array in stored.values()):
            raise ValueError(f"training diverged; {self.folder} keeps its last checkpoint. Try a lower learning rate")
        self.record["seconds"] = self._saved_at = self.seconds
        tensors.save(self.folder / CHECKPOINT, stored, {**document, "run": self.record})
        files.write_atomically(self.folder / "run.json", json.dumps(self.record, indent=1).encode() + b"\n")


def checkpoint_in(folder: FilePath) -> Path:
    path = Path(folder) / CHECKPOINT
    if not path.is_file():
        raise ValueError(f"cannot resume {folder}: it has no {CHECKPOINT}. Give the folder of an earlier run")
    return path


def _merit(point: Mapping[str, Any]) -> tuple[float, float]:
    return sum(point["win_rate"].values()), sum(point["mean_runs"].values())


def _usable_device(name: str) -> torch.device:
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise ValueError(f"torch cannot use the device {name!r} ({reason}): give cpu, or auto") from None
    return device


def adam_state(optimizer: torch.optim.Optimizer) -> Tensors:
    states = optimizer.state_dict()["state"]
    return {
        f"adam.{index}.{key}": value.cpu().numpy() for index, state in states.items() for key, value in state.items()
    }


def restore_adam(optimizer: torch.optim.Optimizer, stored: Tensors) -> None:
    if "adam.0.step" not in stored:  # saved before the first update
        return
    saved = optimizer.state_dict()
    for index, parameter in enumerate(optimizer.param_groups[0]["params"]):
        shapes = {"step": (), "exp_avg": tuple(parameter.shape), "exp_avg_sq": tuple(parameter.shape)}
        state = tensors.select(stored, shapes, f"adam.{index}.")
        saved["state"][index] = {key: torch.tensor(value) for key, value in state.items()}
    optimizer.load_state_dict(saved)
