"""A user's own Stable-Baselines3 model as a function from observations to logits."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_agents.policy.network import ACTION_OPTIONS
from spider_gym.extras import extra
from spider_gym.kernel import ENCODINGS
from spider_gym.mdp.options import SPACE_NOTE

with extra("train"):
    import torch
    from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
    from stable_baselines3.common.policies import ActorCriticPolicy
    from stable_baselines3.common.save_util import load_from_zip_file
    from stable_baselines3.dqn.policies import DQNPolicy

_KINDS = (MaskableActorCriticPolicy, ActorCriticPolicy, DQNPolicy)
_OBSERVATION_SHAPES = {
    kind.high.shape: {"observation": name, "open_cards": bool(is_open)}
    for name, kinds in ENCODINGS.items()
    for is_open, kind in enumerate(kinds)
}


class ZipPolicy:
    """The policy of a MaskablePPO, PPO, A2C or DQN model. Reading it unpickles the file."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            if not zipfile.is_zipfile(file):
                raise ValueError(f"cannot load {path}: it is cut short or is not a zip file")
            data, parameters, _ = load_from_zip_file(file, device="cpu")
        kind = (data or {}).get("policy_class")
        if (
            data is None
            or not isinstance(kind, type)
            or not issubclass(kind, _KINDS)
            or hasattr(kind, "_process_sequence")
        ):
            raise ValueError(f"cannot load {path}: it is not a MaskablePPO, PPO, A2C or DQN model from model.save()")
        observations, actions = data["observation_space"], data["action_space"]
        if observations.shape not in _OBSERVATION_SHAPES or getattr(actions, "n", None) not in ACTION_OPTIONS:
            raise ValueError(
                f"{path} was trained on observations of shape {observations.shape} and the actions {actions}, which no"
                " Spider environment has. If it needs wrappers, apply them in a function for from_policy"
            )
        note = getattr(observations, SPACE_NOTE, {})
        self.env_options: dict[str, Any] = {
            **{key: note[key] for key in ("avoid_repeats", "patience") if key in note},
            **_OBSERVATION_SHAPES[observations.shape],
            **ACTION_OPTIONS[actions.n],
        }
        self._policy: Any = kind(observations, actions, lambda _: 0.0, **data["policy_kwargs"])
        self._policy.load_state_dict(parameters["policy"])  # type: ignore[arg-type]
        self._policy.set_training_mode(False)

    def __call__(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> NDArray[np.float32]:
        policy, inputs = self._policy, torch.as_tensor(observations)
        with torch.no_grad():
            if isinstance(policy, DQNPolicy):
                scores = policy.q_net(inputs)
            else:
                given = [masks] if isinstance(policy, MaskableActorCriticPolicy) else []
                scores = policy.get_distribution(inputs, *given).distribution.logits
        return np.asarray(scores)
