"""`spider-gym bench --train` for each size. Name a torch device, such as `cuda`, to measure that and the large size."""

import sys

import store
from spider_app import speed

SECONDS = 3.0


def main(device: str = "cpu") -> None:
    for size in ("small", "medium") if device == "cpu" else ("small", "medium", "large"):
        rows = speed.trainers(SECONDS, lambda: None, size=size, device=device, threads=store.cores())
        store.add("train_speed", f"{device}/{size}", {"trainers": rows})


if __name__ == "__main__":
    main(*sys.argv[1:])
