"""The replay buffer of the imitation and planner trainers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class ReplayBuffer:
    """The latest records, in a ring: record n, counting all that were ever added, is at `n % capacity`."""

    def __init__(self, capacity: int, dtype: np.dtype[Any]) -> None:
        self.capacity = capacity
        self.ring: NDArray[np.void] = np.zeros(capacity, dtype)
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, records: NDArray[np.void]) -> None:
        self.ring[np.arange(self.added, self.added + len(records)) % self.capacity] = records
        self.added += len(records)

    def sample(self, rng: np.random.Generator, count: int, latest: int | None = None) -> NDArray[np.void]:
        """`count` records, drawn with replacement from all that are held or from the `latest` of them."""
        ages = rng.integers(len(self) if latest is None else latest, size=count)
        return self.ring.take((self.added - 1 - ages) % self.capacity)
