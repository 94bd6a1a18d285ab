"""Improve `ppo` by looking one move ahead: `spider-gym eval examples.policy_search:agent ppo --validation`.

The policy's priors propose a few actions, and its values judge where they lead. Each step of the search is one call for
a whole batch of games. `path` names another policy, which must have learned the "shaped" reward under `avoid_repeats`.
"""

from typing import Any

import numpy as np

import spider_agents
from spider_agents.policy import PolicyAgent, TrainedPolicy
from spider_gym import Games, Views


class PolicySearch:
    def __init__(self, policy: TrainedPolicy, samples: int = 4, min_prior: float = 0.05, prior_weight: float = 0.005):
        self.policy, self.observation = policy, policy.env_options["observation"]
        self.samples, self.min_prior, self.prior_weight = samples, min_prior, prior_weight

    def reset(self, seed: int) -> None:
        self.rng, self.seen = np.random.default_rng(seed), set()  # (game, key) for each position so far

    def __call__(self, views: Views, masks: np.ndarray, games: np.ndarray) -> np.ndarray:
        self.seen.update(zip(games, views.key(), strict=True))
        priors, _ = self.policy.predict(views.observe(self.observation), masks)
        likely = priors >= self.min_prior
        rows, actions = np.nonzero(likely & (likely.sum(1, keepdims=True) > 1))  # Search only where there is a choice.

        # A game's actions all meet the same determinizations, so the luck of the hidden cards cancels.
        worlds = views[np.arange(len(views)).repeat(self.samples)].sample(self.rng)
        children = worlds.take((rows[:, None] * self.samples + np.arange(self.samples)).ravel())
        children.step(actions.repeat(self.samples))
        parents = rows.repeat(self.samples)
        rewards = children.views().progress - views.progress[parents]
        returns = rewards + self.policy.gamma * self.values(children, games[parents])

        # The prior decides between actions whose returns differ by less than the value's own error.
        bonus = self.prior_weight * np.log(priors[rows, actions])
        scores = np.full(masks.shape, -np.inf)
        scores[rows, actions] = returns.reshape(-1, self.samples).mean(1) + bonus
        return np.where(np.isfinite(scores).any(1), scores.argmax(1), priors.argmax(1))

    def values(self, children: Games, games: np.ndarray) -> np.ndarray:
        """A move that shows no card has the same child in every determinization, so value each position once."""
        positions = np.rec.fromarrays([games, children.views().key()])
        _, first, inverse = np.unique(positions, return_index=True, return_inverse=True)
        distinct = children.take(first)
        observations = distinct.views().observe(self.observation)
        return self.policy.predict(observations, self.masks(distinct, games[first]))[1][inverse]

    def masks(self, children: Games, games: np.ndarray) -> np.ndarray:
        """The masks that the policy would get there: `avoid_repeats` leaves out each action that leads back."""
        masks = children.action_masks()
        rows, actions = masks.nonzero()
        grandchildren = children.take(rows)
        grandchildren.step(actions)
        keys = grandchildren.views().key()
        repeats = [position in self.seen for position in zip(games[rows], keys, strict=True)]
        masks[rows, actions] = np.logical_not(repeats) & (keys != children.views().key()[rows])
        return masks


def agent(path: str | None = None, **settings: Any) -> PolicyAgent:
    policy = spider_agents.make("ppo", path=path)
    return spider_agents.from_policy(PolicySearch(policy, **settings), **policy.env_options | {"observation": "views"})
