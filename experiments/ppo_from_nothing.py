"""`train ppo` from nothing for one minute, with each network and three seeds. It needs an idle machine."""

import tempfile
from typing import Any

import spider_agents
import store
from spider_agents.training import train_ppo

SHARED: dict[str, Any] = {"suits": [2], "minutes": 1}
NETWORKS: dict[str, dict[str, Any]] = {"columns": {}, "small": {"size": "small"}}
SEEDS = (0, 1, 2)


def main() -> None:
    for name, settings in NETWORKS.items():
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as folder:
                record = train_ppo(folder, seed=seed, **SHARED | settings)
                benchmark = store.measure(spider_agents.make("ppo", path=folder), (1, 2, 4))
            kept = {part: record[part] for part in ("settings", "steps", "seconds", "seconds_in", "best")}
            store.add("ppo_from_nothing", f"{name}/{seed}", kept | {"benchmark": benchmark})


if __name__ == "__main__":
    main()
