"""Masked DQN with Tianshou, whose Q-learning family reads `obs.mask`. Its PPO ignores masks."""

from typing import Any

import gymnasium
import numpy as np
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams

from common import ENV_ID, OPTIONS, ColumnNetwork, arguments, require_learning, validate
from spider_gym.wrappers import DictObservation

GAMES = 32


def make_env() -> gymnasium.Env:
    env = gymnasium.make(ENV_ID, **OPTIONS)
    env = gymnasium.wrappers.TransformReward(env, lambda reward: 30 * float(reward))  # A reveal then earns 0.2.
    return DictObservation(env, observation_key="obs", mask_key="mask", mask_dtype=bool)


class QNetwork(torch.nn.Module):
    def __init__(self, network: ColumnNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, obs: Any, state: Any = None, info: Any = None) -> tuple[torch.Tensor, Any]:
        scores, value = self.network(torch.as_tensor(obs))
        return value + scores, state


def main() -> None:
    args = arguments(__doc__, steps=32_768)
    torch.manual_seed(args.seed)
    np.random.seed(args.seed)  # Tianshou explores with NumPy's global generator.
    envs = DummyVectorEnv([make_env] * GAMES)
    envs.seed(args.seed * GAMES)

    network = ColumnNetwork()
    policy = DiscreteQLearningPolicy(model=QNetwork(network), action_space=envs.action_space[0], eps_training=0.1)
    dqn = DQN(
        policy=policy, optim=AdamOptimizerFactory(lr=2e-3), gamma=0.9, n_step_return_horizon=3, target_update_freq=50
    )
    collector = Collector(dqn, envs, VectorReplayBuffer(20_000, GAMES), exploration_noise=True)

    untrained = validate(network, "untrained")
    dqn.run_training(
        OffPolicyTrainerParams(
            training_collector=collector,
            max_epochs=1,
            epoch_num_steps=args.steps,
            collection_step_num_env_steps=32 * GAMES,  # The trainer copies the whole buffer after each collection.
            update_step_num_gradient_steps_per_sample=1 / 64,
            batch_size=128,
            show_progress=False,
            verbose=False,
        )
    )
    require_learning(validate(network, "trained"), untrained)


if __name__ == "__main__":
    main()
