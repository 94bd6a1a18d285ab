"""The mask inside the observation, as RLlib, TorchRL and Tianshou want it."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from numpy.typing import DTypeLike, NDArray

from spider_gym import checks, pickles
from spider_gym.checks import UsageError

__all__ = ["DictObservation", "VectorDictObservation"]

_NOT_SPIDER = "DictObservation wraps a Spider environment from gymnasium.make or gymnasium.make_vec"


class _MaskInObservation:
    """What the two wrappers share: the two keys, and the mask's dtype."""

    def _set_layout(self, observation_key: str, mask_key: str, mask_dtype: DTypeLike) -> None:
        if observation_key == mask_key:
            raise UsageError(f"observation_key and mask_key must differ; both are {mask_key!r}")
        try:
            dtype = np.dtype(mask_dtype)
        except TypeError:
            dtype = np.dtype(object)
        if dtype.kind not in "biuf":
            raise UsageError(f"mask_dtype must be bool or a NumPy type of number, not {checks.show(mask_dtype)}")
        self.observation_key, self.mask_key, self.mask_dtype = observation_key, mask_key, dtype

    def _space(self, observations: spaces.Space[Any], actions: object) -> spaces.Dict:
        if not isinstance(actions, spaces.Discrete):
            raise UsageError(_NOT_SPIDER)
        masks = spaces.Box(0, 1, (int(actions.n),), self.mask_dtype.type)  # type: ignore[arg-type]
        return spaces.Dict({self.observation_key: observations, self.mask_key: masks})

    def _join(self, observation: Any, mask: NDArray[np.int8]) -> dict[str, Any]:
        return {self.observation_key: observation, self.mask_key: mask.astype(self.mask_dtype)}

    def __getstate__(self) -> dict[str, Any]:
        return pickles.attributes(self) | pickles.versioned()

    def __setstate__(self, state: dict[str, Any]) -> None:
        pickles.restore_attributes(self, state)


class DictObservation(
    _MaskInObservation, gymnasium.Wrapper[dict[str, Any], Any, Any, Any], gymnasium.utils.RecordConstructorArgs
):
    """Observations become `{observation_key: observation, mask_key: mask}`. A vector environment gets a vector wrapper.

    RLlib takes `observation_key="observations", mask_dtype=np.float32`; TorchRL takes `mask_dtype=bool`; Tianshou
    takes `observation_key="obs", mask_key="mask", mask_dtype=bool`.
    """

    def __new__(
        cls,
        env: gymnasium.Env[Any, Any] | VectorEnv | None = None,  # None for a copy or a pickle
        observation_key: str = "observation",
        mask_key: str = "action_mask",
        mask_dtype: DTypeLike = np.int8,
    ) -> Any:
        if isinstance(env, VectorEnv):
            return VectorDictObservation(env, observation_key, mask_key, mask_dtype)
        return super().__new__(cls)

    def __init__(
        self,
        env: gymnasium.Env[Any, Any] | VectorEnv,
        observation_key: str = "observation",
        mask_key: str = "action_mask",
        mask_dtype: DTypeLike = np.int8,
    ) -> None:
        if not isinstance(env, gymnasium.Env):
            raise UsageError(_NOT_SPIDER)
        self._set_layout(observation_key, mask_key, mask_dtype)
        gymnasium.utils.RecordConstructorArgs.__init__(
            self, observation_key=observation_key, mask_key=mask_key, mask_dtype=self.mask_dtype.name
        )
        gymnasium.Wrapper.__init__(self, env)
        self.observation_space = self._space(env.observation_space, env.action_space)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Reset the environment, and put the mask in its observation."""
        observation, info = self.env.reset(seed=seed, options=options)
        return self._join(observation, info["action_mask"]), info

    def step(self, action: Any) -> tuple[dict[str, Any], SupportsFloat, bool, bool, dict[str, Any]]:
        """Step the environment, and put the mask in its observation."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._join(observation, info["action_mask"]), reward, terminated, truncated, info


class VectorDictObservation(_MaskInObservation, VectorWrapper):
    """What `DictObservation` gives for a vector environment. Each `final_obs` becomes such a dict too."""

    def __init__(self, env: VectorEnv, observation_key: str, mask_key: str, mask_dtype: DTypeLike) -> None:
        super().__init__(env)
        self._set_layout(observation_key, mask_key, mask_dtype)
        self.single_observation_space = self._space(env.single_observation_space, env.single_action_space)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Reset the environments, and put the masks in their observations."""
        observations, infos = self.env.reset(seed=seed, options=options)
        return self._join_rows(observations, infos), infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Step the environments, and put the masks in their observations."""
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        for row in np.flatnonzero(infos.get("_final_obs", ())):
            infos["final_obs"][row] = self._join(infos["final_obs"][row], infos["final_info"]["action_mask"][row])
        return self._join_rows(observations, infos), rewards, terminated, truncated, infos

    def _join_rows(self, observations: Any, infos: dict[str, Any]) -> dict[str, Any]:
        if infos["_action_mask"].all():
            return self._join(observations, infos["action_mask"])
        # After a reset of some rows, Gymnasium's own vector environments have no infos for the others.
        return self._join(observations, np.array(self.unwrapped.call("action_masks")))  # type: ignore[attr-defined]
