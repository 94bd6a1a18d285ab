"""examples/reverse_curriculum.py beside the same training from fresh deals: about six minutes on one thread.

Arguments such as `curriculum/0` or `fresh/0` pick runs.
"""

import runpy
import sys
from typing import Any

import store

STEPS = 393_216
RUNS = ("curriculum/0", "curriculum/1", "curriculum/2", "fresh/0", "fresh/1")
example = runpy.run_path(str(store.ROOT / "examples" / "reverse_curriculum.py"))


def run(seed: int, curriculum: Any) -> list[dict[str, Any]]:
    curve: list[dict[str, Any]] = []

    def report(model: Any) -> None:
        validation = store.figures(example["validate"](model))
        curve.append({"steps": model.num_timesteps, "horizon": curriculum and curriculum.horizon, **validation})

    example["train"](STEPS, seed, curriculum, report)
    return curve


def main(keys: list[str]) -> None:
    views, moves_left = example["won_positions"](example["TRAINING_DEALS"])
    for key in keys or RUNS:
        kind, seed = key.split("/")
        curriculum = example["MoveBack"](views, moves_left) if kind == "curriculum" else None
        store.add("reverse_curriculum", key, {"positions": len(views), "curve": run(int(seed), curriculum)})


if __name__ == "__main__":
    main(sys.argv[1:])
