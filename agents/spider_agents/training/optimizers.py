"""How PPO's gradients become new weights."""

from typing import Any

import torch
from torch import Tensor

from spider_agents.policy.backend import HEADS
from spider_agents.training.network import PolicyNetwork
from spider_agents.training.policy_run import ADAM

_MOMENTUM, _WEIGHT_DECAY = 0.9, 0.05
_ADAM_STEP = 0.2  # the root mean square of a typical step of Adam's, in learning rates
_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 5  # from Keller Jordan and others, who introduced Muon


def optimizers_for(network: PolicyNetwork, name: str) -> dict[str, torch.optim.Optimizer]:
    """By their names in a checkpoint. Muon takes the hidden layers' matrices, and leaves the rest to Adam."""
    adam: dict[str, Any] = ADAM
    if name == "adam":
        return {"adam": torch.optim.Adam(network.parameters(), **adam)}
    hidden, others = list[Tensor](), list[Tensor]()
    for key, parameter in network.named_parameters():
        (hidden if parameter.ndim == 2 and key.split(".")[0] not in HEADS else others).append(parameter)
    return {"muon": Muon(hidden, network.precision), "muon_adam": torch.optim.Adam(others, **adam)}


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, with each matrix's step made nearly orthogonal.

    `torch.optim.Muon` always works in bfloat16, and on a CPU that lacks it a step costs more than the minibatch does.
    """

    def __init__(self, matrices: list[Tensor], precision: torch.dtype) -> None:
        super().__init__(matrices, {"lr": 0.0})
        self._precision = precision

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            if not (state := self.state[matrix]):
                state["momentum"] = torch.zeros_like(matrix)
            ahead = matrix.grad.lerp(state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)
            size = group["lr"] * _ADAM_STEP * max(matrix.shape) ** 0.5
            matrix.mul_(1 - group["lr"] * _WEIGHT_DECAY).sub_(_orthogonal(ahead.to(self._precision)), alpha=size)


def _orthogonal(matrix: Tensor) -> Tensor:
    """Newton-Schulz iterations take every singular value near 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
