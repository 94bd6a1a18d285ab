"""Agents on fixed lists of deals, and the statistics that compare them."""

from spider_agents.evaluation.deals import BENCHMARK_DEALS, VALIDATION_DEALS, held_out_deal
from spider_agents.evaluation.evaluate import evaluate

__all__ = ["BENCHMARK_DEALS", "VALIDATION_DEALS", "evaluate", "held_out_deal"]
