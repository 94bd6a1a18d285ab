"""Masked PQN: Q(lambda) on many games at once, with no replay buffer and no target network (Gallici and others, 2025).

It is the `pqn` baseline, and a pattern for an algorithm of your own:

    python examples/pqn.py --suits 2 --steps 1000000 --seed 0 --out runs/pqn-0
    spider-gym scoreboard 'runs/pqn-*'

The flags are those of `spider-gym train`. Unlike the paper, it has no LayerNorm, explores by a softmax, has a dueling
head, and passes back the error of the action taken, so that exploring does not lower the targets.
"""

import argparse
from dataclasses import asdict, dataclass
from typing import Any

import gymnasium
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from spider_agents.training import RelationalNetwork, Run
from spider_gym import UsageError

OPTIONS: dict[str, Any] = {"observation": "pieces", "reward": "shaped", "avoid_repeats": True}


@dataclass
class Config:
    learning_rate: float = 0.002  # constant for half the run, then decays to 2%
    num_envs: int = 256
    n_steps: int = 16  # of each game, between updates
    batch_size: int = 512
    gamma: float = 0.995
    trace_decay: float = 0.7  # the lambda of Q(lambda)
    temperature: float = 0.005  # of Boltzmann exploration; decays to a fifth
    advantage_scale: float = 0.1  # Moves differ in worth far less than positions do.
    stall: int = 30  # A game ends, with no credit, after this many steps with no reveal, run or deal.


def q_values(network: RelationalNetwork, observations: NDArray[Any], masks: NDArray[Any], scale: float) -> Tensor:
    """A dueling head, [B, 211]. The best action is the best-scored one, so the network is an agent as it stands."""
    scores, values = network(observations, masks)
    legal = torch.as_tensor(masks != 0, device=scores.device)
    means = (scores * legal).sum(1) / legal.sum(1).clamp(min=1)
    return (values - scale * means)[:, None] + scale * scores  # A masked action keeps a hugely negative value.


def train(run: Run, config: Config) -> None:
    torch.manual_seed(run.seed())
    rng, rows = np.random.default_rng(run.seed()), np.arange(config.num_envs)
    network = RelationalNetwork("small", device=run.device, precision="auto")
    optimizers = network.optimizers(config.learning_rate)
    envs = gymnasium.make_vec(
        "spider_gym:SpiderSolitaire-v0",
        config.num_envs,
        suits=run.settings.suits,
        patience=config.stall,
        autoreset_mode="SameStep",
        **OPTIONS,
    )

    @torch.no_grad()
    def predict(observations: NDArray[Any], info: dict[str, Any]) -> NDArray[np.float32]:
        return q_values(network, observations, info["action_mask"], config.advantage_scale).numpy(force=True)

    observation, info = envs.reset(seed=run.seed())
    with run.training(network, lambda: network.agent(**OPTIONS), **optimizers):
        while run.progress < 1:
            # Play. The highest value plus Gumbel noise is a sample from the softmax.
            rollout, temperature = [], config.temperature * max(1 - run.progress, 0.2)
            for _ in range(config.n_steps):
                q, seen = predict(observation, info), (observation, info["action_mask"])
                noisy, legal = q.copy(), np.flatnonzero(info["action_mask"] != 0)
                noisy.flat[legal] += temperature * rng.gumbel(size=len(legal))
                action = noisy.argmax(1)
                observation, reward, terminated, truncated, info = envs.step(action)
                rollout.append((*seen, action, reward, terminated | truncated, q.max(1), q[rows, action]))
            observations, masks, actions, rewards, ended, best, taken = map(np.stack, zip(*rollout, strict=True))

            # Work out the targets, backwards. Each step passes a share of its error on to the step before.
            targets, next_best, error = np.empty_like(best), predict(observation, info).max(1), 0.0
            for t in reversed(range(config.n_steps)):
                targets[t] = rewards[t] + config.gamma * ~ended[t] * (next_best + config.trace_decay * error)
                next_best, error = best[t], targets[t] - taken[t]

            # Learn from each step once.
            observations, masks, actions, targets = map(np.concatenate, (observations, masks, actions, targets))
            for optimizer in optimizers.values():
                optimizer.param_groups[0]["lr"] = config.learning_rate * np.clip(2 * (1 - run.progress), 0.02, 1)
            for picks in np.array_split(rng.permutation(len(actions)), len(actions) // config.batch_size):
                q = q_values(network, observations[picks], masks[picks], config.advantage_scale)
                errors = q[np.arange(len(picks)), actions[picks]] - torch.as_tensor(targets[picks], device=run.device)
                loss = errors.square().mean()
                network.zero_grad()
                loss.backward()
                for optimizer in optimizers.values():
                    optimizer.step()
            run.advance(len(actions), loss=loss, value=best.mean())


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", required=True, help="the run folder")
    parser.add_argument("--resume", action="store_true", help="go on with the run in that folder")
    parser.add_argument("--learning-rate", type=float, default=Config.learning_rate)
    parser.add_argument("--suits", type=int, nargs="+")
    parser.add_argument("--device")
    for flag in ("--steps", "--seed", "--validate-steps", "--validation-games", "--threads"):
        parser.add_argument(flag, type=int)
    settings = {name: value for name, value in vars(parser.parse_args(args)).items() if value is not None}
    folder, config = settings.pop("out"), Config(settings.pop("learning_rate"))
    try:
        run = Run(folder, config=asdict(config), **settings)
    except UsageError as error:
        parser.error(str(error))
    train(run, config)
    print(f"{run.steps:,} steps; validation win rate by suit count: {run.record['validation'][-1]['win_rate']}")


if __name__ == "__main__":
    main()
