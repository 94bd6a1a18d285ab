"""Evaluations on the same deals, taken together: the runs of one recipe, and one agent or recipe against another."""

import dataclasses
import functools
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal, TypeAlias

import numpy as np

from spider_agents.evaluation.results import Evaluation, StartKey, start_of
from spider_agents.evaluation.statistics import Wins, difference_over_seeds, over_seeds
from spider_gym import checks
from spider_gym.checks import UsageError

# Evaluations on the same deals, taken together: the runs of one recipe, and one agent or recipe against another.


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
        raise UsageError(
            f"aggregate needs a list of results of spider_agents.evaluate, one a run, not {checks.show(evaluations)}"
        )
    if name is not None and not isinstance(name, str):
        raise UsageError(f"a recipe's name must be text, not {checks.show(name)}: give all of its runs in one list")
    _check_same_games(runs)
    if len(runs) == 1:
        warnings.warn(f"{name or runs[0].agent} has one run, so its interval is over deals alone", stacklevel=2)
    return Aggregate(runs[0].agent if name is None else name, runs)


def compare(a: Measured, b: Measured) -> Comparison:
    """Pair two evaluations of the same deals, game by game. Either may be an `aggregate` of several runs."""
    for given in (a, b):
        if not isinstance(given, Evaluation | Aggregate):
            raise UsageError(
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
            raise UsageError(
                f"{first.agent} and {other.agent} played different games:"
                " evaluate both with the same suits and the same deals"
            )


# Win rates as a table for a page or a paper.

# An underscore inside a word has no meaning in Markdown. A colon, an at sign or "www." could start a link or an emoji.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$#!{}^@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:)|(?<=www)\.")
_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "#$%&_{}"}
    | {char: f"{{{char}}}" for char in "[]*`'"}  # After \\, two of these would be its options; the quotes join up.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': r"\texttt{\char34}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def table(
    results: Iterable[Measured] | Mapping[str, Measured],
    format: Literal["markdown", "latex"] = "markdown",
    *,
    baseline: str | None = None,
) -> str:
    """A row for each Evaluation or Aggregate, with its win rate and 95% interval. A dict's keys name the rows.

    `baseline` names a row: each other row of that suit count then shows its difference from it, on the same deals.
    The LaTeX is a `tabular` that needs the booktabs package.
    """
    latex = checks.one_of("a table's format", format, ("markdown", "latex")) == "latex"
    named = _named(results)
    baselines = {result.suits: result for name, result in named if name == baseline}
    if baseline is not None and not baselines:
        raise UsageError(f"baseline must name a row, and {checks.show(baseline)} is none of {[n for n, _ in named]}")
    seeds = any(isinstance(result, Aggregate) for _, result in named)
    escape, percent = (_latex_text, "\\%") if latex else (_markdown_text, "%")

    def figures(value: float, interval: tuple[float, float], style: str) -> list[str]:
        middle, low, high = ((f"${100 * x:{style}}$" if latex else f"{100 * x:{style}}") for x in (value, *interval))
        return [middle, f"{low} to {high}"]

    rows = [["agent", "suits", *["seeds"] * seeds, "games", f"won ({percent})", f"95{percent} interval"]]
    if baseline is not None:
        rows[0] += [f"against {escape(baseline)}", f"95{percent} interval"]
    for name, result in named:
        runs = runs_of(result)
        row = [escape(name), str(result.suits), *[str(len(runs))] * seeds, f"{len(runs[0].games):,}"]
        row += figures(result.win_rate, result.interval, ".1f")
        if name != baseline and result.suits in baselines:
            pair = compare(result, baselines[result.suits])
            row += figures(pair.difference, pair.interval, "+z.1f")
        rows.append(row + [""] * (len(rows[0]) - len(row)))
    return _latex(rows) if latex else _markdown(rows)


def _named(results: Any) -> list[tuple[str, Measured]]:
    listed: list[Any] = [results] if not isinstance(results, Iterable) else list(results)
    measured = list(results.values()) if isinstance(results, Mapping) else listed
    if not measured or not all(isinstance(result, Evaluation | Aggregate) for result in measured):
        raise UsageError(
            f"table needs a list or dict of results of spider_agents.evaluate or aggregate, not {checks.show(results)}"
        )
    names = listed if isinstance(results, Mapping) else [result.agent for result in measured]
    return list(zip(map(str, names), measured, strict=True))


def _one_line(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(text)).translate(_HTML)


def _latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", _one_line(text).translate(_LATEX))  # Two hyphens would make a dash.


def _markdown(rows: list[list[str]]) -> str:
    rule = [":--", *["--:"] * (len(rows[0]) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))


def _latex(rows: list[list[str]]) -> str:
    heading, *body = (" & ".join(row) + r" \\" for row in rows)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    return "\n".join([begin, r"\toprule", heading, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])
