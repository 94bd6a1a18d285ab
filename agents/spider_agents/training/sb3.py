"""`train sb3`: sb3-contrib's MaskablePPO in a run folder, for policies, wrappers and callbacks written against SB3."""

import contextlib
import numbers
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.utils import FloatSchedule
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from spider_agents.evaluation import VALIDATION_DEALS, evaluate
from spider_agents.policy import sb3, weights
from spider_agents.policy.agent import TrainedPolicy
from spider_agents.policy.network import MAX_WIDTH, OBSERVATIONS
from spider_agents.policy.sb3 import Wrap
from spider_agents.tensors import Tensors
from spider_agents.training.devices import Processes
from spider_agents.training.network import ADAM
from spider_agents.training.policy import SpiderPolicy
from spider_agents.training.policy_runs import PolicySettings, RecentEpisodes, open_run, read_starts
from spider_agents.training.run import Report, Run
from spider_agents.training.weights import load_weights, read_weights, restore_weights, to_arrays
from spider_gym import Observation, checks
from spider_gym.checks import UsageError
from spider_gym.formats import files
from spider_gym.formats.files import FilePath
from spider_gym.options import Options
from spider_gym.sb3 import make_vec_env

_LOSSES = ("value_loss", "entropy_loss", "approx_kl", "clip_fraction", "explained_variance", "learning_rate")
_PROBE_STEPS = 4


@dataclass
class Sb3Settings(PolicySettings):
    TRAINER = "sb3"
    ADJUSTABLE = PolicySettings.ADJUSTABLE | {"callback"}
    CODE = (*PolicySettings.CODE, "policy", "wrap", "callback")

    observation: Annotated[str | Observation, "Any but `text`, or yours as `module:name`. An MLP gets `features`."] = (
        "pieces"
    )
    policy: Annotated[str | type | None, "`SpiderPolicy` where it fits, `MlpPolicy`, or yours as `module:name`."] = None
    policy_kwargs: Annotated[str | dict[str, Any] | None, "The policy's keywords, as JSON."] = None
    wrap: Annotated[str | Wrap | None, "A function from the VecEnv to a wrapped one, as `module:name`."] = None
    callback: Annotated[str | BaseCallback | None, "An SB3 callback or its class, as `module:name`."] = None

    def __post_init__(self) -> None:
        if self.observation == "text":
            raise UsageError('PPO learns from numbers: give an observation such as "features" or "pieces", not "text"')
        super().__post_init__()
        self.policy_kwargs = None if self.policy_kwargs is None else _keywords(self.policy_kwargs)
        if self.policy in (None, "SpiderPolicy") and "width" in self.keywords:
            self.width = checks.integer("width", self.keywords["width"], 1, MAX_WIDTH)

    @classmethod
    def new(cls, given: Mapping[str, Any]) -> Self:
        """The bytes of "pieces" mean little to any network but ours, so another one reads "features" by default."""
        settings = super().new(given)
        if "observation" in given or "size" in given:
            return settings
        is_ours = settings.policy is None or issubclass(_policy_class(settings.policy), SpiderPolicy)
        if is_ours and not _changes_observations(settings):
            return settings
        return super().new({**given, "observation": "features"})

    @classmethod
    def is_only_named(cls, name: str, stored: Any) -> bool:
        if name == "policy_kwargs" and stored is not None:
            return any(weights.holds_code(*entry) for entry in _keywords(stored).items())
        return super().is_only_named(name, stored)

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"policy_kwargs": self.policy_kwargs and weights.stored_kwargs(self.keywords)}

    @property
    def keywords(self) -> dict[str, Any]:
        return _keywords(self.policy_kwargs or {})


def _keywords(value: Any) -> dict[str, Any]:
    with contextlib.suppress(UsageError):
        kwargs = files.parse_json(value) if isinstance(value, str) else value
        if isinstance(kwargs, Mapping) and all(isinstance(key, str) for key in kwargs):
            return dict(kwargs)
    example = '{"net_arch": [256, 256]}'
    raise UsageError(f"policy_kwargs must be a dict, or JSON such as {example}, not {checks.show(value)}")


def train_sb3(
    folder: FilePath, *, resume: bool = False, report: Report | None = None, **settings: Any
) -> dict[str, Any]:
    """Train a policy with sb3-contrib's MaskablePPO in a run folder, and return what its run.json holds.

    `settings` are the options of `spider-gym train sb3`. These take your code, as the object or as "module:name":
    `reward`, `observation`, `policy`, `wrap` and `callback`. `report` is called with a dict after each update and each
    validation.
    """
    if Processes().count > 1:
        raise UsageError("train sb3 runs in one process: leave out torchrun, or use train ppo")
    run = open_run(folder, Sb3Settings, settings, resume, report)
    starts_from_weights = not resume and run.settings.start_from is not None
    trainer = _Trainer(run, is_trained=resume or starts_from_weights)
    policy = trainer.policy
    if "width" in settings and not resume and not issubclass(trainer.choice.kind, SpiderPolicy):
        raise UsageError('width is for SpiderPolicy: size another policy by policy_kwargs, as {"net_arch": [256]}')
    if starts_from_weights:
        policy.start_from(str(run.settings.start_from))
    metadata = policy.metadata(run.record["learned_from"])
    with run.training(policy, policy.agent, metadata=metadata, adam=trainer.model.policy.optimizer):
        if starts_from_weights:
            run.validate()
        while run.progress < 1 and not trainer.callbacks.stopped:
            trainer.update()
        trainer.callbacks.finish()
    return run.record


class _Trainer:
    def __init__(self, run: Run[Sb3Settings], is_trained: bool) -> None:
        self._run, settings = run, run.settings
        self.callbacks = _Callbacks(settings.callback)
        self._env = TrainingEnv(settings, is_trained)
        self._env.set_starts(read_starts(settings.starts))
        self._venv = sb3.wrapped(self._env, weights.loaded(settings.wrap))
        self.choice = _PolicyChoice(settings, self._venv)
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
        self.policy = _StoredPolicy(self.model.policy, self.choice, self._venv, settings)
        self._suits: list[int] = []
        # Compile now, so that the run's minutes all go to learning. A policy that could not play fails now too.
        self.model.predict(self._venv.reset(), action_masks=self._env.action_masks())  # type: ignore[arg-type]
        evaluate(self.policy.agent(), settings.suits[0], VALIDATION_DEALS[:1], max_steps=3)

    def update(self) -> None:
        """Collect one rollout and learn from it, unless a callback stops the run."""
        run, model, env = self._run, self.model, self._env
        if self._suits != (suits := run.settings.suits_at(run.progress)):
            self._suits = suits
            env.set_suits(self._suits)
            env.seed(run.seed())
            model.set_env(self._venv)  # which makes it reset the games
        rate = run.settings.learning_rate_at(run.progress)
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
        theirs = {name: value for name, value in logged.items() if not name.startswith("train/")}
        theirs = {name: value for name, value in theirs.items() if isinstance(value, numbers.Real)}
        return theirs | {name: logged[f"train/{name}"] for name in _LOSSES}


class TrainingEnv(VecEnvWrapper):
    """The native VecEnv, with PPO's rewards and `stall` applied. It keeps its time and its latest episodes."""

    def __init__(self, settings: Sb3Settings, is_trained: bool = False) -> None:
        super().__init__(make_vec_env(settings.num_envs, **settings.training_env_options))
        self._settings = settings
        self.recent = RecentEpisodes(settings.num_envs, is_trained)
        self.seconds = 0.0

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        began = time.perf_counter()
        observations, rewards, dones, infos = self.venv.step_wait()
        won = np.zeros(self.num_envs, np.bool_)
        for row in dones.nonzero()[0].tolist():
            info = infos[row]
            won[row] = info["is_success"]
            info["TimeLimit.truncated"] &= self._settings.stall is None
            self.recent.add(
                [row], [info["suits"]], [info["is_success"]], [info["episode"]["r"]], [info["episode"]["l"]]
            )
        self.seconds += time.perf_counter() - began
        return observations, self._settings.learned_rewards(rewards, won), dones, infos

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        began, result = time.perf_counter(), self.venv.env_method(method_name, *args, **kwargs)
        self.seconds += time.perf_counter() - began
        return result


def _changes_observations(settings: Sb3Settings) -> bool:
    """Whether games under `wrap` show anything else than the same games without it, over a few random steps."""
    if settings.wrap is None:
        return False
    plain, rng = TrainingEnv(settings), np.random.default_rng(0)
    twins = plain, sb3.wrapped(TrainingEnv(settings), weights.loaded(settings.wrap))
    for env in twins:
        env.seed(0)
    shown = [env.reset() for env in twins]
    for _ in range(_PROBE_STEPS):
        ours, theirs = map(sb3.leaves, shown)
        if len(ours) != len(theirs) or not all(map(np.array_equal, ours, theirs)):
            return True
        masks = plain.action_masks()
        actions = (masks * rng.random(masks.shape)).argmax(1)
        shown = [env.step(actions.copy())[0] for env in twins]
    return False


def _policy_class(policy: Any) -> Any:
    return SpiderPolicy if policy == "SpiderPolicy" else sb3.policy_class(weights.loaded(policy))


class _PolicyChoice:
    """The policy's class and keywords, and the wrappers through which it sees the games."""

    def __init__(self, settings: Sb3Settings, venv: VecEnv) -> None:
        # A wrapper that leaves the observations alone, as one that shapes rewards does, is not needed in play.
        self.wrap = weights.loaded(settings.wrap) if _changes_observations(settings) else None
        fits_ours = settings.observation in OBSERVATIONS.values() and self.wrap is None
        stock = "MultiInputPolicy" if isinstance(venv.observation_space, spaces.Dict) else "MlpPolicy"
        self.name = settings.stored()["policy"] or ("SpiderPolicy" if fits_ours else stock)
        self.kind = _policy_class(settings.policy or self.name)
        is_ours = issubclass(self.kind, SpiderPolicy)
        if is_ours and not fits_ours:
            raise UsageError(
                'SpiderPolicy needs observation="features" or "pieces", unchanged by wrap: give policy="MlpPolicy"'
            )
        size = {"width": settings.width} | ({"layers": settings.layers} if settings.observation == "pieces" else {})
        self.kwargs = (size if is_ours else {}) | settings.keywords
        self._check_keywords(venv.observation_space)
        # It is tried here, so that an error can name the keywords.
        sb3.build(self.kind, self.sb3_kwargs(), venv.observation_space, venv.action_space)

    def _check_keywords(self, space: spaces.Space[Any]) -> None:
        unused = [key for key in self.kwargs if key not in ("width", "layers") and not key.startswith("optimizer_")]
        if self.kind is SpiderPolicy and unused:
            raise UsageError(
                f"SpiderPolicy has no use for {', '.join(unused)} in policy_kwargs: add --policy MlpPolicy"
                ' (policy="MlpPolicy")'
            )
        if "features_extractor_class" in self.kwargs:
            return
        if self.name in ("MlpPolicy", "CnnPolicy") and isinstance(space, spaces.Dict):
            raise UsageError(f"{self.name} cannot read a Dict observation: give MultiInputPolicy, or leave out policy")
        if self.name == "MultiInputPolicy" and not isinstance(space, spaces.Dict):
            raise UsageError("MultiInputPolicy needs a Dict observation: give MlpPolicy, or leave out policy")
        if self.name == "CnnPolicy" and not is_image_space(space):
            raise UsageError(
                "CnnPolicy's own extractor reads only pictures of bytes: give yours in policy_kwargs, as"
                ' {"features_extractor_class": "my_module:Extractor"}'
            )

    def sb3_kwargs(self) -> dict[str, Any]:
        adam = {} if "optimizer_class" in self.kwargs else {"optimizer_kwargs": ADAM}
        return adam | weights.loaded_kwargs(self.kwargs)


class _StoredPolicy:
    """A policy as its file holds it: its weights, the statistics of any VecNormalize, and what playing takes."""

    def __init__(self, policy: Any, choice: _PolicyChoice, venv: VecEnv, settings: Sb3Settings) -> None:
        self._policy, self._choice, self._venv, self._settings = policy, choice, venv, settings
        self._plays_in_numpy = choice.kind is SpiderPolicy
        self._network = policy.layers if self._plays_in_numpy else policy

    def state_dict(self) -> Tensors:
        return to_arrays(self._network.state_dict()) | sb3.statistics(self._venv)

    def load_state_dict(self, state: Tensors) -> None:
        restore_weights(self._network, state)
        sb3.set_statistics(self._venv, sb3.statistics_in(state))

    def start_from(self, source: str) -> None:
        learned = sb3.statistics_in(read_weights(source)[0])
        try:
            load_weights(self._policy, source)
        except UsageError as error:
            raise UsageError(f"{error}. Give the policy, observation and wrap that they were trained with") from None
        if learned and sb3.statistics(self._venv):
            sb3.set_statistics(self._venv, learned)

    def agent(self) -> TrainedPolicy:
        """The policy as it will play from its file."""
        options, wrap = self._settings.env_options, self._choice.wrap
        if self._plays_in_numpy:
            agent: TrainedPolicy = self._network.agent(**options)
            return agent
        wrappers = sb3.Wrappers(Options.of(options), wrap, {} if wrap is None else sb3.statistics(self._venv))
        return TrainedPolicy(sb3.Sb3Network(self._policy, wrappers), options)

    def metadata(self, learned_from: str | None) -> dict[str, Any]:
        """The user's code stands in it by name."""
        stored, choice = self._settings.stored(), self._choice
        options = self._settings.env_options
        if self._plays_in_numpy:
            return weights.metadata(self._policy.layers.architecture, options, learned_from)
        for_play = {key: value for key, value in choice.kwargs.items() if not key.startswith("optimizer_")}
        return {
            "format": weights.TORCH_FORMAT,
            "version": weights.TORCH_VERSION,
            "policy": choice.name,
            "policy_kwargs": weights.stored_kwargs(for_play),
            "wrap": None if choice.wrap is None else stored["wrap"],
            "env_options": weights.stored_options(options),
            "learned_from": learned_from,
        }


class _Callbacks(CallbackList):
    """The trainer calls `learn` once for each update. The user's callbacks see one training, from start to end."""

    def __init__(self, given: Any) -> None:
        listed = [] if given is None else given if isinstance(given, list | tuple) else [given]
        super().__init__([_as_callback(weights.loaded(each)) for each in listed])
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


def _as_callback(callback: Any) -> BaseCallback:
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
