"""Episodes whose reward or observation is a Python function of Views, which runs after the native step."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_gym.core.episode import Outputs, Rows
from spider_gym.game.views import Views
from spider_gym.mdp import buffers, inputs
from spider_gym.mdp.episodes import Episodes
from spider_gym.mdp.options import Options
from spider_gym.mdp.rewards import Potential, Transition, pay_own
from spider_gym.mdp.rollback import Rollback
from spider_gym.mdp.starts import RowStarts


def episodes_for(options: Options) -> type[Episodes]:
    return Episodes if options.own_reward is None and options.observer.own is None else OwnEpisodes


class OwnEpisodes(Episodes):
    """If a function fails, the reset or step is taken back whole, a restart after it included."""

    _views: Views  # of every row now
    _saved: tuple[Rollback, dict[str, Any]]  # the batch and this object's attributes before the latest reset or step

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_saved"}

    def new_outputs(self) -> Outputs:
        return buffers.new_outputs(self.size, self.options.action_count, self.options.observer.empty(self.size))

    def reset(
        self,
        out: Outputs,
        seeds: inputs.Seeds | None = None,
        starts: RowStarts | None = None,
        chosen: NDArray[np.bool_] | None = None,
    ) -> None:
        self._save().keep(self.rows if chosen is None else np.flatnonzero(chosen))
        try:
            super().reset(self._for_kernel(out), seeds, starts, chosen)
            self._views = Views._of(self.batch.states, self.options.scoring)
            if self.options.observer.own:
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
            reward, name = options.own_reward, options.reward_name
            if isinstance(reward, Potential):  # It needs no Transition, and has read `before` already.
                pay_own(name, reward.change, before, self._views, to=out.rewards, idle=idle)
            elif reward is not None:
                pay_own(name, reward, _transition(before, self._views, actions, out, idle), to=out.rewards, idle=idle)
            if options.observer.own:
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
            if self.options.observer.own:
                self.options.observer.write(new, out.observations, rows)
        except BaseException:
            self._take_back()
            raise

    def _for_kernel(self, out: Outputs) -> Outputs:
        """`out`, with somewhere else for the native observation to go if it is not the one asked for."""
        observer = self.options.observer
        if not observer.own:
            return out
        return Outputs(np.empty((self.size, observer.encoding.high.size), np.int8), *out[1:])

    def _save(self) -> Rollback:
        attributes = vars(self) | {"_saved": None, "recorder": self.recorder.copy() if self.record else self.recorder}
        self._saved = Rollback(self.batch), attributes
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
