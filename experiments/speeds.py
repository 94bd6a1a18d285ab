"""Every published speed but JAX's. Run it on an idle machine: about a quarter of an hour.

Name `environment`, `first-use` or `training` to measure that alone.
"""

import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc

import gymnasium
import torch
from torch.utils.flop_counter import FlopCounterMode

import store
from spider_agents.training.devices import Processes, choose_precision
from spider_agents.training.ppo import PpoSettings, Trainer
from spider_app import speed, training_speed

FIRST_USES = {
    "step": "import gymnasium; env = gymnasium.make('spider_gym:SpiderSolitaire-v0'); env.reset(); env.step(100)",
    "planner": "import spider_agents, spider_gym; spider_agents.make('planner').act(spider_gym.Game(2, 10_000).view())",
}
TRAINING_SECONDS, _WARM_UPDATES = 2.0, 9


def environment() -> None:
    """`spider-gym bench`, and the bytes that a batch holds for a game."""
    bench = json.loads(subprocess.check_output([sys.executable, "-m", "spider_app.cli", "bench", "--json"]))
    gymnasium.make_vec(speed.ID, 1).reset()
    tracemalloc.start()
    envs = gymnasium.make_vec(speed.ID, 4096, suits=speed.SUITS)
    envs.reset(seed=0)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    store.save("env_speed", bench | {"memory": {"bytes_a_game": held / envs.num_envs}})


def first_use() -> None:
    """From starting Python to a first step, and to the planner's first move."""

    def seconds(code: str, cache: str) -> float:
        command, began = [sys.executable, "-c", f"{code}; import time; print(time.time())"], time.time()
        return float(subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache})) - began

    for name, code in FIRST_USES.items():
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (seconds(code, cache) for _ in range(6))
        store.add("first_use", name, {"first": first, "compiled": statistics.median(later)})


def training(device: str = "cpu", rounds: int = speed.ROUNDS, sizes: tuple[str, ...] = ("small", "medium")) -> None:
    """`spider-gym bench --train` for these sizes, and the host's side for every size."""
    for size in sizes:
        settings = {"size": size, "device": device, "threads": store.cores()}
        rows = training_speed.trainers(TRAINING_SECONDS, lambda: None, rounds, **settings)
        store.add("train_speed", f"{torch.device(device).type}/{size}", {"trainers": rows})
    for size in ("small", "large"):  # "medium" has the graph of "large".
        store.add("host_speed", size, {"rows": training_speed.host(rounds, size, store.cores())})


def share_of_peak() -> None:
    """The arithmetic that `small` does in a second on one core, beside that of a large matrix product there."""
    for precision in dict.fromkeys([torch.float32, choose_precision("auto", torch.device("cpu"))]):
        name = str(precision).removeprefix("torch.")
        settings = PpoSettings.new({"suits": speed.SUITS, "threads": 1, "precision": name})
        updates, matrix = Trainer(settings, 0, False, Processes()).updates(lambda _: 0), torch.rand(1024, 1024)
        for _ in range(_WARM_UPDATES):
            next(updates)
        with FlopCounterMode(display=False) as counter:
            next(updates)
        square = functools.partial(torch.mm, *[matrix.to(precision)] * 2)
        rounds = [[timeit.timeit(job, number=1) for job in (updates.__next__, square)] for _ in range(_WARM_UPDATES)]
        updates.close()
        update, product = map(statistics.median, zip(*rounds, strict=True))
        figures = {"steps_per_second": settings.rollout_size / update, "flops": counter.get_total_flops() / update}
        store.add("share_of_peak", name, figures | {"peak": 2 * len(matrix) ** 3 / product})


if __name__ == "__main__":
    wanted = sys.argv[1:2] or ["environment", "first-use", "training"]
    if "environment" in wanted:
        environment()
    if "first-use" in wanted:
        first_use()
    if "training" in wanted:
        training()
        share_of_peak()
