"""`train imitate`, and `train ppo` from its weights: about four minutes on one core."""

import contextlib
import tempfile
from typing import Any

import spider_agents
import store
from spider_agents.training import train_imitate, train_ppo

SHARED: dict[str, Any] = {"suits": [1, 2], "gamma": 0.998, "validation_games": 100, "threads": 1}
# With no validation on the way, the weights that count are the last ones, however busy the machine is.
SHARED["validate_every"] = 86_400
STAGES: dict[str, tuple[Any, dict[str, Any]]] = {
    "imitate": (train_imitate, {"steps": 300_000}),
    "ppo": (train_ppo, {"steps": 600_000, "start_from": "imitate", "learning_rate": 3e-4, "stall": 25}),
}


def main() -> None:
    teacher = store.planner_hash()
    with tempfile.TemporaryDirectory() as runs, contextlib.chdir(runs):
        for name, (train, settings) in STAGES.items():
            record = train(name, **SHARED | settings)
            kept = {part: record[part] for part in ("learned_from", "settings", "steps", "best")}
            benchmark = store.measure(spider_agents.make("ppo", path=name), (1, 2, 4))
            store.add("imitate", name, kept | {"teacher": teacher, "benchmark": benchmark})


if __name__ == "__main__":
    main()
