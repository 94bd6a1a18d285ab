"""`spider-gym hint` and `spider-gym solve`: each reads one position, and prints moves in words."""

import math
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer

import spider_agents
from spider_agents.solver import why_unwinnable
from spider_app.cli.agents import make_planner
from spider_app.cli.common import check_outputs, err, note, print_json
from spider_gym import DEAL, Game, Move, Replay, View
from spider_gym.checks import UsageError
from spider_gym.core.state import UNKNOWN
from spider_gym.formats import files
from spider_gym.formats.record import Record
from spider_gym.moves import AnyMove
from spider_gym.positions import Found, parse, read_file

_NO_WIN = 1  # the exit status

_SourceArgument = Annotated[
    str | None,
    typer.Argument(
        metavar="POSITION",
        help="A file: typed text, .game, Solvitaire's JSON, records or a replay. Or - for standard input.",
    ),
]
_PickOption = Annotated[
    int | None, typer.Option("--position", metavar="N", min=1, help="Take this position of the file, from 1.")
]
_DealOption = Annotated[int | None, typer.Option(metavar="N", help="Take this numbered deal instead of a file.")]
_PysolOption = Annotated[int | None, typer.Option(metavar="N", help="Take this game of PySolFC instead of a file.")]
_JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
_SuitsOption = Annotated[
    int | None,
    typer.Option(
        metavar="N", help="The suit count for --deal or --pysol: 1, 2 or 4.", show_default="2 for --deal, 4 for --pysol"
    ),
]


def hint(
    source: _SourceArgument = None,
    pick: _PickOption = None,
    deal: _DealOption = None,
    pysol: _PysolOption = None,
    suits: _SuitsOption = None,
    budget: Annotated[
        str, typer.Option(metavar="B", help="How many positions to search: a number, fast, default or strong.")
    ] = "default",
    as_json: _JsonOption = False,
) -> None:
    """Advise on a position from its visible cards alone: the next moves, and the chance to win."""
    planner = make_planner(budget)
    given = _given_position(source, pick, deal, pysol, suits)
    view = View.from_dict(given.record)
    moves, win_probability = ([], 1.0) if view.won else planner.advise(view)
    # The moves are tried on a made-up game that fits the view, so nothing is said of what its deal brings.
    tried = steps(view.sample(np.random.default_rng(0)), moves)
    line = [Step(DEAL) if step.move is DEAL else step for step in tried]
    if as_json:
        print_json({"position": view.to_dict(), "won": view.won, "chance": win_probability, **summary(line)})
        return
    typer.echo(table(view, given.first_column) + "\n")
    if line:
        typer.echo(_listing(line, given.first_column))
        estimate = _percent(win_probability)
        typer.echo(f"\nThe planner puts its chance to win at {estimate}, from the visible cards alone.")
    elif view.won:
        typer.echo("The game is won.")
    else:
        typer.echo("The planner found no way to turn a card, complete a run or deal.")


def solve(
    source: _SourceArgument = None,
    pick: _PickOption = None,
    deal: _DealOption = None,
    pysol: _PysolOption = None,
    suits: _SuitsOption = None,
    seconds: Annotated[float, typer.Option(metavar="S", help="Search for at most this many seconds.")] = 10,
    save: Annotated[Path | None, typer.Option(metavar="REPLAY", help="Write the win as a replay.")] = None,
    as_json: _JsonOption = False,
) -> None:
    """Search for a win, seeing every card: the face-down ones and the stock too. Exits with 1 if none is found."""
    if not 0 < seconds < math.inf:
        raise UsageError(f"--seconds must be a number above 0, not {seconds:g}")
    check_outputs([save], inputs=[Path(source)] if source else [])
    given = _given_position(source, pick, deal, pysol, suits)
    game = whole_game(given.name, given.record, "it cannot be solved")
    if given.deal is not None:  # The replay then names the deal.
        game = Game(game.suits, given.deal)
    start = game.view()
    with err.status("Searching"):
        moves = spider_agents.solve(game.copy(), seconds=seconds)
        proof = why_unwinnable(game) if moves is None else None
    line = list(steps(game, moves or []))
    result = "won" if game.won else "unwinnable" if proof else "not found"
    if as_json:
        score = game.score if game.won else None
        print_json({"result": result, "sees_every_card": True, "score": score, **summary(line)})
    else:
        listed = [_listing(line, given.first_column)] if line else []
        verdict = f"Unwinnable: {proof}." if proof else _verdict(result, len(line), game.score, seconds)
        typer.echo("\n\n".join([table(start, given.first_column), *listed, verdict]))
    if not game.won:
        if save is not None:
            note(f"There is no win to save, so {save} was not written")
        raise typer.Exit(_NO_WIN)
    if save is not None:
        Replay(game, agent="solver (sees every card)", ending="won").save(save)
        note(f"Wrote {save}")


class _Given(NamedTuple):
    name: str
    record: Record
    first_column: int = 0  # Columns are shown with the numbers that the user gave them.
    deal: int | None = None


def _given_position(
    source: str | None, pick: int | None, deal: int | None, pysol: int | None, suits: int | None
) -> _Given:
    if sum(choice is not None for choice in (source, deal, pysol)) != 1:
        raise UsageError("give one position: a file, - for standard input, --deal N or --pysol N")
    if source is None:
        if pick is not None:
            raise UsageError("--position picks from a file: leave it out with --deal or --pysol")
        if pysol is not None:
            game, name = Game.from_pysol(pysol, 4 if suits is None else suits), f"PySolFC game {pysol}"
        else:
            game, name = Game(2 if suits is None else suits, deal), f"deal {deal}"
        return _Given(name, game.to_dict(), deal=deal)
    name, found = ("standard input", _read_input()) if source == "-" else (source, read_file(Path(source)))
    if (pick is None and len(found) > 1) or (pick or 1) > len(found):
        raise UsageError(
            f"{name} holds {len(found):,} position{'s' * (len(found) > 1)}:"
            f" pick one with --position N, from 1 to {len(found)}"
        )
    record, first_column = found[(pick or 1) - 1]
    if suits not in (None, record["suits"]):
        raise UsageError(f"{name} holds a {record['suits']}-suit game: leave out --suits {suits}")
    return _Given(name, record, first_column)


def _read_input() -> list[Found]:
    if sys.stdin.isatty():
        end = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
        note(f'Type "suits 2" and a line for each column, as in "0: ?? ?? 9S 8H". End with {end}.')
    try:
        return parse(files.read_stream(sys.stdin.buffer))
    except UsageError as error:
        raise UsageError(f"cannot read standard input: {error}") from None


def whole_game(name: str, record: Record, consequence: str) -> Game:
    """The Game of a record, which must have no unknown card. `consequence` says why it needs every card."""
    unknown = sum(pile.count(UNKNOWN) for pile in (record["stock"], *record["columns"]))
    if unknown:
        raise UsageError(
            f"{name} has {unknown} unknown card{'s' * (unknown > 1)}, so {consequence}:"
            " give every card, or ask spider-gym hint"
        )
    return Game.from_dict(record)


def table(view: View, first_column: int) -> str:
    """`str(view)`, with the user's column numbers."""
    summary, *columns = str(view).splitlines()
    return "\n".join([summary, *(f"{n}:{line.partition(':')[2]}" for n, line in enumerate(columns, first_column))])


class Step(NamedTuple):
    """A move, and the face-up cards that it concerns."""

    move: AnyMove
    cards: tuple[str, ...] = ()
    onto: str | None = None
    turns: bool = False  # whether a face-down card flips
    completes: int = 0

    def words(self, first_column: int) -> str:
        text = "deal"
        if isinstance(self.move, Move):
            cards = "..".join(dict.fromkeys([self.cards[0], self.cards[-1]]))
            target = f"onto {self.onto} in" if self.onto else "to empty"
            text = f"{cards} from column {self.move.src + first_column} {target} column {self.move.dst + first_column}"
        runs = "a run" if self.completes == 1 else f"{self.completes} runs"
        effects = [f"completes {runs}"] * bool(self.completes) + ["turns a card"] * self.turns
        return f"{text} ({', '.join(effects)})" if effects else text


def steps(game: Game, moves: Iterable[AnyMove]) -> Iterator[Step]:
    """Play the moves on `game`, and describe each."""
    for move in moves:
        before = game.view()
        completes = len(game.play(move).completed)
        turns = game.view().hidden != before.hidden
        if isinstance(move, Move):
            source, target = before.columns[move.src], before.columns[move.dst]
            yield Step(move, source[-move.count :], target[-1] if target else None, turns, completes)
        else:
            yield Step(move, turns=turns, completes=completes)


def summary(line: list[Step]) -> dict[str, Any]:
    """For programs: the moves as `Game.play` takes them, and in words. Both count columns from 0."""
    return {"moves": [step.move for step in line], "words": [step.words(0) for step in line]}


def _listing(line: list[Step], first_column: int) -> str:
    width = len(str(len(line)))
    return "\n".join(f"{number:>{width}}. {step.words(first_column)}" for number, step in enumerate(line, 1))


def _percent(estimate: float) -> str:
    """An estimate is never shown as a certainty."""
    return "under 1%" if estimate < 0.01 else "over 99%" if estimate > 0.99 else f"about {estimate:.0%}"


def _verdict(result: str, moves: int, score: int, seconds: float) -> str:
    if result == "not found":
        return (
            f"A win was not found in the time given ({seconds:g} s), seeing every card."
            " There may still be one: try more --seconds."
        )
    return f"Won in {moves} move{'s' * (moves != 1)} with a score of {score}, seeing every card."
