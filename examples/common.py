"""What the RLlib, TorchRL and Tianshou examples share: the game, a network, and the check that it learned."""

import argparse
import sys
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import spider_agents

ENV_ID = "spider_gym:SpiderSolitaire-v0"
OPTIONS: dict[str, Any] = {
    "suits": 1,
    "observation": "features",
    "reward": "shaped",
    "avoid_repeats": True,
    "strict": True,  # A masked action raises, so a mask that gets lost on the way cannot go unnoticed.
}
VALIDATION = range(10_000, 10_500)
MARGIN = 0.1


def arguments(description: str | None, steps: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--steps", type=int, default=steps, help="steps to train for (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


class ColumnNetwork(nn.Module):
    """Features [..., 672] to action scores [..., 211] and a value [..., 1].

    The ten columns share their weights, so it learns from far fewer steps than a stock MLP.
    """

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.column = nn.Sequential(nn.Linear(64, width), nn.ReLU())
        self.table = nn.Sequential(nn.Linear(width + 32, width), nn.ReLU())
        self.source, self.target, self.split = nn.Linear(width, 16), nn.Linear(width, 16), nn.Linear(width, 11)
        self.deal, self.value = nn.Linear(width, 1), nn.Linear(width, 1)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        columns = self.column(features[..., :640].unflatten(-1, (10, 64)))
        table = self.table(torch.cat([columns.mean(-2), features[..., 640:]], -1))
        moves = self.source(columns) @ self.target(columns).mT / 4  # [..., src, dst]
        scores = torch.cat([moves.flatten(-2), self.deal(table), self.split(columns).flatten(-2)], -1)
        return scores, self.value(table)


def validate(network: nn.Module, name: str) -> spider_agents.Evaluation:
    """Play the validation deals with the network's best legal action."""

    @torch.no_grad()
    def policy(observations: NDArray[Any], masks: NDArray[Any]) -> NDArray[Any]:
        scores, _ = network(torch.as_tensor(observations))
        return scores.masked_fill(~torch.as_tensor(masks), -torch.inf).argmax(-1).numpy()

    agent = spider_agents.from_policy(policy, **OPTIONS)
    agent.name = name
    return spider_agents.evaluate(agent, suits=OPTIONS["suits"], deals=VALIDATION)


def require_learning(trained: spider_agents.Evaluation, untrained: spider_agents.Evaluation) -> None:
    """Exit with status 1 unless `trained` is well ahead of `random`, and of `untrained`, which avoid_repeats helps."""
    random = spider_agents.evaluate(spider_agents.make("random"), suits=OPTIONS["suits"], deals=VALIDATION)
    print(random, untrained, trained, sep="\n")
    for baseline in (random, untrained):
        if spider_agents.compare(trained, baseline).interval[0] < MARGIN:
            sys.exit(
                f"it did not learn: its win rate is not clearly {MARGIN * 100:.0f} points above {baseline.agent}'s"
            )
