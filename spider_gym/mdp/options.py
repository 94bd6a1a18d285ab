"""The arguments that every form of the environment takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from spider_gym import checks
from spider_gym.core.actions import ACTION_SETS
from spider_gym.core.batch import MAX_SUIT_CHOICES, NEVER
from spider_gym.core.observations import OBSERVATIONS, Observation
from spider_gym.game.scoring import DEFAULT_SCORING, Scoring, as_scoring
from spider_gym.mdp.rewards import REWARDS

STEP_LIMIT = 1000
MAX_LISTED_DEALS = 10_000_000
# Stable-Baselines3 saves a model's spaces and not its environment, so the options that change how a policy plays, and
# that the spaces' sizes do not tell, travel as this attribute of the observation space.
SPACE_NOTE = "spider_gym_options"
RENDER_MODES = ("ansi", "rgb_array")


@dataclass
class Options:
    """Checked on creation. `SpiderEnv` says what each means."""

    suits: Any = 1
    reward: str = "score"
    observation: str = "cards"
    actions: str = "compact"
    patience: int | None = 100
    deals: Any = None
    avoid_repeats: bool = False
    undo: bool = False
    open_cards: bool = False
    strict: bool = False
    scoring: Scoring = DEFAULT_SCORING
    render_mode: str | None = None
    four_colour: bool = False

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        checks.field_names("the environment has no option", arguments, cls)
        return cls(**arguments)

    def __post_init__(self) -> None:
        choices = self.suits if checks.is_list(self.suits) else [self.suits]
        checks.integer("the length of the list of suits", len(choices), 1, MAX_SUIT_CHOICES)
        self.suits = [checks.suit_count(choice) for choice in choices]
        checks.one_of("reward", self.reward, REWARDS)
        checks.one_of("observation", self.observation, OBSERVATIONS)
        checks.one_of("actions", self.actions, ACTION_SETS)
        if self.patience is not None:
            self.patience = checks.integer("patience, unless None,", self.patience, 1, NEVER)
        if self.deals is not None:
            self.deals = deal_list(self.deals)
        for name in ("avoid_repeats", "undo", "open_cards", "strict", "four_colour"):
            setattr(self, name, checks.flag(name, getattr(self, name)))
        if self.avoid_repeats and (self.undo or self.open_cards):
            raise ValueError(
                "avoid_repeats cannot go with undo or open_cards: it goes by what a fair player sees, and both make"
                " positions that look the same differ. Turn one off"
            )
        self.scoring = as_scoring(self.scoring)
        if self.render_mode == "human":
            raise ValueError('render_mode="human" comes with gymnasium.make alone; here use "rgb_array" or "ansi"')
        if self.render_mode is not None:
            checks.one_of("render_mode", self.render_mode, RENDER_MODES)

    @property
    def observed(self) -> Observation:
        return OBSERVATIONS[self.observation][self.open_cards]

    @property
    def move_actions(self) -> int:
        return ACTION_SETS[self.actions]

    @property
    def action_count(self) -> int:
        return self.move_actions + self.undo

    def observation_space(self) -> spaces.Box:
        high = self.observed.high
        space = spaces.Box(np.zeros_like(high), high.copy(), dtype=high.dtype.type)
        setattr(space, SPACE_NOTE, {"avoid_repeats": self.avoid_repeats, "patience": self.patience})
        return space

    def action_space(self) -> "spaces.Discrete[np.int64]":
        return spaces.Discrete(self.action_count)


def deal_list(deals: Any) -> list[int]:
    if not checks.is_list(deals) or not 1 <= len(deals[: MAX_LISTED_DEALS + 1]) <= MAX_LISTED_DEALS:
        raise ValueError(f"deals must be a list of 1 to {MAX_LISTED_DEALS:,} deal numbers, not {checks.show(deals)}")
    return [checks.deal_number(deal) for deal in deals]
