"""A batch's rows as Games and Replays."""

import copy
from typing import Self

import numpy as np
from numpy.typing import NDArray

from spider_gym.core.endings import ENDINGS, LIVE
from spider_gym.core.episode import ILLEGAL, Batch, Outputs
from spider_gym.game.game import Game
from spider_gym.game.replay import Replay
from spider_gym.game.scoring import Scoring
from spider_gym.mdp.buffers import records_of


class Recorder:
    """Keeps what the batch's logs do not: the masked actions of episodes in play, and each row's last finished game."""

    def __init__(self, scoring: Scoring) -> None:
        self._scoring = scoring
        self.masked: dict[int, list[tuple[int, int]]] = {}  # by row: (t, action)
        self.finished: dict[int, Replay] = {}

    def copy(self) -> Self:
        other = copy.copy(self)
        other.masked, other.finished = {row: notes.copy() for row, notes in self.masked.items()}, self.finished.copy()
        return other

    def game(self, batch: Batch, row: int) -> Game:
        episode = records_of(batch)[row]
        deal, log = int(episode["deal"]), batch.logs[row, : episode["logged"]].tobytes()
        return Game._of(batch.states[row].copy(), self._scoring, None if deal < 0 else deal, log)

    def replay(self, batch: Batch, row: int) -> Replay:
        """A row's episode so far."""
        replay = Replay(self.game(batch, row), ending=ENDINGS[records_of(batch)["ending"][row]])
        replay.illegal = list(self.masked.get(row, ()))
        return replay

    def note_masked(self, batch: Batch, row: int, action: int) -> None:
        self.masked.setdefault(row, []).append((int(records_of(batch)["logged"][row]), action))

    def after_step(self, batch: Batch, actions: NDArray[np.int64], out: Outputs) -> None:
        """Note a step's masked actions, and keep the games that it ended."""
        for row in np.flatnonzero(out.flags[ILLEGAL]).tolist():
            self.note_masked(batch, row, int(actions[row]))
        records = records_of(batch)
        for row in np.flatnonzero((records["ending"] != LIVE) & ~records["kept"]).tolist():
            self.finished[row] = self.replay(batch, row)
            records["kept"][row] = True
            self.masked.pop(row, None)

    def forget(self, rows: list[int]) -> None:
        """These rows have been reset."""
        for row in rows if self.masked else ():
            self.masked.pop(row, None)
