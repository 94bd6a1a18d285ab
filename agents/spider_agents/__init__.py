"""Agents for Spider Solitaire, and their evaluation. Importing this does not import torch."""

from spider_agents import training
from spider_agents.agent import Agent
from spider_agents.evaluation.comparison import Aggregate, Comparison, aggregate, compare
from spider_agents.evaluation.evaluate import evaluate
from spider_agents.evaluation.results import Evaluation, GameResult
from spider_agents.evaluation.tables import table
from spider_agents.policy.agent import from_policy
from spider_agents.registry import make
from spider_agents.solver.search import solve
from spider_agents.text import TextAgent
from spider_gym import _moved

__all__ = [
    "Agent",
    "Aggregate",
    "Comparison",
    "Evaluation",
    "GameResult",
    "TextAgent",
    "aggregate",
    "compare",
    "evaluate",
    "from_policy",
    "make",
    "solve",
    "table",
    "training",
]

_moved.MODULES |= {
    "spider_agents.comparison": "spider_agents.evaluation.comparison",
    "spider_agents.greedy": "spider_agents.baselines.greedy",
    "spider_agents.heuristic": "spider_agents.baselines.heuristic.agent",
    "spider_agents.ppo": "spider_agents.policy.checkpoints",
    "spider_agents.random": "spider_agents.baselines.random",
    "spider_agents.results": "spider_agents.evaluation.results",
}
