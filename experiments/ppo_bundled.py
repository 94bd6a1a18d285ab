"""The bundled policy: a half-hour run of ppo_from_nothing.py, trained on to care less for speed. About ten minutes."""

import contextlib

import store
from spider_agents import tensors
from spider_agents.training import train_ppo
from spider_gym.formats.files import write_atomically

SETTINGS = {
    "start_from": "runs/half_hour-1/checkpoint.safetensors",
    "suits": [1, 1, 1, 2],
    "steps": 7_000_000,
    "gamma": 0.999,
    "gae_lambda": 0.85,
    "stall": 25,
    "entropy": 0.001,
    "rollout": 64,
    "batch": 1024,
    "learning_rate": 0.001,
    "validation_games": 1000,
    "validate_every": 240,
    "threads": 1,
}


def main() -> None:
    folder = store.RUNS / "bundled"
    with contextlib.chdir(store.ROOT):
        record = train_ppo(folder, resume=folder.exists(), **SETTINGS)  # type: ignore[arg-type]
    write_atomically(tensors.BUNDLED / "ppo.safetensors", (folder / tensors.BEST).read_bytes())
    store.save("ppo_bundled", {part: record[part] for part in ("settings", "steps", "validation", "best")})


if __name__ == "__main__":
    main()
