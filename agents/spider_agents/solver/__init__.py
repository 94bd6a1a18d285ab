"""The solver. It sees every card, so it is no fair player."""

from spider_agents.solver.search import solve, why_unwinnable, winnable_deals

__all__ = ["solve", "why_unwinnable", "winnable_deals"]
