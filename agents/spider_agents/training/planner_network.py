"""The planner's value network in torch: its sparse inputs, its layers and its loss. `planner/nnue` plays it quantized.

The inputs' features are listed by the same compiled code that sums them in play, so the two cannot disagree.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from spider_agents.planner.nnue.features import CARD_WIDTH, STAGES, SUIT_WIDTH, Accumulator, Embeddings, add_feature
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
from spider_agents.planner.selfplay import Records, Sample, accumulate_state, restore
from spider_agents.policy.backend import Bags
from spider_agents.training.transfer import bags_on, staged, upload
from spider_gym.core._numba.jit import jit_entry, kernel, uint64
from spider_gym.core._numba.records import Vector, dtype_of, local_record, record_view
from spider_gym.core.observations import CARDS
from spider_gym.core.state import new_state

_MAX_FEATURES = 511  # of one position in one part of the accumulator: at most four for each card, and 56 more
_WIN_LOSS_WEIGHT = 0.25
# By head and stage. The targets of the last stage are ten times as noisy as those of the first, and would drown them.
_SAMPLE_WEIGHTS = np.array([[0.5, 1, 1.2, 1.5, 2, 2], [0, 0.6, 1.2, 1.5, 2, 3]], np.float32)


def _with_width(record: type, width: int) -> np.dtype[Any]:
    layout = dtype_of(record)
    return np.dtype([(name, "i2", (*layout[name].shape[:-1], width)) for name in layout.names or ()])


_NUMBERS, _LISTS = _with_width(Embeddings, 1), _with_width(Accumulator, 1 + _MAX_FEATURES)
_as_numbers: Callable[[Any], Embeddings] = record_view(_NUMBERS)
_new_lists: Callable[[], Any] = local_record(_LISTS)
# The embeddings of each part of the accumulator. A part's features are numbered through them, in this order.
_PARTS = {
    part: [name for name in _NUMBERS.names or () if name.startswith(prefix)]
    for part, prefix in {"table": "table_", "ranks": "rank_", "cards": "card_", "suits": "suit_"}.items()
}
_FEATURES = {part: sum(math.prod(_NUMBERS[name].shape) for name in names) for part, names in _PARTS.items()}
_FEATURE_NUMBERS = np.concatenate([np.arange(count, dtype=np.int16) for count in _FEATURES.values()])


class Minibatch(NamedTuple):
    samples: Records  # in the order of their buckets
    bucket_sizes: list[int]  # A bucket is a suit count and a stage.
    stages: NDArray[np.int64]
    handcrafted: NDArray[np.float32]
    parts: dict[str, Bags]  # for each part of the accumulator, the features of each sum


@kernel
def _move_list(features: Any, bags: Bags, bag: int) -> None:
    """Empty a list, which follows its count, into the next bag."""
    start = bags.offsets[bag]
    for at in range(features[0]):
        bags.indices[uint64(start + at)] = features[uint64(at + 1)]
    bags.offsets[bag + 1], features[0] = start + features[0], 0


@kernel
def _move_lists(lists: Any, bags: Bags, block: int) -> None:
    for index in range(len(lists)):
        _move_list(lists[index], bags, block * len(lists) + index)


@jit_entry
def _list_features(
    samples: Vector[Sample], numbers: NDArray[np.int16], parts: tuple[Bags, ...], handcrafted: Vector[float]
) -> None:
    state, lists, embeddings, (table, ranks, cards, suits) = new_state(), _new_lists(), _as_numbers(numbers), parts
    for index in range(len(samples)):
        restore(samples[index], state)
        empties, handcrafted[index] = accumulate_state(state, embeddings, lists)
        add_feature(1, lists.table, embeddings.table_empty[state.deals_left, empties])
        _move_list(lists.table, table, index)
        _move_lists(lists.ranks, ranks, index)
        _move_lists(lists.suits, suits, index)
        for rank in range(len(lists.cards)):
            _move_lists(lists.cards[rank], cards, index * len(lists.cards) + rank)


def _empty_bags(part: str, samples: int) -> Bags:
    return Bags.blank(samples * math.prod(_LISTS[part].shape[:-1]), samples * _MAX_FEATURES, _FEATURES[part])


def make_batch(samples: Records) -> Minibatch:
    seen = np.ascontiguousarray(samples["cards"]).view(CARDS)[:, 0]
    buckets = seen["suits"] // 2 * STAGES + seen["deals_left"]
    order = np.argsort(buckets, kind="stable")
    samples, handcrafted = samples.take(order), np.empty(len(samples), np.float32)
    listed = {part: _empty_bags(part, len(samples)) for part in _PARTS}
    _list_features(samples, _FEATURE_NUMBERS, tuple(listed.values()), handcrafted)
    sizes, stages = np.bincount(buckets, minlength=3 * STAGES).tolist(), seen["deals_left"][order].astype(np.int64)
    parts = {part: bags.closed(len(bags.offsets) - 1) for part, bags in listed.items()}
    return Minibatch(samples, sizes, stages, handcrafted, parts)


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

    def forward(self, batch: Minibatch) -> tuple[Tensor, Tensor]:
        """The value, and the logit of a win, of each of `batch.samples` at its own head."""
        weights, size, on_device = self.tensors(), len(batch.samples), self._on_device

        # The accumulator: [B, 1, 64], [B, 14, 32], [B, 14 * 4, 8] and [B, 4, 16].
        table, ranks, cards, suits = (
            torch.unflatten(_sum_embeddings([weights[name] for name in names], batch.parts[part]), 0, (size, -1))
            for part, names in _PARTS.items()
        )

        # Pool over the ranks and the suits. A suit's cards count against it, so it can ask that none be missing.
        cards = cards.relu().view(size, -1, 4, CARD_WIDTH).sum(1)
        suits = suits - functional.pad(cards, (0, SUIT_WIDTH - CARD_WIDTH))
        pooled = torch.cat([table.relu().sum(1), ranks.relu().sum(1), suits.relu().sum(1), cards.sum(1)], 1)
        inputs = pooled * on_device(POOL_SCALES)

        # The hidden layer has weights for each suit count and stage.
        matrices = (weights["hidden_suits"][:, None] + weights["hidden_stage"]).flatten(0, 1)
        biases = weights["hidden_bias"].flatten(0, 1)
        if inputs.is_cpu:
            buckets = zip(biases, inputs.split_with_sizes(batch.bucket_sizes), matrices, strict=True)
            units = torch.cat([torch.addmm(*bucket) for bucket in buckets]).relu()
        else:  # A device does better with one product of a fixed shape.
            own = on_device(np.repeat(np.arange(len(biases)), batch.bucket_sizes))
            units = ((inputs[:, None] @ matrices.index_select(0, own))[:, 0] + biases.index_select(0, own)).relu()

        # Each stage has two outputs for each head. Both add to the handcrafted evaluation.
        outputs = functional.linear(units, weights["output"].flatten(0, 1), weights["output_bias"].flatten())
        heads = batch.samples["head"].astype(np.int64)
        rows, stages = on_device(np.arange(size)), on_device(batch.stages)
        chosen = outputs.view(size, STAGES, 2, 2)[rows, stages, :, on_device(heads)]
        points = on_device(batch.handcrafted + np.float32(DEALING_POINTS) * (heads == DEAL_NOW))
        value, win_output = (chosen + VALUE_OF_A_POINT * points[:, None]).unbind(1)
        return value, LOGIT_SCALE * win_output

    def loss(self, batch: Minibatch) -> Tensor:
        """The mean of the value's squared error and the win's cross-entropy."""
        value, logit = self(batch)
        value_target, win_target = (self._on_device(batch.samples[name]) for name in ("value", "win_probability"))
        cross_entropy = functional.binary_cross_entropy_with_logits(logit, win_target, reduction="none")
        losses: Tensor = (value - value_target).square() / 2 + _WIN_LOSS_WEIGHT * cross_entropy
        return (losses * self._on_device(_SAMPLE_WEIGHTS[batch.samples["head"], batch.stages])).mean()

    def _on_device(self, array: NDArray[Any]) -> Tensor:
        return upload(staged(array.copy(), self.flat.device), self.flat.device)


def _sum_embeddings(embeddings: list[Tensor], features: Bags) -> Tensor:
    rows = torch.cat([each.flatten(0, -2) for each in embeddings])
    return bags_on(rows.device, features).sums(rows)
