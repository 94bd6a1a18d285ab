"""Words for why the kernel refused a move or an action. Nothing here decides what is legal."""

from typing import Any

from spider_gym import checks
from spider_gym.core import calls, move_codes, rules
from spider_gym.core.actions import BLOCK, DEAL_ACTION, FIRST_SPLIT, action_parts
from spider_gym.core.cards import NAMES, RANKS
from spider_gym.core.state import RUN, RUNS, StateBytes, fields
from spider_gym.formats.record import face_up_cards
from spider_gym.game.moves import DEAL, IllegalMove, encode

_RANK_RULES = (
    "a king goes only to an empty column",
    "nothing goes on an ace",
    "a card goes on one that is one rank higher",
)


def refuse_move(state_bytes: StateBytes, move: Any) -> IllegalMove:
    state, code = fields(state_bytes), encode(move)
    if code == move_codes.UNDO:
        return IllegalMove("cannot undo: there is no move to take back")
    if state["completed"] == RUNS:
        return IllegalMove("the game is won: no card is left to play")
    if code == move_codes.DEAL:
        if calls.broken_rule(state_bytes, code) == rules.EMPTY_STOCK:
            return IllegalMove("cannot deal: the stock is empty")
        return IllegalMove(f"cannot deal: column {state['height'].argmin()} is empty")
    src, dst, count = map(int, move)
    what = f"cannot move {checks.show(count)} card{'s' * (count != 1)} from column {src}"
    match calls.broken_rule(state_bytes, move_codes.move_code(src, dst, min(count, RUN))):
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
