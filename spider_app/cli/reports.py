"""An evaluation as a picture: win rates, and under them the differences between agents."""

import csv
import hashlib
import io
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rich import box
from rich.table import Column, Table

from spider_agents import Aggregate, Comparison, Evaluation, table
from spider_agents.agent import shortened
from spider_agents.evaluation.comparison import Measured
from spider_app.cli.common import out, printable, progress_bar, save
from spider_gym.checks import UsageError
from spider_gym.formats import files

# An evaluation's tables, for a terminal.

_UNLIMITED = 10_000
_MAX_FOR_ALL_PAIRS = 3


def label(name: str, longest: int = 40) -> str:
    """An agent's name for display."""
    return shortened(printable(name), longest)


def suit_words(suits: int) -> str:
    return f"{suits} suit{'s' * (suits > 1)}"


def learning_words(teacher: str) -> str:
    return "the planner" if teacher == "planner" else "rewards alone"


def show(
    evaluations: Sequence[Evaluation],
    groups: Sequence[Aggregate],
    comparisons: Sequence[Comparison],
    caption: str,
    teachers: dict[str, str],
) -> None:
    evaluations = sorted(evaluations, key=lambda each: (each.suits, -each.win_rate, -each.mean_runs))
    out.print(caption, style="bold", soft_wrap=True)
    _print_table(
        ["suits", "agent", "won", "95% interval", "runs", "score\nwon", "score\nlost", "moves", "ms a\ngame"],
        map(_figures, evaluations),
    )
    for name, teacher in teachers.items():
        out.print(f"{label(name)} learned from {learning_words(teacher)}.", soft_wrap=True)
    endings = [ending for ending in evaluations[0].endings if any(each.endings[ending] for each in evaluations)]
    out.print("\nHow the games ended", style="bold")
    _print_table(
        ["suits", "agent", *endings],
        (
            [str(each.suits), label(each.agent), *(f"{each.endings[ending]:,}" for ending in endings)]
            for each in evaluations
        ),
    )
    if groups:
        out.print("\nGroups of runs, with intervals over seeds and deals", style="bold", soft_wrap=True)
        _print_table(["suits", "group", "seeds", "won", "95% interval", "worst\nrun", "best\nrun"], map(_group, groups))
    if comparisons:
        _show_comparisons(comparisons)


def _show_comparisons(pairs: Sequence[Comparison]) -> None:
    out.print("\nA against B on the same deals, in points of win rate", style="bold", soft_wrap=True)
    many = len({name for pair in pairs for name in (pair.a, pair.b)}) > _MAX_FOR_ALL_PAIRS
    shown = [pair for pair in pairs if pair.a == pairs[0].a or not many]
    _print_table(["suits", "A", "B", "A - B", "95% interval", "only A\nwon", "only B\nwon"], map(_difference, shown))
    if many:
        out.print("Each is compared with the first. --json gives all pairs.", soft_wrap=True)


def _group(group: Aggregate) -> list[str]:
    low, high = group.interval
    return [
        str(group.suits),
        label(group.agent),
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
        label(result.agent),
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


def _print_table(headers: Sequence[str], rows: Iterable[list[str]]) -> None:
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
    roomy = out.options.update_width(_UNLIMITED)
    width = out.measure(table, options=roomy).maximum
    if out.is_terminal and out.width >= 80:
        width = min(width, out.width)
    table.width = width
    out.print(table, crop=False)


# An evaluation's games and win rates as files.

_FIELDS = ("agent", "suits", "deal", "won", "runs", "score", "moves", "seconds", "ending", "error")
_MAX_FOLDER_LENGTH = 80
_TABLE_FORMATS: dict[str, Literal["markdown", "latex"]] = {".md": "markdown", ".tex": "latex"}
Numbers = Mapping[int, Iterable[int]]  # for each suit count, the number of each deal, or of each position in its file


def table_format(path: Path) -> Literal["markdown", "latex"]:
    if path.suffix.lower() not in _TABLE_FORMATS:
        raise UsageError(f"cannot write a table as {path}: end its name in .md for Markdown, or .tex for LaTeX")
    return _TABLE_FORMATS[path.suffix.lower()]


def save_table(path: Path, results: Sequence[Measured]) -> None:
    """Each result is compared with the first."""
    baseline = results[0].agent if len({result.agent for result in results}) > 1 else None
    files.write_atomically(path, f"{table(results, table_format(path), baseline=baseline)}\n".encode())


def _cell(text: str) -> str:
    """A spreadsheet would run text that begins like a formula; a leading quote keeps it text."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def save_csv(path: Path, evaluations: Sequence[Evaluation], numbers: Numbers) -> None:
    content = io.StringIO()
    writer = csv.writer(content, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_FIELDS)
    for evaluation in evaluations:
        for number, game in zip(numbers[evaluation.suits], evaluation.games, strict=True):
            figures = number, int(game.won), game.runs, game.score, game.moves, round(game.seconds, 6)
            writer.writerow([_cell(evaluation.agent), evaluation.suits, *figures, game.ending, _cell(game.error or "")])
    text = content.getvalue()
    # Excel needs the byte-order mark to read UTF-8, and other readers are better off without it.
    files.write_atomically(path, text.encode("ascii" if text.isascii() else "utf-8-sig"))


def _folder(agent: str) -> str:
    """A folder's name that any system takes. One that had to be changed ends in a hash, so that no two are the same."""
    plain = re.sub(r"[^a-z0-9_]+", "-", agent.lower())[-_MAX_FOLDER_LENGTH:].strip("-")
    return plain if plain == agent else f"{plain or 'agent'}-{hashlib.sha256(ascii(agent).encode()).hexdigest()[:6]}"


def write_replays(folder: Path, evaluations: Sequence[Evaluation], numbers: Numbers) -> None:
    games = [
        (evaluation, number, game)
        for evaluation in evaluations
        for number, game in zip(numbers[evaluation.suits], evaluation.games, strict=True)
    ]
    with progress_bar() as progress:
        for evaluation, number, game in progress.track(games, description="saving replays"):
            game.replay.save(folder / _folder(evaluation.agent) / f"{evaluation.suits}suit-{number:05}.json")


# An evaluation as a picture: win rates, and under them the differences between agents.

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CLEAR, _UNCLEAR = "#1f5fa8", "#8a8f98"


def save_plot(path: Path, evaluations: Sequence[Measured], comparisons: Sequence[Comparison], caption: str) -> None:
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
    save(figure, path)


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
