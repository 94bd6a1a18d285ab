"""The games as MaskablePPO takes them."""

import dataclasses
import time
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from spider_agents.policy.sb3 import Wrap, leaves, wrapped
from spider_agents.training import games
from spider_agents.training.settings import PpoSettings
from spider_gym.sb3 import make_vec_env

_PROBE_STEPS = 4


class TrainingEnv(VecEnvWrapper):
    """The native VecEnv, with the score scaled and `stall` applied. It keeps its time and its latest episodes."""

    def __init__(self, settings: PpoSettings) -> None:
        super().__init__(make_vec_env(settings.num_envs, **games.env_options(settings)))
        if settings.starts is not None:
            self.venv.set_starts(games.read_starts(settings.starts))  # type: ignore[attr-defined]
        self._scale, self._credits_truncation = games.reward_scale(settings), settings.stall is None
        self.recent = games.RecentEpisodes()
        self.seconds = 0.0

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        began = time.perf_counter()
        observations, rewards, dones, infos = self.venv.step_wait()
        for row in dones.nonzero()[0].tolist():
            info = infos[row]
            info["TimeLimit.truncated"] &= self._credits_truncation
            self.recent.append((info["suits"], info["is_success"], info["episode"]["r"], info["episode"]["l"]))
        self.seconds += time.perf_counter() - began
        return observations, rewards * self._scale, dones, infos

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        began, result = time.perf_counter(), self.venv.env_method(method_name, *args, **kwargs)
        self.seconds += time.perf_counter() - began
        return result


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
