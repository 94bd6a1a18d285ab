"""Evaluations on the same deals, taken together: the runs of one recipe, and one agent or recipe against another."""

import dataclasses
import functools
import itertools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, TypeAlias

import numpy as np

from spider_agents.evaluation.results import Evaluation, GameResult, PickledByFields, with_marks
from spider_agents.evaluation.statistics import Wins, difference_over_seeds, over_seeds
from spider_gym import checks
from spider_gym.checks import UsageError

_MOVES_TO_TELL_RUNS_APART = 100  # Different agents may agree on fewer by chance.


@dataclass(frozen=True, repr=False)
class Aggregate(PickledByFields):
    """Runs of one recipe, each trained from its own seed, on the same deals. `aggregate` makes one.

    Attributes:
        agent: The recipe's name.
        evaluations: One for each run.
    """

    agent: str
    evaluations: tuple[Evaluation, ...]

    @property
    def suits(self) -> int:
        """The suit count that the runs played."""
        return self.evaluations[0].suits

    @property
    def win_rates(self) -> list[float]:
        """Each run's win rate."""
        return [run.win_rate for run in self.evaluations]

    @property
    def win_rate(self) -> float:
        """The mean of the runs' win rates."""
        return fmean(self.win_rates)

    @functools.cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% interval for the recipe's win rate, over both seeds and deals."""
        return over_seeds(wins_of(self), self.evaluations[0]._repeats)

    def summary(self) -> dict[str, Any]:
        """The settings and the figures, as a plain dict that `json.dumps` takes. `"games"` counts those of one run."""
        first = self.evaluations[0]
        return {
            "agent": self.agent,
            "suits": self.suits,
            **first._conditions(),
            "seeds": len(self.evaluations),
            "games": len(first.games),
            "deals": first.deals,
            "win_rate": self.win_rate,
            "interval": list(self.interval),
            "win_rates": self.win_rates,
        }

    def to_records(self) -> list[dict[str, Any]]:
        """`Evaluation.to_records` of every run, with the recipe's name as `agent` and the run's index as `run`."""
        return [
            record | {"agent": self.agent, "run": index}
            for index, run in enumerate(self.evaluations)
            for record in run.to_records()
        ]

    def __repr__(self) -> str:
        first, (low, high) = self.evaluations[0], self.interval
        name = with_marks(self.agent, open_cards=first.open_cards, undo=first.undo)
        return (
            f"<Aggregate of {name}, suits={self.suits}, seeds={len(self.evaluations)},"
            f" games={len(first.games):,}: won {self.win_rate:.1%} ({low:.1%} to {high:.1%})>"
        )


Measured: TypeAlias = Evaluation | Aggregate


@dataclass(frozen=True)
class Comparison(PickledByFields):
    """Agent or recipe `a` against `b`, on the same deals. `compare` makes one.

    Attributes:
        a: The name of the first.
        b: The name of the second.
        suits: The suit count that both played.
        games: How many games each played; for a recipe, each of its runs.
        only_a: The deals that `a` won and `b` lost. For recipes, the mean over all pairs of their runs.
        only_b: The deals that `b` won and `a` lost.
        difference: The win rate of `a` less that of `b`.
        interval: Its 95% interval: Tango's for two agents, and over seeds and deals if either is a recipe.
        unequal: Each of `patience`, `max_steps`, `open_cards` and `undo` that the two did not share, with the values
            of `a` and of `b`. These can explain a difference as well as the agents can. `None` in a pickle that did
            not record them.
    """

    a: str
    b: str
    suits: int
    games: int
    only_a: float
    only_b: float
    difference: float
    interval: tuple[float, float]
    unequal: dict[str, tuple[Any, Any]] | None = field(default=None, hash=False)

    def summary(self) -> dict[str, Any]:
        """The fields as a plain dict that `json.dumps` takes."""
        unequal = None if self.unequal is None else {name: list(pair) for name, pair in self.unequal.items()}
        return dataclasses.asdict(self) | {"interval": list(self.interval), "unequal": unequal}


def aggregate(evaluations: Iterable[Evaluation], name: str | None = None) -> Aggregate:
    """The win rate of a recipe, from evaluations of its runs on the same deals and under the same limits.

    Train each run from its own seed, and give three or more. A run that is given twice is refused. `name` is by
    default the first run's.
    """
    runs = tuple(evaluations) if isinstance(evaluations, Iterable) else ()
    if not runs or not all(isinstance(run, Evaluation) for run in runs):
        raise UsageError(
            f"aggregate needs a list of results of spider_agents.evaluate, one a run, not {checks.show(evaluations)}"
        )
    if name is not None and not isinstance(name, str):
        raise UsageError(f"a recipe's name must be text, not {checks.show(name)}: give all of its runs in one list")
    name = runs[0].agent if name is None else name
    _check_same_games(runs)
    check_same_conditions(name, [run._conditions() for run in runs])
    for (i, first), (j, second) in itertools.combinations(enumerate(runs, 1), 2):
        if _is_same_run(first, second):
            raise UsageError(
                f"runs {i} and {j} of {name} played the same moves in every game, so they are one run and not two"
                " seeds: give each run once, and train each from its own seed"
            )
    if len(runs) == 1:
        warnings.warn(f"{name} has one run, so its interval is over deals alone", stacklevel=2)
    return Aggregate(name, runs)


def compare(a: Measured, b: Measured) -> Comparison:
    """Pair two evaluations of the same deals, game by game. Either may be an `aggregate` of several runs."""
    for given in (a, b):
        if not isinstance(given, Evaluation | Aggregate):
            raise UsageError(
                f"compare needs two results of spider_agents.evaluate or aggregate, not {checks.show(given)}"
            )
    first, second = runs_of(a)[0], runs_of(b)[0]
    _check_same_games([first, second])
    ours, theirs = wins_of(a), wins_of(b)
    games, pairs = ours.shape[1], len(ours) * len(theirs)
    alone = [int(won.sum(0) @ (~lost).sum(0)) for won, lost in ((ours, theirs), (theirs, ours))]
    only_a, only_b = (count if pairs == 1 else count / pairs for count in alone)
    interval = difference_over_seeds(ours, theirs, first._repeats)
    unequal = _unequal(first._conditions(), second._conditions())
    return Comparison(a.agent, b.agent, a.suits, games, only_a, only_b, (only_a - only_b) / games, interval, unequal)


def runs_of(result: Measured) -> tuple[Evaluation, ...]:
    return result.evaluations if isinstance(result, Aggregate) else (result,)


def check_same_conditions(recipe: str, conditions: Sequence[Mapping[str, Any]]) -> None:
    """One figure cannot stand for runs that played under different limits."""
    for other in conditions[1:]:
        for name, (first, second) in _unequal(conditions[0], other).items():
            raise UsageError(f"the runs of {recipe} differ in {name}, {first} and {second}: evaluate all with the same")


def _unequal(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    return {name: (value, second[name]) for name, value in first.items() if value != second[name]}


def wins_of(result: Measured) -> Wins:
    return np.array([[game.won for game in run.games] for run in runs_of(result)], np.bool_)


def _check_same_games(evaluations: Sequence[Evaluation]) -> None:
    first = evaluations[0]
    for other in evaluations[1:]:
        if other.suits != first.suits or other._starts != first._starts:
            raise UsageError(
                f"{first.agent} and {other.agent} played different games:"
                " evaluate both with the same suits and the same deals"
            )


def _is_same_run(first: Evaluation, second: Evaluation) -> bool:
    if first.agent != second.agent and sum(game.moves for game in first.games) < _MOVES_TO_TELL_RUNS_APART:
        return False
    return all(_course(ours) == _course(theirs) for ours, theirs in zip(first.games, second.games, strict=True))


def _course(game: GameResult) -> tuple[object, ...]:
    return (
        game.won,
        game.moves,
        None if game.replay is None else game.replay.moves,
    )  # A baseline's games have no replay.
