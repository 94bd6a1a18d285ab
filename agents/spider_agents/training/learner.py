"""PPO's learner: the clipped loss, over minibatches of a rollout."""

import time
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from spider_agents.training import policy_run
from spider_agents.training.background import Background
from spider_agents.training.network import PolicyNetwork, evaluate, on_device
from spider_agents.training.optimizers import optimizers_for
from spider_agents.training.rollouts import Rollout
from spider_agents.training.settings import PpoSettings

# As in MaskablePPO.
_CLIP_RANGE, _MAX_GRADIENT_NORM = 0.2, 0.5
_LEAST_SCORE = 0.1  # Even a step with no advantage teaches the value.
_LOSSES = ("value_loss", "entropy_loss", "approx_kl", "clip_fraction")


class Minibatch(NamedTuple):
    inputs: Any
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    weights: Tensor  # of each step in a mean
    good: Tensor | None  # the teacher's actions


class Learner:
    def __init__(self, model: PolicyNetwork, shared: nn.Module, settings: PpoSettings, seed: int) -> None:
        """`shared` is the model, or the wrapper that shares its gradients between processes."""
        self._shared = shared
        self._model, self._settings, self._rng = model, settings, np.random.default_rng(seed)
        self._parameters = list(model.parameters())
        self.optimizers = optimizers_for(model, settings.optimizer)

    def learn(self, rollout: Rollout, progress: float, background: Background) -> dict[str, float]:
        """Update the weights, and return the curves."""
        settings, steps, began = self._settings, rollout.steps.reshape(-1), time.perf_counter()
        rate = policy_run.learning_rate(settings, progress)
        for optimizer in self.optimizers.values():
            optimizer.param_groups[0]["lr"] = rate
        count = max(round(settings.keep * len(steps) / settings.batch_size), 1) * settings.batch_size
        kept = subsample(steps, count, self._rng)
        orders = (self._rng.permutation(kept) for _ in range(settings.n_epochs))
        picks = (rows for order in orders for rows in np.split(order, count // settings.batch_size))
        batches = background.map(lambda rows: self._minibatch(steps.take(rows), rollout.teaching > 0), picks)
        losses = torch.stack([self._update(batch, rollout.teaching) for batch in batches]).mean(0).tolist()
        returns, values = (steps[name][steps["live"]] for name in ("return", "value"))
        explained = 1 - np.var(returns - values) / (np.var(returns) + 1e-12)
        rollout.seconds["learning"] = time.perf_counter() - began
        return dict(zip(_LOSSES, losses, strict=True)) | {"explained_variance": explained, "learning_rate": rate}

    def _minibatch(self, steps: NDArray[np.void], is_taught: bool) -> Minibatch:
        device = self._model.device
        weights = steps["weight"] / np.float32(max(steps["weight"].sum(), 1))
        numbers = np.stack([steps["log_prob"], steps["advantage"], steps["return"], weights])
        log_probs, advantages, returns, weights = on_device(numbers, device)
        inputs = self._model.inputs(steps["observation"], steps["mask"])
        actions = on_device(steps["action"].copy(), device)
        good = on_device(steps["good"].copy(), device) if is_taught else None
        return Minibatch(inputs, actions, log_probs, advantages, returns, weights, good)

    def _update(self, batch: Minibatch, teaching: float) -> Tensor:
        policy, values = evaluate(self._shared, batch.inputs)
        log_ratios = policy.log_prob(batch.actions) - batch.log_probs
        ratios = log_ratios.exp()
        clipped = ratios.clamp(1 - _CLIP_RANGE, 1 + _CLIP_RANGE)
        gains = torch.minimum(ratios * batch.advantages, clipped * batch.advantages)
        errors, entropies = (values - batch.returns).square(), policy.entropy()
        losses = self._settings.vf_coef * errors - gains - self._settings.ent_coef * entropies
        if batch.good is not None:
            losses = losses - teaching * (policy.probability_of(batch.good) + 1e-6).log()
        for parameter in self._parameters:
            parameter.grad = None
        torch.autograd.backward(losses @ batch.weights)
        torch.nn.utils.clip_grad_norm_(self._parameters, _MAX_GRADIENT_NORM, foreach=True)
        for optimizer in self.optimizers.values():
            optimizer.step()
        with torch.no_grad():
            return torch.stack([errors, -entropies, ratios - 1 - log_ratios, ratios != clipped]) @ batch.weights


def subsample(steps: NDArray[np.void], count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Priority sampling: a step with a small advantage is seldom kept, and its "weight" makes up for that."""
    scores = np.abs(steps["advantage"]) + _LEAST_SCORE
    priorities = steps["live"] * scores / (1 - rng.random(len(steps)))
    order = np.argsort(-priorities)
    threshold = priorities[order[count]] if count < len(steps) else 0
    steps["weight"] = steps["live"] * np.maximum(threshold / scores, 1)
    return order[:count]
