"""DAgger: the student plays, the planner labels the positions that it reaches, and it learns from all labels so far.

python examples/dagger.py
"""

import gymnasium
import numpy as np
import torch
from torch import Tensor

import common
import spider_agents

ENVS, ROUNDS, UPDATES, BATCH = 64, 10, 400, 256
STEPS = 128_000


def log_probabilities(network: torch.nn.Module, observations: Tensor, masks: Tensor) -> Tensor:
    return network(observations.float())[0].masked_fill(~masks, -torch.inf).log_softmax(-1)


def train(steps: int = STEPS, seed: int = 0, teacher_rounds: int = 1) -> torch.nn.Module:
    """The teacher plays the first rounds. If it plays them all, this is behaviour cloning."""
    torch.manual_seed(seed)
    teacher, student = spider_agents.make("planner", budget=200), common.ColumnNetwork()
    optimizer = torch.optim.Adam(student.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.05, ROUNDS * UPDATES)
    envs = gymnasium.make_vec(common.ENV_ID, ENVS, autoreset_mode="SameStep", **common.OPTIONS)
    observations, infos = envs.reset(seed=seed)
    dataset: list[tuple[Tensor, Tensor, Tensor]] = []

    for round_ in range(ROUNDS):
        for _ in range(max(steps // (ROUNDS * ENVS), 1)):
            good, _ = teacher.label(envs.unwrapped.views(), infos["action_mask"])
            seen, masks, good = torch.tensor(observations), torch.tensor(infos["action_mask"] != 0), torch.tensor(good)
            dataset.append((seen.half(), masks, good))
            with torch.no_grad():
                choices = good.float() if round_ < teacher_rounds else log_probabilities(student, seen, masks).exp()
            observations, _, _, _, infos = envs.step(torch.multinomial(choices, 1)[:, 0].numpy())

        seen, masks, good = map(torch.cat, zip(*dataset, strict=True))
        dataset, losses = [(seen, masks, good)], []
        for batch in torch.randint(len(seen), (UPDATES, BATCH)):
            # Any good action will do, so the loss is on their total probability.
            of_good = log_probabilities(student, seen[batch], masks[batch]).masked_fill(~good[batch], -torch.inf)
            loss = -of_good.logsumexp(-1).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
        print(f"round {round_ + 1}: {len(seen):,} labels, loss {np.mean(losses):.3f}")
    return student


if __name__ == "__main__":
    args = common.arguments(__doc__, STEPS)
    trained = common.validate(train(args.steps, args.seed), "DAgger")
    common.require_learning(trained, common.validate(common.ColumnNetwork(), "untrained"))
