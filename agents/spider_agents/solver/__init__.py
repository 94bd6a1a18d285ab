"""The solver. It sees every card, so it is no fair player."""

from spider_agents.solver.search import solve

__all__ = ["solve"]
