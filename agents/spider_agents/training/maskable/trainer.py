"""sb3-contrib's MaskablePPO on the native VecEnv, with SpiderPolicy or a policy of the user's."""

import numbers
import time

from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import FloatSchedule

from spider_agents.evaluation.evaluate import VALIDATION_DEALS, evaluate
from spider_agents.policy import own_code
from spider_agents.policy.sb3 import wrapped
from spider_agents.training import games, policy_run
from spider_agents.training.maskable.callbacks import Callbacks
from spider_agents.training.maskable.env import TrainingEnv
from spider_agents.training.maskable.policy import PolicyChoice, StoredPolicy
from spider_agents.training.run import Run
from spider_agents.training.settings import PpoSettings
from spider_gym.checks import UsageError

_LOSSES = ("value_loss", "entropy_loss", "approx_kl", "clip_fraction", "explained_variance", "learning_rate")


def train_maskable(run: Run[PpoSettings], *, is_new: bool, has_width: bool) -> None:
    trainer = _Trainer(run)
    if has_width and is_new and not trainer.choice.has_width:
        raise UsageError('width is for SpiderPolicy: size another policy by policy_kwargs, as {"net_arch": [256]}')
    if is_new and run.settings.start_from is not None:
        trainer.policy.start_from(run.settings.start_from)
    metadata = trainer.policy.metadata(run.record["learned_from"])
    with run.training(trainer.policy, trainer.policy.agent, metadata=metadata, adam=trainer.model.policy.optimizer):
        while run.progress < 1 and not trainer.callbacks.stopped:
            trainer.update()
        trainer.callbacks.finish()


class _Trainer:
    def __init__(self, run: Run[PpoSettings]) -> None:
        self._run, settings = run, run.settings
        self.callbacks, wrap = Callbacks(settings.callback), own_code.loaded(settings.wrap)
        self._env = TrainingEnv(settings)
        self._venv = wrapped(self._env, wrap)
        self.choice = PolicyChoice(settings, wrap, self._venv)
        self.model = MaskablePPO(
            self.choice.kind,
            self._venv,
            learning_rate=settings.learning_rate,
            n_steps=settings.n_steps,
            batch_size=settings.batch_size,
            n_epochs=settings.n_epochs,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            ent_coef=settings.ent_coef,
            vf_coef=settings.vf_coef,
            policy_kwargs=self.choice.sb3_kwargs(),
            seed=run.seed() % 2**32,
            device=run.device,
        )
        self.model.set_logger(Logger(None, []))
        self.model.num_timesteps = run.steps
        self.policy = StoredPolicy(self.model.policy, self.choice, self._venv, settings)
        self._suits: list[int] = []
        # Compile now, so that the run's minutes all go to learning. A policy that could not play fails now too.
        self.model.predict(self._venv.reset(), action_masks=self._env.action_masks())  # type: ignore[arg-type]
        evaluate(self.policy.agent(), settings.suits[0], VALIDATION_DEALS[:1], max_steps=3)

    def update(self) -> None:
        """Collect one rollout and learn from it, unless a callback stops the run."""
        run, model, env = self._run, self.model, self._env
        if self._suits != (suits := games.suits_at(run.settings, run.progress)):
            self._suits = suits
            env.set_suits(self._suits)
            env.seed(run.seed())
            model.set_env(self._venv)  # which makes it reset the games
        rate = policy_run.learning_rate(run.settings, run.progress)
        model.lr_schedule = FloatSchedule(rate)  # plain, so that a callback can save the model
        began, env.seconds, steps = time.perf_counter(), 0.0, model.n_envs * model.n_steps
        model.learn(steps, callback=self.callbacks, reset_num_timesteps=False, log_interval=None)  # type: ignore[arg-type]
        if self.callbacks.stopped:
            return
        run.spend("environment", env.seconds)
        run.spend("acting", self.callbacks.collected_at - began - env.seconds)
        run.spend("learning", time.perf_counter() - self.callbacks.collected_at)
        speed = steps / (time.perf_counter() - began)
        run.advance(steps, **self._logged() | env.recent.curves() | {"steps_per_second": speed})

    def _logged(self) -> dict[str, float]:
        """PPO's losses, and the numbers that callbacks have given to SB3's logger."""
        logged = dict(self.model.logger.name_to_value)
        self.model.logger.dump()
        own = {name: value for name, value in logged.items() if not name.startswith("train/")}
        own = {name: value for name, value in own.items() if isinstance(value, numbers.Real)}
        return own | {name: logged[f"train/{name}"] for name in _LOSSES}
