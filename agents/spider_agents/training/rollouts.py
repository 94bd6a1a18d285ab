"""PPO's actor: it plays many games with a copy of the network, and turns their rewards into advantages."""

import collections
import copy
import time
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from spider_agents import planner
from spider_agents.training import games
from spider_agents.training.network import PolicyNetwork, evaluate
from spider_agents.training.settings import PpoSettings
from spider_gym.core.actions import ACTION_SETS
from spider_gym.options import Options
from spider_gym.vector import SpiderVectorEnv


@dataclass
class Rollout:
    """`steps` has a row for each step and a column for each game. Its memory is used again and again."""

    steps: NDArray[np.void]
    teaching: float = 0.0  # the weight of the teacher's actions in the loss; at 0 there are none
    seconds: dict[str, float] = field(default_factory=dict)
    curves: dict[str, float] = field(default_factory=dict)

    @classmethod
    def blank(cls, settings: PpoSettings) -> "Rollout":
        space, actions = Options.of(settings.env_options).observation_space(), ACTION_SETS["compact"]
        position = [("observation", space.dtype, space.shape), ("mask", "?", actions), ("suits", "i1")]
        labels = [("good", "?", actions * (settings.teacher is not None))]
        acted = [("action", "i8"), ("log_prob", "f4"), ("value", "f4")]
        # The step after a game's end deals the next game. It is not `live`, and teaches nothing.
        outcome = [
            ("live", "?"),
            ("reward", "f4"),
            ("is_final", "?"),
            ("advantage", "f4"),
            ("return", "f4"),
            ("weight", "f4"),
        ]
        step = np.dtype(position + labels + acted + outcome, align=True)
        return cls(np.zeros((settings.n_steps, settings.num_envs), step))


class Actor:
    def __init__(self, network: PolicyNetwork, settings: PpoSettings, seed: int) -> None:
        self.network, self._settings = copy.deepcopy(network).requires_grad_(False), settings
        self._seeds = np.random.default_rng(seed)
        self._noise = torch.Generator(network.device).manual_seed(seed)
        self._envs = SpiderVectorEnv(settings.num_envs, copy=False, **games.env_options(settings))
        if settings.starts is not None:
            self._envs.set_starts(games.read_starts(settings.starts))
        if settings.teacher is not None:
            weights = None if settings.teacher == "planner" else settings.teacher
            self._teacher = planner.load(weights, budget=settings.budget)
        self._recent = games.RecentEpisodes()
        self._deal(games.suits_at(settings, 0))
        network.inputs(self._observations[:1], self._infos["action_mask"][:1])  # Compile before the clock starts.

    def _deal(self, suits: list[int]) -> None:
        self._suits, size = suits, self._envs.num_envs
        self._envs.set_suits(suits)
        self._observations, self._infos = self._envs.reset(seed=int(self._seeds.integers(2**62)))
        self._live, self._returns, self._lengths = np.ones(size, np.bool_), np.zeros(size), np.zeros(size, np.int64)

    @torch.no_grad()
    def collect(self, rollout: Rollout, progress: float) -> Rollout:
        """Fill the rollout. Games go on from the last one, unless a curriculum has come to its next stage."""
        if (suits := games.suits_at(self._settings, progress)) != self._suits:
            self._deal(suits)
        rollout.teaching = 0 if self._settings.teacher is None else max(1 - progress / self._settings.teach, 0)
        rollout.seconds = collections.defaultdict(float)
        for step in rollout.steps:
            began = time.perf_counter()
            step["observation"], step["mask"] = self._observations, self._infos["action_mask"]
            step["suits"], step["live"] = self._infos["suits"], self._live
            step["action"], step["log_prob"], step["value"] = self._act()
            acted = time.perf_counter()
            if rollout.teaching:
                step["good"] = self._teacher.label(self._envs.views(), step["mask"])[0]
                rollout.seconds["teaching"] += time.perf_counter() - acted
            labelled = time.perf_counter()
            step["reward"], step["is_final"] = self._step(step["action"])
            rollout.seconds["acting"] += acted - began
            rollout.seconds["environment"] += time.perf_counter() - labelled
        estimate_advantages(rollout.steps, self._act()[2], self._settings.gamma, self._settings.gae_lambda)
        rollout.curves = self._recent.curves()
        return rollout

    def _act(self) -> NDArray[np.float32]:
        """The actions, their log-probabilities and the values, in one copy from the device."""
        policy, values = evaluate(self.network, self.network.inputs(self._observations, self._infos["action_mask"]))
        actions = policy.sample(self._noise)
        return torch.stack([actions.float(), policy.log_prob(actions), values]).numpy(force=True)

    def _step(self, actions: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """The rewards, and which games have nothing more to earn."""
        self._observations, rewards, terminated, truncated, self._infos = self._envs.step(actions)
        self._returns += rewards
        self._lengths += self._live
        ended = terminated | truncated
        if ended.any():
            facts = self._infos["suits"], self._infos["is_success"], self._returns, self._lengths
            self._recent.extend(zip(*(fact[ended].tolist() for fact in facts), strict=True))
            self._returns[ended] = self._lengths[ended] = 0
        self._live = ~ended
        return rewards * games.reward_scale(self._settings), terminated if self._settings.stall is None else ended


def estimate_advantages(steps: NDArray[np.void], last_values: NDArray[np.float32], gamma: float, lam: float) -> None:
    """GAE. Advantages are then normalized for each suit count apart, since four suits earn far less than one."""
    next_values, advantages = last_values, np.zeros_like(last_values)
    for step in steps[::-1]:
        errors = step["reward"] + gamma * next_values * ~step["is_final"] - step["value"]
        step["advantage"] = advantages = (errors + gamma * lam * advantages) * step["live"]
        next_values = step["value"]
    steps["return"] = steps["value"] + steps["advantage"]
    for suits in np.unique(steps["suits"][steps["live"]]):
        chosen = steps["live"] & (steps["suits"] == suits)
        own = steps["advantage"][chosen]
        steps["advantage"][chosen] = (own - own.mean()) / (own.std() + 1e-8)
