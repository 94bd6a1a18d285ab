"""All that a GPU should be tried on, in under eight minutes and with no download: `make accelerator-check`.

It runs the device tests, trains each size briefly, and measures the trainer and the JAX game. `make docs` publishes
the results. The argument is a torch device, by default `auto`. On a CPU it is a rehearsal.
"""

import importlib.metadata
import os
import subprocess
import sys
import tempfile
from typing import Any

import torch

import speeds
import spider_agents
import store
from spider_agents.evaluation import VALIDATION_DEALS
from spider_agents.policy.network import SIZES
from spider_agents.training import RelationalNetwork, train_ppo
from spider_agents.training.devices import choose_device

MINUTES = {"small": 0.2, "medium": 0.5, "large": 1.0}
DEALS, MARGIN = VALIDATION_DEALS[:100], 0.1
# In so short a run, only CUDA gets through enough of the larger sizes' own rollouts.
SHORT_ROLLOUTS: dict[str, Any] = {"num_envs": 128, "n_steps": 16, "batch_size": 256}


def short_run(size: str, device: torch.device) -> dict[str, Any]:
    """One suit from nothing. It must end clearly ahead of an untrained network."""
    settings = {} if device.type == "cuda" else SHORT_ROLLOUTS
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    with tempfile.TemporaryDirectory() as folder:
        record = train_ppo(folder, size=size, minutes=MINUTES[size], device=str(device), validation_games=1, **settings)
        trained = spider_agents.evaluate(spider_agents.make("ppo", path=folder), 1, DEALS)
    torch.manual_seed(0)
    untrained = spider_agents.evaluate(RelationalNetwork().agent(), 1, DEALS)
    print(size, record["steps"], "steps:", trained, flush=True)
    return {
        "steps": record["steps"],
        "seconds": record["seconds"],
        "precision": record["precision"],
        "gigabytes": torch.cuda.max_memory_allocated() / 1e9 if device.type == "cuda" else None,
        "won": store.figures(trained),
        "learned": spider_agents.compare(trained, untrained).interval[0] > MARGIN,
    }


def main(name: str = "auto") -> None:
    device = choose_device(name)
    tested = {"SPIDER_GYM_DEVICE": "stand-in" if device.type == "cpu" else str(device)}
    pytest = [sys.executable, "-m", "pytest", "-q", "tests/training/test_devices.py"]
    failed = ["the device tests"] * bool(subprocess.run(pytest, cwd=store.ROOT, env=os.environ | tested).returncode)
    runs = {size: short_run(size, device) for size in SIZES}
    failed += [f"{size} did not learn" for size, run in runs.items() if not run["learned"]]
    model = torch.cuda.get_device_name(device) if device.type == "cuda" else store.hardware()["processor"]
    store.add("short_runs", device.type, {"model": model, "runs": runs})
    sizes = ("small", "medium") if device.type == "cuda" else ("small",)  # "medium" takes seven minutes on a CPU.
    speeds.training(str(device), rounds=3, sizes=sizes)
    torch.cuda.empty_cache()  # JAX takes most of the card.
    if device.type == "cuda" and not importlib.metadata.entry_points(group="jax_plugins"):
        print('The JAX game was not measured, as this JAX runs on the CPU alone: pip install "jax[cuda12]"')
    elif subprocess.run([sys.executable, store.ROOT / "experiments/jax_speed.py"]).returncode:
        failed.append("the JAX game")
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
