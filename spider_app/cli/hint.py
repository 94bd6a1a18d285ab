"""`spider-gym hint`."""

from typing import Annotated

import numpy as np
import typer

from spider_app.cli import positions
from spider_app.cli.agents import make_planner
from spider_app.cli.common import print_json
from spider_app.cli.positions import DealOption, PickOption, PysolOption, SourceArgument, Step, SuitsOption
from spider_gym import DEAL, View


def hint(
    source: SourceArgument = None,
    pick: PickOption = None,
    deal: DealOption = None,
    pysol: PysolOption = None,
    suits: SuitsOption = None,
    budget: Annotated[
        str, typer.Option(metavar="B", help="fast, default, strong, or a number of positions to look at.")
    ] = "default",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the text.")] = False,
) -> None:
    """Advise on a position from its visible cards alone: the next moves, and the chance to win."""
    planner = make_planner(budget)
    given = positions.given(source, pick, deal, pysol, suits)
    view = View.from_dict(given.record)
    moves, chance = ([], 1.0) if view.won else planner.advise(view)
    # The moves are tried on a made-up game that fits the view, so nothing is said of what its deal brings.
    tried = positions.steps(view.sample(np.random.default_rng(0)), moves)
    line = [Step(DEAL) if step.move is DEAL else step for step in tried]
    if as_json:
        print_json({"position": view.to_dict(), "won": view.won, "chance": chance, **positions.summary(line)})
        return
    typer.echo(positions.table(view, given.first_column) + "\n")
    if line:
        typer.echo(positions.listing(line, given.first_column))
        typer.echo(f"\nThe planner puts its chance to win at {_percent(chance)}, from the visible cards alone.")
    elif view.won:
        typer.echo("The game is won.")
    else:
        typer.echo("The planner found no way to turn a card, complete a run or deal.")


def _percent(chance: float) -> str:
    """An estimate is never shown as a certainty."""
    return "under 1%" if chance < 0.01 else "over 99%" if chance > 0.99 else f"about {chance:.0%}"
