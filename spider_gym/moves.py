"""Moves as users write them, and their codes in the kernel."""

import enum
import re
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.core import calls, rules
from spider_gym.core.actions import ACTION_SETS, BLOCK, DEAL_ACTION, FIRST_SPLIT, action_parts
from spider_gym.core.state import COLUMNS, NAMES, RANKS, RUN, RUNS, StateBytes, fields
from spider_gym.formats.record import face_up_cards

# Moves as users write them, and their codes in the kernel.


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
UNDO = Command.UNDO
AnyMove: TypeAlias = Move | Command

_COMMANDS: dict[str, int] = {DEAL: rules.DEAL_CODE, UNDO: rules.UNDO_CODE}
MOVES: dict[int, AnyMove] = {rules.DEAL_CODE: DEAL} | {
    rules.move_code(src, dst, count): Move(src, dst, count)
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
    return _CODES.get(Move(src, dst, count), rules.NO_MOVE)


def decode(entry: int) -> AnyMove:
    """The move of an entry in a game's log."""
    return UNDO if entry & rules.UNDO_CODE else MOVES[entry & rules.MOVE_BITS]


# Words for why the kernel refused a move or an action. Nothing here decides what is legal.

_RANK_RULES = (
    "a king goes only to an empty column",
    "nothing goes on an ace",
    "a card goes on one that is one rank higher",
)


def refuse_move(state_bytes: StateBytes, move: Any) -> IllegalMove:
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
    rule = _RANK_RULES[0 if base[0] == "K" else 1 if top[0] == "A" else 2]
    return IllegalMove(f"cannot put {base} from column {src} on {top} in column {dst}: {rule}")


def _why_no_run(state: Any, column: int, count: int) -> str:
    cards, movable = face_up_cards(state, column), int(state["movable"][column])
    if count > len(cards):
        return f"it has {len(cards)} face up" if cards else "it is empty"
    under, over = NAMES[cards[-movable - 1]], NAMES[cards[-movable]]
    return f"{over} on {under} breaks the {'suit' if over[0] + under[0] in RANKS else 'sequence'}"


def refuse_action(state_bytes: StateBytes, action: int) -> IllegalMove:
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


# Between moves and the integers of an action space.

_PARTS = np.dtype([(name, np.int64) for name in ("src", "dst", "count")])
# The compact actions' sources, targets and counts; -1 where the position decides, or it does not apply.
ACTIONS = np.array([*map(action_parts, range(ACTION_SETS["compact"]))], _PARTS).view(np.recarray)
ACTIONS.flags.writeable = False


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


# Moves as people and language models write them.

MAX_MOVE_TEXT_LENGTH = 1000
MAX_REPLY_LENGTH = 1_000_000
# The forms match a text's words and numbers alone, less the filler.
_FILLER = {"move", "column", "col", "card", "cards", "count", "x"}
_FORMS = [
    re.compile(form, re.ASCII)
    for form in (
        r"(?:from )?(?P<src>\d+)(?: to)? (?P<dst>\d+)(?: (?P<count>\d+))?",
        r"(?P<count>\d+) from (?P<src>\d+)(?: to)? (?P<dst>\d+)",
        r"src (?P<src>\d+) dst (?P<dst>\d+)(?: (?P<count>\d+))?",
    )
]
_COUNT_FIRST = re.compile(r"(?P<count>\d+)(?: from)? (?P<src>\d+)(?: to)? (?P<dst>\d+)", re.ASCII)
_STARTS_WITH_COUNT = re.compile(r"\D*?(?:(?:x|count)\W*\d|\d+\s*(?:x|card))")
# Punctuation is dropped, so that which would change the meaning is refused: back arrows, minus signs and decimals.
_MEANINGFUL_PUNCTUATION = re.compile(r"<[-=]|[←⇐⟵↔]|(?<![\d\s])\s*-\d|\d\.\d")
# Where a reply marks its answer. Each form is bounded, so that a long reply takes linear time.
_MARKED = [
    re.compile(form, re.DOTALL)
    for form in (
        r"<answer>((?:(?!<answer>).){0,1000}?)</answer>",
        r"\\boxed ?\{((?:[^{}]|\{[^{}]{0,100}\}){0,100})\}",
        r"\banswer(?: is)?[* ]{0,4}:[*\s]{0,20}([^\n]{0,1000})(?![^\n])",
    )
]
_TIMES = re.compile(r"\\times|\N{MULTIPLICATION SIGN}")
_MARKUP = re.compile(r"</answer>|\\(?:(?:long)?rightarrow|text(?:tt|bf)?|math(?:rm|tt|bf))(?![a-z])")


def _answer(reply: str) -> str:
    """The last answer that a reply marks, after any thinking; or all of the reply if it marks none."""
    reply = reply.lower().rpartition("</think>")[2]
    marks = [mark for form in _MARKED for mark in form.finditer(reply)]
    answer = max(marks, key=re.Match.start)[1] if marks else reply
    return _MARKUP.sub(" ", _TIMES.sub(" x", answer))


def read_move(text: Any) -> tuple[int, int, int | None] | None:
    """The source, target and count that a text names, or None for a deal. The count is None if it is left out."""
    answer = _answer(text) if isinstance(text, str) and len(text) <= MAX_REPLY_LENGTH else ""
    if len(answer) <= MAX_MOVE_TEXT_LENGTH and not _MEANINGFUL_PUNCTUATION.search(answer):
        plain = " ".join(word for word in re.findall(r"[^\W\d_]+|\d+", answer) if word not in _FILLER)
        if plain == DEAL:
            return None
        for form in [_COUNT_FIRST] if _STARTS_WITH_COUNT.match(answer) else _FORMS:
            if match := form.fullmatch(plain):
                return int(match["src"]), int(match["dst"]), int(match["count"]) if match["count"] else None
    raise IllegalMove(
        f'cannot read {checks.show(text)} as a move: write "2->7", "2->7 x3" or "deal", alone or after "Answer:"'
    )
