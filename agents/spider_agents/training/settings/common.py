"""What every run takes, and the settings that several trainers declare alike."""
# ruff: noqa: RUF009 (The defaults here are dataclass fields, made by `setting`.)

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from spider_agents.evaluation.evaluate import VALIDATION_DEALS
from spider_agents.training.declarations import Check, declared, integer, number, optional, setting, text
from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.options import Options

DEFAULT_MINUTES = 5.0
# Pairs that each say the same thing in their own unit. A resumed run that is given one forgets the other.
_ALTERNATIVES = ({"minutes", "steps"}, {"validate_every", "validate_steps"})

learning = functools.partial(setting, panel="Learning")
_seconds = number(0, above=True)
share = number(0, 1)


def _suit_counts(name: str, value: Any) -> list[int]:
    suits: list[int] = Options(suits=value).suits
    return suits


def budget_check(name: str, value: Any) -> int | str:
    if isinstance(value, str):
        return budget_check(name, int(value)) if value.isdecimal() else value
    return checks.integer(name, value, 1)


def _json_object(name: str, value: Any) -> Any:
    try:
        return json.loads(json.dumps(dict(value), allow_nan=False))
    except (TypeError, ValueError):
        raise UsageError(f"{name} must be a dict of numbers, text and lists, not {checks.show(value)}") from None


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


def suits_setting(default: Any, **details: Any) -> Any:
    help = "The suit counts that games draw from, as in `--suits 1 2`. Repeat a count to weight it."
    return setting(default, _suit_counts, help, typed=list[int], metavar="N...", **details)


def validate_every_setting(seconds: int) -> Any:
    help = "Seconds between validations. There is always one at the end."
    return setting(None, optional(_seconds), help, shown=str(seconds), adjustable=True)


def checkpoint_every_setting(default: float) -> Any:
    return setting(default, number(0), "Seconds between checkpoints.", adjustable=True)


def start_from_setting(bundled: str) -> Any:
    help = f"Begin with the weights of a run folder or a file, or with `{bundled}` the bundled ones."
    return setting(None, optional(text), help, metavar="WEIGHTS")


def batch_size_setting(default: int, check: Check, **details: Any) -> Any:
    return learning(default, check, "Positions in a minibatch.", key="batch", **details)


def buffer_size_setting(default: int, most: int) -> Any:
    help = f"Positions in the replay buffer, up to {most:,}."
    return learning(default, integer(1000, most), help, key="window", aliases=("replay_buffer",))


def replay_ratio_setting(default: float, **details: Any) -> Any:
    help = "How often a position is learned from, on average."
    return learning(default, number(0, 100, above=True), help, key="reuse", **details)


@dataclass
class Settings:
    """What every run takes. It ends after `minutes` or `steps`, whichever comes first."""

    TRAINER: ClassVar[str]  # the name in run.json and on the command line
    VALIDATE_EVERY: ClassVar[int] = 120

    suits: Any = suits_setting(1)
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
    validate_every: float | None = validate_every_setting(VALIDATE_EVERY)
    validate_steps: int | None = setting(
        None,
        optional(integer(1)),
        "Or validate at each multiple of this many steps, so that the curves of several runs line up.",
        adjustable=True,
    )
    checkpoint_every: float = checkpoint_every_setting(30.0)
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
                raise UsageError(f"the trainer has no setting {checks.show(keyword)}; it has {names}")
            if (other := spelled.setdefault(fields[keyword], keyword)) != keyword:
                raise UsageError(f"{other} and {keyword} are two names of one setting: give one")
        return {name: given[keyword] for name, keyword in spelled.items()}

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        return cls(**cls.by_field(given))

    @classmethod
    def resumed(cls, stored: Mapping[str, Any], given: Mapping[str, Any], folder: object) -> Self:
        """The stored settings, with the changes that a resumed run may make."""
        earlier = {each.name: each.earlier for each in declared(cls) if each.earlier is not None}
        before, given = earlier | cls.by_field(stored), cls.by_field(given)
        needed = [
            each for each in declared(cls) if each.name not in given and each.is_only_named(before.get(each.name))
        ]
        if needed:
            trained = ", ".join(f"{each.flags[0]} ({_in_words(before[each.name])})" for each in needed)
            raise UsageError(
                f"to resume {folder}, give these again, as flags or as keywords: {trained}."
                " A file never makes spider-gym import code, and holds no objects"
            )
        forgotten: dict[str, Any] = {name: None for pair in _ALTERNATIVES if pair & given.keys() for name in pair}
        settings = cls(**before | forgotten | given)
        after = settings.stored()
        for each in declared(cls):
            kept = before.get(each.name, each.default)
            if each.name in given and not each.adjustable and after[each.stored_as] != kept:
                raise UsageError(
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
