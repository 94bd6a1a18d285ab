"""The planner: a best-first search up to the next unknown card, guided by an NNUE that learned by self-play.

`decision.decide` is one decision from top to bottom, and the place to start reading. `learning` is for training alone.
"""

from spider_agents.planner.agent import Advice, Planner, load

__all__ = ["Advice", "Planner", "load"]
