"""The bundled weights and those from nothing, on enough validation deals to tell them apart: five core-minutes.

An argument, `bundled` or `from_nothing`, picks one.
"""

import sys

import store
from planner_from_nothing import KEPT
from spider_agents import evaluate, planner
from spider_agents.evaluation.evaluate import VALIDATION_DEALS
from spider_agents.tensors import BUNDLED

WEIGHTS = {"bundled": BUNDLED / "planner.safetensors", "from_nothing": KEPT}
BUDGET, DEALS = 300, VALIDATION_DEALS[5000:]  # not those that a run validates on


def main(names: list[str]) -> None:
    for name in names or WEIGHTS:
        agent, digest = planner.load(WEIGHTS[name], budget=BUDGET), store.planner_hash(WEIGHTS[name])
        wins = {str(suits): store.wins(evaluate(agent, suits, DEALS, workers=store.cores())) for suits in (1, 2, 4)}
        store.add("planner_validation", name, {"weights": digest, "budget": BUDGET, "wins": wins})


if __name__ == "__main__":
    main(sys.argv[1:])
