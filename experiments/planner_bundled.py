"""Bundle the best weights of a `spider-gym train planner` run, and calibrate their win probability: about two minutes.

python experiments/planner_bundled.py runs/planner-1
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch

import store
from spider_agents import evaluate, planner, tensors
from spider_agents.evaluation.evaluate import VALIDATION_DEALS
from spider_agents.planner import checkpoints

DEALS = VALIDATION_DEALS[5000:5600]  # not those that picked the best weights


def fit(chances: Any, wins: Any) -> list[float]:
    """Platt scaling: the logistic regression of wins on the estimates' logits. Certainties are left out."""
    open_games = (chances > 0) & (chances < 1)
    logits, targets = torch.tensor(chances[open_games]).logit(), torch.tensor(wins[open_games])
    line = torch.tensor([1.0, 0.0], dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([line], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Any:
        line.grad = None
        value = torch.nn.functional.binary_cross_entropy_with_logits(line[0] * logits + line[1], targets)
        value.backward()  # type: ignore[no-untyped-call]
        return value

    optimizer.step(loss)  # type: ignore[no-untyped-call]
    return line.tolist()


def main(folder: Path) -> None:
    weights, _, metadata = checkpoints.read(folder / tensors.BEST)
    agent = planner.load(folder, budget=3000)
    calibration = np.array(
        [fit(*store.estimates(evaluate(agent, suits, DEALS, workers=store.cores()))) for suits in (1, 2, 4)], np.float32
    )
    tensors.save(
        tensors.BUNDLED / "planner.safetensors", checkpoints.named(weights) | {"calibration": calibration}, metadata
    )
    record = json.loads((folder / "run.json").read_bytes())
    kept = ("settings", "steps", "games", "seconds", "validation", "best")
    store.save("planner_bundled", {part: record[part] for part in kept} | {"calibration": calibration.tolist()})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
