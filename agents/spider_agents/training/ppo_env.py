"""The games that `train ppo` learns from."""

import collections
import time
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from spider_agents.training.record import win_rates
from spider_agents.training.settings import PpoSettings
from spider_gym.sb3 import make_vec_env

_SCORE_SCALE = 0.01  # A run's 100 points become 1, which is the scale that the value head starts at.
_RECENT_EPISODES = 1000


class TrainingEnv(VecEnvWrapper):
    """The native VecEnv, with the score scaled and `stall` applied. It keeps its time and its latest episodes."""

    def __init__(self, settings: PpoSettings) -> None:
        stall = {} if settings.stall is None else {"patience": settings.stall}
        self._env_options = settings.env_options | stall
        super().__init__(make_vec_env(settings.num_envs, suits=settings.suits, **self._env_options))
        self._scale = _SCORE_SCALE if settings.reward == "score" else 1.0
        self._credits_truncation = settings.stall is None
        self._episodes = collections.deque[tuple[int, bool, float, int]](maxlen=_RECENT_EPISODES)
        self.seconds = 0.0

    def deal_anew(self, suits: list[int], seed: int) -> None:
        """The next reset deals these suit counts, from this seed."""
        self.venv = make_vec_env(self.num_envs, suits=suits, seed=seed, **self._env_options)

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
