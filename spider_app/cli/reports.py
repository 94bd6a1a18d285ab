"""What `spider-gym eval` reports: tables for a terminal, and files of games, win rates and plots."""

import csv
import hashlib
import io
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from rich import box
from rich.table import Column, Table

from spider_agents import Aggregate, Comparison, Evaluation, table
from spider_agents.agent import printable, shortened
from spider_agents.evaluation.comparison import Measured, runs_of
from spider_agents.evaluation.results import with_marks
from spider_agents.evaluation.tables import limit_cells, unusual_limits
from spider_app.cli.common import out, progress_bar
from spider_gym.checks import UsageError, extra
from spider_gym.formats import files

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# For each suit count, the number of each deal, or of each position in its file.
Numbers: TypeAlias = Mapping[int, Iterable[int]]

_UNLIMITED_WIDTH = 10_000
_MAX_FOR_ALL_PAIRS = 3
_MAX_FOLDER_LENGTH = 80
_TABLE_FORMATS: dict[str, Literal["markdown", "latex"]] = {".md": "markdown", ".tex": "latex"}
_LIMIT_HEADINGS = {"patience": "with\n--patience", "max_steps": "with\n--max-steps"}
_FIGURE_FORMATS = (".png", ".svg", ".pdf")
_CLEAR, _UNCLEAR = "#1f5fa8", "#8a8f98"  # for a difference whose interval leaves out 0, and for one that does not


def label(name: str, longest: int = 40) -> str:
    """An agent's name for display."""
    return shortened(printable(name), longest)


def suit_words(suits: int) -> str:
    return f"{suits} suit{'s' * (suits > 1)}"


def learning_words(teacher: str) -> str:
    return "the planner" if teacher == "planner" else "rewards alone"


def _marked(result: Measured, longest: int = 40) -> str:
    first = runs_of(result)[0]
    return with_marks(label(result.agent, longest), open_cards=first.open_cards, undo=first.undo)


def print_tables(
    evaluations: Sequence[Evaluation],
    groups: Sequence[Aggregate],
    comparisons: Sequence[Comparison],
    caption: str,
    teachers: dict[str, str],
) -> None:
    evaluations = sorted(evaluations, key=lambda each: (each.suits, -each.win_rate, -each.mean_runs))
    out.print(caption, style="bold", soft_wrap=True)
    print_table(
        ["suits", "agent", "won", "95% interval", "runs", "score\nwon", "score\nlost", "moves", "ms a\ngame"],
        map(_figures, evaluations),
    )
    for name, teacher in teachers.items():
        out.print(f"{label(name)} learned from {learning_words(teacher)}.", soft_wrap=True)
    _print_endings(evaluations)
    if groups:
        out.print("\nGroups of runs, with intervals over seeds and deals", style="bold", soft_wrap=True)
        print_table(["suits", "group", "seeds", "won", "95% interval", "worst\nrun", "best\nrun"], map(_group, groups))
    if comparisons:
        _print_comparisons(comparisons)


def _print_endings(evaluations: Sequence[Evaluation]) -> None:
    endings = [ending for ending in evaluations[0].endings if any(each.endings[ending] for each in evaluations)]
    limits = unusual_limits(evaluations)

    def row(each: Evaluation) -> list[str]:
        counts = (f"{each.endings[ending]:,}" for ending in endings)
        return [str(each.suits), _marked(each), *counts, *limit_cells(each, limits)]

    out.print("\nHow the games ended", style="bold")
    print_table(["suits", "agent", *endings, *(_LIMIT_HEADINGS[name] for name in limits)], map(row, evaluations))


def _print_comparisons(pairs: Sequence[Comparison]) -> None:
    out.print("\nA against B on the same deals, in points of win rate", style="bold", soft_wrap=True)
    many = len({name for pair in pairs for name in (pair.a, pair.b)}) > _MAX_FOR_ALL_PAIRS
    shown = [pair for pair in pairs if pair.b == pairs[0].b or not many]
    print_table(["suits", "A", "B", "A - B", "95% interval", "only A\nwon", "only B\nwon"], map(_difference, shown))
    for words in dict.fromkeys(map(_unequal_words, (pair for pair in shown if pair.unequal))):
        out.print(words, soft_wrap=True)
    if many:
        out.print("Each is compared with the first. --json gives all pairs.", soft_wrap=True)


def _unequal_words(pair: Comparison) -> str:
    settings = ", ".join(f"{name} ({a} and {b})".lower() for name, (a, b) in (pair.unequal or {}).items())
    return f"{label(pair.a)} and {label(pair.b)} played with different {settings}."


def _group(group: Aggregate) -> list[str]:
    low, high = group.interval
    return [
        str(group.suits),
        _marked(group),
        str(len(group.evaluations)),
        f"{group.win_rate:.1%}",
        f"{100 * low:.1f} to {100 * high:.1f}",
        f"{min(group.win_rates):.1%}",
        f"{max(group.win_rates):.1%}",
    ]


def _figures(result: Evaluation) -> list[str]:
    low, high = result.interval
    milliseconds = 1000 * result.seconds_per_game
    return [
        str(result.suits),
        _marked(result),
        f"{result.win_rate:.1%}",
        f"{100 * low:.1f} to {100 * high:.1f}",
        f"{result.mean_runs:.2f}",
        *("-" if score is None else f"{score:.0f}" for score in (result.mean_score_won, result.mean_score_lost)),
        f"{result.mean_moves:.0f}",
        f"{milliseconds:,.{1 if milliseconds < 100 else 0}f}",
    ]


def _difference(pair: Comparison) -> list[str]:
    low, high = pair.interval
    return [
        str(pair.suits),
        label(pair.a),
        label(pair.b),
        f"{100 * pair.difference:+.1f}",
        f"{100 * low:+.1f} to {100 * high:+.1f}",
        f"{pair.only_a:,.0f}",
        f"{pair.only_b:,.0f}",
    ]


def print_table(headers: Sequence[str], rows: Iterable[list[str]]) -> None:
    """The rows come in groups by their first cell. Names fold in a narrow terminal; figures are never cut."""
    columns = [
        Column(header, overflow="fold")
        if header in ("agent", "group", "A", "B")
        else Column(header, justify="right", no_wrap=True)
        for header in headers
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for _, group in itertools.groupby(rows, key=lambda row: row[0]):
        table.add_section()
        for row in group:
            table.add_row(*row)
    roomy = out.options.update_width(_UNLIMITED_WIDTH)
    width = out.measure(table, options=roomy).maximum
    if out.is_terminal and out.width >= 80:
        width = min(width, out.width)
    table.width = width
    out.print(table, crop=False)


def table_format(path: Path) -> Literal["markdown", "latex"]:
    if path.suffix.lower() not in _TABLE_FORMATS:
        raise UsageError(f"cannot write a table as {path}: end its name in .md for Markdown, or .tex for LaTeX")
    return _TABLE_FORMATS[path.suffix.lower()]


def save_table(path: Path, results: Sequence[Measured]) -> None:
    """Each result is compared with the first."""
    baseline = results[0].agent if len({result.agent for result in results}) > 1 else None
    files.write_atomically(path, f"{table(results, table_format(path), baseline=baseline)}\n".encode())


def save_csv(path: Path, evaluations: Sequence[Evaluation], numbers: Numbers) -> None:
    """A row for each game. One from a file of positions has its number there as both `deal` and `position`."""
    records = [
        record | ({"deal": number, "position": number} if record["deal"] is None else {})
        for evaluation in evaluations
        for number, record in zip(numbers[evaluation.suits], evaluation.to_records(), strict=True)
    ]
    content = io.StringIO()
    writer = csv.DictWriter(content, list(records[0]), quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in record.items()} for record in records)
    files.write_atomically(path, content.getvalue().encode())


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula; a leading quote keeps it text."""
    if isinstance(value, str):
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
    return int(value) if isinstance(value, bool) else round(value, 6) if isinstance(value, float) else value


def _folder(agent: str) -> str:
    """A folder's name that any system takes. One that had to be changed ends in a hash, so that no two are the same."""
    plain = re.sub(r"[^a-z0-9_]+", "-", agent.lower())[-_MAX_FOLDER_LENGTH:].strip("-")
    return plain if plain == agent else f"{plain or 'agent'}-{hashlib.sha256(ascii(agent).encode()).hexdigest()[:6]}"


def save_replays(folder: Path, evaluations: Sequence[Evaluation], numbers: Numbers) -> None:
    games = [
        (evaluation, number, game)
        for evaluation in evaluations
        for number, game in zip(numbers[evaluation.suits], evaluation.games, strict=True)
    ]
    with progress_bar() as progress:
        for evaluation, number, game in progress.track(games, description="saving replays"):
            game.replay.save(folder / _folder(evaluation.agent) / f"{evaluation.suits}suit-{number:05}.json")


def check_figure_path(path: Path) -> None:
    """Fail before the work if `save_figure` could not draw its result."""
    if path.suffix.lower() not in _FIGURE_FORMATS:
        raise UsageError(f"cannot draw {path}: its name must end in {', '.join(_FIGURE_FORMATS)}")
    with extra("plot"):
        import matplotlib  # noqa: F401


def save_figure(figure: "Figure", path: Path) -> None:
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:].lower())
    files.write_atomically(path, content.getvalue())


def save_plot(path: Path, evaluations: Sequence[Measured], comparisons: Sequence[Comparison], caption: str) -> None:
    """The win rates, and under them the differences between agents."""
    from matplotlib.figure import Figure

    limits = unusual_limits(runs_of(result)[0] for result in evaluations)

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
        _name_rows(rates, [_row_name(result, limits) for result in results])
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
    save_figure(figure, path)


def _row_name(result: Measured, limits: list[str]) -> str:
    shown = ", ".join(map(" ".join, zip(limits, limit_cells(runs_of(result)[0], limits), strict=True)))
    return _marked(result, 24) + f"\n{shown}" * bool(shown)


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
