"""A move in its three forms: a `Move` for users, a code for the kernel, and an action for a policy.

The kernel alone decides what is legal. The refusals here only put its verdict into words.
"""

import enum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.core import calls, rules
from spider_gym.core.actions import ACTION_SETS, BLOCK, DEAL_ACTION, FIRST_SPLIT, action_parts
from spider_gym.core.state import COLUMNS, NAMES, RANKS, RUN, RUNS, StateBytes, fields
from spider_gym.formats.record import face_up_cards


class IllegalMove(UsageError):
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
"""The move that deals a card from the stock to each column."""
UNDO = Command.UNDO
"""The move that takes back the latest move that still stands."""
AnyMove: TypeAlias = Move | Command

_COMMANDS: dict[str, int] = {DEAL: rules.DEAL_CODE, UNDO: rules.UNDO_CODE}
MOVES: dict[int, AnyMove] = {rules.DEAL_CODE: DEAL} | {
    rules.move_code(src, dst, count): Move(src, dst, count)
    for src in range(COLUMNS)
    for dst in range(COLUMNS)
    for count in range(1, RUN)
}
_CODES = {move: code for code, move in MOVES.items()}

_PARTS = np.dtype([(name, np.int64) for name in ("src", "dst", "count")])
ACTIONS = np.array([*map(action_parts, range(ACTION_SETS["compact"]))], _PARTS).view(np.recarray)
"""The compact actions' `src`, `dst` and `count`, each int64 `[211]`; -1 where the position decides, and for a deal."""
ACTIONS.flags.writeable = False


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
    return _CODES.get(Move(src, dst, count), rules.NO_MOVE)


def decode(entry: int) -> AnyMove:
    """The move of an entry in a game's log."""
    return UNDO if entry & rules.UNDO_CODE else MOVES[entry & rules.MOVE_BITS]


def action_to_move(state_bytes: StateBytes, action: int, size: int, undo: bool = False) -> AnyMove:
    """The move for an action of a set of `size`, which `undo` extends by one. IllegalMove if the rules mask it."""
    action = checks.action(action, size + undo)
    if action == size:
        return UNDO
    code = calls.to_move(state_bytes, action)
    if code == rules.NO_MOVE:
        raise refuse_action(state_bytes, action)
    return MOVES[code]


def move_to_action(state_bytes: StateBytes, move: AnyMove, size: int, undo: bool = False) -> int:
    """The inverse of `action_to_move`."""
    code = encode(move)
    if code == rules.UNDO_CODE:
        if not undo:
            raise UsageError("UNDO has an action only in an environment made with undo=True")
        return size
    if not calls.is_legal(state_bytes, code):
        raise refuse_move(state_bytes, move)
    action = calls.to_action(state_bytes, code)
    if action >= size:
        raise UsageError(
            f"{MOVES[code]} has no compact action: send part of a run to the leftmost empty column,"
            ' or use actions="full"'
        )
    return action


def refuse_move(state_bytes: StateBytes, move: Any) -> IllegalMove:
    """The error for a move that the kernel has refused."""
    state, code = fields(state_bytes), encode(move)
    if code == rules.UNDO_CODE:
        return IllegalMove("cannot undo: there is no move to take back")
    if state["completed"] == RUNS:
        return IllegalMove("the game is won: no card is left to play")
    if code == rules.DEAL_CODE:
        if calls.broken_rule(state_bytes, code) == rules.EMPTY_STOCK:
            return IllegalMove("cannot deal: the stock is empty")
        return IllegalMove(f"cannot deal: column {state['height'].argmin()} is empty")
    src, dst, count = map(int, move)
    what = f"cannot move {checks.show(count)} card{'s' * (count != 1)} from column {src}"
    match calls.broken_rule(state_bytes, rules.move_code(src, dst, min(count, RUN))):
        case rules.SAME_COLUMN:
            return IllegalMove(f"{what} to itself")
        case rules.NOT_A_RUN:
            return IllegalMove(f"{what}: {_why_no_run(state, src, count)}")
    base, top = NAMES[face_up_cards(state, src)[-count]], NAMES[face_up_cards(state, dst)[-1]]
    if base[0] == "K":
        rule = "a king goes only to an empty column"
    elif top[0] == "A":
        rule = "nothing goes on an ace"
    else:
        rule = "a card goes on one that is one rank higher"
    return IllegalMove(f"cannot put {base} from column {src} on {top} in column {dst}: {rule}")


def _why_no_run(state: Any, column: int, count: int) -> str:
    cards, movable = face_up_cards(state, column), int(state["movable"][column])
    if count > len(cards):
        return f"it has {len(cards)} face up" if cards else "it is empty"
    under, over = NAMES[cards[-movable - 1]], NAMES[cards[-movable]]
    return f"{over} on {under} breaks the {'suit' if over[0] + under[0] in RANKS else 'sequence'}"


def refuse_action(state_bytes: StateBytes, action: int) -> IllegalMove:
    """The error for an action that the kernel has masked."""
    state, (src, dst, count) = fields(state_bytes), action_parts(action)
    if action == DEAL_ACTION:
        reason = str(refuse_move(state_bytes, DEAL))
    elif action < DEAL_ACTION:
        reason = str(refuse_move(state_bytes, (src, dst, max(int(state["movable"][src]), 1))))
    else:
        needed, empties = (action - FIRST_SPLIT) // BLOCK + 1, state["height"].tolist().count(0)
        reason = f"cannot split {count} off the run in column {src}: " + (
            f"that needs {needed} empty column{'s' * (needed > 1)}, and the table has {empties}"
            if empties < needed
            else f"a split takes less than the whole run, which has {state['movable'][src]}"
        )
    return IllegalMove(f"action {action} is masked: {reason}")
