"""Which policy MaskablePPO trains, and how that policy is stored and played."""

from typing import Any

from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from spider_agents.policy import own_code
from spider_agents.policy import weights as checkpoints
from spider_agents.policy.agent import TrainedPolicy
from spider_agents.policy.network import OBSERVATIONS
from spider_agents.policy.sb3 import (
    Sb3Network,
    Wrap,
    Wrappers,
    build,
    policy_class,
    set_statistics,
    statistics,
    statistics_in,
)
from spider_agents.tensors import Tensors
from spider_agents.training.maskable.env import changes_observations
from spider_agents.training.policy import SpiderPolicy
from spider_agents.training.policy_run import ADAM
from spider_agents.training.settings import PpoSettings
from spider_agents.training.weights import read_weights, restore_weights, start_from, to_arrays
from spider_gym.checks import UsageError
from spider_gym.options import Options


class PolicyChoice:
    """The policy's class and keywords, and the wrappers through which it sees the games."""

    def __init__(self, settings: PpoSettings, wrap: Wrap | None, venv: VecEnv) -> None:
        # A wrapper that leaves the observations alone, as one that shapes rewards does, is not needed in play.
        self.wrap = wrap if wrap is not None and changes_observations(wrap, settings) else None
        fits_ours = settings.observation in OBSERVATIONS.values() and self.wrap is None
        stock = "MultiInputPolicy" if isinstance(venv.observation_space, spaces.Dict) else "MlpPolicy"
        self.name = settings.stored()["policy"] or ("SpiderPolicy" if fits_ours else stock)
        given = own_code.loaded(settings.policy) or self.name
        self.kind = SpiderPolicy if given == "SpiderPolicy" else policy_class(given)
        self.has_width = issubclass(self.kind, SpiderPolicy)
        if self.has_width and not fits_ours:
            raise UsageError(
                'SpiderPolicy needs observation="features" or "pieces", unchanged by wrap: give policy="MlpPolicy"'
            )
        size = {"width": settings.width} | ({"layers": settings.layers} if settings.observation == "pieces" else {})
        self.kwargs = (size if self.has_width else {}) | (settings.policy_kwargs or {})
        self._check_keywords(venv.observation_space)
        # It is tried here, so that an error can name the keywords.
        build(self.kind, self.sb3_kwargs(), venv.observation_space, venv.action_space)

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
        return adam | own_code.loaded_kwargs(self.kwargs)


class StoredPolicy:
    """A policy as its file holds it: its weights, the statistics of any VecNormalize, and what playing takes."""

    def __init__(self, policy: Any, choice: PolicyChoice, venv: VecEnv, settings: PpoSettings) -> None:
        self._policy, self._choice, self._venv, self._settings = policy, choice, venv, settings
        self._plays_in_numpy = choice.kind is SpiderPolicy
        self._network = policy.layers if self._plays_in_numpy else policy

    def state_dict(self) -> Tensors:
        return to_arrays(self._network.state_dict()) | statistics(self._venv)

    def load_state_dict(self, state: Tensors) -> None:
        restore_weights(self._network, state)
        set_statistics(self._venv, statistics_in(state))

    def start_from(self, source: str) -> None:
        learned = statistics_in(read_weights(source, self._settings.observation)[0])
        start_from(self._policy, source)
        if learned and statistics(self._venv):
            set_statistics(self._venv, learned)

    def agent(self) -> TrainedPolicy:
        """The policy as it will play from its file."""
        options, wrap = self._settings.env_options, self._choice.wrap
        if self._plays_in_numpy:
            return checkpoints.network_agent(self.state_dict(), options)
        wrappers = Wrappers(Options.of(options), wrap, {} if wrap is None else statistics(self._venv))
        return TrainedPolicy(Sb3Network(self._policy, wrappers), options)

    def metadata(self, learned_from: str | None) -> dict[str, Any]:
        """The user's code stands in it by name."""
        stored, choice = self._settings.stored(), self._choice
        options = self._settings.stored_env_options
        if self._plays_in_numpy:
            return checkpoints.metadata(self._policy.layers.architecture, options, learned_from)
        for_play = {key: value for key, value in choice.kwargs.items() if not key.startswith("optimizer_")}
        return {
            "format": checkpoints.TORCH_FORMAT,
            "version": checkpoints.TORCH_VERSION,
            "policy": choice.name,
            "policy_kwargs": own_code.stored_kwargs(for_play),
            "wrap": None if choice.wrap is None else stored["wrap"],
            "env_options": options,
            "learned_from": learned_from,
        }
