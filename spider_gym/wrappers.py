"""The mask inside the observation, as RLlib, TorchRL and Tianshou want it."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import DTypeLike

__all__ = ["DictObservation"]


class DictObservation(gymnasium.Wrapper[dict[str, Any], Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Observations become `{observation_key: observation, mask_key: mask}`.

    RLlib takes `observation_key="observations", mask_dtype=np.float32`; TorchRL takes `mask_dtype=bool`; Tianshou
    takes `observation_key="obs", mask_key="mask", mask_dtype=bool`.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        observation_key: str = "observation",
        mask_key: str = "action_mask",
        mask_dtype: DTypeLike = np.int8,
    ) -> None:
        if not isinstance(getattr(env, "action_space", None), spaces.Discrete):
            raise ValueError("DictObservation wraps a single environment, as from gymnasium.make")
        if observation_key == mask_key:
            raise ValueError(f"observation_key and mask_key must differ; both are {mask_key!r}")
        self._keys = observation_key, mask_key
        self._dtype = np.dtype(mask_dtype)
        gymnasium.utils.RecordConstructorArgs.__init__(
            self, observation_key=observation_key, mask_key=mask_key, mask_dtype=self._dtype.name
        )
        gymnasium.Wrapper.__init__(self, env)
        masks = spaces.Box(0, 1, (int(env.action_space.n),), self._dtype.type)  # type: ignore[attr-defined, arg-type]
        self.observation_space = spaces.Dict({observation_key: env.observation_space, mask_key: masks})

    def _joined(self, observation: Any, info: dict[str, Any]) -> dict[str, Any]:
        return {self._keys[0]: observation, self._keys[1]: info["action_mask"].astype(self._dtype)}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._joined(observation, info), info

    def step(self, action: Any) -> tuple[dict[str, Any], SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._joined(observation, info), reward, terminated, truncated, info
