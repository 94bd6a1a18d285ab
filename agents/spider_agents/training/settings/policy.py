"""The settings that the policy's trainers share, and those of `train imitate`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from spider_agents.policy.network import MAX_WIDTH, Architecture
from spider_agents.training.declarations import integer, number, setting, text
from spider_agents.training.settings.common import (
    Settings,
    batch_size_setting,
    budget_check,
    buffer_size_setting,
    learning,
    replay_ratio_setting,
    share,
    start_from_setting,
)
from spider_gym.checks import UsageError
from spider_gym.options import Options


@dataclass
class PolicySettings(Settings):
    """What the trainers of the policy network share."""

    start_from: str | None = start_from_setting("ppo")
    width: int = learning(96, integer(1, MAX_WIDTH), "The network's units for each column.")
    learning_rate: float = learning(
        0.002,
        number(0, 1, above=True),
        "It is level for half of the run, and then falls to a fiftieth.",
    )
    gamma: float = learning(0.99, share, "The discount.")

    @property
    def env_options(self) -> dict[str, Any]:
        return {"observation": "features", "reward": "shaped", "avoid_repeats": True, "patience": Options.patience}

    def fitted_to(self, architecture: Architecture, given: Mapping[str, Any]) -> dict[str, Any]:
        """The keywords, with those that give a run the network of `start_from`."""
        if architecture.name != "columns":
            raise UsageError(f"{self.start_from} is a relational network: teach it by train ppo --teacher planner")
        return self._with({"width": architecture.width}, given)

    def _with(self, network: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        for name, value in network.items():
            if given.get(name, value) != value:
                raise UsageError(f"{self.start_from} has {name} {value}: leave out the {name} to start from it")
        return {**given, **network}


@dataclass
class ImitateSettings(PolicySettings):
    TRAINER = "imitate"

    teacher: str = setting(
        "planner", text, "A run folder or a file of weights from `train planner`.", shown="the bundled planner"
    )
    budget: int | str = setting(
        200,
        budget_check,
        "The teacher's budget: a number, `fast`, `default` or `strong`. A small one gives more games in the time.",
        typed=str,
    )
    games: int = learning(16, integer(1, 2**14), "Games between updates.")
    buffer_size: int = buffer_size_setting(100_000, 5_000_000)
    replay_ratio: float = replay_ratio_setting(2.0)
    batch_size: int = batch_size_setting(256, integer(1, 2**14))
