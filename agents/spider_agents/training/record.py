"""A run's record, which run.json holds: its settings, its progress and its curves. This module loads without torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from spider_gym.formats import files

FORMAT = "spider-gym-run"
VERSION = 1
RECORD = "run.json"
MAX_CURVE_POINTS = 1000

Record: TypeAlias = dict[str, Any]
_FIELDS = {
    "trainer": str,
    "steps": int,
    "seconds": int | float,
    "seconds_in": dict,
    "validation": list,
    "curve": list,
    "settings": dict,
}


def new_record(trainer: str) -> Record:
    record = {"format": FORMAT, "version": VERSION, "trainer": trainer, "steps": 0, "seconds": 0.0}
    return record | {"seconds_in": {}, "best": None, "validation": [], "curve": []}


def checked_record(record: Any) -> Record:
    files.check_format(record, FORMAT, VERSION)
    for name, kind in _FIELDS.items():
        if not isinstance(record.get(name), kind):
            raise ValueError(f'its "{name}" is missing or damaged')
    return dict(record)


def read_record(path: Path) -> Record:
    """The record of a run folder, or of a run.json."""
    file = path / RECORD if path.is_dir() else path
    if not file.is_file():
        raise ValueError(f"{path} is not a run folder: it has no {RECORD}")
    try:
        return checked_record(files.parse_json(files.read_bytes(file)))
    except ValueError as error:
        raise ValueError(f"cannot read the run {file}: {error}") from None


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
