"""The benchmark's protocol, and what a run's records show about its place under it. This module loads without torch."""

import collections
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from spider_agents import tensors
from spider_agents.evaluation import BENCHMARK_DEALS
from spider_agents.training.record import VALIDATION, Curve, Record, checked_record, curves_of
from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.options import suit_choices

DEALS = BENCHMARK_DEALS[:2000]
SEEDS = 5
BUDGETS = (1_000_000, 10_000_000)  # The open class has the budget None.
TRACKS = ("score", "shaped", "open")  # Each allows all that those before it do.
_OVERRUN = 1.05  # A run that asks for no more than a budget may still finish its last rollout.
# Settings that may differ between the runs of one recipe, as they do not change what is learned.
_INCIDENTAL = {"seed", "device", "threads", "precision", "workers", "ray", "checkpoint_every"}
_INCIDENTAL |= {"validation_games", "validate_every", "validate_steps", "validation_budget", "micro_batch_size"}


class BrokenRule(UsageError):
    """Runs that cannot stand on the scoreboard."""

    def __init__(self, what: str, rule: str) -> None:
        super().__init__(f"{what}. The protocol's rule: {rule}")


@dataclass(frozen=True)
class FinishedRun:
    """A run folder that the protocol admits."""

    folder: Path
    record: Record
    metadata: Mapping[str, Any]  # of its final weights

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / tensors.CHECKPOINT).is_file():
            raise BrokenRule(
                f"{folder} is no run folder with a {tensors.CHECKPOINT}", "the figure is that of a run's final weights"
            )
        try:
            metadata = tensors.read(folder / tensors.CHECKPOINT)[1]
            run = cls(folder, checked_record(metadata.get("run")), metadata)
            _ = run.suits, run.is_finished, run.recipe(), curves_of(run.record)  # Damage is named now.
        except UsageError as error:
            raise UsageError(f"cannot read the run {folder}: {error}") from None
        if not run.is_finished:
            raise BrokenRule(
                f"{folder} stopped at {run.record['steps']:,} steps, before its end, so resume it",
                "the figure is that of a run's final weights",
            )
        check_fair(str(folder), run.env_options)
        return run

    @property
    def weights(self) -> Path:
        return self.folder / tensors.CHECKPOINT

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.record["settings"])

    @property
    def suits(self) -> list[int]:
        return sorted(set(suit_choices(self.settings.get("suits"))))

    def _length(self, unit: str) -> float:
        """The steps or minutes that the run asked for."""
        return math.inf if self.settings.get(unit) is None else checks.number(unit, self.settings[unit], 0)

    @property
    def is_finished(self) -> bool:
        """A loop of a user's own may end before its `steps`."""
        reached = self.record["steps"] >= self._length("steps"), self.record["seconds"] >= 60 * self._length("minutes")
        return any(reached) or self.record.get("finished") is True

    @property
    def env_options(self) -> dict[str, Any]:
        options = self.record.get("env_options") or self.metadata.get("env_options")
        return options if isinstance(options, dict) else {}

    def curve(self, suits: int) -> Curve | None:
        """The validation win rate against steps."""
        return curves_of(self.record).get(f"{VALIDATION}win_rate_{suits}_suit")

    def uncounted(self) -> str | None:
        """What the run learned from besides its own steps, if anything. That puts it in the open class."""
        if self._has_search():
            return "learned from the planner's search"
        if start := self.settings.get("start_from") or self.record.get("start_from"):
            return f"began with the weights of {start}"
        return None if self.settings.get("starts") is None else "began its games at given starts"

    def _has_search(self) -> bool:
        taught = "planner" in (self.record.get("learned_from"), self.metadata.get("learned_from"))
        return taught or self.record["trainer"] in ("planner", "imitate")

    @property
    def budget(self) -> int | None:
        return None if self.uncounted() else next(filter(self._fits, BUDGETS), None)

    def _fits(self, budget: int) -> bool:
        return bool(self.record["steps"] <= (_OVERRUN if self._length("steps") <= budget else 1) * budget)

    def why_this_budget(self) -> str | None:
        """Words for a run whose budget is not the one that its `steps` setting suggests."""
        if cause := self.uncounted():
            return f"{self.folder} {cause}, which took steps that it does not count, so it is in the open class"
        made = self.record["steps"]
        for budget in reversed(BUDGETS):
            if not self._fits(budget) and (self._length("steps") <= budget or made <= _OVERRUN * budget):
                return (
                    f"{self.folder} made {made:,} steps, so it stands in the class above {budget:,}. To fit, ask for"
                    f" at most that many steps, and end under {_OVERRUN - 1:.0%} over"
                )
        return None

    def track(self, claimed: str | None = None) -> str:
        """The track that the records show, or the claimed one if they do not rule it out."""
        reward = self.settings.get("reward", self.env_options.get("reward"))
        if self._has_search():
            lowest, cause = "open", "learned from the planner's search"
        elif reward not in ("score", None):
            lowest, cause = "shaped", f"learned from the reward {reward}"
        elif self.settings.get("wrap") is not None:
            lowest, cause = "shaped", "has a wrap, which can change its rewards"
        else:
            lowest, cause = ("shaped", other) if (other := self.uncounted()) else ("score", "")
        if claimed is None:  # A loop that does not name its reward may have had any.
            return "shaped" if lowest == "score" and reward is None else lowest
        if TRACKS.index(checks.one_of("a track", claimed, TRACKS)) < TRACKS.index(lowest):
            raise BrokenRule(
                f"{self.folder} {cause}, so it belongs in the {lowest} track",
                "the score track learns from the game's score alone, and only the open track has search or a teacher",
            )
        return claimed

    def recipe(self) -> dict[str, Any]:
        """What the runs of one recipe share. Each may have its own seed and folder, also in a loop's `config`."""
        settings = self.settings
        if not isinstance(config := settings.pop("config", None) or {}, dict):
            raise UsageError('its "config" is damaged')
        settings |= {name: settings.get(name) is not None for name in ("start_from", "teacher")}
        shared = {
            name: value
            for name, value in config.items()
            if not isinstance(value, str) or self.folder.resolve().name not in Path(value).parts
        }
        return {
            name: value
            for name, value in (self.env_options | shared | settings | {"trainer": self.record["trainer"]}).items()
            if name not in _INCIDENTAL
        }


def check_fair(name: str, options: Mapping[str, Any]) -> None:
    for option in ("undo", "open_cards"):
        if options.get(option):
            raise BrokenRule(f"{name} has {option} on", "undo and open_cards are out, as they show hidden cards")


def entries(runs: Sequence[FinishedRun], suits: Sequence[int] = ()) -> Iterator[tuple[int, list[FinishedRun]]]:
    """The runs of each row, with its suit count. A run stands at the counts that it trained on, or else at `suits`."""
    rows = collections.defaultdict(list)
    for run in runs:
        for count in run.suits:
            if count in suits or not suits:
                rows[count, run.budget].append(run)
    for count in set(suits) - {count for count, _ in rows}:
        for run in runs:
            rows[count, run.budget].append(run)
    for (count, _), members in rows.items():
        for first, second in itertools.combinations(members, 2):
            _check_seeds_of_one_recipe(first, second)
        yield count, members


def _check_seeds_of_one_recipe(first: FinishedRun, second: FinishedRun) -> None:
    ours, theirs, both = first.recipe(), second.recipe(), f"{first.folder} and {second.folder}"
    for name in sorted(ours.keys() | theirs.keys()):
        if ours.get(name) != theirs.get(name):
            raise BrokenRule(
                f"{both} differ in {name}, {ours.get(name)} and {theirs.get(name)}, so give a narrower pattern",
                "a row is one recipe, and its runs differ only in their seeds",
            )
    if (seed := first.settings.get("seed")) == second.settings.get("seed"):
        raise BrokenRule(f"{both} both have the seed {seed}", f"a row has {SEEDS} runs, each from its own seed")
