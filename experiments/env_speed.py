"""`spider-gym bench` and memory. Run it on an idle machine: about three minutes."""

import json
import resource
import subprocess
import sys
import tracemalloc
from typing import Any

import gymnasium
import numpy as np

import store
from spider_app import speed

LONG_RUN = 100_000_000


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
    store.save("env_speed", bench | {"memory": memory()})


if __name__ == "__main__":
    main()
