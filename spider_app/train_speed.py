"""Measures how fast `train ppo` learns, beside MaskablePPO with the same network."""

import contextlib
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

from spider_agents import training
from spider_app import speed

# The first two make the same updates from the same number of steps.
TRAINERS: dict[str, dict[str, Any]] = {
    "MaskablePPO": {"policy": "SpiderPolicy"},
    "train ppo, with MaskablePPO's settings": {"optimizer": "adam", "keep": 1.0},
    "train ppo": {},
}


class _TimeIsUp(Exception):
    pass


def _steps_per_second(seconds: float, **settings: Any) -> float:
    """From the end of a new run's first update, which warms it up, to the end of a later one."""
    updates: list[tuple[float, int]] = []

    def report(news: dict[str, Any]) -> None:
        updates.append((time.perf_counter(), news["steps"]))
        if updates[-1][0] - updates[0][0] >= seconds:
            raise _TimeIsUp

    endless: dict[str, Any] = {"steps": 2**60, "validate_steps": 2**60, "checkpoint_every": 1e9}
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(_TimeIsUp):
        training.train_ppo(folder, suits=speed.SUITS, report=report, **endless, **settings)
    (began, first), (ended, last) = updates[0], updates[-1]
    return (last - first) / (ended - began)


def trainers(seconds: float, done: Callable[[], object], **settings: Any) -> list[dict[str, Any]]:
    """The median of each trainer's rounds, which they take in turns. `done` is called after each."""
    rates: dict[str, list[float]] = {name: [] for name in TRAINERS}
    for _ in range(speed.ROUNDS):
        for name, own in TRAINERS.items():
            rates[name].append(_steps_per_second(seconds, **settings, **own))
            done()
    medians = {name: statistics.median(values) for name, values in rates.items()}
    return [
        {"trainer": name, "steps_per_second": rate, "times_maskable_ppo": rate / medians["MaskablePPO"]}
        for name, rate in medians.items()
    ]
