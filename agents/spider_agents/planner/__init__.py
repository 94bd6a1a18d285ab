"""The planner: a best-first search up to the next unknown card, guided by an NNUE that learned by self-play.

To read it, start at `decision.decide`, which is one decision from top to bottom. `selfplay` and `model` are for
training alone, and only `model` imports torch.
"""

from spider_agents.planner.agent import Advice, Planner, load

__all__ = ["Advice", "Planner", "load"]
