"""Behaviour cloning: train a policy on a Minari dataset, and evaluate it. Needs the `data` and `train` extras.

spider-gym dataset heuristic --suits 1 --games 1000 --observation features --id spider/heuristic-v0
python examples/from_dataset.py spider/heuristic-v0
"""

import argparse
import sys
from typing import Any

import minari
import numpy as np
import torch
from gymnasium.spaces import Box
from numpy.typing import NDArray
from torch import nn

import spider_agents

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("dataset", help="the dataset's id")
parser.add_argument("--epochs", type=int, default=5)
parser.add_argument("--games", type=int, default=500, help="validation deals to play")
parser.add_argument("--observation", help="the dataset's observation again, if it is your own: my_module:name")
args = parser.parse_args()

dataset = minari.load_dataset(args.dataset)
options = dataset.env_spec.kwargs
if options["undo"]:
    parser.error("this dataset has undos, which let a policy peek: write it with --drop-undos")
if ":" in options["observation"] and args.observation != options["observation"]:  # A file's word imports nothing.
    parser.error(f"to let this dataset's observation be imported, give --observation {options['observation']}")
if not isinstance(dataset.observation_space, Box):
    parser.error("this network takes an observation that is one array")

# An episode has one more observation and mask than it has actions: those of its last position.
steps = [(episode.observations[:-1], episode.infos["action_mask"][:-1] != 0, episode.actions) for episode in dataset]
observations, masks, actions = (torch.from_numpy(np.concatenate(part)) for part in zip(*steps, strict=True))

torch.manual_seed(0)
network = nn.Sequential(
    nn.Linear(observations[0].numel(), 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, masks.shape[1])
)
optimizer = torch.optim.Adam(network.parameters(), lr=2e-3)


def logits(observations: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
    return torch.where(masks, network(observations.reshape(len(masks), -1).float()), -torch.inf)


def cloned(observations: NDArray[Any], masks: NDArray[np.bool_]) -> NDArray[np.int64]:
    with torch.no_grad():
        return logits(torch.from_numpy(observations), torch.from_numpy(masks)).argmax(1).numpy()


def validate(name: str, agent: Any) -> NDArray[np.int64]:
    """The runs that the agent completes on each validation deal, at each of the dataset's suit counts."""
    runs = []
    for suits in np.atleast_1d(options["suits"]):
        result = spider_agents.evaluate(agent, suits, deals=range(10_000, 10_000 + args.games))
        print(f"{name}: suits {suits}, won {result.win_rate:.1%}, mean runs {result.mean_runs:.2f}")
        runs += [game.runs for game in result.games]
    return np.array(runs)


# The likeliest action can lead round in a circle, which `avoid_repeats` masks. That alone beats `random`, so the
# untrained network is a baseline too.
policy = spider_agents.from_policy(
    cloned, observation=options["observation"], actions=options["actions"], avoid_repeats=True
)
baselines = {"random": validate("random", spider_agents.make("random")), "untrained": validate("untrained", policy)}

for epoch in range(1, args.epochs + 1):
    losses = []
    for batch in torch.split(torch.randperm(len(actions)), 256):
        loss = nn.functional.cross_entropy(logits(observations[batch], masks[batch]), actions[batch])
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        losses.append(loss.item())
    print(f"epoch {epoch}: loss {np.mean(losses):.3f}")

# Runs tell weak players apart where neither wins a game.
trained = validate("cloned", policy)
for name, baseline in baselines.items():
    lead = trained - baseline
    if lead.mean() <= 2 * lead.std() / np.sqrt(len(lead)):
        sys.exit(f"it did not learn: its lead in runs over {name} is not above two standard errors")
