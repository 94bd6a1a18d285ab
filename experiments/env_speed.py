"""`spider-gym bench`, start-up time and memory. Run it on an idle machine: about three minutes."""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from typing import Any

import gymnasium
import numpy as np

import store
from spider_app import speed

FIRST_STEP = "import gymnasium; env = gymnasium.make('spider_gym:SpiderSolitaire-v0'); env.reset(); env.step(100)"
LONG_RUN = 100_000_000


def start_up() -> dict[str, float]:
    """Seconds from starting Python to the end of a first step: with an empty cache, and then the median of five."""
    seconds = []
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(6):
            code = f"{FIRST_STEP}; import time; print(time.time())"
            began = time.time()
            printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": cache})
            seconds.append(float(printed) - began)
    return {"first": seconds[0], "compiled": statistics.median(seconds[1:])}


def memory() -> dict[str, Any]:
    """The bytes that a batch holds for a game, and the process's peak along 100 million steps."""
    games, rng = 4096, np.random.default_rng(0)
    gymnasium.make_vec(speed.ID, 1).reset()
    tracemalloc.start()
    envs = gymnasium.make_vec(speed.ID, games, suits=speed.SUITS)
    envs.reset(seed=0)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    peaks, info = [], envs.reset(seed=0)[1]
    for _ in range(10):
        for _ in range(-(-LONG_RUN // games // 10)):
            info = envs.step(speed.random_legal(info["action_mask"], rng))[-1]
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    return {"bytes_a_game": held / games, "steps": LONG_RUN, "peak_megabytes": peaks}


def main() -> None:
    bench = json.loads(subprocess.check_output([sys.executable, "-m", "spider_app.cli", "bench", "--json"]))
    store.save("env_speed", bench | {"start_up": start_up(), "memory": memory()})


if __name__ == "__main__":
    main()
