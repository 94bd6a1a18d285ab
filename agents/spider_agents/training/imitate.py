"""`train imitate`: the policy network learns the planner's moves, and the returns that follow them."""

import math
import time
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.utils import set_random_seed, update_learning_rate

from spider_agents import planner
from spider_agents.policy import columns
from spider_agents.policy import weights as checkpoints
from spider_agents.policy.agent import TrainedPolicy
from spider_agents.training import demonstrations, policy_run
from spider_agents.training.policy import SpiderPolicy
from spider_agents.training.record import win_rates
from spider_agents.training.replay_buffer import ReplayBuffer
from spider_agents.training.run import Report, Run
from spider_agents.training.settings import ImitateSettings
from spider_agents.training.weights import load_weights, to_arrays
from spider_gym.env import SpiderEnv
from spider_gym.formats.files import FilePath

_VALUE_WEIGHT = 0.5  # as in PPO
_MIN_PROBABILITY = 1e-12


def train_imitate(
    folder: FilePath, *, resume: bool = False, report: Report | None = None, **settings: Any
) -> dict[str, Any]:
    """Train in a run folder and return what its run.json holds. A step is one move of the planner's.

    `settings` are the options of `spider-gym train imitate`.
    """
    run = policy_run.open_run(folder, ImitateSettings, settings, resume, report)
    run.record["learned_from"] = "planner"
    trainer = _Trainer(run)
    policy = trainer.policy
    if not resume and run.settings.start_from is not None:
        load_weights(policy, run.settings.start_from)
    metadata = checkpoints.metadata(policy.layers.architecture, run.settings.env_options, "planner")
    with run.training(policy, trainer.agent, metadata=metadata, adam=policy.optimizer):
        while run.progress < 1:
            trainer.update()
    return run.record


class _Trainer:
    def __init__(self, run: Run[ImitateSettings]) -> None:
        self._run, settings = run, run.settings
        teacher = None if settings.teacher == "planner" else settings.teacher
        self._teacher = planner.load(teacher, budget=settings.budget)
        self._env = SpiderEnv(suits=settings.suits, **settings.env_options)
        self._rng = np.random.default_rng(run.seed())
        set_random_seed(run.seed() % 2**32)
        self.policy = SpiderPolicy(
            self._env.observation_space,
            self._env.action_space,
            lambda _: settings.learning_rate,
            settings.width,
            optimizer_kwargs=policy_run.ADAM,
        ).to(run.device)
        # Checkpoints leave the buffer out: a resumed run soon fills a new one.
        self._buffer = ReplayBuffer(settings.buffer_size, demonstrations.DEMONSTRATION)
        # Compile now, so that the run's minutes all go to learning.
        first = demonstrations.play(planner.load(budget=1), self._env, settings.gamma, self._rng)[0][:1]
        columns.list_choices(first["features"], first["marks"])

    def agent(self) -> TrainedPolicy:
        return checkpoints.network_agent(to_arrays(self.policy.layers.state_dict()), self._run.settings.env_options)

    def update(self) -> None:
        """Play a round of games, and learn from the replay buffer."""
        run, settings, began = self._run, self._run.settings, time.perf_counter()
        before, suits, wins = self._buffer.added, list[int](), list[bool]()
        while len(wins) < settings.games and (not wins or run.progress < 1):
            fresh, won = demonstrations.play(self._teacher, self._env, settings.gamma, self._rng)
            self._buffer.add(fresh)
            suits.append(self._env.game.suits)
            wins.append(won)
        played, steps = time.perf_counter(), self._buffer.added - before
        update_learning_rate(self.policy.optimizer, policy_run.learning_rate(settings, run.progress))
        batches = math.ceil(steps * settings.replay_ratio / settings.batch_size)
        move_loss, value_loss, agreement = np.mean([self._learn() for _ in range(batches)], axis=0)
        run.spend("playing", played - began)
        run.spend("learning", time.perf_counter() - played)
        rates = win_rates("teacher_win_rate", suits, wins)
        run.advance(steps, move_loss=move_loss, value_loss=value_loss, agreement=agreement, **rates)

    def _learn(self) -> tuple[float, float, float]:
        batch = self._buffer.sample(self._rng, self._run.settings.batch_size)
        features, marks, returns = (
            torch.as_tensor(batch[name].copy(), device=self._run.device) for name in ("features", "marks", "return")
        )
        values, agreement = self.policy.evaluate_sets(features.float(), marks == demonstrations.TAUGHT, batch["marks"])
        move_loss, value_loss = -(agreement + _MIN_PROBABILITY).log().mean(), (values - returns).square().mean()
        self.policy.optimizer.zero_grad()
        torch.autograd.backward(move_loss + _VALUE_WEIGHT * value_loss)
        self.policy.optimizer.step()
        return move_loss.item(), value_loss.item(), agreement.mean().item()
