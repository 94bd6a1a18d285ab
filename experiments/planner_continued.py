"""Whether a run's last weights beat the bundled ones, on every validation deal: eight minutes on two cores.

python experiments/planner_continued.py runs/planner-2

A run's own validation plays too few deals to show a gain of a point or two.
"""

import sys
from pathlib import Path

import store
from spider_agents import evaluate, planner, tensors
from spider_agents.evaluation.evaluate import VALIDATION_DEALS
from spider_agents.training.checkpoint import CHECKPOINT

BUDGET = 300


def main(folder: Path) -> None:
    record = tensors.read_metadata(folder / CHECKPOINT)["run"]
    agents = {"continued": planner.load(folder / CHECKPOINT, budget=BUDGET), "bundled": planner.load(budget=BUDGET)}
    result = {part: record[part] for part in ("settings", "steps", "seconds")}
    for name, agent in agents.items():
        played = {str(suits): evaluate(agent, suits, VALIDATION_DEALS, workers=store.cores()) for suits in (1, 2, 4)}
        result[name] = {suits: store.wins(games) for suits, games in played.items()}
    store.add("planner_continued", "last", result | {"budget": BUDGET, "weights": store.planner_hash()})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
