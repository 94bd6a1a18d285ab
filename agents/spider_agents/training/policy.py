"""The network as a policy for sb3-contrib's MaskablePPO."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.distributions import MaskableDistribution
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from spider_agents.policy import network
from spider_agents.policy.network import ACTION_OPTIONS, Choices
from spider_gym import checks
from spider_gym.kernel import ACTION_SETS
from spider_gym.mdp.options import SPACE_NOTE

_MASKED = -1e8  # as in sb3-contrib
_GAINS = {"move": 0.01, "command": 0.01, "value": 0.1, "source": 1.0, "target": 1.0, "context": 0.5, "pair": 2.0}


class SpiderPolicy(MaskableActorCriticPolicy):
    """`MaskablePPO(SpiderPolicy, env, policy_kwargs={"width": 96})`, on an environment with `observation="features"`.

    Columns share weights, source-target pairs are scored, and the naming of suits makes no difference.
    """

    learned_from: str | None = "rewards"  # the label that `save_weights` writes; `load_weights` sets it

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        lr_schedule: Schedule,
        width: int = 96,
        **kwargs: Any,
    ) -> None:
        actions = getattr(action_space, "n", None)
        if observation_space.shape != (network.FEATURE_SIZE,) or actions not in ACTION_OPTIONS:
            raise ValueError(
                'SpiderPolicy needs a Spider environment with observation="features" and no open_cards;'
                f" this one has observations of shape {observation_space.shape} and the actions {action_space}"
            )
        self.width = checks.integer("width", width, 1, network.MAX_WIDTH)
        self._action_count = int(actions)
        super().__init__(observation_space, action_space, lr_schedule, **kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        self.layers = nn.ModuleDict()
        for name, (outputs, inputs) in network.layer_shapes(self.width).items():
            self.layers[name] = nn.Linear(inputs, outputs)
            self.init_weights(self.layers[name], _GAINS.get(name, 2**0.5))
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]

    @property
    def env_options(self) -> dict[str, Any]:
        """The options of the environment that the policy was made for, as far as they change how it plays."""
        actions = {} if self._action_count == ACTION_SETS["compact"] else ACTION_OPTIONS[self._action_count]
        return {"observation": "features", **getattr(self.observation_space, SPACE_NOTE, {}), **actions}

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"width": self.width}

    @property
    def _ops(self) -> network.Backend:
        return network.Backend(
            layer=lambda name, inputs: self.layers[name](inputs),
            relu=torch.relu_,
            take=lambda values, index: values.index_select(0, index),
            join=torch.cat,
        )

    def _evaluate(self, obs: Any, masks: Any) -> tuple[Tensor, Choices, Tensor]:
        """The values [B, 1], the legal choices, and each choice's log-probability [K]."""
        if masks is None:
            masks = np.ones((len(obs), self._action_count), np.bool_)
        masks = masks.cpu().numpy() if isinstance(masks, Tensor) else np.asarray(masks)
        listed = network.list_choices(obs.detach().cpu().numpy(), masks.reshape(len(obs), -1))
        choices = Choices(*(torch.as_tensor(part, device=obs.device) for part in listed))
        columns, table = network.encode(self._ops, obs.float())
        scores, rows = network.score(self._ops, columns, table, choices), choices.rows
        # A softmax over each row's few legal actions costs a tenth of one over the whole action space.
        scores = scores - scores.new_full((len(obs),), _MASKED).scatter_reduce(0, rows, scores.detach(), "amax")[rows]
        totals = scores.new_zeros(len(obs)).index_add(0, rows, scores.exp())
        return self.layers["value"](table), choices, scores - totals.index_select(0, rows).log()

    def _spread(self, size: int, choices: Choices, values: Tensor) -> Tensor:
        return values.new_full((size, self._action_count), _MASKED).index_put_((choices.rows, choices.actions), values)

    @staticmethod
    def _chosen(choices: Choices, log_probs: Tensor, actions: Tensor) -> Tensor:
        taken = choices.actions == actions.index_select(0, choices.rows)
        return log_probs.new_zeros(len(actions)).index_add(0, choices.rows, log_probs * taken)

    def forward(
        self, obs: Tensor, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        values, choices, log_probs = self._evaluate(obs, action_masks)
        keys = log_probs.detach()
        if not deterministic:  # The largest log-probability plus Gumbel noise is a sample.
            keys = keys - torch.empty_like(keys).exponential_().clamp_(min=1e-20).log()
        actions = self._spread(len(obs), choices, keys).max(1).indices
        return actions, values, self._chosen(choices, log_probs, actions)

    def evaluate_actions(self, obs: Tensor, actions: Tensor, action_masks: Any = None) -> tuple[Tensor, Tensor, Tensor]:
        values, choices, log_probs = self._evaluate(obs, action_masks)
        entropy = log_probs.new_zeros(len(obs)).index_add(0, choices.rows, -log_probs * log_probs.exp())
        return values, self._chosen(choices, log_probs, actions.long().flatten()), entropy

    def evaluate_sets(self, obs: Tensor, wanted: Tensor, action_masks: Any) -> tuple[Tensor, Tensor]:
        """The values [B], and the probability [B] of taking any of the actions marked in `wanted` [B, A]."""
        values, choices, log_probs = self._evaluate(obs, action_masks)
        shares = log_probs.exp() * wanted[choices.rows, choices.actions]
        return values[:, 0], shares.new_zeros(len(obs)).index_add(0, choices.rows, shares)

    def get_distribution(self, obs: Any, action_masks: Any = None) -> MaskableDistribution:
        _, choices, log_probs = self._evaluate(obs, action_masks)
        return self.action_dist.proba_distribution(action_logits=self._spread(len(obs), choices, log_probs))

    def predict_values(self, obs: Any) -> Tensor:
        values: Tensor = self.layers["value"](network.encode(self._ops, obs.float())[1])
        return values
