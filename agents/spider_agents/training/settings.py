"""The trainers' settings, each declared once. This module loads without torch, so that `--help` can show them."""
# ruff: noqa: RUF009 (The defaults here are dataclass fields, made by `setting`.)

import contextlib
import functools
import json
import os
from collections.abc import Mapping, Sized
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from spider_agents.evaluation.evaluate import VALIDATION_DEALS
from spider_agents.parallel import MAX_WORKERS
from spider_agents.policy import own_code
from spider_agents.policy.network import MAX_WIDTH
from spider_agents.training.declarations import Check, declared, integer, number, optional, setting, text, unchecked
from spider_gym import checks
from spider_gym.formats import files
from spider_gym.kernel import NEVER
from spider_gym.mdp import names
from spider_gym.mdp.options import Options

DEFAULT_MINUTES = 5.0
MAX_ROLLOUT_STEPS = 2**22
# Pairs that each say the same thing in their own unit. A resumed run that is given one forgets the other.
_ALTERNATIVES = ({"minutes", "steps"}, {"validate_every", "validate_steps"})

_environment = functools.partial(setting, panel="Environment")
_learning = functools.partial(setting, panel="Learning")
_OWN = "Your own network"
_seconds = number(0, above=True)
_share = number(0, 1)


def _suit_counts(name: str, value: Any) -> list[int]:
    suits: list[int] = Options(suits=value).suits
    return suits


def _budget(name: str, value: Any) -> int | str:
    if isinstance(value, str):
        return _budget(name, int(value)) if value.isdecimal() else value
    return checks.integer(name, value, 1)


def _json_object(name: str, value: Any) -> Any:
    try:
        return json.loads(json.dumps(dict(value), allow_nan=False))
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a dict of numbers, text and lists, not {checks.show(value)}") from None


def _policy_kwargs(name: str, value: Any) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        kwargs = files.parse_json(value) if isinstance(value, str) else value
        if isinstance(kwargs, Mapping) and all(isinstance(key, str) for key in kwargs):
            return dict(kwargs)
    raise ValueError(f'{name} must be a dict, or JSON such as {{"net_arch": [256, 256]}}, not {checks.show(value)}')


def _kwargs_hold_code(stored: Any) -> bool:
    return stored is not None and any(
        own_code.holds_code(*each) for each in _policy_kwargs("policy_kwargs", stored).items()
    )


def _code(default: str | None, help: str, **details: Any) -> Any:
    """A setting that takes code of the user's, as the object or as "module:name"."""

    def store(value: Any) -> str | None:
        if isinstance(value, list | tuple):
            return ", ".join(map(names.name_of, value))
        return None if value is None else names.name_of(value)

    def is_only_named(stored: Any) -> bool:
        return names.is_own(stored) or not isinstance(stored, str | None)

    return setting(default, unchecked, help, typed=str, store=store, is_only_named=is_only_named, **details)


def _stored_starts(starts: Any) -> str | int | None:
    """A file's path, or how many starts a list has."""
    if isinstance(starts, str | os.PathLike):
        return os.fspath(starts)
    return len(starts) if isinstance(starts, Sized) else None


def _in_words(stored: Any) -> str:
    """A setting that a record only names."""
    return (
        f"a list of {stored:,}"
        if checks.is_integer(stored)
        else stored
        if isinstance(stored, str)
        else json.dumps(stored)
    )


# Settings that several trainers have, each with a default of its own.


def _suits(default: Any, **details: Any) -> Any:
    help = "The suit counts that games draw from, as in `--suits 1 2`. Repeat a count to weight it."
    return setting(default, _suit_counts, help, typed=list[int], metavar="N...", **details)


def _validate_every(seconds: int) -> Any:
    help = "Seconds between validations. There is always one at the end."
    return setting(None, optional(_seconds), help, shown=str(seconds), adjustable=True)


def _checkpoint_every(default: float) -> Any:
    return setting(default, number(0), "Seconds between checkpoints.", adjustable=True)


def _start_from(bundled: str) -> Any:
    help = f"Begin with the weights of a run folder or a file, or with `{bundled}` the bundled ones."
    return setting(None, optional(text), help, metavar="WEIGHTS")


def _batch_size(default: int, check: Check, **details: Any) -> Any:
    return _learning(default, check, "Positions in a minibatch.", key="batch", **details)


def _buffer_size(default: int, most: int) -> Any:
    help = f"Positions in the replay buffer, up to {most:,}."
    return _learning(default, integer(1000, most), help, key="window", aliases=("replay_buffer",))


def _replay_ratio(default: float, **details: Any) -> Any:
    help = "How often a position is learned from, on average."
    return _learning(default, number(0, 100, above=True), help, key="reuse", **details)


@dataclass
class Settings:
    """What every run takes. It ends after `minutes` or `steps`, whichever comes first."""

    TRAINER: ClassVar[str]  # the name in run.json and on the command line
    VALIDATE_EVERY: ClassVar[int] = 120

    suits: Any = _suits(1)
    minutes: float | None = setting(
        None,
        optional(_seconds),
        "How long the whole run trains and validates. Compiling is not counted.",
        shown=f"{DEFAULT_MINUTES:g}, unless `--steps` is given",
        adjustable=True,
    )
    steps: int | None = setting(
        None, optional(integer(1)), "Or for how many steps. With both, the first to pass ends the run.", adjustable=True
    )
    seed: int = setting(0, integer(0), "Seeds the weights and the deals. Different seeds share no games.")
    validation_games: int = setting(
        500, integer(1, len(VALIDATION_DEALS)), "How many validation deals are played at each suit count."
    )
    validate_every: float | None = _validate_every(VALIDATE_EVERY)
    validate_steps: int | None = setting(
        None,
        optional(integer(1)),
        "Or validate at each multiple of this many steps, so that the curves of several runs line up.",
        adjustable=True,
    )
    checkpoint_every: float = _checkpoint_every(30.0)
    device: str = setting("cpu", text, "A torch device: `cpu`, `cuda`, `mps` or `auto`.", adjustable=True)
    threads: int | None = setting(
        None, optional(integer(1, 1024)), "Threads for torch.", shown="the cores, up to 4", adjustable=True
    )

    def __post_init__(self) -> None:
        for each in declared(self):
            setattr(self, each.name, each.check(each.label, getattr(self, each.name)))
        if self.minutes is None and self.steps is None:
            self.minutes = DEFAULT_MINUTES
        if self.validate_every is None and self.validate_steps is None:
            self.validate_every = float(self.VALIDATE_EVERY)

    @classmethod
    def by_field(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Keywords in any of their spellings, under the names of the fields."""
        fields = {keyword: each.name for each in declared(cls) for keyword in each.keywords}
        spelled: dict[str, str] = {}
        for keyword in given:
            if keyword not in fields:
                names = ", ".join(each.name for each in declared(cls))
                raise ValueError(f"the trainer has no setting {checks.show(keyword)}; it has {names}")
            if (other := spelled.setdefault(fields[keyword], keyword)) != keyword:
                raise ValueError(f"{other} and {keyword} are two names of one setting: give one")
        return {name: given[keyword] for name, keyword in spelled.items()}

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        return cls(**cls.by_field(given))

    @classmethod
    def resumed(cls, stored: Mapping[str, Any], given: Mapping[str, Any], folder: object) -> Self:
        """The stored settings, with the changes that a resumed run may make."""
        before, given = cls.by_field(stored), cls.by_field(given)
        needed = [
            each for each in declared(cls) if each.name not in given and each.is_only_named(before.get(each.name))
        ]
        if needed:
            trained = ", ".join(f"{each.flags[0]} ({_in_words(before[each.name])})" for each in needed)
            raise ValueError(
                f"to resume {folder}, give these again, as flags or as keywords: {trained}."
                " A file never makes spider-gym import code, and holds no objects"
            )
        forgotten: dict[str, Any] = {name: None for pair in _ALTERNATIVES if pair & given.keys() for name in pair}
        settings = cls(**before | forgotten | given)
        after = settings.stored()
        for each in declared(cls):
            kept = before.get(each.name, each.default)
            if each.name in given and not each.adjustable and after[each.stored_as] != kept:
                raise ValueError(
                    f"{folder} has {each.label}={kept!r}, which a resumed run keeps."
                    f" To change it, begin a new run with --start-from {folder}"
                )
        return settings

    def stored(self) -> dict[str, Any]:
        """The settings as run.json holds them."""
        return {each.stored_as: each.store(getattr(self, each.name)) for each in declared(self)}


@dataclass
class LoopSettings(Settings):
    """The settings of a user's own training loop."""

    TRAINER = "own"

    config: dict[str, Any] | None = setting(None, optional(_json_object), "The loop's own settings, for the record.")


@dataclass
class PolicySettings(Settings):
    """What the trainers of the policy network share."""

    start_from: str | None = _start_from("ppo")
    width: int = _learning(96, integer(1, MAX_WIDTH), "The network's units for each column.")
    learning_rate: float = _learning(
        0.002, number(0, 1, above=True), "Adam's. It is level for half of the run, and then falls to a fiftieth."
    )
    gamma: float = _learning(0.99, _share, "The discount.")

    @property
    def env_options(self) -> dict[str, Any]:
        return {"observation": "features", "reward": "shaped", "avoid_repeats": True, "patience": Options.patience}


@dataclass
class PpoSettings(PolicySettings):
    TRAINER = "ppo"

    curriculum: bool = _environment(
        False, checks.flag, "Split the run into equal stages, each of which adds the next entry of `--suits`."
    )
    reward: Any = _code(
        "shaped",
        "`shaped`, `score` (which is divided by 100), `win`, or your own as `module:name`.",
        panel="Environment",
    )
    observation: Any = _code(
        "features", "`features`, `cards`, `grid`, or your own as `module:name`.", panel="Environment"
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
    num_envs: int = _learning(256, integer(1, 2**16), "Games stepped together.", key="games")
    n_steps: int = _learning(32, integer(1), "Steps of each game between updates.", key="rollout")
    batch_size: int = _batch_size(512, integer(2))
    n_epochs: int = _learning(1, integer(1, 1000), "Passes over a rollout.", key="epochs")
    gae_lambda: float = _learning(0.8, _share, "GAE's lambda.")
    ent_coef: float = _learning(0.003, number(0), "The weight of the entropy bonus.", key="entropy")
    policy: Any = _code(
        None,
        "`MlpPolicy`, another of sb3-contrib's names, or a maskable policy class as `module:name`.",
        shown="`SpiderPolicy` for `features`, else an MLP",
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
            raise ValueError('PPO learns from numbers: give the observation "features", "cards" or "grid", not "text"')
        if self.policy_kwargs and "width" in self.policy_kwargs and self.policy in (None, "SpiderPolicy"):
            self.width = checks.integer("width", self.policy_kwargs["width"], 1, MAX_WIDTH)
        checks.integer("n_steps (rollout)", self.n_steps, 1, MAX_ROLLOUT_STEPS // self.num_envs)
        if self.num_envs * self.n_steps % self.batch_size:
            raise ValueError(
                f"batch_size, {self.batch_size}, must divide num_envs * n_steps (games * rollout),"
                f" {self.num_envs * self.n_steps}"
            )

    @property
    def env_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("observation", "reward", "avoid_repeats", "patience")}


@dataclass
class ImitateSettings(PolicySettings):
    TRAINER = "imitate"

    teacher: str = setting(
        "planner", text, "A run folder or a file of weights from `train planner`.", shown="the bundled planner"
    )
    budget: int | str = setting(
        200,
        _budget,
        "The teacher's budget: a number, `fast`, `default` or `strong`. A small one gives more games in the time.",
        typed=str,
    )
    games: int = _learning(16, integer(1, 2**14), "Games between updates.")
    buffer_size: int = _buffer_size(100_000, 5_000_000)
    replay_ratio: float = _replay_ratio(2.0)
    batch_size: int = _batch_size(256, integer(1, 2**14))


_adjustable = functools.partial(_learning, adjustable=True)


@dataclass
class PlannerSettings(Settings):
    TRAINER = "planner"
    VALIDATE_EVERY = 600

    suits: Any = _suits((1, 2, 2, 2, 4, 4), adjustable=True)
    validate_every: float | None = _validate_every(VALIDATE_EVERY)
    checkpoint_every: float = _checkpoint_every(120.0)
    device: str = setting("cpu", text, "The planner always trains on the CPU.", adjustable=True, has_flag=False)
    start_from: str | None = _start_from("planner")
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
    buffer_size: int = _buffer_size(2_000_000, 10**7)
    replay_ratio: float = _replay_ratio(3.0, adjustable=True)
    batch_size: int = _batch_size(1024, integer(1, 2**20), adjustable=True)
    td_lambda: float = _adjustable(0.4, _share, "The lambda of the TD targets.")
    gamma: float = _adjustable(0.85, _share, "The discount at each deal.")
    win_bonus: float = _adjustable(0.3, number(0, 10), "What a win adds, as a share of a whole game's progress.")
    learning_rate: float = _adjustable(
        0.001, number(0, 1, above=True), "AdamW's. It falls to a twentieth. Give trained weights a quarter of it."
    )
