"""An evaluation's tables, for a terminal."""

import itertools
from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Column, Table

from spider_agents import Aggregate, Comparison, Evaluation
from spider_agents.agent import shortened
from spider_app.cli.common import out, printable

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
