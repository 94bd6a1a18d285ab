"""Every published speed but JAX's. Run it on an idle machine: about seven minutes.

Name `environment`, `first-use` or `training` to measure that alone. `training cuda` measures a torch device.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc

import gymnasium

import store
from spider_app import speed

FIRST_USES = {
    "step": "import gymnasium; env = gymnasium.make('spider_gym:SpiderSolitaire-v0'); env.reset(); env.step(100)",
    "planner": "import spider_agents, spider_gym; spider_agents.make('planner').act(spider_gym.Game(2, 10_000).view())",
}
TRAINING_SECONDS = 3.0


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


def training(device: str = "cpu") -> None:
    """`spider-gym bench --train` for each size that suits the device."""
    for size in ("small", "medium") if device == "cpu" else ("small", "medium", "large"):
        rows = speed.trainers(TRAINING_SECONDS, lambda: None, size=size, device=device, threads=store.cores())
        store.add("train_speed", f"{device}/{size}", {"trainers": rows})


if __name__ == "__main__":
    wanted = sys.argv[1:2] or ["environment", "first-use", "training"]
    if "environment" in wanted:
        environment()
    if "first-use" in wanted:
        first_use()
    if "training" in wanted:
        training(*sys.argv[2:])
