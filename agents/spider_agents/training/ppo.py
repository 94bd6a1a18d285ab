"""`train ppo`: sb3-contrib's MaskablePPO on the native VecEnv, with SpiderPolicy or a policy of the user's."""

import numbers
import time
import warnings
from collections.abc import Mapping
from typing import Any

from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import FloatSchedule
from stable_baselines3.common.vec_env import VecEnv

from spider_agents.evaluation.evaluate import VALIDATION_DEALS, evaluate
from spider_agents.policy import checkpoints, own_code, sb3_weights
from spider_agents.policy.sb3_network import Sb3Network
from spider_agents.policy.sb3_wrappers import Wrappers, set_statistics, statistics, statistics_in, wrapped
from spider_agents.policy.trained import TrainedPolicy
from spider_agents.tensors import Tensors
from spider_agents.training import policy_run
from spider_agents.training.policy import SpiderPolicy
from spider_agents.training.ppo_callbacks import Callbacks
from spider_agents.training.ppo_env import TrainingEnv, changes_observations
from spider_agents.training.run import Report, Run
from spider_agents.training.settings import PpoSettings
from spider_agents.training.weights import load_weights, read_weights, restore_weights, to_arrays
from spider_gym.formats.files import FilePath
from spider_gym.mdp.options import Options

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
    if "width" in settings and not resume and not isinstance(trainer.model.policy, SpiderPolicy):
        raise ValueError('width is for SpiderPolicy: size another policy by policy_kwargs, as {"net_arch": [256]}')
    if not resume and run.settings.start_from is not None:
        trainer.start_from(run.settings.start_from)
    with run.training(trainer.weights, trainer.agent, metadata=trainer.metadata(), adam=trainer.model.policy.optimizer):
        while run.progress < 1 and not trainer.callbacks.stopped:
            trainer.update()
        trainer.callbacks.finish()
    return run.record


class _Weights:
    """What a file keeps of a model: its network, and the statistics of any VecNormalize around its games."""

    def __init__(self, network: Any, venv: VecEnv) -> None:
        self.network, self._venv = network, venv

    def state_dict(self) -> Tensors:
        return to_arrays(self.network.state_dict()) | statistics(self._venv)

    def load_state_dict(self, state: Tensors) -> None:
        restore_weights(self.network, state)
        set_statistics(self._venv, statistics_in(state))


class _Trainer:
    def __init__(self, run: Run[PpoSettings]) -> None:
        self._run, settings = run, run.settings
        self.callbacks, wrap = Callbacks(settings.callback), own_code.loaded(settings.wrap)
        # A wrapper that leaves the observations alone, as one that shapes rewards does, is not needed in play.
        self._wrap_in_play = wrap if wrap is not None and changes_observations(wrap, settings) else None
        self._env = TrainingEnv(settings)
        self._venv = wrapped(self._env, wrap)
        kind, kwargs = self._policy()
        self.model = MaskablePPO(
            kind,
            self._venv,
            learning_rate=settings.learning_rate,
            n_steps=settings.n_steps,
            batch_size=settings.batch_size,
            n_epochs=settings.n_epochs,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            ent_coef=settings.ent_coef,
            policy_kwargs=kwargs,
            seed=run.seed() % 2**32,
            device=run.device,
        )
        self.model.set_logger(Logger(None, []))
        self.model.num_timesteps, policy = run.steps, self.model.policy
        self._plays_in_numpy = type(policy) is SpiderPolicy
        self.weights = _Weights(policy.layers if self._plays_in_numpy else policy, self._venv)
        self._suits: list[int] = []
        # Compile now, so that the run's minutes all go to learning. A policy that could not play fails now too.
        self.model.predict(self._venv.reset(), action_masks=self._env.action_masks())  # type: ignore[arg-type]
        evaluate(self.agent(), settings.suits[0], VALIDATION_DEALS[:1], max_steps=3)

    def _policy(self) -> tuple[Any, dict[str, Any]]:
        """The policy's class and its keywords, which are tried here, so that an error can name them."""
        settings, space = self._run.settings, self._venv.observation_space
        has_features = settings.observation == "features" and self._wrap_in_play is None
        stock = "MultiInputPolicy" if isinstance(space, spaces.Dict) else "MlpPolicy"
        self._policy_name = self._run.record["settings"]["policy"] or ("SpiderPolicy" if has_features else stock)
        given = own_code.loaded(settings.policy) or self._policy_name
        kind = SpiderPolicy if given == "SpiderPolicy" else sb3_weights.policy_class(given)
        if issubclass(kind, SpiderPolicy) and not has_features:
            raise ValueError('SpiderPolicy needs observation="features", unchanged by wrap: give policy="MlpPolicy"')
        self._kwargs = {"width": settings.width} if issubclass(kind, SpiderPolicy) else {}
        self._kwargs |= settings.policy_kwargs or {}
        adam = {} if "optimizer_class" in self._kwargs else {"optimizer_kwargs": policy_run.ADAM}
        kwargs = adam | own_code.loaded_kwargs(self._kwargs)
        sb3_weights.build(kind, kwargs, space, self._venv.action_space)
        return kind, kwargs

    def start_from(self, source: str) -> None:
        load_weights(self.model, source)
        if (learned := statistics_in(read_weights(source)[0])) and statistics(self._venv):
            set_statistics(self._venv, learned)

    def agent(self) -> TrainedPolicy:
        """The policy as it will play from its file."""
        options = self._run.settings.env_options
        if self._plays_in_numpy:
            return checkpoints.network_agent(to_arrays(self.weights.network.state_dict()), options)
        learned = {} if self._wrap_in_play is None else statistics(self._venv)
        wrappers = Wrappers(Options.of(options), self._wrap_in_play, learned)
        return TrainedPolicy(Sb3Network(self.model.policy, wrappers), options)

    def metadata(self) -> Mapping[str, Any]:
        """What playing the weights takes. The user's code stands in it by name."""
        stored, learned_from = self._run.record["settings"], self._run.record["learned_from"]
        options = self._run.settings.env_options | {name: stored[name] for name in ("reward", "observation")}
        if self._plays_in_numpy:
            return checkpoints.metadata(self.model.policy.width, options, learned_from)  # type: ignore[arg-type]
        for_play = {key: value for key, value in self._kwargs.items() if not key.startswith("optimizer_")}
        return {
            "policy": self._policy_name,
            "policy_kwargs": own_code.stored_kwargs(for_play),
            "wrap": None if self._wrap_in_play is None else stored["wrap"],
            "env_options": options,
            "learned_from": learned_from,
        }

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
