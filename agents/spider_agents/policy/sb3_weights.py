"""The weights of `train_ppo(policy=...)`, put back into the Stable-Baselines3 policy that they came from."""

from collections.abc import Mapping
from typing import Any

import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy

from spider_agents.policy.sb3_network import Sb3Network
from spider_agents.policy.sb3_wrappers import Wrap, Wrappers, statistics_in
from spider_agents.tensors import Tensors
from spider_gym import checks
from spider_gym.mdp.options import Options


def policy_class(policy: Any) -> type[MaskableActorCriticPolicy]:
    """The class that a user gave, or that one of SB3's names stands for."""
    if isinstance(policy, str):
        policy = MaskablePPO.policy_aliases.get(policy, policy)
    if not isinstance(policy, type) or not issubclass(policy, MaskableActorCriticPolicy):
        raise ValueError(
            f"policy must be SpiderPolicy, {', '.join(MaskablePPO.policy_aliases)}, or a subclass of sb3-contrib's"
            f' MaskableActorCriticPolicy or its name, as in "my_module:MyPolicy", not {checks.show(policy)}'
        )
    return policy


def build(kind: Any, kwargs: Mapping[str, Any], observations: spaces.Space[Any], actions: spaces.Space[Any]) -> Any:
    try:
        return kind(observations, actions, lambda _: 0.0, **kwargs)
    except (TypeError, AssertionError, RuntimeError) as error:
        raise ValueError(f"cannot make a {kind.__name__} with these policy_kwargs and observations: {error}") from error


def rebuild(stored: Tensors, policy: Any, kwargs: Mapping[str, Any], wrap: Wrap | None, options: Options) -> Sb3Network:
    wrappers = Wrappers(options, wrap, {} if wrap is None else statistics_in(stored))
    venv = wrappers.sample()
    built = build(policy_class(policy), kwargs, venv.observation_space, venv.action_space)
    for name, tensor in built.state_dict().items():
        if name not in stored or stored[name].shape != tensor.shape:
            raise ValueError(
                f"its tensor {name} does not fit this {type(built).__name__}: give the code that it was trained with"
            )
    built.load_state_dict({name: torch.tensor(stored[name]) for name in built.state_dict()})
    return Sb3Network(built, wrappers)
