"""Evaluations on the same deals, taken together: the runs of one recipe, and one agent or recipe against another."""

import dataclasses
import functools
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, TypeAlias

import numpy as np

from spider_agents.evaluation.results import Evaluation
from spider_agents.evaluation.starts import StartKey, start_of
from spider_agents.evaluation.statistics import Wins, difference_over_seeds, over_seeds
from spider_gym import checks


@dataclass(frozen=True, repr=False)
class Aggregate:
    """Runs of one recipe, each trained from a seed of its own, on the same deals. `aggregate` makes one."""

    agent: str  # the recipe's name
    evaluations: tuple[Evaluation, ...]

    @property
    def suits(self) -> int:
        return self.evaluations[0].suits

    @property
    def win_rates(self) -> list[float]:
        """Each run's."""
        return [run.win_rate for run in self.evaluations]

    @property
    def win_rate(self) -> float:
        return fmean(self.win_rates)

    @functools.cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% interval for the recipe's win rate, over both seeds and deals."""
        return over_seeds(_wins(self))

    def summary(self) -> dict[str, Any]:
        """The figures, as a plain dict that `json.dumps` takes. `"games"` is their number in each run."""
        return {
            "agent": self.agent,
            "suits": self.suits,
            "seeds": len(self.evaluations),
            "games": len(self.evaluations[0].games),
            "win_rate": self.win_rate,
            "interval": list(self.interval),
            "win_rates": self.win_rates,
        }

    def __repr__(self) -> str:
        low, high = self.interval
        return (
            f"<Aggregate of {self.agent}, suits={self.suits}, seeds={len(self.evaluations)},"
            f" games={len(self.evaluations[0].games):,}: won {self.win_rate:.1%} ({low:.1%} to {high:.1%})>"
        )


Measured: TypeAlias = Evaluation | Aggregate


@dataclass(frozen=True)
class Comparison:
    """Agent or recipe `a` against `b`. Deals that both win or both lose say nothing about which is better."""

    a: str
    b: str
    suits: int
    games: int
    only_a: float  # deals that `a` won and `b` lost; for recipes, the mean over all pairs of their runs
    only_b: float
    difference: float  # the win rate of `a` less that of `b`
    interval: tuple[float, float]  # 95%: Tango's for two agents, and over seeds and deals if either is a recipe

    def summary(self) -> dict[str, Any]:
        """The fields as a plain dict that `json.dumps` takes."""
        return dataclasses.asdict(self) | {"interval": list(self.interval)}


def aggregate(evaluations: Iterable[Evaluation], name: str | None = None) -> Aggregate:
    """The win rate of a recipe, from evaluations of its runs on the same deals.

    Train each run from a seed of its own, and give three or more. `name` is by default the first run's.
    """
    runs = tuple(evaluations) if isinstance(evaluations, Iterable) else ()
    if not runs or not all(isinstance(run, Evaluation) for run in runs):
        raise ValueError(
            f"aggregate needs a list of results of spider_agents.evaluate, one a run, not {checks.show(evaluations)}"
        )
    if name is not None and not isinstance(name, str):
        raise ValueError(f"a recipe's name must be text, not {checks.show(name)}: give all of its runs in one list")
    _check_same_games(runs)
    if len(runs) == 1:
        warnings.warn(f"{name or runs[0].agent} has one run, so its interval is over deals alone", stacklevel=2)
    return Aggregate(runs[0].agent if name is None else name, runs)


def compare(a: Measured, b: Measured) -> Comparison:
    """Pair two evaluations of the same deals, game by game. Either may be an `aggregate` of several runs."""
    for given in (a, b):
        if not isinstance(given, Evaluation | Aggregate):
            raise ValueError(
                f"compare needs two results of spider_agents.evaluate or aggregate, not {checks.show(given)}"
            )
    _check_same_games([runs_of(a)[0], runs_of(b)[0]])
    ours, theirs = _wins(a), _wins(b)
    games, pairs = ours.shape[1], len(ours) * len(theirs)
    alone = [int(won.sum(0) @ (~lost).sum(0)) for won, lost in ((ours, theirs), (theirs, ours))]
    only_a, only_b = (count if pairs == 1 else count / pairs for count in alone)
    interval = difference_over_seeds(ours, theirs)
    return Comparison(a.agent, b.agent, a.suits, games, only_a, only_b, (only_a - only_b) / games, interval)


def runs_of(result: Measured) -> tuple[Evaluation, ...]:
    return result.evaluations if isinstance(result, Aggregate) else (result,)


def _wins(result: Measured) -> Wins:
    return np.array([[game.won for game in run.games] for run in runs_of(result)], np.bool_)


def _starts(evaluation: Evaluation) -> list[StartKey]:
    return [start_of(game.replay.at(0)) if game.deal is None else game.deal for game in evaluation.games]


def _check_same_games(evaluations: Sequence[Evaluation]) -> None:
    first, starts = evaluations[0], _starts(evaluations[0])
    for other in evaluations[1:]:
        if other.suits != first.suits or _starts(other) != starts:
            raise ValueError(
                f"{first.agent} and {other.agent} played different games:"
                " evaluate both with the same suits and the same deals"
            )
