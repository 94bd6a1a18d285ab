"""The bundled policy, from nothing: about three core-hours. A run that was stopped goes on from its folder in runs/.

With `--as-it-is`, the run's best weights so far are bundled, and nothing is trained.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import store
from spider_agents import tensors, training
from spider_agents.policy import weights as checkpoints
from spider_agents.policy.backend import numpy_backend
from spider_agents.training.record import read_record
from spider_gym.formats.files import write_atomically
from spider_gym.vector import SpiderVectorEnv

SETTINGS: dict[str, Any] = {
    "size": "medium",
    "suits": [1, 1, 2, 2, 2, 4, 4],
    "steps": 120_000_000,
    "validation_games": 1000,
    "validate_steps": 10_000_000,
    "threads": 2,
}
GAMES, STEPS = 256, 200


def inactive_units(file: Path) -> dict[str, int]:
    """How many hidden units are above 0 in none of the positions that the policy itself plays."""
    weights, _, metadata = checkpoints.read(file)
    architecture, ops = checkpoints.architecture_of(metadata), numpy_backend(weights)
    policy, active = checkpoints.network_agent(weights, metadata["env_options"]), list[Any]()

    def watched(activation: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def call(values: Any) -> Any:
            active.append((values > 0).reshape(-1, values.shape[-1]).any(0))
            return activation(values)

        return call

    watching = ops._replace(relu=watched(ops.relu), leaky_relu=watched(ops.leaky_relu))
    envs = SpiderVectorEnv(GAMES, suits=[1, 2, 4], **policy.env_options)
    observations, infos = envs.reset(seed=0)
    for _ in range(STEPS):
        architecture.forward(watching, architecture.inputs(observations, infos["action_mask"]))
        observations, *_, infos = envs.step(policy.predict(observations, infos["action_mask"])[0].argmax(1))
    counts = np.concatenate(active).reshape(STEPS, -1).sum(0)
    return {"units": len(counts), "inactive": int((counts == 0).sum())}


def main(train: bool) -> None:
    folder = store.RUNS / "bundled"
    if train:
        training.train_ppo(folder, resume=folder.exists(), **SETTINGS)
    run = read_record(folder / "run.json")
    write_atomically(tensors.BUNDLED / "ppo.safetensors", (folder / tensors.BEST).read_bytes())
    kept = {part: run[part] for part in ("settings", "steps", "seconds", "validation", "best")}
    units = {name: inactive_units(tensors.BUNDLED / f"{name}.safetensors") for name in ("ppo", "ppo-features")}
    store.save("ppo_bundled", kept | {"units": units, "machine": store.hardware()})


if __name__ == "__main__":
    main("--as-it-is" not in sys.argv[1:])
