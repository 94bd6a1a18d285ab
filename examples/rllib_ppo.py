"""Masked PPO with RLlib, on a private Ray that stays on this machine."""

import os
import tempfile
from pathlib import Path
from typing import Any

# Ray reads these on import. Without the first, it takes the machine's network address in place of 127.0.0.1.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")

import gymnasium
import numpy as np
import ray
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.tune import register_env
from torch import Tensor

from common import ENV_ID, OPTIONS, ColumnNetwork, arguments, require_learning, validate
from spider_gym.wrappers import DictObservation

GAMES, ROLLOUT = 32, 64


def make_env(config: Any) -> gymnasium.Env:
    return DictObservation(gymnasium.make(ENV_ID, **config), observation_key="observations", mask_dtype=np.float32)


class MaskedModule(TorchRLModule, ValueFunctionAPI):
    def setup(self) -> None:
        self.network = ColumnNetwork()

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Tensor]:
        scores, _ = self.network(batch[Columns.OBS]["observations"])
        return {Columns.ACTION_DIST_INPUTS: scores.masked_fill(batch[Columns.OBS]["action_mask"] == 0, -1e8)}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Tensor:
        return self.network(batch[Columns.OBS]["observations"])[1].squeeze(-1)


def start_ray(home: str) -> None:
    # Even with usage reporting off, Ray queries cloud metadata addresses, unless it finds this file and has no TPU.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    variable, own_home = "USERPROFILE" if os.name == "nt" else "HOME", str(Path.home())
    os.environ[variable] = home  # Ray's processes inherit it, and look for the file there.
    ray.init(address="local", num_cpus=1, resources={"TPU": 0}, include_dashboard=False)
    os.environ[variable] = own_home


def main() -> None:
    args = arguments(__doc__, steps=20 * GAMES * ROLLOUT)
    with tempfile.TemporaryDirectory() as home:
        start_ray(home)
        register_env("spider", make_env)
        ppo = (
            PPOConfig()
            .environment("spider", env_config=OPTIONS)
            .env_runners(num_env_runners=0, num_envs_per_env_runner=GAMES)  # 0 plays in this process.
            .rl_module(rl_module_spec=RLModuleSpec(MaskedModule))
            .training(train_batch_size_per_learner=GAMES * ROLLOUT, minibatch_size=256, num_epochs=2, lr=3e-3)
            .training(gamma=0.97, lambda_=0.7, entropy_coeff=0.003, use_kl_loss=False)
            .debugging(seed=args.seed * GAMES)
            .build_algo()
        )
        network = ppo.get_module().network
        untrained = validate(network, "untrained")
        for _ in range(args.steps // (GAMES * ROLLOUT)):
            ppo.train()
        trained = validate(network, "trained")
        ppo.stop()
        ray.shutdown()
    require_learning(trained, untrained)


if __name__ == "__main__":
    main()
