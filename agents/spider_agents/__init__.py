"""Agents for Spider Solitaire, and their evaluation. Importing this does not import torch."""

from spider_agents.agent import Agent
from spider_agents.catalogue import make
from spider_agents.comparison import Comparison, compare
from spider_agents.evaluation import evaluate
from spider_agents.policy import from_policy
from spider_agents.results import Evaluation, GameResult
from spider_agents.solver import solve

__all__ = ["Agent", "Comparison", "Evaluation", "GameResult", "compare", "evaluate", "from_policy", "make", "solve"]
