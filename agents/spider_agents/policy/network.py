"""Which of our policy networks some weights are for, and that network as it plays in NumPy."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from spider_agents.policy import columns, relational
from spider_agents.policy.backend import Backend, numpy_backend
from spider_agents.policy.relational_features import DIVISORS
from spider_gym import checks
from spider_gym.checks import UsageError

MAX_WIDTH, MAX_LAYERS = 1024, 16
OBSERVATIONS = {"columns": "features", "relational": "pieces"}  # what each network reads
_POSITIONS_A_CALL = 64  # More would leave the cache, which is slower.
_ROUNDING = 1e-5  # Rounding moves a logit by less than this share of the largest in its row.

# A batch as a network takes it. Its `rows` and `actions`, [K], list the legal actions in the order of their logits.
Inputs: TypeAlias = columns.Choices | relational.Graph


@dataclass(frozen=True)
class Architecture:
    name: str
    width: int  # the units of a column
    layers: int = 1  # of message passing, which the relational network alone has

    def __post_init__(self) -> None:
        checks.one_of("architecture", self.name, OBSERVATIONS)
        checks.integer("width", self.width, 1, MAX_WIDTH)
        checks.integer("layers", self.layers, 1, MAX_LAYERS)
        if self.name == "columns" and self.layers != 1:
            raise UsageError('layers is for the relational network: give observation="pieces", or leave it out')

    @classmethod
    def reading(cls, observation: str, width: int, layers: int = 1) -> Self:
        return cls(next(name for name, read in OBSERVATIONS.items() if read == observation), width, layers)

    @classmethod
    def of(cls, weights: Mapping[str, Any], prefix: str = "") -> Self | None:
        """The architecture that some tensors' names and sizes suggest, if they are of a network of ours."""
        for name, column_layer in (("columns", "column"), ("relational", "relate")):
            if (bias := weights.get(f"{prefix}{column_layer}.bias")) is not None:
                earlier = sum(key.startswith(f"{prefix}relate_") and key.endswith(".bias") for key in weights)
                return cls(name, math.prod(bias.shape), 1 + earlier)
        return None

    @property
    def observation(self) -> str:
        return OBSERVATIONS[self.name]

    def layer_shapes(self) -> dict[str, tuple[int, int]]:
        """The outputs and inputs of each linear layer."""
        if self.name == "columns":
            return columns.layer_shapes(self.width)
        return relational.layer_shapes(self.width, self.layers)

    @property
    def divisors(self) -> Mapping[str, NDArray[np.float32]]:
        """For each layer that is given counts, what it divides its inputs by."""
        return DIVISORS if self.name == "relational" else {}

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = self.layer_shapes().items()
        return {f"{name}.{part}": shape[:n] for name, shape in shapes for part, n in (("weight", 2), ("bias", 1))}

    def holds(self, other: Self) -> bool:
        """Whether this is the other architecture, or that with more layers."""
        return (self.name, self.width) == (other.name, other.width) and self.layers >= other.layers

    def added_to(self, other: Self) -> dict[str, NDArray[np.float32]]:
        """The weights that the other lacks, as zeros. A layer adds to its input, so with these it is the identity."""
        shapes, theirs = self.weight_shapes(), other.weight_shapes()
        return {name: np.zeros(shape, np.float32) for name, shape in shapes.items() if name not in theirs}

    def inputs(self, observations: NDArray[Any], masks: NDArray[Any]) -> Inputs:
        if self.name == "columns":
            return columns.list_choices(observations, masks)
        return relational.build(observations, masks, relate_buried=self.layers > 1)

    def forward(self, ops: Backend, inputs: Inputs) -> tuple[Any, Any]:
        """The logits of the legal actions, [K], and the values, [B]."""
        if isinstance(inputs, columns.Choices):
            return columns.forward(ops, inputs)
        return relational.forward(ops, inputs, self.layers)


SIZES = {
    "small": Architecture("relational", 64, 1),
    "medium": Architecture("relational", 96, 4),
    "large": Architecture("relational", 256, 4),
}


def with_exact_ties(logits: NDArray[Any], masks: NDArray[Any]) -> NDArray[Any]:
    """Raise to its row's best each logit that only rounding keeps below it, so that an argmax takes the first.

    Moves between columns that look alike have one logit, but its rounding varies with the batch, threads and processor.
    """
    best = logits.max(1, keepdims=True)
    margin = _ROUNDING * np.abs(logits).max(1, keepdims=True, where=masks != 0, initial=0)
    return np.where(logits >= best - margin, best, logits)


class NumpyNetwork:
    """A network as it plays. It remembers nothing, so it has no use for `games`."""

    def __init__(self, weights: Mapping[str, NDArray[np.float32]]) -> None:
        self._weights = dict(weights)

    @functools.cached_property
    def _architecture(self) -> Architecture:
        return cast(Architecture, Architecture.of(self._weights))

    def __call__(
        self, observations: Any, masks: NDArray[Any], games: object = None
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """The logits, [B, A], which are minus infinity where masked, and the values, [B]."""
        logits, values = np.full(masks.shape, -np.inf, np.float32), np.empty(len(masks), np.float32)
        ops = numpy_backend(self._weights, self._architecture.divisors)
        for start in range(0, len(masks), _POSITIONS_A_CALL):
            rows = slice(start, start + _POSITIONS_A_CALL)
            inputs = self._architecture.inputs(observations[rows], masks[rows])
            legal, values[rows] = self._architecture.forward(ops, inputs)
            logits[start + inputs.rows, inputs.actions] = legal
        return with_exact_ties(logits, masks), values

    def played(self, games: object, actions: object) -> None:
        pass

    def fresh(self) -> Self:
        return self
