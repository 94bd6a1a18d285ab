"""`train ppo`: sb3-contrib's MaskablePPO on the native VecEnv, with SpiderPolicy or a policy of the user's."""

import numbers
import time
import warnings
from typing import Any

from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import FloatSchedule

from spider_agents.evaluation.evaluate import VALIDATION_DEALS, evaluate
from spider_agents.policy import own_code
from spider_agents.policy.sb3_wrappers import wrapped
from spider_agents.training import policy_run
from spider_agents.training.ppo_callbacks import Callbacks
from spider_agents.training.ppo_env import TrainingEnv
from spider_agents.training.ppo_policy import Architecture, StoredPolicy
from spider_agents.training.run import Report, Run
from spider_agents.training.settings import PpoSettings
from spider_gym.formats.files import FilePath

_LOSSES = ("value_loss", "entropy_loss", "approx_kl", "clip_fraction", "explained_variance", "learning_rate")


def train_ppo(
    folder: FilePath, *, resume: bool = False, report: Report | None = None, **settings: Any
) -> dict[str, Any]:
    """Train in a run folder and return what its run.json holds. `settings` are the options of `spider-gym train ppo`.

    These take code of your own, as the object or as "module:name": `reward`, `observation`, `policy`, `wrap` and
    `callback`. `report` is called with a dict after each update and each validation.
    """
    run = policy_run.open_run(folder, PpoSettings, settings, resume, report)
    if run.settings.reward == "score" and run.settings.avoid_repeats:
        warnings.warn("with the score reward, avoid_repeats pays a policy for running out of moves early", stacklevel=2)
    if run.settings.curriculum and len(set(run.settings.suits)) == 1:
        warnings.warn("curriculum has no effect with one suit count: give several, as in --suits 1 2", stacklevel=2)
    trainer = _Trainer(run)
    if "width" in settings and not resume and not trainer.architecture.has_width:
        raise ValueError('width is for SpiderPolicy: size another policy by policy_kwargs, as {"net_arch": [256]}')
    if not resume and run.settings.start_from is not None:
        trainer.policy.start_from(run.settings.start_from)
    metadata = trainer.policy.metadata(run.record["learned_from"])
    with run.training(trainer.policy, trainer.policy.agent, metadata=metadata, adam=trainer.model.policy.optimizer):
        while run.progress < 1 and not trainer.callbacks.stopped:
            trainer.update()
        trainer.callbacks.finish()
    return run.record


class _Trainer:
    def __init__(self, run: Run[PpoSettings]) -> None:
        self._run, settings = run, run.settings
        self.callbacks, wrap = Callbacks(settings.callback), own_code.loaded(settings.wrap)
        self._env = TrainingEnv(settings)
        self._venv = wrapped(self._env, wrap)
        self.architecture = Architecture(settings, wrap, self._venv)
        self.model = MaskablePPO(
            self.architecture.kind,
            self._venv,
            learning_rate=settings.learning_rate,
            n_steps=settings.n_steps,
            batch_size=settings.batch_size,
            n_epochs=settings.n_epochs,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            ent_coef=settings.ent_coef,
            policy_kwargs=self.architecture.sb3_kwargs(),
            seed=run.seed() % 2**32,
            device=run.device,
        )
        self.model.set_logger(Logger(None, []))
        self.model.num_timesteps = run.steps
        self.policy = StoredPolicy(self.model.policy, self.architecture, self._venv, settings)
        self._suits: list[int] = []
        # Compile now, so that the run's minutes all go to learning. A policy that could not play fails now too.
        self.model.predict(self._venv.reset(), action_masks=self._env.action_masks())  # type: ignore[arg-type]
        evaluate(self.policy.agent(), settings.suits[0], VALIDATION_DEALS[:1], max_steps=3)

    def _suits_now(self) -> list[int]:
        """A curriculum has a stage for each entry of `suits`, of equal length, and each adds its entry to the mix."""
        suits: list[int] = self._run.settings.suits
        return suits[: int(self._run.progress * len(suits)) + 1] if self._run.settings.curriculum else suits

    def update(self) -> None:
        """Collect one rollout and learn from it, unless a callback stops the run."""
        run, model, env = self._run, self.model, self._env
        if self._suits != self._suits_now():
            self._suits = self._suits_now()
            env.set_suits(self._suits)
            env.seed(run.seed())
            model.set_env(self._venv)  # which makes it reset the games
        model.lr_schedule = FloatSchedule(policy_run.learning_rate(run))  # plain, so that a callback can save the model
        began, env.seconds, steps = time.perf_counter(), 0.0, model.n_envs * model.n_steps
        model.learn(steps, callback=self.callbacks, reset_num_timesteps=False, log_interval=None)  # type: ignore[arg-type]
        if self.callbacks.stopped:
            return
        run.spend("environment", env.seconds)
        run.spend("acting", self.callbacks.collected_at - began - env.seconds)
        run.spend("learning", time.perf_counter() - self.callbacks.collected_at)
        speed = steps / (time.perf_counter() - began)
        run.advance(steps, **self._logged() | env.episode_curves() | {"steps_per_second": speed})

    def _logged(self) -> dict[str, float]:
        """PPO's losses, and the numbers that callbacks have given to SB3's logger."""
        logged = dict(self.model.logger.name_to_value)
        self.model.logger.dump()
        own = {name: value for name, value in logged.items() if not name.startswith("train/")}
        own = {name: value for name, value in own.items() if isinstance(value, numbers.Real)}
        return own | {name: logged[f"train/{name}"] for name in _LOSSES}
