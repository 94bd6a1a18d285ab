"""Win rates as a table for a page or a paper."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from spider_agents.agent import printable
from spider_agents.evaluation.comparison import Aggregate, Measured, compare, runs_of
from spider_agents.evaluation.results import Evaluation, with_marks
from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.options import STEP_LIMIT, Options

_DEFAULT_LIMITS = {"patience": Options.patience, "max_steps": STEP_LIMIT}
# An underscore inside a word has no meaning in Markdown. A colon, an at sign or "www." could start a link or an emoji.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$#!{}^@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:)|(?<=www)\.")
_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "#$%&_{}"}
    | {char: f"{{{char}}}" for char in "[]*`'"}  # After \\, two of these would be its options; the quotes join up.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': r"\texttt{\char34}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


@dataclass(frozen=True)
class Style:
    """How a table is written in one format: "markdown", "latex", or "plain" for cells that a terminal lays out."""

    format: str

    @property
    def percent(self) -> str:
        return "\\%" if self.format == "latex" else "%"

    def text(self, text: str) -> str:
        """A user's text, which stays text."""
        line = printable(text)
        if self.format == "latex":
            return re.sub("-(?=-)", "-{}", line.translate(_LATEX))  # Two hyphens would make a dash.
        return _MARKDOWN.sub(r"\\\g<0>", line).translate(_HTML) if self.format == "markdown" else line

    def points(self, value: float, interval: tuple[float, float], *, signed: bool = False) -> list[str]:
        """Two cells: a share in points, and its interval."""
        numbers = (f"{100 * x:{'+z.1f' if signed else '.1f'}}" for x in (value, *interval))
        middle, low, high = (f"${number}$" if self.format == "latex" else number for number in numbers)
        return [middle, f"{low} to {high}"]

    def table(self, rows: list[list[str]], words: int = 1) -> str:
        """The first row has the headings. The first `words` columns align left, and the rest right."""
        figures = len(rows[0]) - words
        if self.format == "markdown":
            rule = [":--"] * words + ["--:"] * figures
            return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))
        heading, *body = (" & ".join(row) + r" \\" for row in rows)
        begin = rf"\begin{{tabular}}{{{'l' * words}{'r' * figures}}}"
        return "\n".join([begin, r"\toprule", heading, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])


def table(
    results: Iterable[Measured] | Mapping[str, Measured],
    format: Literal["markdown", "latex"] = "markdown",
    *,
    baseline: str | None = None,
) -> str:
    """A table with a row for each `Evaluation` or `Aggregate`: its deals, its win rate and the 95% interval.

    `patience` and `max_steps` each get a column unless every row had the default. A policy that played with
    `open_cards` or `undo` is marked.

    Args:
        results: A list, or a dict whose keys name the rows.
        format: `"markdown"`, or `"latex"` for a `tabular` that needs the booktabs package.
        baseline: The name of a row. Each other row of that suit count shows its win rate less the baseline's.
    """
    style = Style(checks.one_of("a table's format", format, ("markdown", "latex")))
    named = _named(results)
    baselines = _baselines(named, baseline)
    seeds = any(isinstance(result, Aggregate) for _, result in named)
    limits = unusual_limits(runs_of(result)[0] for _, result in named)
    escape, percent = style.text, style.percent
    heading = ["agent", "suits", "deals", *map(escape, limits), *["seeds"] * seeds, "games"]
    heading += [f"won ({percent})", f"95{percent} interval"]
    if baseline is not None:
        heading += [f"against {escape(baseline)}", f"95{percent} interval"]
    rows = [heading]
    for name, result in named:
        first, *others = runs_of(result)
        row = [escape(with_marks(name, open_cards=first.open_cards, undo=first.undo)), str(first.suits), first.deals]
        row += [*limit_cells(first, limits), *[str(1 + len(others))] * seeds, f"{len(first.games):,}"]
        row += style.points(result.win_rate, result.interval)
        if name != baseline and result.suits in baselines:
            pair = compare(result, baselines[result.suits])
            row += style.points(pair.difference, pair.interval, signed=True)
        rows.append(row + [""] * (len(heading) - len(row)))
    return style.table(rows)


def unusual_limits(evaluations: Iterable[Evaluation]) -> list[str]:
    """Of "patience" and "max_steps", those that a table of these must show."""
    listed = list(evaluations)
    return [name for name, usual in _DEFAULT_LIMITS.items() if any(getattr(each, name) != usual for each in listed)]


def limit_cells(evaluation: Evaluation, names: Iterable[str]) -> list[str]:
    return ["none" if (limit := getattr(evaluation, name)) is None else f"{limit:,}" for name in names]


def _baselines(named: list[tuple[str, Measured]], baseline: str | None) -> dict[int, Measured]:
    """The baseline's row at each suit count."""
    found = [result for name, result in named if name == baseline]
    if baseline is not None and not found:
        raise UsageError(f"baseline must name a row, and {checks.show(baseline)} is none of {[n for n, _ in named]}")
    by_suits = {result.suits: result for result in found}
    if len(by_suits) < len(found):
        raise UsageError(
            f"baseline must name one row, and several of one suit count are named {checks.show(baseline)}:"
            " give a dict, whose keys name the rows"
        )
    return by_suits


def _named(results: Any) -> list[tuple[str, Measured]]:
    listed: list[Any] = [results] if not isinstance(results, Iterable) else list(results)
    measured = list(results.values()) if isinstance(results, Mapping) else listed
    if not measured or not all(isinstance(result, Evaluation | Aggregate) for result in measured):
        raise UsageError(
            f"table needs a list or dict of results of spider_agents.evaluate or aggregate, not {checks.show(results)}"
        )
    names = listed if isinstance(results, Mapping) else [result.agent for result in measured]
    return list(zip(map(str, names), measured, strict=True))
