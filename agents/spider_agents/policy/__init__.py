"""Agents that choose actions from observations and masks, and the networks and files behind the `ppo` agent."""

from spider_agents.policy.agent import PolicyAgent, TrainedPolicy, from_policy

__all__ = ["PolicyAgent", "TrainedPolicy", "from_policy"]
