"""The trainers' settings, each declared once. This package loads without torch, so that `--help` can show them."""

from spider_agents.training.settings.common import LoopSettings, Settings
from spider_agents.training.settings.planner import PlannerSettings
from spider_agents.training.settings.policy import ImitateSettings, PolicySettings
from spider_agents.training.settings.ppo import PpoSettings

__all__ = ["ImitateSettings", "LoopSettings", "PlannerSettings", "PolicySettings", "PpoSettings", "Settings"]
