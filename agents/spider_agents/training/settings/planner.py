"""The settings of `train planner`."""
# ruff: noqa: RUF009 (The defaults here are dataclass fields, made by `setting`.)

import functools
from dataclasses import dataclass
from typing import Any

from spider_agents.training.declarations import integer, number, optional, setting, text
from spider_agents.training.settings.common import (
    Settings,
    batch_size_setting,
    buffer_size_setting,
    checkpoint_every_setting,
    learning,
    replay_ratio_setting,
    share,
    start_from_setting,
    suits_setting,
    validate_every_setting,
)
from spider_agents.workers import MAX_WORKERS

_adjustable = functools.partial(learning, adjustable=True)


@dataclass
class PlannerSettings(Settings):
    TRAINER = "planner"
    VALIDATE_EVERY = 600

    suits: Any = suits_setting((1, 2, 2, 2, 4, 4), adjustable=True)
    validate_every: float | None = validate_every_setting(VALIDATE_EVERY)
    checkpoint_every: float = checkpoint_every_setting(120.0)
    start_from: str | None = start_from_setting("planner")
    validation_budget: int = setting(1000, integer(1, 10**6), "The planner's budget in validation.")
    workers: int | None = setting(
        None,
        optional(integer(1, MAX_WORKERS)),
        "Threads that play. Results do not depend on it.",
        shown="1, or with `--ray` one a CPU",
        adjustable=True,
    )
    ray: str | None = setting(
        None,
        optional(text),
        "Play on a Ray cluster: `HOST:PORT` or `auto`.",
        adjustable=True,
        metavar="ADDRESS",
    )
    budget: int = _adjustable(150, integer(1, 10**6), "The planner's budget in self-play.")
    games: int = _adjustable(
        128, integer(1, 2**14), "Games in a round. One round is learned from as the next is played."
    )
    buffer_size: int = buffer_size_setting(2_000_000, 10**7)
    replay_ratio: float = replay_ratio_setting(3.0, adjustable=True)
    batch_size: int = batch_size_setting(1024, integer(1, 2**20), adjustable=True)
    td_lambda: float = _adjustable(0.4, share, "The lambda of the TD targets.")
    gamma: float = _adjustable(0.85, share, "The discount at each deal.")
    win_bonus: float = _adjustable(0.3, number(0, 10), "What a win adds, as a share of a whole game's progress.")
    learning_rate: float = _adjustable(
        0.001, number(0, 1, above=True), "AdamW's. It falls to a twentieth. Give trained weights a quarter of it."
    )
