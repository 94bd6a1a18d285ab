"""Episodes whose reward or observation is a Python function of Views, which runs after the native step."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_gym.core import calls
from spider_gym.core.episodes import EPISODE, TERMINATED, Batch, Outputs, Rows
from spider_gym.core.state import StateBytes
from spider_gym.episodes import Episodes, new_outputs, records_of
from spider_gym.formats.record import Record
from spider_gym.game import Views
from spider_gym.options import Options
from spider_gym.rewards import Potential, Transition, pay_custom
from spider_gym.starts import RowStarts


def episodes_for(options: Options) -> type[Episodes]:
    return Episodes if options.custom_reward is None and options.observer.from_views is None else CustomEpisodes


class _Rollback:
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


class CustomEpisodes(Episodes):
    """If a function fails, the reset or step is taken back whole, a restart after it included."""

    _views: Views  # of every row now
    _saved: tuple[_Rollback, dict[str, Any]]  # the batch and this object's attributes before the latest reset or step

    def new_outputs(self) -> Outputs:
        return new_outputs(self.size, self.options.action_count, self.options.observer.empty(self.size))

    def reset(
        self, out: Outputs, seed: Any = None, starts: RowStarts | None = None, chosen: NDArray[np.bool_] | None = None
    ) -> None:
        self._save().keep(self.rows if chosen is None else np.flatnonzero(chosen))
        try:
            super().reset(self._for_kernel(out), seed, starts, chosen)
            self._views = Views._of(self.batch.states, self.options.scoring)
            if self.options.observer.from_views:
                self.options.observer.write(self._views, out.observations)
        except BaseException:
            self._take_back()
            raise

    def step(self, actions: NDArray[np.int64], out: Outputs, rows: Rows | None = None) -> int:
        rollback, options = self._save(), self.options
        if self._to_autoreset is None:
            idle = np.flatnonzero(self.records["ending"])  # LIVE is 0.
        else:
            rollback.keep(idle := self._to_autoreset)
        try:
            ended = super().step(actions, self._for_kernel(out), rows)
            before, self._views = self._views, Views._of(self.batch.states, options.scoring)
            reward, name = options.custom_reward, options.reward_name
            if isinstance(reward, Potential):  # It needs no Transition, which takes time to build.
                pay_custom(name, reward._pay, before, self._views, out.flags[TERMINATED], to=out.rewards, idle=idle)
            elif reward is not None:
                transition = _transition(before, self._views, actions, out, idle)
                pay_custom(name, reward, transition, to=out.rewards, idle=idle)
            if options.observer.from_views:
                options.observer.write(self._views, out.observations)
        except BaseException:
            self._take_back()
            raise
        return ended

    def restart(self, rows: Rows, out: Outputs) -> None:
        self._saved[0].keep(rows)
        try:
            super().restart(rows, self._for_kernel(out))
            new = Views._of(self.batch.states[rows], self.options.scoring)
            self._views = _replaced(self._views, rows, new._packed)
            if self.options.observer.from_views:
                self.options.observer.write(new, out.observations, rows)
        except BaseException:
            self._take_back()
            raise

    def restore(self, record: Record) -> None:
        super().restore(record)
        self._views = Views._of(self.batch.states, self.options.scoring)

    def _for_kernel(self, out: Outputs) -> Outputs:
        """`out`, with somewhere else for the native observation to go if it is not the one asked for."""
        observer = self.options.observer
        if not observer.from_views:
            return out
        return Outputs(np.empty((self.size, observer.encoding.high.size), np.int8), *out[1:])

    def _save(self) -> _Rollback:
        attributes = vars(self) | {"_saved": None, "recorder": self.recorder.copy() if self.record else self.recorder}
        self._saved = _Rollback(self.batch), attributes
        return self._saved[0]

    def _take_back(self) -> None:
        rollback, attributes = self._saved
        rollback.restore()
        vars(self).update(attributes)


def _replaced(views: Views, rows: Rows, packed: NDArray[np.uint8]) -> Views:
    whole = views._packed.copy()
    whole[rows] = packed
    return Views._from_packed(whole, views._scoring)


def _transition(before: Views, after: Views, actions: NDArray[np.int64], out: Outputs, idle: Rows) -> Transition:
    actions, flags, stepped = actions.copy(), out.flags.copy(), np.ones(len(actions), np.bool_)
    if len(idle):
        before = _replaced(before, idle, after._packed.take(idle, 0))
        flags[:, idle] = stepped[idle] = False
    actions.flags.writeable = flags.flags.writeable = stepped.flags.writeable = False
    terminated, truncated, won, illegal = flags
    return Transition(before, after, actions, won, illegal, terminated, truncated, stepped)
