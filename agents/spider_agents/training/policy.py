"""Our networks as policies for sb3-contrib's MaskablePPO. Saved models name this module, so it cannot move."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.distributions import MaskableDistribution
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor

from spider_agents import tensors
from spider_agents.policy.backend import ACTION_OPTIONS
from spider_agents.policy.network import OBSERVATIONS, Architecture
from spider_agents.training.network import LegalActions, PolicyNetwork
from spider_gym.checks import UsageError
from spider_gym.core.actions import ACTION_SETS, DEAL_ACTION
from spider_gym.options import SPACE_NOTE, Options

IN_A_ZIP = "layers."  # what the names of a SpiderPolicy's tensors begin with


class SpiderPolicy(MaskableActorCriticPolicy):
    """`MaskablePPO(SpiderPolicy, env)`, on an environment whose observation is "pieces" or "features".

    With "pieces" it is the relational network, and with "features" the weaker column network.
    `policy_kwargs={"width": 64, "layers": 1}` sizes it; the defaults are 96 and 1. Loading deeper weights adds layers.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        lr_schedule: Schedule,
        width: int = 96,
        layers: int = 1,
        **kwargs: Any,
    ) -> None:
        shapes = {Options(observation=name).observation_space().shape: name for name in OBSERVATIONS.values()}
        actions, observation = getattr(action_space, "n", None), shapes.get(observation_space.shape)
        if observation is None or actions not in ACTION_OPTIONS:
            raise UsageError(
                'SpiderPolicy needs a Spider environment with observation="features" or "pieces" and no open_cards;'
                f" this one has observations of shape {observation_space.shape} and the actions {action_space}"
            )
        self.width, self._architecture = width, Architecture.reading(observation, width, layers)
        self._action_count = int(actions)
        super().__init__(observation_space, action_space, lr_schedule, **kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        self.layers = PolicyNetwork(self._architecture)
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]

    def make_room_for(self, architecture: Architecture, weights: Mapping[str, Any], prefix: str) -> None:
        """Before loading the weights of this network with more layers, build that one, with a new optimizer."""
        if architecture != self._architecture and architecture.holds(self._architecture):
            ours = (name for name in weights if name.startswith(prefix))
            arrays = {name: torch.as_tensor(weights[name]).float().numpy(force=True) for name in ours}
            tensors.select(arrays, architecture.weight_shapes(), prefix)  # before the present layers are lost
            device, rate, self._architecture = self.layers.device, self.optimizer.param_groups[0]["lr"], architecture
            self._build(lambda _: rate)
            self.layers.to(device)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """A saved model's `policy_kwargs` do not show the layers that were added later, but its tensors do."""
        self.make_room_for(Architecture.of(state_dict, IN_A_ZIP) or self._architecture, state_dict, IN_A_ZIP)
        return super().load_state_dict(state_dict, strict, assign)

    @property
    def env_options(self) -> dict[str, Any]:
        """The options of the environment that the policy was made for, as far as they change how it plays."""
        actions = {} if self._action_count == ACTION_SETS["compact"] else ACTION_OPTIONS[self._action_count]
        noted = getattr(self.observation_space, SPACE_NOTE, {})
        return {"observation": self._architecture.observation, **noted, **actions}

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"width": self.width, "layers": self._architecture.layers}

    def _evaluate(self, obs: Any, masks: Any) -> tuple[LegalActions, Tensor]:
        """The policy, and the values, [B, 1]."""
        if masks is None:
            masks = np.ones((len(obs), self._action_count), np.bool_)
        masks = masks.cpu().numpy() if isinstance(masks, Tensor) else np.asarray(masks)
        inputs = self.layers.inputs(obs.numpy(force=True), masks.reshape(len(obs), -1))
        policy, values = self.layers.policy_and_values(inputs)
        return policy, values[:, None]

    def forward(
        self, obs: Tensor, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        policy, values = self._evaluate(obs, action_masks)
        actions = policy.mode() if deterministic else policy.sample()
        return actions, values, policy.log_prob(actions)

    def evaluate_actions(self, obs: Tensor, actions: Tensor, action_masks: Any = None) -> tuple[Tensor, Tensor, Tensor]:
        policy, values = self._evaluate(obs, action_masks)
        return values, policy.log_prob(actions.long().flatten()), policy.entropy()

    def get_distribution(self, obs: Any, action_masks: Any = None) -> MaskableDistribution:
        logits = self._evaluate(obs, action_masks)[0].dense(self._action_count)
        return self.action_dist.proba_distribution(action_logits=logits)

    def predict_values(self, obs: Any) -> Tensor:
        one_action = np.zeros((len(obs), self._action_count), np.bool_)  # The values do not depend on the masks.
        one_action[:, DEAL_ACTION] = True
        return self._evaluate(obs, one_action)[1]
