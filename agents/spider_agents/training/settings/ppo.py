"""The settings of `train ppo`."""
# ruff: noqa: RUF009 (The defaults here are dataclass fields, made by `setting`.)

import contextlib
import dataclasses
import functools
import os
from collections.abc import Mapping, Sized
from dataclasses import dataclass
from typing import Any, Self

from spider_agents.policy import own_code
from spider_agents.policy.network import MAX_LAYERS, MAX_WIDTH, OBSERVATIONS, Architecture
from spider_agents.policy.relational import MAX_POSITIONS
from spider_agents.training.declarations import Check, integer, number, optional, setting, text, unchecked
from spider_agents.training.settings.common import batch_size_setting, budget_check, learning, share
from spider_agents.training.settings.policy import PolicySettings
from spider_gym import checks, custom
from spider_gym.checks import UsageError
from spider_gym.core.episodes import NEVER
from spider_gym.formats import files
from spider_gym.options import Options

MAX_ROLLOUT_STEPS = 2**22
# The relational network's sizes, each with the defaults that it changes.
_RELATIONAL = {"observation": "pieces", "stall": 30, "ent_coef": 0.01, "vf_coef": 5.0}
_LONG_RUNS = _RELATIONAL | {"gamma": 0.997, "gae_lambda": 0.92, "keep": 0.375}
SIZES: dict[str, dict[str, Any]] = {
    "small": _RELATIONAL | {"width": 64, "layers": 1, "learning_rate": 0.003, "gamma": 0.995, "gae_lambda": 0.85},
    "medium": _LONG_RUNS | {"width": 96, "layers": 1, "learning_rate": 0.0015, "num_envs": 1024, "batch_size": 2048},
    "large": _LONG_RUNS | {"width": 256, "layers": 4, "learning_rate": 0.0008, "num_envs": 8192, "batch_size": 16384},
}
# The settings that only our own loop has: its default, and what MaskablePPO does.
_LOOP_DEFAULTS: dict[str, tuple[Any, Any]] = {
    "keep": (0.5, 1.0),
    "optimizer": ("muon", "adam"),
    "precision": ("auto", "float32"),
}

_environment = functools.partial(setting, panel="Environment")
_OWN = "Your own network"


def _policy_kwargs(name: str, value: Any) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        kwargs = files.parse_json(value) if isinstance(value, str) else value
        if isinstance(kwargs, Mapping) and all(isinstance(key, str) for key in kwargs):
            return dict(kwargs)
    raise UsageError(f'{name} must be a dict, or JSON such as {{"net_arch": [256, 256]}}, not {checks.show(value)}')


def _kwargs_hold_code(stored: Any) -> bool:
    return stored is not None and any(
        own_code.holds_code(*each) for each in _policy_kwargs("policy_kwargs", stored).items()
    )


def _code(default: str | None, help: str, **details: Any) -> Any:
    """A setting that takes code of the user's, as the object or as "module:name"."""

    def store(value: Any) -> str | None:
        if isinstance(value, list | tuple):
            return ", ".join(map(custom.name_of, value))
        return None if value is None else custom.name_of(value)

    def is_only_named(stored: Any) -> bool:
        return custom.is_custom(stored) or not isinstance(stored, str | None)

    return setting(default, unchecked, help, typed=str, store=store, is_only_named=is_only_named, **details)


def _choice(*choices: str) -> Check:
    return lambda name, value: checks.one_of(name, value, choices)


def _own_loop(check: Check, help: str, name: str, **details: Any) -> Any:
    """A setting whose default depends on which loop trains, and is filled in once that is known."""
    ours, sb3 = _LOOP_DEFAULTS[name]
    return learning(None, optional(check), help, shown=str(ours), earlier=sb3, **details)


def _stored_starts(starts: Any) -> str | int | None:
    """A file's path, or how many starts a list has."""
    if isinstance(starts, str | os.PathLike):
        return os.fspath(starts)
    return len(starts) if isinstance(starts, Sized) else None


@dataclass
class PpoSettings(PolicySettings):
    TRAINER = "ppo"

    size: str | None = setting(
        None,
        optional(_choice(*SIZES)),
        "The relational network, `small`, `medium` or `large`, with the settings that suit it as defaults.",
        shown="the column network",
    )
    layers: int = learning(1, integer(1, MAX_LAYERS), "The relational network's rounds of messages between pieces.")
    curriculum: bool = _environment(
        False, checks.flag, "Split the run into equal stages, each of which adds the next entry of `--suits`."
    )
    reward: Any = _code(
        "shaped",
        "`shaped`, `score` (which is divided by 100), `win`, or your own as `module:name`.",
        panel="Environment",
    )
    observation: Any = _code(
        "features", "`features`, `pieces`, `cards`, `grid`, or your own as `module:name`.", panel="Environment"
    )
    starts: Any = _environment(
        None,
        unchecked,
        "A file of positions that training games start from. Validation plays whole deals.",
        shown="fresh deals",
        typed=str,
        metavar="FILE",
        store=_stored_starts,
        is_only_named=checks.is_integer,
    )
    avoid_repeats: bool | None = _environment(
        None, optional(checks.flag), "Mask moves that repeat a position.", shown="on, but for the score reward"
    )
    patience: int | None = _environment(
        100,
        optional(integer(1, NEVER)),
        "Steps with no reveal, run or deal that truncate a game. PPO then credits the position's value.",
    )
    stall: int | None = _environment(
        None,
        optional(integer(1, 10**6)),
        "Steps with no reveal, run or deal that end a training game with no credit. Play keeps to `--patience`.",
    )
    num_envs: int = learning(256, integer(1, 2**16), "Games stepped together.", key="games")
    n_steps: int = learning(32, integer(1), "Steps of each game between updates.", key="rollout")
    batch_size: int = batch_size_setting(512, integer(2))
    n_epochs: int = learning(1, integer(1, 1000), "Passes over a rollout.", key="epochs")
    gae_lambda: float = learning(0.8, share, "GAE's lambda.")
    ent_coef: float = learning(0.003, number(0), "The weight of the entropy bonus.", key="entropy")
    vf_coef: float = learning(0.5, number(0), "The weight of the value's loss.")
    keep: float = _own_loop(
        number(0, 1, above=True),
        "The share of a rollout that is learned from. Steps with large advantages, good or bad, are likelier kept.",
        "keep",
    )
    optimizer: str = _own_loop(
        _choice("muon", "adam"), "`muon` for the hidden layers and Adam for the rest, or `adam` for all.", "optimizer"
    )
    precision: str = _own_loop(
        _choice("auto", "float32", "bfloat16"),
        "What the hidden layers compute in: `float32`, `bfloat16`, or with `auto` bfloat16 where the hardware has it.",
        "precision",
        adjustable=True,
    )
    teacher: str | None = learning(
        None, optional(text), "Learn from a planner's moves too: `planner`, or a run folder of `train planner`."
    )
    budget: int | str = learning(200, budget_check, "The teacher's budget.", typed=str)
    teach: float = learning(
        0.5, number(0, 1, above=True), "The share of the run over which the teacher's weight falls from 1 to 0."
    )
    policy: Any = _code(
        None,
        "`MlpPolicy`, another of sb3-contrib's names, or a maskable policy class as `module:name`.",
        shown="ours for `features` and `pieces`, else an MLP",
        panel=_OWN,
    )
    policy_kwargs: dict[str, Any] | None = setting(
        None,
        optional(_policy_kwargs),
        "The policy's keywords, as JSON. A key that ends in `_class` or `_fn` takes `module:name`.",
        panel=_OWN,
        typed=str,
        metavar="JSON",
        store=lambda kwargs: kwargs and own_code.stored_kwargs(kwargs),
        is_only_named=_kwargs_hold_code,
    )
    wrap: Any = _code(None, "A function from the VecEnv to a wrapped one, as `module:name`.", panel=_OWN)
    callback: Any = _code(None, "An SB3 callback or its class, as `module:name`.", panel=_OWN, adjustable=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.avoid_repeats is None:
            self.avoid_repeats = self.reward != "score"
        Options.of(self.env_options)
        if self.observation == "text":
            raise UsageError('PPO learns from numbers: give an observation such as "features" or "pieces", not "text"')
        if self.policy_kwargs and "width" in self.policy_kwargs and self.policy in (None, "SpiderPolicy"):
            self.width = checks.integer("width", self.policy_kwargs["width"], 1, MAX_WIDTH)
        if self.layers != 1 and self.observation != "pieces":
            raise UsageError('layers is for the relational network: give a size, or observation="pieces"')
        for name, (ours, sb3) in _LOOP_DEFAULTS.items():
            if getattr(self, name) is None:
                setattr(self, name, sb3 if self.needs_sb3 else ours)
        if self.observation == "pieces":
            checks.integer("batch_size (batch)", self.batch_size, 2, MAX_POSITIONS)
        checks.integer("n_steps (rollout)", self.n_steps, 1, MAX_ROLLOUT_STEPS // self.num_envs)
        if self.num_envs * self.n_steps % self.batch_size:
            raise UsageError(
                f"batch_size, {self.batch_size}, must divide num_envs * n_steps (games * rollout),"
                f" {self.num_envs * self.n_steps}"
            )

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        named = cls.by_field(given)
        size = SIZES[checks.one_of("size", named["size"], SIZES)] if named.get("size") is not None else {}
        settings = cls(**size | named)
        if size and settings.observation != "pieces":
            raise UsageError('a size is of the relational network, which reads "pieces": leave out the observation')
        in_sb3: dict[str, Any] = {name: sb3 for name, (_, sb3) in _LOOP_DEFAULTS.items()} | {"teacher": None}
        own = [name for name, value in in_sb3.items() if named.get(name) not in (None, value)]
        if own and settings.needs_sb3:
            raise UsageError(
                f"MaskablePPO trains a run with a policy, wrap, callback or observation of yours, and has no {own[0]}:"
                " leave that out"
            )
        return dataclasses.replace(settings, **in_sb3) if settings.needs_sb3 else settings

    def fitted_to(self, architecture: Architecture, given: Mapping[str, Any]) -> dict[str, Any]:
        network: dict[str, Any] = {"width": architecture.width, "layers": architecture.layers}
        if not self.needs_sb3 or architecture.name == "relational":
            network["observation"] = architecture.observation
        return self._with(network, given)

    @property
    def needs_sb3(self) -> bool:
        """Whether the run has parts that are written against SB3, and so is trained by MaskablePPO."""
        parts = self.policy, self.policy_kwargs, self.wrap, self.callback
        return any(part is not None for part in parts) or self.observation not in OBSERVATIONS.values()

    @property
    def rollout_size(self) -> int:
        return self.num_envs * self.n_steps

    @property
    def architecture(self) -> Architecture:
        return Architecture.reading(self.observation, self.width, self.layers)

    @property
    def env_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("observation", "reward", "avoid_repeats", "patience")}

    @property
    def stored_env_options(self) -> dict[str, Any]:
        """With the user's code by name."""
        stored = self.stored()
        return {name: stored[name] for name in self.env_options}
