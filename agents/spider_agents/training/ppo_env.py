"""The games that `train ppo` learns from."""

import collections
import dataclasses
import os
import time
import warnings
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from spider_agents.evaluation.evaluate import BENCHMARK_DEALS, VALIDATION_DEALS
from spider_agents.policy.sb3_wrappers import Wrap, leaves, wrapped
from spider_agents.training.record import win_rates
from spider_agents.training.settings import PpoSettings
from spider_gym import checks
from spider_gym.game.reading import read_file
from spider_gym.sb3 import make_vec_env

_SCORE_SCALE = 0.01  # A run's 100 points become 1, which is the scale that the value head starts at.
_RECENT_EPISODES = 1000
_PROBE_STEPS = 4


class TrainingEnv(VecEnvWrapper):
    """The native VecEnv, with the score scaled and `stall` applied. It keeps its time and its latest episodes."""

    def __init__(self, settings: PpoSettings) -> None:
        stall: dict[str, Any] = {} if settings.stall is None else {"patience": settings.stall}
        games = make_vec_env(settings.num_envs, suits=settings.suits, **settings.env_options | stall)
        if settings.starts is not None:
            games.set_starts(_read_starts(settings.starts))
        super().__init__(games)
        self._scale = _SCORE_SCALE if settings.reward == "score" else 1.0
        self._credits_truncation = settings.stall is None
        self._episodes = collections.deque[tuple[int, bool, float, int]](maxlen=_RECENT_EPISODES)
        self.seconds = 0.0

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        began = time.perf_counter()
        observations, rewards, dones, infos = self.venv.step_wait()
        for row in dones.nonzero()[0].tolist():
            info = infos[row]
            info["TimeLimit.truncated"] &= self._credits_truncation
            self._episodes.append((info["suits"], info["is_success"], info["episode"]["r"], info["episode"]["l"]))
        self.seconds += time.perf_counter() - began
        return observations, rewards * self._scale, dones, infos

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        began, result = time.perf_counter(), self.venv.env_method(method_name, *args, **kwargs)
        self.seconds += time.perf_counter() - began
        return result

    def episode_curves(self) -> dict[str, float]:
        """Means over the latest episodes."""
        if not self._episodes:
            return {}
        suits, won, returns, lengths = zip(*self._episodes, strict=True)
        means = {"return": float(np.mean(returns)), "episode_length": float(np.mean(lengths))}
        return win_rates("win_rate", suits, won) | means


def _read_starts(starts: Any) -> Any:
    if isinstance(starts, str | os.PathLike):
        return [found.record for found in read_file(starts, replay_time=0)]
    if checks.is_list(starts):
        deals = (start if checks.is_integer(start) else getattr(start, "deal", None) for start in starts)
        if any(deal is not None and BENCHMARK_DEALS.start <= deal < VALIDATION_DEALS.stop for deal in deals):
            warnings.warn(
                "starts has benchmark or validation deals (0 to 19,999), so results on those will be too good",
                stacklevel=5,
            )
    return starts


def changes_observations(wrap: Wrap, settings: PpoSettings) -> bool:
    """Whether games under `wrap` show anything else than the same games without it, over a few random steps."""
    settings = dataclasses.replace(settings, starts=None)
    plain, rng = TrainingEnv(settings), np.random.default_rng(0)
    twins = plain, wrapped(TrainingEnv(settings), wrap)
    for env in twins:
        env.seed(0)
    shown = [env.reset() for env in twins]
    for _ in range(_PROBE_STEPS):
        ours, theirs = map(leaves, shown)
        if len(ours) != len(theirs) or not all(map(np.array_equal, ours, theirs)):
            return True
        masks = plain.action_masks()
        actions = (masks * rng.random(masks.shape)).argmax(1)
        shown = [env.step(actions.copy())[0] for env in twins]
    return False
