"""Measures how fast `train ppo` learns beside MaskablePPO, and how fast the host alone can feed a device."""

import contextlib
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import spider_agents
from spider_agents import training
from spider_agents.training.devices import Threads
from spider_agents.training.network import PolicyNetwork
from spider_agents.training.ppo import DEVICE_MICRO_BATCH, Actor, PpoSettings, Rollout
from spider_app.speed import SUITS, random_legal
from spider_gym.core.deals import FIRST_RANDOM_DEAL

HOST_GAMES = 8192
_HOST_STEPS, _PLAYED_GAMES = 4, 50  # Random moves soon make positions that no trained policy meets.

# The first two make the same updates from the same number of steps.
TRAINERS: dict[str, dict[str, Any]] = {
    "MaskablePPO": {"train": "train_sb3"},
    "train ppo, with MaskablePPO's settings": {"optimizer": "adam", "keep": 1.0},
    "train ppo": {},
}


class _TimeIsUp(Exception):
    pass


def _steps_per_second(seconds: float, train: str = "train_ppo", **settings: Any) -> float:
    """From the end of a new run's first update, which warms it up, to the end of a later one."""
    updates: list[tuple[float, int]] = []

    def report(news: dict[str, Any]) -> None:
        updates.append((time.perf_counter(), news["steps"]))
        if updates[-1][0] - updates[0][0] >= seconds:
            raise _TimeIsUp

    endless: dict[str, Any] = {"steps": 2**60, "validate_steps": 2**60, "checkpoint_every": 1e9}
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(_TimeIsUp):
        getattr(training, train)(folder, suits=SUITS, report=report, **endless, **settings)
    (began, first), (ended, last) = updates[0], updates[-1]
    return (last - first) / (ended - began)


def trainers(seconds: float, done: Callable[[], object], rounds: int, **settings: Any) -> list[dict[str, Any]]:
    """The median of each trainer's rounds, which they take in turns. `done` is called after each."""
    rates: dict[str, list[float]] = {name: [] for name in TRAINERS}
    usual = PpoSettings.new({"size": settings["size"]})
    settings["batch_size"] = min(usual.batch_size, DEVICE_MICRO_BATCH)  # MaskablePPO has no micro-batches.
    for _ in range(rounds):
        for name, own in TRAINERS.items():
            rates[name].append(_steps_per_second(seconds, **settings, **own))
            done()
    medians = {name: statistics.median(values) for name, values in rates.items()}
    return [
        {"trainer": name, "steps_per_second": rate, "times_maskable_ppo": rate / medians["MaskablePPO"]}
        for name, rate in medians.items()
    ]


def host(rounds: int, size: str, threads: int) -> list[dict[str, Any]]:
    """The actor's work on the host, with no network: stepping games, keeping them, and packing a device's inputs.

    It is measured on one thread and on `threads`, in positions from games of the bundled `ppo`.
    """
    deals = range(FIRST_RANDOM_DEAL, FIRST_RANDOM_DEAL + _PLAYED_GAMES)
    replays = [game.replay for game in spider_agents.evaluate(spider_agents.make("ppo"), SUITS, deals).games]
    starts = [replay.at(t).view() for replay in replays for t in range(0, len(replay.moves), 5)]
    settings = PpoSettings.new({"size": size, "num_envs": HOST_GAMES, "n_steps": 2, "starts": starts})
    network, step = PolicyNetwork(settings.architecture).to("meta"), Rollout.blank(settings).steps[0]

    def measure(count: int) -> tuple[float, float]:
        with Threads(torch.device("meta"), count) as pool:
            actor, rng, spent, sent = Actor(network, settings, 0, pool), np.random.default_rng(0), 0.0, 0
            for _ in range(_HOST_STEPS):
                began = time.perf_counter()
                sent += sum(inputs.nbytes for inputs in actor.observe(step))
                spent += time.perf_counter() - began
                actions, began = random_legal(step["mask"], rng), time.perf_counter()
                actor.step(actions)
                spent += time.perf_counter() - began
        return _HOST_STEPS * HOST_GAMES / spent, sent / (_HOST_STEPS * HOST_GAMES)

    counts = sorted({1, threads})
    medians = np.median([[measure(count) for count in counts] for _ in range(rounds)], axis=0).tolist()
    return [
        {"threads": count, "steps_per_second": rate, "times_one_thread": rate / medians[0][0], "bytes": sent}
        for count, (rate, sent) in zip(counts, medians, strict=True)
    ]
