"""Masked PPO on the native vector environment, in one file that reads top to bottom, in CleanRL's manner."""

import argparse
import sys
from typing import Any

import gymnasium
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import spider_agents

OPTIONS: dict[str, Any] = {"suits": 1, "observation": "features", "reward": "shaped", "avoid_repeats": True}
GAMES, ROLLOUT, BATCH, EPOCHS = 128, 32, 512, 2
LEARNING_RATE, GAMMA, LAMBDA, CLIP, ENTROPY = 3e-3, 0.97, 0.7, 0.2, 0.003
VALIDATION, MARGIN = range(10_000, 10_500), 0.1


class Network(nn.Module):
    """Scores a move by its source column plus its target column. The ten columns share their weights."""

    def __init__(self) -> None:
        super().__init__()
        self.columns = nn.Sequential(nn.Linear(64, 32), nn.ReLU())
        self.roles = nn.Linear(32, 1 + 1 + 11)  # as a source, as a target, and split after each count of cards
        self.whole = nn.Sequential(nn.Linear(32 + 32, 64), nn.ReLU(), nn.Linear(64, 2))

    def forward(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        """The actions' log-probabilities [B, 211], and the values [B]."""
        columns = self.columns(observations[:, :640].view(-1, 10, 64))
        source, target, splits = self.roles(columns).split([1, 1, 11], dim=2)
        deal, value = self.whole(torch.cat([columns.mean(1), observations[:, 640:]], 1)).split(1, dim=1)
        logits = torch.cat([(source + target.mT).flatten(1), deal, splits.flatten(1)], 1)
        return logits.masked_fill(~masks, -1e8).log_softmax(1), value[:, 0]


def train(network: Network, steps: int, seed: int) -> None:
    envs = gymnasium.make_vec("spider_gym:SpiderSolitaire-v0", GAMES, **OPTIONS)
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE, eps=1e-5)
    observation, info = envs.reset(seed=seed * GAMES)  # Row i takes seed + i, so runs are spaced apart.
    ended = np.zeros(GAMES, bool)
    updates = steps // (GAMES * ROLLOUT)
    for update in range(updates):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2 * (1 - update / updates))

        # Play. The step after an episode's end only resets its row: it is not `live`, and nothing is learned from it.
        rollout, wins = [], []
        with torch.no_grad():
            for _ in range(ROLLOUT):
                seen = torch.as_tensor(observation), torch.as_tensor(info["action_mask"] != 0)
                log_probs, value = network(*seen)
                action = log_probs.exp().multinomial(1)
                observation, reward, terminated, truncated, info = envs.step(action[:, 0].numpy())
                outcome = map(torch.as_tensor, (reward.astype(np.float32), terminated, ~ended))
                rollout.append((*seen, action, log_probs.gather(1, action)[:, 0], value, *outcome))
                ended = terminated | truncated
                wins += info["is_success"][ended].tolist()
            _, next_value = network(torch.as_tensor(observation), torch.as_tensor(info["action_mask"] != 0))
        observations, masks, actions, old, values, rewards, over, live = map(torch.stack, zip(*rollout, strict=True))

        # Estimate advantages. A truncated game is credited with the value of its last position.
        advantages, later = torch.zeros_like(values), torch.zeros(GAMES)
        for t in reversed(range(ROLLOUT)):
            surprise = rewards[t] + GAMMA * next_value * ~over[t] - values[t]
            advantages[t] = later = (surprise + GAMMA * LAMBDA * later) * live[t]
            next_value = values[t]
        returns = advantages + values
        advantages = (advantages - advantages[live].mean()) / (advantages[live].std() + 1e-8)

        # Learn, with the masks that the actions were drawn under.
        usable = live.nonzero()
        for _ in range(EPOCHS):
            for chosen in usable[torch.randperm(len(usable))].tensor_split(GAMES * ROLLOUT // BATCH):
                at = chosen.unbind(1)
                log_probs, value = network(observations[at], masks[at])
                ratio = (log_probs.gather(1, actions[at])[:, 0] - old[at]).exp()
                gain = torch.min(ratio * advantages[at], ratio.clamp(1 - CLIP, 1 + CLIP) * advantages[at])
                entropy = -(log_probs.exp() * log_probs).sum(1)
                loss = (-gain + (value - returns[at]) ** 2 - ENTROPY * entropy).mean()
                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(network.parameters(), 0.5)
                optimizer.step()
        if update % 10 == 9:
            print(f"{(update + 1) * GAMES * ROLLOUT:,} steps: won {sum(wins)} of the last {len(wins)}", file=sys.stderr)
    envs.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=204_800, help="steps to train for (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    network = Network()

    @torch.no_grad()
    def likeliest(observations: NDArray[Any], masks: NDArray[Any]) -> Any:
        return network(torch.as_tensor(observations), torch.as_tensor(masks))[0].argmax(1).numpy()

    def report(name: str, agent: Any) -> spider_agents.Evaluation:
        agent.name = name
        print(result := spider_agents.evaluate(agent, suits=OPTIONS["suits"], deals=VALIDATION), flush=True)
        return result

    # avoid_repeats alone beats `random`, so the untrained network is a baseline too.
    policy = spider_agents.from_policy(likeliest, **OPTIONS)
    baselines = report("random", spider_agents.make("random")), report("untrained", policy)
    train(network, args.steps, args.seed)
    trained = report("trained", policy)
    if min(spider_agents.compare(trained, baseline).interval[0] for baseline in baselines) < MARGIN:
        sys.exit(f"it did not learn: its win rate is not clearly {MARGIN * 100:.0f} points above both baselines'")


if __name__ == "__main__":
    main()
