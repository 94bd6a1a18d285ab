"""The planner at other budgets than its presets', and with a part taken away: about four minutes on two cores."""

import numpy as np

import store
from spider_agents import evaluate, planner, tensors
from spider_agents.evaluation.evaluate import BENCHMARK_DEALS, VALIDATION_DEALS
from spider_agents.planner import checkpoints
from spider_agents.planner.model import first_weights
from spider_agents.planner.workspace import search_params

GAMES = 300


def main() -> None:
    learned = checkpoints.read(tensors.BUNDLED / "planner.safetensors")[0]
    handcrafted = first_weights(np.random.default_rng(0))
    variants = {
        "the planner": (learned, {}, (30, 300)),
        "no network": (handcrafted, {}, (30, 300, 3000)),
        "no macro moves": (learned, {"macro_moves": False}, (30, 300, 3000)),
    }
    evaluate(planner.load(budget=1), 1, VALIDATION_DEALS[:1])  # compiles
    for name, (weights, changes, budgets) in variants.items():
        points = {}
        for budget in budgets:
            agent = planner.Planner(weights, search_params(budget, **changes))
            points[str(budget)] = store.measure(agent, (1, 2, 4), BENCHMARK_DEALS[:GAMES])
        store.add("planner_budgets", name, {"weights": store.planner_hash(), "budgets": points})


if __name__ == "__main__":
    main()
