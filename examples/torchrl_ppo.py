"""Masked PPO with TorchRL, on the native vector environment."""

import gymnasium
import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.data import Binary
from torchrl.envs import DTypeCastTransform, GymWrapper, default_info_dict_reader
from torchrl.modules import MaskedCategorical, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from common import ENV_ID, OPTIONS, ColumnNetwork, arguments, require_learning, validate

GAMES, ROLLOUT, BATCH, EPOCHS = 128, 32, 512, 2


def main() -> None:
    args = arguments(__doc__, steps=30 * GAMES * ROLLOUT)
    torch.manual_seed(args.seed)
    envs = gymnasium.make_vec(ENV_ID, GAMES, autoreset_mode="Disabled", **OPTIONS)  # TorchRL resets finished rows.
    env = GymWrapper(envs, categorical_action_encoding=True)
    env.set_info_dict_reader(default_info_dict_reader(["action_mask"], spec=[Binary(shape=(GAMES, 211))]))
    env = env.append_transform(DTypeCastTransform(torch.int8, torch.bool, in_keys=["action_mask"], in_keys_inv=[]))
    env.set_seed(args.seed * GAMES)

    network, critic_network = ColumnNetwork(), ColumnNetwork()
    actor = ProbabilisticActor(
        TensorDictModule(network, in_keys=["observation"], out_keys=["logits", "_"]),
        in_keys={"logits": "logits", "mask": "action_mask"},
        distribution_class=MaskedCategorical,
        return_log_prob=True,
    )
    critic = TensorDictModule(critic_network, in_keys=["observation"], out_keys=["_", "state_value"])
    advantage = GAE(gamma=0.97, lmbda=0.7, value_network=critic, average_gae=True)
    objective = ClipPPOLoss(actor, critic, entropy_coeff=0.003)
    optimizer = torch.optim.Adam(objective.parameters(), lr=3e-3)

    untrained = validate(network, "untrained")
    collector = Collector(
        env, actor, frames_per_batch=GAMES * ROLLOUT, total_frames=args.steps, auto_register_policy_transforms=True
    )
    for rollout in collector:
        with torch.no_grad():
            steps = advantage(rollout).reshape(-1)
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(steps)).split(BATCH):
                losses = objective(steps[rows])
                optimizer.zero_grad()
                (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
                optimizer.step()
    collector.shutdown()
    require_learning(validate(network, "trained"), untrained)


if __name__ == "__main__":
    main()
