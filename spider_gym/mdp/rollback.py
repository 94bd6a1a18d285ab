"""A way back from a reset or a step that could not be finished."""

import numpy as np
from numpy.typing import NDArray

from spider_gym.core import calls
from spider_gym.core.episode import EPISODE, Batch, Rows
from spider_gym.core.state import StateBytes
from spider_gym.mdp.buffers import records_of


class Rollback:
    """Restores a batch after up to one step. Copying every state would cost more than the step, so it unmakes moves.

    A row must be kept before it begins a new episode.
    """

    def __init__(self, batch: Batch) -> None:
        self._batch, self._episodes = batch, batch.episodes.copy()
        self._first_seen = batch.seen[:, :1].copy()  # A step overwrites no other hash or log entry that is in use.
        self._kept: list[tuple[Rows, StateBytes, NDArray[np.uint8]]] = []

    def keep(self, rows: Rows) -> None:
        self._kept.append((rows, self._batch.states.take(rows, 0), self._batch.episodes.take(rows, 0)))

    def restore(self) -> None:
        batch, now, then = self._batch, records_of(self._batch), self._episodes.view(EPISODE)[:, 0]
        for rows, states, episodes in self._kept:
            batch.states[rows], batch.episodes[rows] = states, episodes
        for row in np.flatnonzero((now["steps"] > then["steps"]) & (now["masked"] == then["masked"])).tolist():
            calls.pop(batch.states[row], int(now["change"][row]))
        batch.episodes[:], batch.seen[:, :1] = self._episodes, self._first_seen
