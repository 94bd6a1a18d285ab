"""The peak memory of `spider-gym dataset` at 1,000 and 10,000 games: a few minutes, and 600 MB of disk."""

import os
import sys
import tempfile
from pathlib import Path

import store

AGENT, SUITS = "greedy", 2


def measure(games: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        words = f"-m spider_app.cli dataset {AGENT} --suits {SUITS} --games {games} --id measured-v0".split()
        child = os.posix_spawn(sys.executable, [sys.executable, *words], os.environ | {"MINARI_DATASETS_PATH": folder})
        _, status, usage = os.wait4(child, 0)
        if status:
            sys.exit("the command failed")
        size = sum(file.stat().st_size for file in Path(folder).rglob("*.hdf5"))
    return {"peak_mb": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, "disk_mb": size / 1e6}


def main() -> None:
    measure(5)  # Compiling would set the peak.
    for games in (1000, 10_000):
        store.add("dataset_memory", str(games), {"agent": AGENT, "suits": SUITS, **measure(games)})


if __name__ == "__main__":
    main()
