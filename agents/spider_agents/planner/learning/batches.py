"""From samples to the sparse inputs of the torch model. The features are listed by the code that sums them in play."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.learning.samples import Records, Sample, accumulate_state, restore
from spider_agents.planner.nnue.features import STAGES, Accumulator, Embeddings, add_feature
from spider_gym.kernel import CARDS, Vector, dtype_of, jit_entry, kernel, local_record, new_state, record_view, uint64

_MAX_FEATURES = 511  # of one position in one part of the accumulator: at most four for each card, and 56 more


def _with_width(record: type, width: int) -> np.dtype[Any]:
    layout = dtype_of(record)
    return np.dtype([(name, "i2", (*layout[name].shape[:-1], width)) for name in layout.names or ()])


_NUMBERS, _LISTS = _with_width(Embeddings, 1), _with_width(Accumulator, 1 + _MAX_FEATURES)
_as_numbers: Callable[[Any], Embeddings] = record_view(_NUMBERS)
_new_lists: Callable[[], Any] = local_record(_LISTS)
# The embeddings of each part of the accumulator. A part's features are numbered through them, in this order.
PARTS = {
    part: [name for name in _NUMBERS.names or () if name.startswith(prefix)]
    for part, prefix in {"table": "table_", "ranks": "rank_", "cards": "card_", "suits": "suit_"}.items()
}
_FEATURES = {part: sum(math.prod(_NUMBERS[name].shape) for name in names) for part, names in PARTS.items()}
_FEATURE_NUMBERS = np.concatenate([np.arange(count, dtype=np.int16) for count in _FEATURES.values()])


class Bags(NamedTuple):
    """Lists of numbers, as `embedding_bag` takes them: list n is `members[offsets[n] : offsets[n + 1]]`."""

    members: NDArray[np.int32]
    offsets: NDArray[np.int32]


class Features(NamedTuple):
    """One part of a batch's accumulators, as a sparse matrix and its transpose."""

    by_sum: Bags  # the features of each sum
    by_feature: Bags  # the sums that have each feature


class Batch(NamedTuple):
    samples: Records  # in the order of their buckets
    bucket_sizes: list[int]  # A bucket is a suit count and a stage.
    stages: NDArray[np.int64]
    handcrafted: NDArray[np.float32]
    parts: dict[str, Features]


@kernel
def _move_list(features: Any, bags: Bags, bag: int) -> None:
    """Empty a list, which follows its count, into the next bag."""
    start = bags.offsets[bag]
    for at in range(features[0]):
        bags.members[uint64(start + at)] = features[uint64(at + 1)]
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


@jit_entry
def _transpose(bags: Bags, transposed: Bags) -> None:
    """A counting sort. `transposed.offsets` begins as zeros."""
    members, offsets = transposed
    for member in bags.members:
        offsets[uint64(member)] += 1
    for member in range(1, len(offsets)):
        offsets[member] += offsets[member - 1]
    for bag in range(len(bags.offsets) - 2, -1, -1):
        for at in range(bags.offsets[bag], bags.offsets[bag + 1]):
            member = bags.members[uint64(at)]
            offsets[uint64(member)] -= 1
            members[uint64(offsets[uint64(member)])] = bag


def _empty_bags(part: str, samples: int) -> Bags:
    sums = samples * math.prod(_LISTS[part].shape[:-1])
    return Bags(np.empty(samples * _MAX_FEATURES, np.int32), np.zeros(sums + 1, np.int32))


def _features(part: str, listed: Bags) -> Features:
    by_sum = Bags(listed.members[: listed.offsets[-1]], listed.offsets)
    by_feature = Bags(np.empty_like(by_sum.members), np.zeros(_FEATURES[part] + 1, np.int32))
    _transpose(by_sum, by_feature)
    return Features(by_sum, by_feature)


def make_batch(samples: Records) -> Batch:
    seen = np.ascontiguousarray(samples["cards"]).view(CARDS)[:, 0]
    buckets = seen["suits"] // 2 * STAGES + seen["deals_left"]
    order = np.argsort(buckets, kind="stable")
    samples, handcrafted = samples.take(order), np.empty(len(samples), np.float32)
    listed = {part: _empty_bags(part, len(samples)) for part in PARTS}
    _list_features(samples, _FEATURE_NUMBERS, tuple(listed.values()), handcrafted)
    sizes, stages = np.bincount(buckets, minlength=3 * STAGES).tolist(), seen["deals_left"][order].astype(np.int64)
    return Batch(samples, sizes, stages, handcrafted, {part: _features(part, bags) for part, bags in listed.items()})
