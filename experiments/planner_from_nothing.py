"""Keep the curve and the last weights of a `train planner` run from nothing, and measure them: three core-minutes.

python experiments/planner_from_nothing.py runs/planner-1

The run's "best" weights are picked by a few hundred validation deals, and so mostly by luck once the curve flattens.
"""

import sys
from pathlib import Path

import store
from spider_agents import evaluate, planner, tensors
from spider_agents.evaluation.evaluate import BENCHMARK_DEALS, VALIDATION_DEALS
from spider_agents.planner import checkpoints
from spider_agents.training.checkpoint import CHECKPOINT

NAME = "planner_from_nothing"
KEPT = store.RESULTS / f"{NAME}.safetensors"


def main(folder: Path) -> None:
    weights, _, metadata = checkpoints.read(folder / CHECKPOINT)
    record = metadata.pop("run")
    training = {name: record[name] for name in ("trainer", "settings", "versions")}
    tensors.save(KEPT, checkpoints.named(weights), metadata | {"training": training})
    agent = planner.load(KEPT, budget="fast")
    evaluate(agent, 1, VALIDATION_DEALS[:1])  # compiles
    results = {str(suits): evaluate(agent, suits, BENCHMARK_DEALS[:1000], workers=store.cores()) for suits in (1, 2, 4)}
    store.save(
        NAME,
        store.planner_run(record)
        | {
            "curve": record["curve"],
            "weights": store.planner_hash(KEPT),
            "benchmark": {suits: store.figures(each) for suits, each in results.items()},
            "wins": {suits: store.wins(each) for suits, each in results.items()},
            "machine": store.hardware(),
        },
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
