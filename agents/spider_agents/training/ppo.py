"""`train ppo`: sb3-contrib's MaskablePPO with SpiderPolicy on the native VecEnv."""

import time
import warnings
from typing import Any

from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from spider_agents.training import policy_run
from spider_agents.training.policy import SpiderPolicy
from spider_agents.training.ppo_env import TrainingEnv
from spider_agents.training.run import Report, Run
from spider_agents.training.settings import PpoSettings
from spider_gym.formats.files import FilePath

_LOSSES = ("value_loss", "entropy_loss", "approx_kl", "clip_fraction", "explained_variance", "learning_rate")


def train_ppo(
    folder: FilePath, *, resume: bool = False, report: Report | None = None, **settings: Any
) -> dict[str, Any]:
    """Train in a run folder and return what its run.json holds. `settings` are the options of `spider-gym train ppo`.

    `report` is called with a dict after each update and each validation.
    """
    run = policy_run.open_run(folder, PpoSettings, settings, resume, report)
    if run.settings.reward == "score" and run.settings.avoid_repeats:
        warnings.warn("with the score reward, avoid_repeats pays a policy for running out of moves early", stacklevel=2)
    trainer = _Trainer(run)
    policy_run.load_first_weights(run, trainer.model, resume)
    with policy_run.training(run, trainer.model.policy):  # type: ignore[arg-type]
        while run.progress < 1:
            trainer.update()
    return run.record


class _Stopwatch(BaseCallback):
    collected_at = 0.0

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        self.collected_at = time.perf_counter()


class _Trainer:
    def __init__(self, run: Run[PpoSettings]) -> None:
        self._run, settings = run, run.settings
        self._env, self._stopwatch = TrainingEnv(settings), _Stopwatch()
        self.model = MaskablePPO(
            SpiderPolicy,
            self._env,
            learning_rate=lambda _: policy_run.learning_rate(run),
            n_steps=settings.n_steps,
            batch_size=settings.batch_size,
            n_epochs=settings.n_epochs,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            ent_coef=settings.ent_coef,
            policy_kwargs={"width": settings.width, "optimizer_kwargs": policy_run.ADAM},
            seed=run.seed() % 2**32,
            device=run.device,
        )
        self.model.set_logger(Logger(None, []))
        self._suits: list[int] = []
        # Compile now, so that the run's minutes all go to learning.
        self.model.predict(self._env.reset(), action_masks=self._env.action_masks())

    def _suits_now(self) -> list[int]:
        """A curriculum has a stage for each entry of `suits`, of equal length, and each adds its entry to the mix."""
        suits: list[int] = self._run.settings.suits
        return suits[: int(self._run.progress * len(suits)) + 1] if self._run.settings.curriculum else suits

    def update(self) -> None:
        """Collect one rollout and learn from it."""
        run, model, env = self._run, self.model, self._env
        if self._suits != self._suits_now():
            self._suits = self._suits_now()
            env.deal_anew(self._suits, run.seed())
            model.set_env(env)
        began, env.seconds, steps = time.perf_counter(), 0.0, model.n_envs * model.n_steps
        model.learn(steps, callback=self._stopwatch, reset_num_timesteps=False, log_interval=None)  # type: ignore[arg-type]
        run.spend("environment", env.seconds)
        run.spend("acting", self._stopwatch.collected_at - began - env.seconds)
        run.spend("learning", time.perf_counter() - self._stopwatch.collected_at)
        losses = {name: model.logger.name_to_value[f"train/{name}"] for name in _LOSSES}
        run.advance(steps, **losses, steps_per_second=steps / (time.perf_counter() - began), **env.episode_curves())
