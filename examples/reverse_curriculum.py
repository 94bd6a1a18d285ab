"""Learn one suit from the plain "win" reward, by starting near the ends of won games and moving back.

From fresh deals a new policy seldom wins, so it has little to learn from. Here each episode starts some moves
before the end of a game that the heuristic agent won. Whenever the policy wins often enough, the starts move back, and
at last they give way to fresh deals. The policy never sees the heuristic's moves. It needs the `train` extra.
Runs differ widely by seed: docs/results.md has several.
"""

import argparse
from collections.abc import Callable

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback

import spider_agents
from spider_agents.training import SpiderPolicy
from spider_gym import View
from spider_gym.sb3 import make_vec_env

OPTIONS = {"observation": "features", "avoid_repeats": True}
TRAINING_DEALS = range(2**32, 2**32 + 200)
VALIDATION = range(10_000, 10_500)
GAMES = 256
MOVE_BACK_AT, EPISODES_A_STAGE = 0.5, 200  # the win rate at which the starts move back, over at least so many episodes


def won_positions(deals: range) -> tuple[list[View], np.ndarray]:
    """Each position of the heuristic's wins, and the moves that were left. Views are shuffled at each start."""
    views, moves_left = [], []
    for result in spider_agents.evaluate(spider_agents.make("heuristic"), suits=1, deals=deals).games:
        game = result.replay.final()
        for left in range(1, len(result.replay.moves) + 1) if result.won else ():
            game.pop()
            views.append(game.view())
            moves_left.append(left)
    return views, np.array(moves_left)


class MoveBack(BaseCallback):
    """Keeps the starts from `horizon / 2` to `horizon` moves before a win, and lengthens the horizon by half."""

    def __init__(self, views: list[View], moves_left: np.ndarray) -> None:
        super().__init__()
        self.views, self.moves_left = views, moves_left
        self.horizon: int | None = 4  # None once the starts are fresh deals
        self.wins: list[bool] = []

    def place_starts(self, env) -> None:
        if self.horizon is None:
            env.set_starts(None)
        else:
            near = (self.moves_left >= self.horizon // 2) & (self.moves_left <= self.horizon)
            env.set_starts([self.views[index] for index in np.flatnonzero(near)])

    def _on_step(self) -> bool:
        self.wins += [info["is_success"] for info in self.locals["infos"] if "episode" in info]
        return True

    def _on_rollout_end(self) -> None:
        if self.horizon is not None and len(self.wins) >= EPISODES_A_STAGE:
            if np.mean(self.wins) >= MOVE_BACK_AT:
                self.horizon = self.horizon * 3 // 2 if self.horizon < np.quantile(self.moves_left, 0.9) else None
                self.place_starts(self.training_env)
            self.wins = []


def validate(model: MaskablePPO) -> spider_agents.Evaluation:
    """The policy's likeliest moves, from the first position of each validation deal."""
    agent = spider_agents.from_policy(
        lambda observations, masks: model.predict(observations, action_masks=masks, deterministic=True)[0], **OPTIONS
    )
    return spider_agents.evaluate(agent, suits=1, deals=VALIDATION)


def train(steps: int, seed: int, curriculum: MoveBack | None, report: Callable[[MaskablePPO], None]) -> None:
    """Calls `report` after each quarter of the steps."""
    torch.set_num_threads(1)
    env = make_vec_env(GAMES, suits=1, reward="win", patience=30, **OPTIONS)
    if curriculum:
        curriculum.place_starts(env)
    # SB3 gives game i the seed `seed + i`, so the seeds of separate runs are spaced apart.
    settings = {"n_steps": 32, "batch_size": 512, "n_epochs": 1, "learning_rate": 2e-3, "gae_lambda": 0.8}
    model = MaskablePPO(SpiderPolicy, env, seed=seed * GAMES, device="cpu", **settings)
    for quarter in range(4):
        model.learn(steps // 4, callback=curriculum, reset_num_timesteps=quarter == 0)
        report(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=393_216, help="steps to train for (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    curriculum = MoveBack(*won_positions(TRAINING_DEALS))

    def report(model: MaskablePPO) -> None:
        starts = f"up to {curriculum.horizon} moves before a win" if curriculum.horizon else "fresh deals"
        won = validate(model).win_rate
        print(f"{model.num_timesteps:,} steps, now training from {starts}: wins {won:.1%} of validation deals")

    train(arguments.steps, arguments.seed, curriculum, report)


if __name__ == "__main__":
    main()
