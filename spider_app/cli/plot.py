"""`spider-gym plot`: learning curves, with bands over seeds."""

import enum
import math
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spider_agents.training.record import VALIDATION, Curve, band, curves_of, read_record
from spider_app.cli.agents import find_groups
from spider_app.cli.common import check_outputs, note
from spider_app.cli.reports import check_figure_path, label, save_figure, suit_words
from spider_gym.checks import UsageError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PANELS = 24
_PANELS_A_ROW = 3
_BY_SUITS = re.compile(r"(.*)_([124])_suit")
_TRAINING_CURVE = "win_rate"
_DEFAULT_CURVE = VALIDATION + _TRAINING_CURVE


class Axis(enum.StrEnum):
    STEPS = "steps"
    SECONDS = "seconds"


def plot(
    runs: Annotated[list[str] | None, typer.Argument(metavar="RUN...", help="Run folders, each drawn alone.")] = None,
    group: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=PATTERN", help="Runs of one recipe, drawn as a mean with a band. Repeatable."),
    ] = None,
    curve: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A curve, such as value_loss. Repeatable.", show_default=_DEFAULT_CURVE),
    ] = None,
    x: Annotated[Axis, typer.Option("--x", help="The horizontal axis.")] = Axis.STEPS,
    picture: Annotated[Path, typer.Option("--out", metavar="FILE", help=".png, .svg or .pdf.")] = Path("curves.png"),
) -> None:
    """Draw the learning curves of runs, with 95% bands over the seeds of each group."""
    if not runs and not group:
        raise UsageError("name a run folder, or runs with --group NAME=PATTERN (see spider-gym plot --help)")
    check_figure_path(picture)
    check_outputs([picture])
    recipes = {run: [run] for run in runs or ()} | find_groups(group or (), runs or ())
    curves = {run: _curves(run, x) for members in recipes.values() for run in members}
    panels = _panels(curve or _default_curves(curves), sorted({name for each in curves.values() for name in each}))

    from matplotlib.figure import Figure

    columns, rows = min(len(panels), _PANELS_A_ROW), math.ceil(len(panels) / _PANELS_A_ROW)
    figure = Figure(figsize=(1.5 + 4 * columns, 0.8 + 3.2 * rows), dpi=150, layout="constrained")
    for place, name in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        for index, (recipe, members) in enumerate(recipes.items()):
            draw_runs(axes, recipe, [curves[run][name] for run in members if name in curves[run]], f"C{index}")
            if lacking := [run for run in members if name not in curves[run]]:
                warnings.warn(f"there is no curve {name} in {', '.join(lacking)}", stacklevel=1)
        finish_panel(axes, name, x)
    names = [label(name, 32) + f" ({len(runs)} runs, 95% band)" * (len(runs) > 1) for name, runs in recipes.items()]
    add_legend(figure, names, [f"C{index}" for index in range(len(names))])
    save_figure(figure, picture)
    note(f"Wrote {picture}")


def _curves(run: str, x: Axis) -> dict[str, Curve]:
    record = read_record(Path(run))
    try:
        return curves_of(record, x.value)
    except UsageError as error:
        raise UsageError(f"cannot read the run {run}: {error}") from None


def _default_curves(curves: dict[str, dict[str, Curve]]) -> list[str]:
    """The validation win rate, and the training win rate if a run stopped before its first validation."""
    unvalidated = [run for run, names in curves.items() if not any(name.startswith(_DEFAULT_CURVE) for name in names)]
    validated = [_DEFAULT_CURVE] * (len(unvalidated) < len(curves))
    if not any(_TRAINING_CURVE in curves[run] for run in unvalidated):
        return [_DEFAULT_CURVE]
    note(f"There is no validation yet in {', '.join(unvalidated)}, so the win rate in training is drawn.")
    return [*validated, _TRAINING_CURVE]


def _panels(wanted: list[str], known: list[str]) -> list[str]:
    """The curves to draw. A name that no curve has stands for its curves by suit count."""
    panels = []
    for name in wanted:
        by_suits = [each for each in known if (match := _BY_SUITS.fullmatch(each)) and match[1] == name]
        if name not in known and not by_suits:
            raise UsageError(f"these runs have no curve {name}; give --curve one of: {', '.join(known) or 'none yet'}")
        panels += [name] if name in known else by_suits
    if len(panels := list(dict.fromkeys(panels))) > MAX_PANELS:
        raise UsageError(f"a plot holds at most {MAX_PANELS} curves, not {len(panels)}")
    return panels


def draw_runs(axes: "Axes", recipe: str, curves: list[Curve], colour: str) -> None:
    """One run as a line; or several as faint lines, under their mean and its band."""
    mean = band(curves) if curves else None
    for curve in curves:
        faint = {} if mean is None else {"alpha": 0.3, "linewidth": 0.7}
        axes.plot(*curve, color=colour, marker="." if len(curve.x) == 1 else "", **faint)  # type: ignore[arg-type]
    if mean is not None:
        axes.plot(mean.x, mean.mean, color=colour, linewidth=2, marker="o" if len(mean.x) == 1 else "")
        axes.fill_between(mean.x, mean.low, mean.high, color=colour, alpha=0.18, linewidth=6 * (len(mean.x) == 1))
    elif len(curves) > 1:
        warnings.warn(
            f"the runs of {recipe} have too few points in common for a band:"
            " train longer, and for validation curves with --validate-steps",
            stacklevel=1,
        )


def finish_panel(axes: "Axes", name: str, x: Axis) -> None:
    from matplotlib.ticker import EngFormatter, PercentFormatter

    match = _BY_SUITS.fullmatch(name)
    title = f"{match[1]}, {suit_words(int(match[2]))}" if match else name
    if name.startswith(_TRAINING_CURVE):
        title = f"training {title}"
    axes.set_title(label(title.replace(VALIDATION, "validation ").replace("_", " ")), fontsize=10, parse_math=False)
    axes.set_xlabel(x.value)
    axes.set_xlim(left=0)
    if x is Axis.STEPS:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if "win_rate" in name:
        axes.set_ylim(0, min(max(axes.get_ylim()[1], 0.01), 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(color="#e4e6ea")
    axes.spines[["top", "right"]].set_visible(False)


def add_legend(figure: "Figure", names: Iterable[str], colours: Iterable[str], columns: int = 2) -> None:
    from matplotlib.lines import Line2D

    lines = [Line2D([], [], color=colour, linewidth=2) for colour in colours]
    legend = figure.legend(lines, list(names), loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    for text in legend.get_texts():
        text.set_parse_math(False)
