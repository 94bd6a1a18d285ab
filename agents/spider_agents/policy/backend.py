"""The operations that our policy networks are written in, once: for NumPy, which plays, and for torch, which trains.

Passing messages along a graph's edges takes only sparse sums of rows, which `Bags` describes.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spider_gym.checks import UsageError
from spider_gym.core._numba.jit import jit_entry, uint64
from spider_gym.core.actions import ACTION_SETS

# The options that give each size of action space.
ACTION_OPTIONS = {
    size + undo: {"actions": name, "undo": undo} for name, size in ACTION_SETS.items() for undo in (False, True)
}
HEADS = ("move", "command", "value")  # the layers that give a network's outputs
LEAK = 1 / 16  # A unit that is never above 0 still has this much of a gradient, so it can come back.


class Bags(NamedTuple):
    """Lists of row numbers, end to end, as `torch.nn.EmbeddingBag` takes them."""

    indices: NDArray[np.int32]
    offsets: NDArray[np.int32]  # bag b is `indices[offsets[b] : offsets[b + 1]]`
    rows: int  # how many rows there are to choose from

    @classmethod
    def blank(cls, count: int, capacity: int, rows: int) -> "Bags":
        """Room for `count` bags, which hold at most `capacity` row numbers between them."""
        return cls(np.empty(capacity, np.int32), np.zeros(count + 1, np.int32), rows)

    def closed(self, filled: int) -> "Bags":
        """Once the first bags of a blank are filled, leave the rest empty and drop the spare room."""
        self.offsets[filled:] = self.offsets[filled]
        return self._replace(indices=self.indices[: self.offsets[filled]])

    def transposed(self) -> "Bags":
        """For each row, the bags that hold it."""
        transposed = Bags.blank(self.rows + 1, len(self.indices), len(self.offsets) - 1)
        _transpose(self, transposed, np.zeros(len(self.indices) + 1, np.int32))
        return transposed._replace(offsets=transposed.offsets[:-1])

    def sums(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """The sum of each bag's rows of `values`."""
        out = np.zeros((len(self.offsets) - 1, values.shape[1]), np.float32)
        _add_up(self, np.ascontiguousarray(values), out)
        return out


@jit_entry
def _transpose(bags: Bags, out: Bags, starts: NDArray[np.int32]) -> None:
    """A counting sort. `starts` counts the bags that begin at each index, so no loop is as short as a bag."""
    for offset in bags.offsets:
        starts[uint64(offset)] += 1
    for row in bags.indices:
        out.offsets[uint64(row + 2)] += 1
    for row in range(2, len(out.offsets)):
        out.offsets[row] += out.offsets[row - 1]
    bag = -1
    for at in range(len(bags.indices)):
        bag += starts[at]
        cursor = uint64(bags.indices[at] + 1)
        out.indices[uint64(out.offsets[cursor])] = bag
        out.offsets[cursor] += 1


@jit_entry
def _add_up(bags: Bags, values: NDArray[Any], out: NDArray[np.float32]) -> None:
    for bag in range(len(out)):
        total = out[bag]
        for at in range(bags.offsets[bag], bags.offsets[bag + 1]):
            row = values[bags.indices[at]]
            for unit in range(len(total)):
                total[unit] += row[unit]


class Backend(NamedTuple):
    """The operations that NumPy and torch spell differently."""

    layer: Callable[[str, Any], Any]  # the named linear layer, on [N, inputs]
    relu: Callable[[Any], Any]  # This and the next may overwrite their argument.
    leaky_relu: Callable[[Any], Any]
    take: Callable[[Any, Any], Any]  # rows by index
    join: Callable[[Any, int], Any]  # concatenate along an axis
    sums: Callable[[Any, Any], Any]  # as `Bags.sums`


def numpy_backend(weights: Mapping[str, NDArray[np.float32]], divisors: Mapping[str, NDArray[np.float32]]) -> Backend:
    def layer(name: str, inputs: NDArray[Any]) -> Any:
        inputs = inputs / divisors[name] if name in divisors else inputs
        return inputs @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    return Backend(
        layer=layer,
        relu=lambda values: np.maximum(values, 0, out=values),
        leaky_relu=lambda values: np.maximum(values, LEAK * values, out=values),
        take=lambda values, index: values.take(index, 0),
        join=np.concatenate,
        sums=Bags.sums,
    )


def check_batch(observation: str, size: int, observations: NDArray[Any], masks: NDArray[Any]) -> None:
    if masks.ndim != 2 or masks.shape[1] not in ACTION_OPTIONS or observations.shape != (len(masks), size):
        raise UsageError(
            f'the network takes observation="{observation}", [B, {size}], with masks [B, actions];'
            f" it got {list(observations.shape)} and {list(masks.shape)}"
        )


def padded(rows: int) -> int:
    """Room for these rows, in one of few sizes, so that an allocator can hand out the same blocks again."""
    step = 1 << max(rows.bit_length() - 5, 0)
    return -(-rows // step) * step
