"""Agents for Spider Solitaire, and their evaluation. Importing this does not import torch."""

from spider_agents import training
from spider_agents.agent import Agent
from spider_agents.evaluation.comparison import Aggregate, Comparison, aggregate, compare
from spider_agents.evaluation.evaluate import evaluate
from spider_agents.evaluation.results import Evaluation, GameResult
from spider_agents.evaluation.tables import table
from spider_agents.policy.agent import from_policy
from spider_agents.registry import make
from spider_agents.scoreboard import baseline
from spider_agents.solver.search import solve
from spider_agents.text import TextAgent

__all__ = [
    "Agent",
    "Aggregate",
    "Comparison",
    "Evaluation",
    "GameResult",
    "TextAgent",
    "aggregate",
    "baseline",
    "compare",
    "evaluate",
    "from_policy",
    "make",
    "solve",
    "table",
    "training",
]

# A pickle names each class by its `__module__`. The public path stays the same when a class moves between modules.
for _result in (Aggregate, Comparison, Evaluation, GameResult):
    _result.__module__ = __name__
