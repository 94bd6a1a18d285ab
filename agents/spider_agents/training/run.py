"""A run: what every trainer does besides learning. It keeps the clock, validates, logs, and has checkpoints written."""

import contextlib
import importlib.metadata
import inspect
import platform
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Generic, SupportsFloat, TypeAlias, TypeVar

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch.utils.tensorboard import SummaryWriter

from spider_agents.agent import as_agent
from spider_agents.evaluation.evaluate import VALIDATION_DEALS, evaluate
from spider_agents.tensors import BEST, Tensors
from spider_agents.training import weights
from spider_agents.training.checkpoint import CHECKPOINT, Checkpointer, check_unused, read_checkpoint
from spider_agents.training.record import Record, add_point, checked_record, merit, new_record
from spider_agents.training.settings import LoopSettings, Settings
from spider_agents.training.weights import Stateful
from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.formats.files import FilePath

_PACKAGES = ("spider-gym", "gymnasium", "numba", "numpy", "torch", "stable-baselines3", "sb3-contrib")
_MAX_USEFUL_THREADS = 4
_RESERVED_NAMES = {"steps", "seconds", "progress", "validation"}

S = TypeVar("S", bound=Settings)
Report: TypeAlias = Callable[[dict[str, Any]], object]


class Run(Generic[S]):
    """A folder, checkpoints, resuming, validation and TensorBoard, for a plain training loop.

        run = Run("runs/mine", suits=[1, 2], steps=1_000_000)
        with run.training(model, agent, optimizer=optimizer):
            while run.progress < 1:
                ...
                run.advance(steps, loss=loss)

    The keywords are the settings that all trainers share, and `config`, a dict of the loop's own for the record.
    `report` is called with a dict after each update and each validation. Nothing is written before `training`.
    """

    def __init__(
        self,
        folder: FilePath,
        kind: type[S] = LoopSettings,  # type: ignore[assignment]
        /,
        *,
        resume: bool = False,
        report: Report | None = None,
        **settings: Any,
    ) -> None:
        self.folder, self._report = Path(folder), report
        self._to_restore: tuple[Tensors, dict[str, Any]] | None = None
        if resume:
            with self._resuming():
                self._to_restore = read_checkpoint(self.folder)
                self.record: Record = checked_record(self._to_restore[1].get("run"))
                if (trainer := self.record["trainer"]) != kind.TRAINER:
                    raise UsageError(f"it is a run of {'your own loop' if trainer == 'own' else f'train {trainer}'}")
            if not (self.folder / BEST).exists():  # The checkpoint alone was copied here.
                self.record["best"] = None
            self.settings = kind.resumed(self.record["settings"], settings, self.folder)
        else:
            self.record, self.settings = new_record(kind.TRAINER), kind.of(settings)
            check_unused(self.folder)
        self.record["settings"] = self.settings.stored()
        self.record["versions"] = {name: importlib.metadata.version(name) for name in _PACKAGES}
        self.record["versions"]["python"] = platform.python_version()
        self.device = _usable_device(self.settings.device)
        self._began: float | None = None  # while training: the clock's reading when `seconds` would have been 0

    @property
    def steps(self) -> int:
        return int(self.record["steps"])

    @property
    def seconds(self) -> float:
        """Time spent training and validating, over all of the run's segments."""
        return float(self.record["seconds"]) if self._began is None else time.perf_counter() - self._began

    @property
    def progress(self) -> float:
        """From 0 to 1, by steps or by minutes, whichever is further on."""
        minutes, steps = self.settings.minutes, self.settings.steps
        return min(1.0, max(self.seconds / 60 / minutes if minutes else 0, self.steps / steps if steps else 0))

    def seed(self) -> int:
        """A seed for what starts now. Runs, and the segments of a resumed run, get seeds far apart."""
        return int(np.random.SeedSequence([self.settings.seed, self.steps]).generate_state(1, np.uint64)[0])

    @contextlib.contextmanager
    def training(
        self, model: Any, agent: Any, *, metadata: Mapping[str, Any] | None = None, **parts: Stateful
    ) -> Iterator[None]:
        """Around the loop. A resumed run restores the model and the parts here. The end validates and checkpoints.

        - `model`: the torch module whose weights are kept.
        - `agent`: plays with the model's current weights; or a function of no arguments that makes such an agent.
        - `parts`: whatever else resuming needs, such as `optimizer=`. Each has `state_dict` and `load_state_dict`.
        - `metadata`: JSON to store beside the weights.

        Ctrl-C writes a checkpoint too.
        """
        metadata = weights.describe(model) | dict(metadata or {})
        self._model, self._make_agent = model, _agent_maker(agent)
        self._checkpointer = Checkpointer(self.folder, weights.stored_part(model, metadata), parts, metadata)
        if self._to_restore is not None:
            with self._resuming():
                self._checkpointer.restore(*self._to_restore)
            self._to_restore = None
        with self._holding_folder(), self._segment():
            if not self.steps:
                check_unused(self.folder)  # Another trainer may have come and gone since this run was made.
            self._validated_at = self.steps, self.seconds
            self._checkpoint()
            try:
                yield
                validated = any(point["steps"] == self.steps for point in self.record["validation"][-1:])
                if not validated or self.record["best"] is None:
                    self._validate()
            except KeyboardInterrupt:
                self._checkpoint()
                raise
            self._checkpoint()

    def advance(self, steps: int, /, **curves: SupportsFloat) -> None:
        """Count the steps of an update and add a point to each curve. Then validate or checkpoint, if one is due."""
        if self._began is None:
            raise UsageError("advance belongs inside `with run.training(model, agent):`")
        steps, values = checks.integer("steps", steps, 0), _curve_values(curves)
        self.record["steps"] += steps
        self._log(values)
        if self._validation_is_due():
            self._validate()
            self._checkpoint()
        elif self.seconds - self.record["seconds"] >= self.settings.checkpoint_every:
            self._checkpoint()

    def spend(self, part: str, seconds: float) -> None:
        """Add to the record's account of where the time went."""
        self.record["seconds_in"][part] = self.record["seconds_in"].get(part, 0.0) + seconds

    @contextlib.contextmanager
    def _resuming(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise UsageError(f"cannot resume {self.folder}: {error}") from None

    @contextlib.contextmanager
    def _holding_folder(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            with self._writing():
                self.folder.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(FileLock(self.folder / ".lock", timeout=0))
                except Timeout:
                    raise UsageError(
                        f"another trainer is working in {self.folder}: stop it, or give another folder"
                    ) from None
                self._board = stack.enter_context(SummaryWriter(str(self.folder), flush_secs=10))
            yield

    @contextlib.contextmanager
    def _segment(self) -> Iterator[None]:
        """Let the clock run, with the run's threads."""
        threads = torch.get_num_threads()
        torch.set_num_threads(self.settings.threads or min(threads, _MAX_USEFUL_THREADS))
        self._began = time.perf_counter() - self.seconds
        try:
            yield
        finally:
            self._began = None
            torch.set_num_threads(threads)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not error.strerror:
                raise
            kept = " Its last checkpoint is intact: mend that and use --resume" * (self.folder / CHECKPOINT).exists()
            raise OSError(error.errno, f"cannot write to {self.folder}: {error.strerror}.{kept}") from None

    def _log(self, values: dict[str, float]) -> None:
        point = {"steps": self.steps, "seconds": round(self.seconds, 2), **values}
        add_point(self.record["curve"], point)
        self._to_tensorboard("train", values)
        if self._report is not None:
            self._report({"progress": self.progress, **point})

    def _to_tensorboard(self, section: str, values: Mapping[str, float]) -> None:
        with self._writing():
            for name, value in values.items():
                self._board.add_scalar(f"{section}/{name}", value, self.steps)

    def _validation_is_due(self) -> bool:
        (steps, seconds), grid, period = self._validated_at, self.settings.validate_steps, self.settings.validate_every
        on_grid = grid is not None and self.steps // grid > steps // grid
        return on_grid or (period is not None and self.seconds - seconds >= period and self.steps > steps)

    def _validate(self) -> None:
        """Play the validation deals, and keep the weights if they are the best yet."""
        began, deals = time.perf_counter(), VALIDATION_DEALS[: self.settings.validation_games]
        self._checkpointer.weights()  # A diverged network should not get as far as playing.
        with _evaluating(self._model):
            agent = self._make_agent()
            results = {str(suits): evaluate(agent, suits, deals) for suits in sorted(set(self.settings.suits))}
        point: dict[str, Any] = {"steps": self.steps, "seconds": round(self.seconds, 2)}
        for name in ("win_rate", "mean_runs"):
            point[name] = {suits: getattr(result, name) for suits, result in results.items()}
            self._to_tensorboard("validation", {f"{name}_{suits}_suit": value for suits, value in point[name].items()})
        if self.record["best"] is None or merit(point) >= merit(self.record["best"]):
            with self._writing():
                self._checkpointer.write_best(self.record, point)
            self.record["best"] = point
        self.record["validation"].append(point)
        self.spend("validation", time.perf_counter() - began)
        self._validated_at = self.steps, self.seconds
        if self._report is not None:
            self._report({"progress": self.progress, "validation": point})

    def _checkpoint(self) -> None:
        self.record["seconds"] = self.seconds
        with self._writing():
            self._checkpointer.write_checkpoint(self.record)


def _agent_maker(agent: Any) -> Callable[[], Any]:
    if callable(agent) and not hasattr(agent, "act") and not inspect.signature(agent).parameters:
        return agent  # type: ignore[no-any-return]
    checked = as_agent(agent)
    return lambda: checked


def _curve_values(curves: Mapping[str, Any]) -> dict[str, float]:
    """Five digits of each value. One that is not finite leaves a gap in its curve."""
    values = {}
    for name, value in curves.items():
        if name in _RESERVED_NAMES:
            raise UsageError(f"a curve cannot be called {name}: give it another name")
        try:
            values[name] = float(f"{float(value.detach() if isinstance(value, torch.Tensor) else value):.5g}")
        except (TypeError, ValueError, RuntimeError):
            raise UsageError(f"the curve {name} takes one number, not {checks.show(value)}") from None
    return {name: value for name, value in values.items() if np.isfinite(value)}


@contextlib.contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """No gradients, no dropout, and batch norm's statistics left alone."""
    modes = [(module, module.training) for module in model.modules()] if isinstance(model, torch.nn.Module) else []
    try:
        for module, _ in modes:
            module.training = False
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes:
            module.training = mode


def _best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def _usable_device(name: str) -> torch.device:
    try:
        device = torch.device(_best_device() if name == "auto" else name)
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise UsageError(f"torch cannot use the device {name!r} ({reason}): give cpu, or auto") from None
    return device
