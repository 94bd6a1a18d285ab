"""Moves as users write them, and their codes in the kernel."""

import enum
from typing import Any, NamedTuple, TypeAlias

from spider_gym import checks
from spider_gym.core import move_codes
from spider_gym.core.state import COLUMNS, RUN


class IllegalMove(ValueError):
    """A move that the rules refuse, or that is no move at all. The message names the rule; nothing has changed."""


class Move(NamedTuple):
    """`count` cards from the top of column `src` to column `dst`. Columns count from 0."""

    src: int
    dst: int
    count: int  # type: ignore[assignment]

    def __str__(self) -> str:
        return f"{self.src}->{self.dst} x{self.count}"


class Command(enum.StrEnum):
    """The two moves that name no column. They equal the words that records use."""

    DEAL = "deal"
    UNDO = "undo"

    def __repr__(self) -> str:
        return self.name


DEAL = Command.DEAL
UNDO = Command.UNDO
AnyMove: TypeAlias = Move | Command

_COMMANDS: dict[str, int] = {DEAL: move_codes.DEAL, UNDO: move_codes.UNDO}
MOVES: dict[int, AnyMove] = {move_codes.DEAL: DEAL} | {
    move_codes.move_code(src, dst, count): Move(src, dst, count)
    for src in range(COLUMNS)
    for dst in range(COLUMNS)
    for count in range(1, RUN)
}
_CODES = {move: code for code, move in MOVES.items()}


def encode(move: Any) -> int:
    """The kernel's code for a Move, three numbers, "deal" or "undo". NO_MOVE for more cards than can ever move."""
    if type(move) is Move and type(move[0]) is type(move[1]) is type(move[2]) is int and move in _CODES:
        return _CODES[move]
    if isinstance(move, str) and move.lower() in _COMMANDS:
        return _COMMANDS[move.lower()]
    if checks.is_integer(move):
        raise IllegalMove(f"{checks.show(move)} is not a move: if it is an action, give view.to_move(action)")
    if not checks.is_list(move) or len(move) != 3 or not all(map(checks.is_integer, move)):
        raise IllegalMove(f"{checks.show(move)} is not a move: give Move(src, dst, count), DEAL or UNDO")
    src, dst, count = map(int, move)
    for column in (src, dst):
        if not 0 <= column < COLUMNS:
            raise IllegalMove(f"there is no column {checks.show(column)}: columns count from 0 to 9")
    if count < 1:
        raise IllegalMove(f"cannot move {checks.show(count)} cards: a move takes at least one")
    return _CODES.get(Move(src, dst, count), move_codes.NO_MOVE)


def decode(entry: int) -> AnyMove:
    """The move of an entry in a game's log."""
    return UNDO if entry & move_codes.UNDO else MOVES[entry & move_codes.MOVE_BITS]
