"""`train ppo` from nothing for a minute and for half an hour, three seeds each: about 95 minutes in all.

Arguments such as `minute/0` pick runs. A run that was stopped goes on from its folder in runs/.
"""

import sys

import spider_agents
import store
from spider_agents.training import train_ppo

RUNS = {"minute": {"suits": [1], "minutes": 1}, "half_hour": {"suits": [1, 2], "minutes": 30}}
SEEDS = (0, 1, 2)


def main(keys: list[str]) -> None:
    for key in keys or [f"{name}/{seed}" for name in RUNS for seed in SEEDS]:
        name, seed = key.split("/")
        folder = store.RUNS / f"{name}-{seed}"
        record = train_ppo(folder, resume=folder.exists(), seed=int(seed), **RUNS[name])  # type: ignore[arg-type]
        kept = {part: record[part] for part in ("settings", "steps", "seconds", "seconds_in", "validation", "best")}
        benchmark = store.measure(spider_agents.make("ppo", path=folder), (1, 2, 4))
        store.add("ppo_from_nothing", key, kept | {"benchmark": benchmark})


if __name__ == "__main__":
    main(sys.argv[1:])
