"""An evaluation as a picture: win rates, and under them the differences between agents."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from spider_agents import Comparison
from spider_agents.evaluation.comparison import Measured
from spider_app.cli import figures
from spider_app.cli.tables import label, suit_words

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CLEAR, _UNCLEAR = "#1f5fa8", "#8a8f98"


def save(path: Path, evaluations: Sequence[Measured], comparisons: Sequence[Comparison], caption: str) -> None:
    from matplotlib.figure import Figure

    suit_counts = list(dict.fromkeys(evaluation.suits for evaluation in evaluations))
    heights = [len(rows) / len(suit_counts) for rows in (evaluations, comparisons) if rows]
    size = 2.5 + 3.3 * len(suit_counts), 0.5 + 0.8 * len(heights) + 0.42 * sum(heights)
    figure = Figure(figsize=size, dpi=150, layout="constrained")
    figure.suptitle(f"{caption}; 95% intervals", fontsize=10, parse_math=False)
    grid = figure.subplots(len(heights), len(suit_counts), squeeze=False, sharey="row", height_ratios=heights)
    for column, suits in enumerate(suit_counts):
        rates = grid[0, column]
        results = [result for result in evaluations if result.suits == suits]
        for row, result in enumerate(results):
            _draw(rates, row, result.win_rate, result.interval, f"{result.win_rate:.1%}", _CLEAR)
        _name_rows(rates, [label(result.agent, 24) for result in results])
        rates.set(title=suit_words(suits), xlabel="games won (%)", xlim=(-7, 107))
        if comparisons:
            differences = grid[1, column]
            pairs = [pair for pair in comparisons if pair.suits == suits]
            differences.axvline(0, color="black", linewidth=0.8)
            for row, pair in enumerate(pairs):
                colour = _UNCLEAR if pair.interval[0] <= 0 <= pair.interval[1] else _CLEAR
                _draw(differences, row, pair.difference, pair.interval, f"{100 * pair.difference:+.1f}", colour)
            _name_rows(differences, [f"{label(pair.a, 18)} \N{MINUS SIGN} {label(pair.b, 18)}" for pair in pairs])
            differences.set_xlabel("difference on the same deals (points)")
            differences.margins(x=0.1)
    figures.save(figure, path)


def _draw(axes: "Axes", row: int, value: float, interval: tuple[float, float], text: str, colour: str) -> None:
    axes.plot([100 * end for end in interval], [row, row], color=colour, linewidth=2)
    axes.plot(100 * value, row, "o", color=colour, markersize=5)
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
    axes.annotate(text, (100 * value, row), (0, 6), textcoords="offset points", ha="center", fontsize=8, bbox=backing)


def _name_rows(axes: "Axes", names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set_ylim(len(names) - 0.5, -0.7)
    axes.grid(axis="x", color="#e4e6ea")
    axes.spines[["top", "right"]].set_visible(False)
