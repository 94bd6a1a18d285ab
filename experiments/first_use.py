"""The wait for a first step and for the planner's first move. Run it on an idle machine: under a minute."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import store

USES = {
    "step": "import gymnasium; env = gymnasium.make('spider_gym:SpiderSolitaire-v0'); env.reset(); env.step(100)",
    "planner": "import spider_agents, spider_gym; spider_agents.make('planner').act(spider_gym.Game(2, 10_000).view())",
}


def seconds(code: str, cache: str) -> float:
    """From starting Python to the end of `code`."""
    command, began = [sys.executable, "-c", f"{code}; import time; print(time.time())"], time.time()
    return float(subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache})) - began


def main() -> None:
    for name, code in USES.items():
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (seconds(code, cache) for _ in range(6))
        store.add("first_use", name, {"first": first, "compiled": statistics.median(later)})


if __name__ == "__main__":
    main()
