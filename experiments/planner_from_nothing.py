"""Keep the curve and the best weights of a `train planner` run from nothing, and measure them: three core-minutes.

python experiments/planner_from_nothing.py runs/planner-1
"""

import hashlib
import sys
from pathlib import Path

import store
from spider_agents import evaluate, planner, tensors
from spider_agents.evaluation.evaluate import BENCHMARK_DEALS, VALIDATION_DEALS
from spider_agents.training.record import read_record
from spider_gym.formats.files import write_atomically

NAME = "planner_from_nothing"


def main(folder: Path) -> None:
    record, agent = read_record(folder / "run.json"), planner.load(folder, budget="fast")
    evaluate(agent, 1, VALIDATION_DEALS[:1])  # compiles
    results = {str(suits): evaluate(agent, suits, BENCHMARK_DEALS[:1000], workers=store.cores()) for suits in (1, 2, 4)}
    weights = (folder / tensors.BEST).read_bytes()
    write_atomically(store.RESULTS / f"{NAME}.safetensors", weights)
    store.save(
        NAME,
        store.planner_run(record)
        | {
            "weights": hashlib.sha256(weights).hexdigest(),
            "benchmark": {suits: store.figures(each) for suits, each in results.items()},
            "wins": {suits: store.wins(each) for suits, each in results.items()},
            "machine": store.hardware(),
        },
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
