"""The arguments that every form of the environment takes."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias, TypedDict, TypeVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from spider_gym import checks, custom
from spider_gym.checks import UsageError
from spider_gym.core.actions import ACTION_SETS
from spider_gym.core.episodes import MAX_SUIT_CHOICES, NEVER
from spider_gym.observations import Observation, Observer
from spider_gym.rewards import Reward, custom_reward
from spider_gym.scoring import DEFAULT_SCORING, Scoring, as_scoring
from spider_gym.starts import StartList, check_list

STEP_LIMIT = 1000
# Stable-Baselines3 saves a model's spaces but not its environment. So that a saved policy knows the options that it was
# trained under, they are stored as this attribute of the observation space.
SPACE_NOTE = "spider_gym_options"
RENDER_MODES = ("ansi", "rgb_array")

F = TypeVar("F", bound=Callable[..., Any])
Suits: TypeAlias = int | Sequence[int] | NDArray[np.integer]


class Keywords(TypedDict, total=False):
    """The options as users may give them, for editors and type checkers. `render_mode` is a named parameter."""

    suits: Suits
    reward: Literal["score", "win", "shaped"] | str | Reward
    observation: Literal["cards", "features", "pieces", "grid", "text"] | str | Observation
    actions: Literal["compact", "full"]
    patience: int | None
    deals: StartList | None
    avoid_repeats: bool
    undo: bool
    open_cards: bool
    strict: bool
    scoring: Scoring | dict[str, int]
    four_colour: bool


@dataclass
class Options:
    """Checked on creation, which imports the module of a "module:name". `SpiderEnv` says what each option means."""

    suits: Any = 1  # a list, once checked
    reward: str | Reward = "score"
    observation: str | Observation = "cards"
    actions: str = "compact"
    patience: int | None = 100
    deals: StartList | None = None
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
        self.suits = suit_choices(self.suits)
        checks.one_of("actions", self.actions, ACTION_SETS)
        if self.patience is not None:
            self.patience = checks.integer("patience, unless None,", self.patience, 1, NEVER)
        if self.deals is not None:
            check_list("deals", self.deals)
        for name in ("avoid_repeats", "undo", "open_cards", "strict", "four_colour"):
            setattr(self, name, checks.flag(name, getattr(self, name)))
        if self.avoid_repeats and (self.undo or self.open_cards):
            raise UsageError(
                "avoid_repeats cannot go with undo or open_cards: it goes by what a fair player sees, and both make"
                " positions that look the same differ. Turn one off"
            )
        self.scoring = as_scoring(self.scoring)
        if self.render_mode == "human":
            raise UsageError('render_mode="human" comes with gymnasium.make alone; here use "rgb_array" or "ansi"')
        if self.render_mode is not None:
            checks.one_of("render_mode", self.render_mode, RENDER_MODES)
        _ = self.custom_reward, self.observer  # A bad one is refused now.

    def arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    __getstate__ = arguments  # The rest is worked out from these.

    @functools.cached_property
    def custom_reward(self) -> Reward | None:
        """The user's function; None for a built-in reward."""
        return custom_reward(self.reward)

    @functools.cached_property
    def observer(self) -> Observer:
        return Observer(self.observation, self.open_cards)

    @functools.cached_property
    def reward_name(self) -> str:
        return custom.name_of(self.reward)

    @property
    def observation_name(self) -> str:
        return self.observer.name

    @property
    def move_actions(self) -> int:
        return ACTION_SETS[self.actions]

    @property
    def action_count(self) -> int:
        return self.move_actions + self.undo

    def observation_space(self) -> spaces.Space[Any]:
        space = self.observer.space()
        note = {name: getattr(self, name) for name in ("avoid_repeats", "patience", "open_cards")}
        setattr(space, SPACE_NOTE, note | {"observation": self.observation_name, "reward": self.reward_name})
        return space

    def action_space(self) -> "spaces.Discrete[np.int64]":
        return spaces.Discrete(self.action_count)


def shows_options(function: F) -> F:
    """Make `help()` and notebooks list the options, with their types and defaults, in place of `**options`."""
    signature = inspect.signature(function)
    *named, _ = signature.parameters.values()
    options = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=getattr(Options, name), annotation=kind)
        for name, kind in Keywords.__annotations__.items()
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*named, *options])
    return function


def suit_choices(suits: Any) -> list[int]:
    choices = suits if checks.is_list(suits) else [suits]
    if not 1 <= len(choices[: MAX_SUIT_CHOICES + 1]) <= MAX_SUIT_CHOICES:
        raise UsageError(f"a list of suits must have 1 to {MAX_SUIT_CHOICES} counts, not {checks.show(suits)}")
    return [checks.suit_count(choice) for choice in choices]
