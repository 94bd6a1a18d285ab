"""Agents on fixed lists of deals, and the statistics that compare them."""

from spider_agents.evaluation.evaluate import BENCHMARK_DEALS, VALIDATION_DEALS, evaluate

__all__ = ["BENCHMARK_DEALS", "VALIDATION_DEALS", "evaluate"]
