"""A user's SB3 callbacks, in `train ppo`."""

import time
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback

from spider_agents.policy.own_code import loaded
from spider_gym import checks
from spider_gym.checks import UsageError


class Callbacks(CallbackList):
    """The trainer calls `learn` once for each update. The user's callbacks see one training, from start to end."""

    def __init__(self, given: Any) -> None:
        listed = [] if given is None else given if isinstance(given, list | tuple) else [given]
        super().__init__([_checked(loaded(each)) for each in listed])
        self.stopped = False  # whether a callback has asked to stop
        self.collected_at = 0.0  # the clock at the end of the latest rollout
        self._began = False

    def _init_callback(self) -> None:
        if not self._began:
            super()._init_callback()

    def _on_training_start(self) -> None:
        if not self._began:
            self._began = True
            super()._on_training_start()

    def _on_step(self) -> bool:
        self.stopped = not super()._on_step()
        return not self.stopped

    def _on_rollout_end(self) -> None:
        super()._on_rollout_end()
        self.collected_at = time.perf_counter()

    def _on_training_end(self) -> None:
        """Left to `finish`."""

    def finish(self) -> None:
        if self._began:
            super()._on_training_end()


def _checked(callback: Any) -> BaseCallback:
    if isinstance(callback, type) and issubclass(callback, BaseCallback):
        try:
            return callback()
        except TypeError as error:
            raise UsageError(f"cannot make the callback {callback.__name__} ({error}): give an instance") from None
    if isinstance(callback, BaseCallback):
        return callback
    if callable(callback):
        return ConvertCallback(callback)
    raise UsageError(f"callback must be an SB3 callback, its class or a list of them, not {checks.show(callback)}")
