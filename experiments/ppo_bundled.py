"""Bundle the half-hour run of ppo_from_nothing.py that does best on 2,000 validation deals of one and two suits."""

import spider_agents
import store
from spider_agents import tensors
from spider_agents.evaluation import VALIDATION_DEALS
from spider_gym.formats.files import write_atomically


def main() -> None:
    results = {
        folder.name: store.measure(spider_agents.make("ppo", path=folder), (1, 2), VALIDATION_DEALS[:2000])
        for folder in sorted(store.RUNS.glob("half_hour-*"))
    }
    best = max(results, key=lambda name: sum(summary["win_rate"] for summary in results[name].values()))
    write_atomically(tensors.BUNDLED / "ppo.safetensors", (store.RUNS / best / tensors.BEST).read_bytes())
    store.save("ppo_bundled", {"chosen": best, "validation": results})


if __name__ == "__main__":
    main()
