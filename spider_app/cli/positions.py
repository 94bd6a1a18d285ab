"""What `hint` and `solve` share: the position that they are given, and moves in words."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from spider_app.cli.common import note
from spider_gym import Game, Move, View
from spider_gym.core.cards import UNKNOWN
from spider_gym.formats.files import MAX_BYTES
from spider_gym.formats.record import Record
from spider_gym.game.moves import AnyMove
from spider_gym.game.reading import Found, parse, read_file

SourceArgument = Annotated[
    str | None,
    typer.Argument(
        metavar="POSITION",
        help="A file: typed text, .game, Solvitaire's JSON, records or a replay. Or - for standard input.",
    ),
]
PickOption = Annotated[
    int | None, typer.Option("--position", metavar="N", min=1, help="Which of the file's positions, counting from 1.")
]
DealOption = Annotated[int | None, typer.Option(metavar="N", help="A numbered deal, in place of a file.")]
PysolOption = Annotated[int | None, typer.Option(metavar="N", help="A game number of PySolFC, in place of a file.")]
SuitsOption = Annotated[
    int | None,
    typer.Option(metavar="N", help="1, 2 or 4, for --deal or --pysol.", show_default="2 for --deal, 4 for --pysol"),
]


class Given(NamedTuple):
    name: str
    record: Record
    first_column: int = 0  # Columns are shown with the numbers that the user gave them.
    deal: int | None = None


def given(source: str | None, pick: int | None, deal: int | None, pysol: int | None, suits: int | None) -> Given:
    if sum(choice is not None for choice in (source, deal, pysol)) != 1:
        raise ValueError("give one position: a file, - for standard input, --deal N or --pysol N")
    if source is None:
        if pick is not None:
            raise ValueError("--position picks from a file: leave it out with --deal or --pysol")
        if pysol is not None:
            game, name = Game.from_pysol(pysol, 4 if suits is None else suits), f"PySolFC game {pysol}"
        else:
            game, name = Game(2 if suits is None else suits, deal), f"deal {deal}"
        return Given(name, game.to_dict(), deal=deal)
    name, found = ("standard input", _read_input()) if source == "-" else (source, read_file(Path(source)))
    if (pick is None and len(found) > 1) or (pick or 1) > len(found):
        raise ValueError(
            f"{name} holds {len(found):,} position{'s' * (len(found) > 1)}:"
            f" pick one with --position N, from 1 to {len(found)}"
        )
    record, first_column = found[(pick or 1) - 1]
    if suits not in (None, record["suits"]):
        raise ValueError(f"{name} holds a {record['suits']}-suit game: leave out --suits {suits}")
    return Given(name, record, first_column)


def _read_input() -> list[Found]:
    if sys.stdin.isatty():
        end = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
        note(f'Type "suits 2" and a line for each column, as in "0: ?? ?? 9S 8H". End with {end}.')
    try:
        content = sys.stdin.buffer.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES // 2**20} MB")
        return parse(content)
    except ValueError as error:
        raise ValueError(f"cannot read standard input: {error}") from None


def whole_game(name: str, record: Record, consequence: str) -> Game:
    unknown = sum(pile.count(UNKNOWN) for pile in (record["stock"], *record["columns"]))
    if unknown:
        raise ValueError(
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


def listing(line: list[Step], first_column: int) -> str:
    width = len(str(len(line)))
    return "\n".join(f"{number:>{width}}. {step.words(first_column)}" for number, step in enumerate(line, 1))
