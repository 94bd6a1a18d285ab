"""Agents that choose actions from observations: a user's function, or a trained network."""

from spider_agents.policy.agent import PolicyAgent, from_policy

__all__ = ["PolicyAgent", "from_policy"]
