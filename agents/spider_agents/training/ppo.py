"""`train ppo`: sb3-contrib's MaskablePPO with SpiderPolicy on the native VecEnv."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from spider_agents.training.policy import SpiderPolicy
from spider_agents.training.policy_run import ADAM, PolicyTrainer, Start, learning_rate, open_run
from spider_agents.training.run import Report, Run
from spider_agents.training.settings import PpoSettings
from spider_gym.formats.files import FilePath
from spider_gym.mdp.episodes import Outputs
from spider_gym.sb3 import SpiderVecEnv

_LOSSES = ("value_loss", "entropy_loss", "approx_kl", "clip_fraction", "explained_variance", "learning_rate")
_SCORE_SCALE = 0.01  # A run's 100 points become 1, which is the scale that the value head starts at.


def train_ppo(
    folder: FilePath, *, resume: bool = False, report: Report | None = None, **settings: Any
) -> dict[str, Any]:
    """Train in a run folder and return what its run.json holds. `settings` are the options of `spider-gym train ppo`.

    `report` is called with a dict after each update and each validation.
    """
    run, start = open_run(folder, "ppo", PpoSettings, settings, resume, report)
    if run.settings.reward == "score" and run.settings.avoid_repeats:
        warnings.warn("with the score reward, avoid_repeats pays a policy for running out of moves early", stacklevel=2)
    run.train(_Trainer(run, start))
    return run.record


class _TrainingEnv(SpiderVecEnv):
    """Counts the time spent in it, scales the rewards, and fills in only the infos that PPO reads."""

    def __init__(self, run: Run[PpoSettings], suits: list[int]) -> None:
        stall: dict[str, Any] = {} if run.settings.stall is None else {"patience": run.settings.stall}
        super().__init__(run.settings.games, suits=suits, **run.settings.env_options | stall)
        self._run, self._scale = run, _SCORE_SCALE if run.settings.reward == "score" else 1.0

    def _step_infos(self, out: Outputs) -> list[dict[str, Any]]:
        infos: list[dict[str, Any]] = [{}] * len(out.rewards)  # Only finished rows are written to.
        terminated, truncated, success, _ = out.flags
        for row in np.flatnonzero(terminated | truncated).tolist():
            bootstrap = not terminated[row] and self._run.settings.stall is None
            infos[row] = {"is_success": bool(success[row]), "TimeLimit.truncated": bootstrap}
        return infos

    def _timed(self, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        began, result = time.perf_counter(), call(*args, **kwargs)
        self._run.spend("environment", time.perf_counter() - began)
        return result

    def step(self, actions: Any) -> Any:
        observations, rewards, dones, infos = self._timed(super().step, actions)
        return observations, rewards * self._scale, dones, infos

    def env_method(self, *args: Any, **kwargs: Any) -> Any:
        return self._timed(super().env_method, *args, **kwargs)


class _Trainer(PolicyTrainer[PpoSettings], BaseCallback):
    def __init__(self, run: Run[PpoSettings], start: Start) -> None:
        BaseCallback.__init__(self)
        settings = run.settings
        self._ppo = MaskablePPO(
            SpiderPolicy,
            _TrainingEnv(run, settings.suits),
            learning_rate=lambda _: learning_rate(run),
            n_steps=settings.rollout,
            batch_size=settings.batch,
            n_epochs=settings.epochs,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            ent_coef=settings.entropy,
            stats_window_size=1000,
            policy_kwargs={"width": settings.width, "optimizer_kwargs": ADAM},
            seed=run.seed() % 2**32,
            device=run.device,
        )
        self._ppo.set_logger(Logger(None, []))
        super().__init__(run, self._ppo.policy, start)
        self._collected_at = 0.0
        self._suits: list[int] = []
        # Compile now, so that the run's minutes all go to learning.
        env: Any = self._ppo.env
        self.policy.predict(env.reset(), action_masks=env.action_masks())

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        self._collected_at = time.perf_counter()

    def _suits_now(self) -> list[int]:
        """A curriculum has a stage for each entry of `suits`, of equal length, and each adds its entry to the mix."""
        suits: list[int] = self._run.settings.suits
        return suits[: int(self._run.progress * len(suits)) + 1] if self._run.settings.curriculum else suits

    def update(self) -> None:
        """Collect one rollout and learn from it."""
        run, model, steps = self._run, self._ppo, self._run.settings.games * self._run.settings.rollout
        if self._suits != self._suits_now():
            self._suits = self._suits_now()
            env = _TrainingEnv(run, self._suits)
            env.seed(run.seed())
            model.set_env(env)
        began, in_environment = time.perf_counter(), run.record["seconds_in"].get("environment", 0.0)
        model.learn(steps, callback=self, reset_num_timesteps=False, log_interval=None)  # type: ignore[arg-type]
        run.spend("learning", time.perf_counter() - self._collected_at)
        run.spend("acting", self._collected_at - began - (run.record["seconds_in"]["environment"] - in_environment))
        run.record["steps"] += steps
        values = {name: model.logger.name_to_value[f"train/{name}"] for name in _LOSSES}
        values["steps_per_second"] = steps / (time.perf_counter() - began)
        if model.ep_info_buffer and model.ep_success_buffer:
            values["win_rate"] = float(np.mean(model.ep_success_buffer))
            values["return"] = float(np.mean([episode["r"] for episode in model.ep_info_buffer]))
            values["episode_length"] = float(np.mean([episode["l"] for episode in model.ep_info_buffer]))
        run.log(**values)
