"""Win rates as a table for a page or a paper."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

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
    latex = checks.one_of("a table's format", format, ("markdown", "latex")) == "latex"
    named = _named(results)
    baselines = _baselines(named, baseline)
    seeds = any(isinstance(result, Aggregate) for _, result in named)
    limits = unusual_limits(runs_of(result)[0] for _, result in named)
    escape, percent = (_latex_text, "\\%") if latex else (_markdown_text, "%")

    def figures(value: float, interval: tuple[float, float], style: str) -> list[str]:
        middle, low, high = ((f"${100 * x:{style}}$" if latex else f"{100 * x:{style}}") for x in (value, *interval))
        return [middle, f"{low} to {high}"]

    heading = ["agent", "suits", "deals", *map(escape, limits), *["seeds"] * seeds, "games"]
    heading += [f"won ({percent})", f"95{percent} interval"]
    if baseline is not None:
        heading += [f"against {escape(baseline)}", f"95{percent} interval"]
    rows = [heading]
    for name, result in named:
        first, *others = runs_of(result)
        row = [escape(with_marks(name, open_cards=first.open_cards, undo=first.undo)), str(first.suits), first.deals]
        row += [*limit_cells(first, limits), *[str(1 + len(others))] * seeds, f"{len(first.games):,}"]
        row += figures(result.win_rate, result.interval, ".1f")
        if name != baseline and result.suits in baselines:
            pair = compare(result, baselines[result.suits])
            row += figures(pair.difference, pair.interval, "+z.1f")
        rows.append(row + [""] * (len(heading) - len(row)))
    return _latex(rows) if latex else _markdown(rows)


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
