"""`spider-gym solve`."""

import math
from pathlib import Path
from typing import Annotated

import typer

import spider_agents
from spider_agents.solver import why_unwinnable
from spider_app.cli import positions
from spider_app.cli.common import check_outputs, err, note, print_json
from spider_app.cli.positions import DealOption, PickOption, PysolOption, SourceArgument, SuitsOption
from spider_gym import Game, Replay

NO_WIN = 1


def solve(
    source: SourceArgument = None,
    pick: PickOption = None,
    deal: DealOption = None,
    pysol: PysolOption = None,
    suits: SuitsOption = None,
    seconds: Annotated[float, typer.Option(metavar="S", help="How long to search.")] = 10,
    save: Annotated[Path | None, typer.Option(metavar="REPLAY", help="Write the win as a replay.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the text.")] = False,
) -> None:
    """Search for a win, seeing every card: the face-down ones and the stock too. Exits with 1 if none is found."""
    if not 0 < seconds < math.inf:
        raise ValueError(f"--seconds must be a number above 0, not {seconds:g}")
    check_outputs([save], inputs=[Path(source)] if source else [])
    given = positions.given(source, pick, deal, pysol, suits)
    game = positions.whole_game(given.name, given.record, "it cannot be solved")
    if given.deal is not None:  # The replay then names the deal.
        game = Game(game.suits, given.deal)
    start = game.view()
    with err.status("Searching"):
        moves = spider_agents.solve(game.copy(), seconds=seconds)
        proof = why_unwinnable(game) if moves is None else None
    line = list(positions.steps(game, moves or []))
    result = "won" if game.won else "unwinnable" if proof else "not found"
    if as_json:
        score = game.score if game.won else None
        print_json({"result": result, "sees_every_card": True, "score": score, **positions.summary(line)})
    else:
        listing = [positions.listing(line, given.first_column)] if line else []
        verdict = f"Unwinnable: {proof}." if proof else _verdict(result, len(line), game.score, seconds)
        typer.echo("\n\n".join([positions.table(start, given.first_column), *listing, verdict]))
    if not game.won:
        if save is not None:
            note(f"There is no win to save, so {save} was not written")
        raise typer.Exit(NO_WIN)
    if save is not None:
        Replay(game, agent="solver (sees every card)", ending="won").save(save)
        note(f"Wrote {save}")


def _verdict(result: str, moves: int, score: int, seconds: float) -> str:
    if result == "not found":
        return (
            f"A win was not found in the time given ({seconds:g} s), seeing every card."
            " There may still be one: try more --seconds."
        )
    return f"Won in {moves} move{'s' * (moves != 1)} with a score of {score}, seeing every card."
