"""The planner: a search up to the next unknown card, guided by a value network."""

from spider_agents.planner.agent import Advice, Planner, load

__all__ = ["Advice", "Planner", "load"]
