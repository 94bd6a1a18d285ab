"""A run's record, which run.json holds: its settings, its progress and its curves. This module loads without torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spider_agents.evaluation.statistics import mean_interval
from spider_gym.checks import UsageError
from spider_gym.formats import files

FORMAT = "spider-gym-run"
VERSION = 2
RECORD = "run.json"
MAX_CURVE_POINTS = 1000
VALIDATION = "validation/"  # how the names of the validation's curves begin

Record: TypeAlias = dict[str, Any]
Floats: TypeAlias = NDArray[np.float64]
_FIELDS = {
    "trainer": str,
    "steps": int,
    "seconds": int | float,
    "seconds_in": dict,
    "validation": list,
    "curve": list,
    "settings": dict,
}

# The settings that version 1 stored under another name, by trainer.
_RENAMED = {
    "ppo": {
        "games": "num_envs",
        "rollout": "n_steps",
        "batch": "batch_size",
        "epochs": "n_epochs",
        "entropy": "ent_coef",
    },
    "planner": {"window": "buffer_size", "reuse": "replay_ratio", "batch": "batch_size"},
}
# What the earliest runs of `train ppo` did, before these were settings.
_IMPLIED = {"observation": "features", "size": None, "vf_coef": 0.5, "keep": 1.0, "optimizer": "adam"}
_SB3_ONLY = ("policy", "policy_kwargs", "wrap", "callback")
_PPO_ONLY = ("keep", "optimizer", "precision", "teacher", "budget", "teach")


def new_record(trainer: str) -> Record:
    record = {"format": FORMAT, "version": VERSION, "trainer": trainer, "steps": 0, "seconds": 0.0}
    return record | {"seconds_in": {}, "best": None, "validation": [], "curve": []}


def checked_record(record: Any) -> Record:
    """A record of any version, as the present one."""
    version = files.check_format(record, FORMAT, VERSION)
    for name, kind in _FIELDS.items():
        if not isinstance(record.get(name), kind):
            raise UsageError(f'its "{name}" is missing or damaged')
    return _from_version_1(record) if version == 1 else dict(record)


def _from_version_1(record: Record) -> Record:
    trainer = "custom" if record["trainer"] == "own" else record["trainer"]
    settings = {_RENAMED.get(trainer, {}).get(name, name): value for name, value in record["settings"].items()}
    if trainer == "ppo":  # which also stood for MaskablePPO, if the run had parts that are written against SB3
        settings = _IMPLIED | settings
        has_sb3_parts = any(settings.get(name) is not None for name in _SB3_ONLY)
        if has_sb3_parts or settings["observation"] not in ("features", "pieces"):
            trainer = "sb3"
        unused = _PPO_ONLY if trainer == "sb3" else _SB3_ONLY
        settings = {name: value for name, value in settings.items() if name not in unused}
    return record | {"version": VERSION, "trainer": trainer, "settings": settings}


def read_record(path: Path) -> Record:
    """The record of a run folder, or of a run.json."""
    file = path / RECORD if path.is_dir() else path
    if not file.is_file():
        raise UsageError(f"{path} is not a run folder: it has no {RECORD}")
    try:
        return checked_record(files.parse_json(files.read_bytes(file)))
    except UsageError as error:
        raise UsageError(f"cannot read the run {file}: {error}") from None


def provenance(record: Record) -> dict[str, Any]:
    """What a file of weights keeps of its run's record, under "training"."""
    return {name: record[name] for name in ("trainer", "settings", "versions")}


def add_point(curve: list[dict[str, float]], point: dict[str, float]) -> None:
    """Points keep one spacing, which doubles when the curve is full, so its size is bounded however long the run is."""
    if len(curve) == MAX_CURVE_POINTS:
        del curve[1::2]
    if len(curve) < 2 or point["steps"] - curve[-1]["steps"] >= curve[1]["steps"] - curve[0]["steps"]:
        curve.append(point)


def merit(validation: Mapping[str, Any]) -> tuple[float, float]:
    """What makes one validation better than another: the win rate, and then the runs."""
    return sum(validation["win_rate"].values()), sum(validation["mean_runs"].values())


def win_rates(name: str, suits: ArrayLike, won: ArrayLike) -> dict[str, float]:
    """Curves of the share of some games that were won: of all, and of each suit count."""
    suits, won = np.asarray(suits), np.asarray(won)
    rates = {f"{name}_{count}_suit": float(won[suits == count].mean()) for count in np.unique(suits).tolist()}
    return {name: float(won.mean()), **rates} if len(won) else {}


class Curve(NamedTuple):
    x: Floats
    y: Floats


class Band(NamedTuple):
    """A mean over runs, and its 95% interval."""

    x: Floats
    mean: Floats
    low: Floats
    high: Floats


def curves_of(record: Record, x: str = "steps") -> dict[str, Curve]:
    """A run's curves against "steps" or "seconds", by name: "value_loss", say, or "validation/win_rate_2_suit"."""
    found: dict[str, list[tuple[float, float]]] = {}
    try:
        for point in [*map(_flattened, record["validation"]), *record["curve"]]:
            for name in point.keys() - {"steps", "seconds"}:
                found.setdefault(name, []).append((float(point[x]), float(point[name])))
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise UsageError("its curves are damaged") from None
    return {name: Curve(*np.array(sorted(points)).T) for name, points in sorted(found.items())}


def _flattened(validation: dict[str, Any]) -> dict[str, Any]:
    measures = ((name, *entry) for name in ("win_rate", "mean_runs") for entry in validation[name].items())
    values = {f"{VALIDATION}{name}_{suits}_suit": value for name, suits, value in measures}
    return values | {"steps": validation["steps"], "seconds": validation["seconds"]}


def band(curves: Sequence[Curve]) -> Band | None:
    """Over the span that two or more curves all cover; None if there is none. Between its points a curve is a line."""
    first, last = max(curve.x[0] for curve in curves), min(curve.x[-1] for curve in curves)
    if len(curves) < 2 or first > last:
        return None
    x = np.unique(np.concatenate([curve.x for curve in curves]))
    x = x[(first <= x) & (x <= last)]
    if len(x) > MAX_CURVE_POINTS:
        x = np.linspace(first, last, MAX_CURVE_POINTS)
    values = np.array([np.interp(x, *curve) for curve in curves])
    return Band(x, values.mean(0), *np.array([mean_interval(column) for column in values.T]).T)
