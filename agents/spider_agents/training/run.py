"""A run: what every trainer does besides learning. It keeps the clock, validates, logs and writes checkpoints."""

import contextlib
import copy
import importlib.metadata
import inspect
import json
import logging
import platform
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Self, SupportsFloat, TypeAlias, TypeVar

import numpy as np
import torch

from spider_agents import tensors
from spider_agents.agent import as_agent
from spider_agents.evaluation import VALIDATION_DEALS, evaluate
from spider_agents.policy.agent import PolicyAgent
from spider_agents.policy.weights import stored_options
from spider_agents.tensors import BEST, CHECKPOINT, Tensors
from spider_agents.training import devices
from spider_agents.training.checkpoints import RunFolder, TrainingState
from spider_agents.training.network import PolicyNetwork
from spider_agents.training.record import Record, add_point, merit, new_record
from spider_agents.training.weights import Stateful, describe, restore_weights, stored_part
from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.formats import files
from spider_gym.formats.files import FilePath
from spider_gym.options import Options

Report: TypeAlias = Callable[[dict[str, Any]], object]
_PACKAGES = ("spider-gym", "gymnasium", "numba", "numpy", "torch", "stable-baselines3", "sb3-contrib")
_RESERVED_NAMES = {"steps", "seconds", "progress", "validation"}
# Pairs that each say the same thing in their own unit. A resumed run that is given one forgets the other.
_ALTERNATIVES = ({"minutes", "steps"}, {"validate_every", "validate_steps"})
_log = logging.getLogger(__name__)


@dataclass
class RunSettings:
    """What every run takes. A field's name is also its keyword, its flag and its key in run.json."""

    TRAINER: ClassVar[str]  # the name in run.json and on the command line
    VALIDATE_EVERY: ClassVar[float] = 120.0
    MEMORY_FLAG: ClassVar[str | None] = "--batch-size"  # what to lower when memory runs out
    ADJUSTABLE: ClassVar[set[str]] = {"checkpoint_every", "device", "threads"}.union(*_ALTERNATIVES)  # on resuming

    suits: Annotated[Sequence[int], "Suit counts to train and validate on. Repeat a count to weight it."] = (1,)
    minutes: Annotated[float | None, "Stop after this many minutes; 5 unless `steps` is given."] = None
    steps: Annotated[int | None, "Stop after this many steps."] = None
    seed: Annotated[int, "Seeds the weights and the deals. Different seeds share no games."] = 0
    validation_games: Annotated[int, "Validation deals to play at each suit count."] = 500
    validate_every: Annotated[float | None, "Seconds between validations; 120 unless `validate_steps` is given."] = None
    validate_steps: Annotated[int | None, "Validate at each multiple of this many steps, so that runs line up."] = None
    checkpoint_every: Annotated[float, "Seconds between checkpoints."] = 30.0
    device: Annotated[str, "The torch device: `cpu`, `cuda`, `mps`, or `auto` for the best that is there."] = "cpu"
    threads: Annotated[int | None, "Threads to compute with; by default the cores, up to 4, or 16 beside a GPU."] = None

    def __post_init__(self) -> None:
        self.suits, self.device = Options(suits=self.suits).suits, str(self.device)
        self.check(checks.number, "minutes", "validate_every", low=0, above=True, optional=True)
        self.check(checks.integer, "steps", "validate_steps", low=1, optional=True)
        self.check(checks.integer, "seed", low=0)
        self.check(checks.integer, "validation_games", low=1, high=len(VALIDATION_DEALS))
        self.check(checks.number, "checkpoint_every", low=0)
        self.check(checks.integer, "threads", low=1, high=1024, optional=True)
        if self.minutes is None and self.steps is None:
            self.minutes = 5.0
        if self.validate_every is None and self.validate_steps is None:
            self.validate_every = self.VALIDATE_EVERY

    def check(self, check: Callable[..., Any], *names: str, optional: bool = False, **limits: Any) -> None:
        """Check some fields, and keep them as plain Python values."""
        for name in names:
            if not optional or getattr(self, name) is not None:
                setattr(self, name, check(name, getattr(self, name), **limits))

    @classmethod
    def new(cls, given: Mapping[str, Any]) -> Self:
        checks.field_names("the trainer has no setting", given, cls)
        return cls(**given)

    @classmethod
    def resumed(cls, stored: Mapping[str, Any], given: Mapping[str, Any], folder: Path) -> Self:
        """The stored settings, with the changes that a resumed run may make."""
        checks.field_names("the trainer has no setting", [*given, *stored], cls)
        forgotten = {name: None for pair in _ALTERNATIVES if pair & given.keys() for name in pair}
        settings = cls(**{**stored, **forgotten, **given})
        for name, value in settings.stored().items():
            kept = stored.get(name, getattr(cls, name))
            if name in given and name not in cls.ADJUSTABLE and value != kept:
                raise UsageError(
                    f"it has {name}={kept!r}, which a resumed run keeps."
                    f" To change it, begin a new run with --start-from {folder}"
                )
        return settings

    def stored(self) -> dict[str, Any]:
        """The settings as run.json holds them."""
        return dict(vars(self))


@dataclass
class CustomSettings(RunSettings):
    """The settings of a user's own training loop."""

    TRAINER = "custom"
    MEMORY_FLAG = None

    config: Annotated[dict[str, Any] | None, "The loop's own settings, for the record."] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            self.config = None if self.config is None else json.loads(json.dumps(dict(self.config), allow_nan=False))
        except (TypeError, ValueError):
            raise UsageError(
                f"config must be a dict of numbers, text and lists, not {checks.show(self.config)}"
            ) from None


S = TypeVar("S", bound=RunSettings)


class Run(Generic[S]):
    """A folder, checkpoints, resuming, validation and TensorBoard, for a plain training loop.

    ```python
    run = Run("runs/mine", suits=[1, 2], steps=1_000_000)
    with run.training(model, agent, optimizer=optimizer):
        while run.progress < 1:
            ...
            run.advance(steps, loss=loss)
    ```

    The keywords are the settings that all trainers share, and `config`, a dict of the loop's own settings for the
    record. `report` is called with a dict after each update and each validation. Nothing is written before `training`.

    Attributes:
        folder: The run's folder.
        settings: Its settings, as attributes.
        device: The torch device that the setting `device` chose.
        record: What run.json holds.
    """

    def __init__(
        self,
        folder: FilePath,
        kind: type[S] = CustomSettings,  # type: ignore[assignment]
        /,
        *,
        resume: bool = False,
        report: Report | None = None,
        **settings: Any,
    ) -> None:
        self.folder, self._report = Path(folder), report
        self._files = RunFolder(self.folder)
        self._on_disk: Record | None = None  # the record in the checkpoint that this run goes on from
        if resume:
            with self._resuming():
                self._on_disk = self._files.read_record()
                _check_trainer(self._on_disk["trainer"], kind.TRAINER, self.folder)
                self.settings = kind.resumed(self._on_disk["settings"], settings, self.folder)
            self.record: Record = copy.deepcopy(self._on_disk)
        else:
            self.record, self.settings = new_record(kind.TRAINER), kind.new(settings)
            self._files.check_unused()
        self.device = devices.choose_device(self.settings.device)
        versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
        self.record["versions"] = versions | {"python": platform.python_version()}
        self.record |= {"settings": self.settings.stored(), "device": str(self.device)}
        self._began: float | None = None  # while training: the clock's reading when `seconds` would have been 0

    @property
    def steps(self) -> int:
        """The steps counted so far, over all of the run's segments."""
        return int(self.record["steps"])

    @property
    def seconds(self) -> float:
        """The time spent training and validating, over all of the run's segments."""
        return float(self.record["seconds"]) if self._began is None else time.perf_counter() - self._began

    @property
    def progress(self) -> float:
        """From 0 to 1, by steps or by minutes, whichever is further on."""
        minutes, steps = self.settings.minutes, self.settings.steps
        return min(1.0, max(self.seconds / 60 / minutes if minutes else 0, self.steps / steps if steps else 0))

    def seed(self) -> int:
        """A 64-bit seed for what starts now. It differs for each `seed` setting, and after each resume."""
        return int(np.random.SeedSequence([self.settings.seed, self.steps]).generate_state(1, np.uint64)[0])

    @contextlib.contextmanager
    def training(
        self, model: Any, agent: Any, *, metadata: Mapping[str, Any] | None = None, **parts: Stateful
    ) -> Iterator[None]:
        """Goes around the loop. A resumed run restores the model and the parts here.

        The end of the block validates and writes a checkpoint. Ctrl-C and SIGTERM write a checkpoint too.

        Args:
            model: The torch module whose weights are kept; not its compiled or distributed wrapper.
            agent: Plays with the model's current weights, as one from `from_policy` does; or a function of no arguments
                that makes such an agent. Validation puts the model in evaluation mode, with gradients off.
            metadata: JSON to store beside the weights.
            parts: Whatever else resuming needs, such as `optimizer=`. Each has `state_dict` and `load_state_dict`, over
                tensors and numbers. An optimizer's moments are kept and its learning rate is not, so set a falling
                rate from `run.progress`.
        """
        self._model, self._make_agent = model, _agent_maker(agent)
        env_options = getattr(self._make_agent(), "env_options", {}) if isinstance(model, PolicyNetwork) else {}
        self._metadata = describe(model, env_options) | dict(metadata or {})
        if self._on_disk is None and isinstance(model, PolicyNetwork):
            self.record["start_from"] = model.start_from
        self._state = TrainingState(stored_part(model, self._metadata), parts)
        self.record["precision"] = str(getattr(model, "precision", torch.float32)).removeprefix("torch.")
        with self._files.locked():
            self._take_over_folder()
            _log.info("training on %s in %s", self.record["device"], self.record["precision"])
            with self._files.logging(self.steps), self._segment():
                self._validated_at, self.record["finished"] = (self.steps, self.seconds), False
                self._checkpoint()
                try:
                    self._find_best()
                    yield
                    validated = any(point["steps"] == self.steps for point in self.record["validation"][-1:])
                    if not validated or self.record["best"] is None:
                        self.validate()
                except (KeyboardInterrupt, SystemExit):  # Another's handler of SIGTERM, such as Ray's, may exit.
                    self._checkpoint()
                    raise
                self.record["finished"] = True
                self._checkpoint()

    def advance(self, steps: int, /, **curves: SupportsFloat) -> None:
        """Count the steps of an update and add a point to each curve. Then validate or checkpoint, if one is due."""
        if self._began is None:
            raise UsageError("advance belongs inside `with run.training(model, agent):`")
        steps, values = checks.integer("steps", steps, 0), _curve_values(curves)
        self.record["steps"] += steps
        add_point(self.record["curve"], self._now() | values)
        self._files.log(self.steps, {f"train/{name}": value for name, value in values.items()})
        self._tell(values)
        if self._validation_is_due():
            self.validate()
            self._checkpoint()
        elif self.seconds - self.record["seconds"] >= self.settings.checkpoint_every:
            self._checkpoint()

    def validate(self) -> None:
        """Play the validation deals now, and keep the weights if they are the best yet.

        A loop that begins with trained weights calls this first, so that its best weights are no worse than those.
        """
        if self._began is None:
            raise UsageError("validate belongs inside `with run.training(model, agent):`")
        weights = self._state.weights()  # A diverged network should not get as far as playing.
        point = self._now() | self._play_validation_deals()
        for name in ("win_rate", "mean_runs"):
            self._files.log(self.steps, {f"validation/{name}_{n}_suit": value for n, value in point[name].items()})
        if self.record["best"] is None or merit(point) >= merit(self.record["best"]):
            self._keep_best(weights, point)
        self.record["validation"].append(point)
        self._validated_at = self.steps, self.seconds
        self._tell({"validation": point})

    def spend(self, part: str, seconds: float) -> None:
        """Add to the record's account of where the time went."""
        self.record["seconds_in"][part] = self.record["seconds_in"].get(part, 0.0) + seconds

    def _take_over_folder(self) -> None:
        """With the lock held, look at the folder again: another trainer may have come and gone since `__init__`."""
        if self._on_disk is None:
            self._files.check_unused()
            (self.folder / BEST).unlink(missing_ok=True)  # from a run that made no step
            return
        with self._resuming():
            if self._files.read_record() != self._on_disk:
                raise UsageError("another trainer has gone on with it since this Run was made. Resume it again")
            stored, metadata = tensors.read(self.folder / CHECKPOINT)
            files.check_format(metadata, self._metadata["format"], self._metadata["version"])
            self._state.restore(stored)

    def _find_best(self) -> None:
        """The best weights' own file says how good they are. It may be newer than the checkpoint, or missing."""
        self.record["best"] = None
        if not (self.folder / BEST).exists():
            return
        with self._resuming(f": its {BEST} is damaged, so move it away"):
            best, metadata = tensors.read(self.folder / BEST)
            point = metadata.get("validation") or self._now()
            if set(point.get("win_rate", ())) == set(map(str, self.settings.suits)):
                self.record["best"] = point
                return
            latest = copy.deepcopy(self._state.weights())
            restore_weights(self._state.model, best)
        try:  # The suit counts have changed, and win rates on different ones cannot be compared.
            self._keep_best(best, point | self._play_validation_deals())
        finally:
            restore_weights(self._state.model, latest)

    def _keep_best(self, weights: Tensors, point: dict[str, Any]) -> None:
        self._files.write_best(weights, self._metadata, self.record | {"best": point})
        self.record["best"] = point

    def _play_validation_deals(self) -> dict[str, Any]:
        began, deals = time.perf_counter(), VALIDATION_DEALS[: self.settings.validation_games]
        with _evaluating(self._model):
            agent = self._make_agent()
            if isinstance(agent, PolicyAgent):
                self.record["env_options"] = stored_options(agent.env_options)
            results = {str(suits): evaluate(agent, suits, deals) for suits in sorted(set(self.settings.suits))}
        self.spend("validation", time.perf_counter() - began)
        return {name: {n: getattr(each, name) for n, each in results.items()} for name in ("win_rate", "mean_runs")}

    def _validation_is_due(self) -> bool:
        (steps, seconds), grid, period = self._validated_at, self.settings.validate_steps, self.settings.validate_every
        on_grid = grid is not None and self.steps // grid > steps // grid
        return on_grid or (period is not None and self.seconds - seconds >= period and self.steps > steps)

    def _checkpoint(self) -> None:
        self.record["seconds"] = self.seconds
        self._files.write_checkpoint(self._state.tensors(), self._metadata, self.record)
        self._on_disk = copy.deepcopy(self.record)

    def _now(self) -> dict[str, Any]:
        return {"steps": self.steps, "seconds": round(self.seconds, 2)}

    def _tell(self, news: Mapping[str, Any]) -> None:
        if self._report is not None:
            self._report({"progress": self.progress, **self._now(), **news})

    @contextlib.contextmanager
    def _segment(self) -> Iterator[None]:
        """Let the clock run, with the run's threads."""
        threads = devices.thread_count(self.settings.threads, self.device)
        out_of_memory = devices.out_of_memory_names(self.settings.MEMORY_FLAG)
        with devices.torch_threads(threads), _termination_as_interrupt(), out_of_memory:
            self._began = time.perf_counter() - self.seconds
            try:
                yield
            finally:
                self._began = None

    @contextlib.contextmanager
    def _resuming(self, cause: str = "") -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            raise UsageError(f"cannot resume {self.folder}{cause}: {error}") from None


def _check_trainer(stored: str, wanted: str, folder: Path) -> None:
    if stored == "imitate":
        raise UsageError(f"it is a run of train imitate. Go on by train ppo --start-from {folder} --teacher planner")
    if stored != wanted:
        raise UsageError(f"it is a run of {'your own loop' if stored == 'custom' else f'train {stored}'}")


@contextlib.contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """Inside, a scheduler's SIGTERM or a closed terminal's SIGHUP acts as Ctrl-C does. Then the process exits."""
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # A second signal must not break into the checkpoint.
            raise KeyboardInterrupt

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in numbers if is_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, interrupt)
    try:
        yield
    except KeyboardInterrupt:
        if received:
            raise SystemExit(128 + received[0]) from None
        raise
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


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
