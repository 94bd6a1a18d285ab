"""The trainers' settings. This module loads without torch, so that the command's help can show the defaults."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from spider_agents.evaluation.evaluate import VALIDATION_DEALS
from spider_agents.evaluation.workers import MAX_WORKERS
from spider_agents.policy.network import MAX_WIDTH
from spider_gym import checks
from spider_gym.mdp.options import Options

DEFAULT_MINUTES = 5.0


@dataclass
class Settings:
    """What every trainer takes. A run ends after `minutes` or `steps`, whichever comes first."""

    # What a resumed run may change: how long it goes on, where it runs and how it is watched.
    ADJUSTABLE: ClassVar[tuple[str, ...]] = (
        "minutes",
        "steps",
        "validate_every",
        "checkpoint_every",
        "device",
        "threads",
    )

    suits: Any = 1
    minutes: float | None = None
    steps: int | None = None
    seed: int = 0
    start_from: str | None = None
    validation_games: int = 500
    validate_every: float = 120.0  # seconds
    checkpoint_every: float = 30.0
    device: str = "cpu"
    threads: int | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        checks.field_names("the trainer has no setting", given, cls)
        return cls(**given)

    def __post_init__(self) -> None:
        self.suits = Options(suits=self.suits).suits
        if self.minutes is not None or self.steps is None:
            self.minutes = checks.number(
                "minutes", DEFAULT_MINUTES if self.minutes is None else self.minutes, 0, above=True
            )
        self.steps = None if self.steps is None else checks.integer("steps", self.steps, 1)
        self.seed = checks.integer("seed", self.seed, 0)
        self.start_from = None if self.start_from is None else str(self.start_from)
        self.validation_games = checks.integer("validation_games", self.validation_games, 1, len(VALIDATION_DEALS))
        self.validate_every = checks.number("validate_every", self.validate_every, 0, above=True)
        self.checkpoint_every = checks.number("checkpoint_every", self.checkpoint_every, 0)
        self.device = str(self.device)
        self.threads = None if self.threads is None else checks.integer("threads", self.threads, 1, 1024)


@dataclass
class PolicySettings(Settings):
    """What the trainers of the policy network share."""

    width: int = 96
    batch: int = 512
    learning_rate: float = 0.002
    gamma: float = 0.99

    def __post_init__(self) -> None:
        super().__post_init__()
        self.width = checks.integer("width", self.width, 1, MAX_WIDTH)
        self.learning_rate = checks.number("learning_rate", self.learning_rate, 0, 1, above=True)
        self.gamma = checks.number("gamma", self.gamma, 0, 1)

    @property
    def env_options(self) -> dict[str, Any]:
        return {"observation": "features", "reward": "shaped", "avoid_repeats": True, "patience": Options.patience}


@dataclass
class PpoSettings(PolicySettings):
    curriculum: bool = False
    reward: str = "shaped"
    avoid_repeats: bool | None = None  # None: on, but for the score reward
    patience: int | None = 100
    stall: int | None = None  # idle steps after which a training game is lost, in place of being truncated
    games: int = 256
    rollout: int = 32
    epochs: int = 1
    gae_lambda: float = 0.8
    entropy: float = 0.003

    def __post_init__(self) -> None:
        super().__post_init__()
        self.curriculum = checks.flag("curriculum", self.curriculum)
        if self.avoid_repeats is None:
            self.avoid_repeats = self.reward != "score"
        options = Options.of(self.env_options)
        self.avoid_repeats, self.patience = options.avoid_repeats, options.patience
        self.stall = None if self.stall is None else checks.integer("stall", self.stall, 1, 10**6)
        self.games = checks.integer("games", self.games, 1, 2**16)
        self.rollout = checks.integer("rollout", self.rollout, 1, 2**22 // self.games)
        self.batch = checks.integer("batch", self.batch, 2)
        if self.games * self.rollout % self.batch:
            raise ValueError(f"batch, {self.batch}, must divide games * rollout, {self.games * self.rollout}")
        self.epochs = checks.integer("epochs", self.epochs, 1, 1000)
        self.gae_lambda = checks.number("gae_lambda", self.gae_lambda, 0, 1)
        self.entropy = checks.number("entropy", self.entropy, 0)

    @property
    def env_options(self) -> dict[str, Any]:
        chosen = {"reward": self.reward, "avoid_repeats": self.avoid_repeats, "patience": self.patience}
        return super().env_options | chosen


@dataclass
class ImitateSettings(PolicySettings):
    batch: int = 256
    teacher: str = "planner"
    budget: int | str = 200
    games: int = 16
    window: int = 100_000
    reuse: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.batch = checks.integer("batch", self.batch, 1, 2**14)
        self.teacher = str(self.teacher)
        self.budget = self.budget if isinstance(self.budget, str) else checks.integer("budget", self.budget, 1)
        self.games = checks.integer("games", self.games, 1, 2**14)
        self.window = checks.integer("window", self.window, 1000, 5_000_000)
        self.reuse = checks.number("reuse", self.reuse, 0, 100, above=True)


@dataclass
class PlannerSettings(Settings):
    ADJUSTABLE: ClassVar[tuple[str, ...]] = (
        *Settings.ADJUSTABLE,
        *("workers", "suits", "budget", "learning_rate", "gamma", "td_lambda", "win_bonus", "batch"),
        *("ray", "games", "reuse"),
    )

    suits: Any = (1, 2, 2, 2, 4, 4)
    validate_every: float = 600.0
    checkpoint_every: float = 120.0
    workers: int | None = None  # None: one thread, or with `ray` one task on each CPU
    ray: str | None = None
    budget: int = 150
    validation_budget: int = 1000
    games: int = 128
    window: int = 2_000_000
    reuse: float = 3.0
    td_lambda: float = 0.4
    gamma: float = 0.85
    win_bonus: float = 0.3
    batch: int = 1024
    learning_rate: float = 0.001

    def __post_init__(self) -> None:
        super().__post_init__()
        self.workers = None if self.workers is None else checks.integer("workers", self.workers, 1, MAX_WORKERS)
        self.ray = None if self.ray is None else str(self.ray)
        self.budget = checks.integer("budget", self.budget, 1, 10**6)
        self.validation_budget = checks.integer("validation_budget", self.validation_budget, 1, 10**6)
        self.games = checks.integer("games", self.games, 1, 2**14)
        self.window = checks.integer("window", self.window, 1000, 10**7)
        self.td_lambda = checks.number("td_lambda", self.td_lambda, 0, 1)
        self.gamma = checks.number("gamma", self.gamma, 0, 1)
        self.win_bonus = checks.number("win_bonus", self.win_bonus, 0, 10)
        self.reuse = checks.number("reuse", self.reuse, 0, 100, above=True)
        self.batch = checks.integer("batch", self.batch, 1, 2**20)
        self.learning_rate = checks.number("learning_rate", self.learning_rate, 0, 1, above=True)
