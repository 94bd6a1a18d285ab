"""The value network in torch: its first weights, its layers and its loss. `nnue/network.py` plays it quantized."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from spider_agents.planner.learning.batches import PARTS, Bags, Batch, Features
from spider_agents.planner.nnue.features import CARD_WIDTH, STAGES, SUIT_WIDTH
from spider_agents.planner.nnue.network import (
    DEAL_NOW,
    DEALING_POINTS,
    FLOAT_NETWORK,
    FLOAT_SHAPES,
    LOGIT_SCALE,
    POOL_SCALES,
    VALUE_OF_A_POINT,
    FlatWeights,
)

_WIN_LOSS_WEIGHT = 0.25
# By head and stage. The targets of the last stage are ten times as noisy as those of the first, and would drown them.
_SAMPLE_WEIGHTS = np.array([[0.5, 1, 1.2, 1.5, 2, 2], [0, 0.6, 1.2, 1.5, 2, 3]], np.float32)


def first_weights(rng: np.random.Generator) -> FlatWeights:
    """Weights whose outputs are the handcrafted evaluation alone."""
    flat = rng.normal(0, 0.015, FLOAT_NETWORK.itemsize // 4).astype(np.float32)
    network = flat.view(FLOAT_NETWORK)[0]
    network["hidden_suits"] *= 8
    network["hidden_suits"][1:] = network["hidden_suits"][0]
    network["hidden_stage"] = network["hidden_bias"] = 0
    network["suit_left"] += 0.25  # or its cards would switch a suit off for good
    network["output"] = network["output_bias"] = 0
    return flat


class ValueNetwork(torch.nn.Module):
    """Its one parameter holds every tensor, flat, as play takes them and as checkpoints keep the optimizer's state."""

    def __init__(self, weights: FlatWeights) -> None:
        super().__init__()
        self.flat = torch.nn.Parameter(torch.tensor(weights))

    def tensors(self) -> dict[str, Tensor]:
        """Views of the parameter, named as in a file of weights."""
        pieces = self.flat.split_with_sizes([math.prod(shape) for shape in FLOAT_SHAPES.values()])
        return {name: piece.view(shape) for (name, shape), piece in zip(FLOAT_SHAPES.items(), pieces, strict=True)}

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The value, and the logit of a win, of each of `batch.samples` at its own head."""
        weights, size, on_device = self.tensors(), len(batch.samples), self._on_device

        # The accumulator: [B, 1, 64], [B, 14, 32], [B, 14 * 4, 8] and [B, 4, 16].
        table, ranks, cards, suits = (
            torch.unflatten(_sum_embeddings([weights[name] for name in names], batch.parts[part]), 0, (size, -1))
            for part, names in PARTS.items()
        )

        # Pool over the ranks and the suits. A suit's cards count against it, so it can ask that none be missing.
        cards = cards.relu().view(size, -1, 4, CARD_WIDTH).sum(1)
        suits = suits - functional.pad(cards, (0, SUIT_WIDTH - CARD_WIDTH))
        pooled = torch.cat([table.relu().sum(1), ranks.relu().sum(1), suits.relu().sum(1), cards.sum(1)], 1)
        inputs = (pooled * on_device(POOL_SCALES)).split_with_sizes(batch.bucket_sizes)

        # The hidden layer has weights for each suit count and stage.
        matrices = (weights["hidden_suits"][:, None] + weights["hidden_stage"]).flatten(0, 1)
        buckets = zip(weights["hidden_bias"].flatten(0, 1), inputs, matrices, strict=True)
        units = torch.cat([torch.addmm(*bucket) for bucket in buckets]).relu()

        # Each stage has two outputs for each head. Both add to the handcrafted evaluation.
        outputs = functional.linear(units, weights["output"].flatten(0, 1), weights["output_bias"].flatten())
        heads = batch.samples["head"].astype(np.int64)
        own = outputs.view(size, STAGES, 2, 2)[on_device(np.arange(size)), on_device(batch.stages), :, on_device(heads)]
        points = on_device(batch.handcrafted + np.float32(DEALING_POINTS) * (heads == DEAL_NOW))
        value, win_output = (own + VALUE_OF_A_POINT * points[:, None]).unbind(1)
        return value, LOGIT_SCALE * win_output

    def loss(self, batch: Batch) -> Tensor:
        """The mean of the value's squared error and the win's cross-entropy."""
        value, logit = self(batch)
        value_target, win_target = (self._on_device(batch.samples[name]) for name in ("value", "win_probability"))
        cross_entropy = functional.binary_cross_entropy_with_logits(logit, win_target, reduction="none")
        losses: Tensor = (value - value_target).square() / 2 + _WIN_LOSS_WEIGHT * cross_entropy
        return (losses * self._on_device(_SAMPLE_WEIGHTS[batch.samples["head"], batch.stages])).mean()

    def _on_device(self, array: NDArray[Any]) -> Tensor:
        return torch.as_tensor(array.copy(), device=self.flat.device)


def _sum_embeddings(embeddings: list[Tensor], features: Features) -> Tensor:
    rows = torch.cat([each.flatten(0, -2) for each in embeddings])
    total: Tensor = _EmbeddingBag.apply(rows, features)  # type: ignore[no-untyped-call]
    return total


def _sum_bags(rows: Tensor, bags: Bags) -> Tensor:
    members, offsets = (torch.as_tensor(array, device=rows.device) for array in bags)
    return functional.embedding_bag(members, rows.detach().contiguous(), offsets, mode="sum", include_last_offset=True)


class _EmbeddingBag(torch.autograd.Function):
    """`embedding_bag`, whose gradient is the same sum over the transpose. Torch's own gradient sorts, and is slow."""

    @staticmethod
    def forward(context: Any, rows: Tensor, features: Features) -> Tensor:
        context.by_feature = features.by_feature
        return _sum_bags(rows, features.by_sum)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _sum_bags(gradient, context.by_feature), None
