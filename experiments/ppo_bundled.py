"""The bundled policy, from nothing, in stages. Each begins with the best weights of the one before.

Run it again, and it goes on from the folders in runs/. To train further, add a stage and give `--missing`, which skips
the stages that are stored and so begins with the bundled weights.
"""

import contextlib
import sys
from pathlib import Path
from typing import Any

import store
from spider_agents import tensors, training
from spider_gym.formats.files import write_atomically

STAGES: list[dict[str, Any]] = [
    {
        "size": "medium",
        "layers": 1,
        "suits": [1, 1, 2, 2, 2, 4, 4],
        "steps": 120_000_000,
        "validation_games": 1000,
        "validate_steps": 10_000_000,
        "threads": 2,
    },
    {
        "layers": 4,
        "suits": [1, 2, 2, 2, 4, 4, 4, 4],
        "steps": 20_000_000,
        "learning_rate": 0.001,
        "ent_coef": 0.005,
        "stall": 50,
        "validation_games": 1000,
        "validate_steps": 10_000_000,
        "threads": 1,
    },
    {
        "suits": [1, 2, 2, 2, 4, 4, 4, 4],
        "steps": 20_000_000,
        "learning_rate": 0.0007,
        "gamma": 0.998,
        "ent_coef": 0.005,
        "stall": 50,
        "validation_games": 1000,
        "validate_steps": 10_000_000,
        "threads": 1,
    },
]


def main(missing: bool) -> None:
    stages = store.load("ppo_bundled")["stages"] if missing else []
    start, weights = "ppo" if stages else None, tensors.BUNDLED / "ppo.safetensors"
    for settings in STAGES[len(stages) :]:
        folder = Path("runs", f"bundled-{len(stages) + 1}")  # The weights' file records it, so it is relative.
        run = training.train_ppo(folder, resume=folder.exists(), start_from=start, **settings)
        kept = {part: run[part] for part in ("settings", "steps", "seconds", "validation", "best")}
        stages.append(kept | {"machine": store.hardware()})
        start, weights = str(folder), folder / tensors.BEST
    write_atomically(tensors.BUNDLED / "ppo.safetensors", weights.read_bytes())
    store.save("ppo_bundled", {"stages": stages})


if __name__ == "__main__":
    with contextlib.chdir(store.ROOT):
        main("--missing" in sys.argv[1:])
