"""Win rates as a table for a page or a paper."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from spider_agents.evaluation.comparison import Aggregate, Measured, compare, runs_of
from spider_agents.evaluation.results import Evaluation
from spider_gym import checks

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
        raise ValueError(f"baseline must name a row, and {checks.show(baseline)} is none of {[n for n, _ in named]}")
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
        raise ValueError(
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
