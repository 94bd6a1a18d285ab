"""The README's recipe from three seeds: a minute of `train ppo` at two suits. It needs an idle machine."""

import tempfile

import spider_agents
import store
from spider_agents.evaluation import BENCHMARK_DEALS
from spider_agents.training import train_ppo

SEEDS, DEALS = (0, 1, 2), BENCHMARK_DEALS[:1000]


def main() -> None:
    heuristic = spider_agents.evaluate(spider_agents.make("heuristic"), 2, DEALS)
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            record = train_ppo(folder, suits=2, minutes=1, seed=seed)
            result = spider_agents.evaluate(spider_agents.make("ppo", path=folder), 2, DEALS)
        gain = spider_agents.compare(result, heuristic)
        figures = {"won": store.figures(result), "gain": gain.difference, "gain_interval": gain.interval}
        store.add("one_minute", str(seed), {"steps": record["steps"], **figures})


if __name__ == "__main__":
    main()
