"""The bundled policy, from nothing: about three core-hours. A run that was stopped goes on from its folder in runs/.

With `--as-it-is`, the run's best weights so far are bundled, and nothing is trained.
"""

import sys
from typing import Any

import store
from spider_agents import tensors, training
from spider_agents.training.record import read_record
from spider_gym.formats.files import write_atomically

SETTINGS: dict[str, Any] = {
    "size": "medium",
    "suits": [1, 1, 2, 2, 2, 4, 4],
    "steps": 120_000_000,
    "validation_games": 1000,
    "validate_steps": 10_000_000,
    "threads": 2,
}


def main(train: bool) -> None:
    folder = store.RUNS / "bundled"
    if train:
        training.train_ppo(folder, resume=folder.exists(), **SETTINGS)
    run = read_record(folder / "run.json")
    write_atomically(tensors.BUNDLED / "ppo.safetensors", (folder / tensors.BEST).read_bytes())
    kept = {part: run[part] for part in ("settings", "steps", "seconds", "validation", "best")}
    store.save("ppo_bundled", kept | {"machine": store.hardware()})


if __name__ == "__main__":
    main("--as-it-is" not in sys.argv[1:])
