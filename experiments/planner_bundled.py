"""Bundle the last weights of a `train planner` run, and calibrate their win probability: about 30 core-minutes.

python experiments/planner_bundled.py runs/planner-1

The run's "best" weights are picked by a few hundred validation deals, and so mostly by luck once the curve flattens.
With no argument, the bundled weights are calibrated again, as a change to the search needs.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

import store
from spider_agents import evaluate, planner, tensors
from spider_agents.evaluation import VALIDATION_DEALS
from spider_agents.planner import checkpoints
from spider_agents.planner.checkpoints import saturation
from spider_agents.planner.nnue.network import FlatWeights
from spider_agents.planner.workspace import search_params
from spider_agents.training.record import provenance

DEALS = VALIDATION_DEALS[5000:]  # not those that a run validates on
GAMES = {300: 2000, 2500: 5000, 35_000: 700}  # by budget; a fit to 600 games alone can be 8 points off
BUNDLED = tensors.BUNDLED / "planner.safetensors"


def fit(inputs: NDArray[np.float64], wins: NDArray[np.float64]) -> list[float]:
    """Logistic regression."""
    weights = torch.zeros(inputs.shape[1], dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        weights.grad = None
        value = torch.nn.functional.binary_cross_entropy_with_logits(torch.tensor(inputs) @ weights, torch.tensor(wins))
        value.backward()  # type: ignore[no-untyped-call]
        return value

    optimizer.step(loss)  # type: ignore[no-untyped-call]
    return weights.tolist()


def calibrate(weights: FlatWeights, suits: int) -> list[float]:
    """The slope and the intercept, and what each gains from a budget with no limit. Certainties are left out."""
    inputs, outcomes = [], []
    for budget, games in GAMES.items():
        agent = planner.Planner(weights, search_params(budget))
        probabilities, wins, _ = store.estimates(evaluate(agent, suits, DEALS[:games], workers=store.cores()))
        open_ = (probabilities > 0) & (probabilities < 1)
        platt = np.stack([np.log(probabilities[open_] / (1 - probabilities[open_])), np.ones(open_.sum())], 1)
        inputs.append(np.hstack([platt, platt * saturation(budget)]))
        outcomes.append(wins[open_])
    return fit(np.concatenate(inputs), np.concatenate(outcomes))


def main(folder: Path | None) -> None:
    weights, _, metadata = checkpoints.read(folder / tensors.CHECKPOINT if folder else BUNDLED)
    record = metadata.pop("run") if folder else store.load("planner_bundled")
    if folder:
        metadata["training"] = provenance(record)
    fitted = np.array([calibrate(weights, suits) for suits in (1, 2, 4)], np.float32)
    calibration = {"calibration": fitted[:, :2], "calibration_gain": fitted[:, 2:]}
    tensors.save(BUNDLED, checkpoints.named(weights) | calibration, metadata)
    kept = {part: record[part] for part in ("settings", "steps", "games", "seconds", "validation")}
    store.save("planner_bundled", kept | {name: tensor.tolist() for name, tensor in calibration.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
