"""What each policy network is written in, once: for NumPy, which plays, and for torch, which trains."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spider_agents.policy.bags import Bags
from spider_gym.kernel import ACTION_SETS

# The options that give each size of action space.
ACTION_OPTIONS = {
    size + undo: {"actions": name, "undo": undo} for name, size in ACTION_SETS.items() for undo in (False, True)
}
HEADS = ("move", "command", "value")  # the layers that give a network's outputs
LEAK = 1 / 16  # A unit that is never above 0 still has this much of a gradient, so it can come back.


class Backend(NamedTuple):
    """The operations that NumPy and torch spell differently."""

    layer: Callable[[str, Any], Any]  # the named linear layer, on [N, inputs]
    relu: Callable[[Any], Any]  # This and the next may overwrite their argument.
    leaky_relu: Callable[[Any], Any]
    take: Callable[[Any, Any], Any]  # rows by index
    join: Callable[[Any, int], Any]  # concatenate along an axis
    sums: Callable[[Any, Any], Any]  # as `Bags.sums`


def numpy_backend(weights: Mapping[str, NDArray[np.float32]]) -> Backend:
    return Backend(
        layer=lambda name, inputs: inputs @ weights[f"{name}.weight"].T + weights[f"{name}.bias"],
        relu=lambda values: np.maximum(values, 0, out=values),
        leaky_relu=lambda values: np.maximum(values, LEAK * values, out=values),
        take=lambda values, index: values.take(index, 0),
        join=np.concatenate,
        sums=Bags.sums,
    )


def check_batch(observation: str, size: int, observations: NDArray[Any], masks: NDArray[Any]) -> None:
    if masks.ndim != 2 or masks.shape[1] not in ACTION_OPTIONS or observations.shape != (len(masks), size):
        raise ValueError(
            f'the network takes observation="{observation}", [B, {size}], with masks [B, actions];'
            f" it got {list(observations.shape)} and {list(masks.shape)}"
        )


def padded(rows: int) -> int:
    """Room for these rows, in one of few sizes, so that an allocator can hand out the same blocks again."""
    step = 1 << max(rows.bit_length() - 5, 0)
    return -(-rows // step) * step
