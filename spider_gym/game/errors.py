"""Words for why the kernel refused a move or an action. Nothing here decides what is legal."""

from typing import Any

from spider_gym import checks
from spider_gym.core import move_codes
from spider_gym.core.actions import BLOCK, DEAL_ACTION, FIRST_SPLIT, PARTS
from spider_gym.core.cards import NAMES, RANKS
from spider_gym.core.state import COLUMNS, RUNS, StateBytes, fields
from spider_gym.formats.record import face_up_cards
from spider_gym.game.moves import DEAL, IllegalMove, encode


def refuse_move(state_bytes: StateBytes, move: Any) -> IllegalMove:
    state = fields(state_bytes)
    if encode(move) == move_codes.UNDO:
        return IllegalMove("cannot undo: there is no move to take back")
    if state["completed"] == RUNS:
        return IllegalMove("the game is won: no card is left to play")
    if encode(move) == move_codes.DEAL:
        if state["deals_left"] == 0:
            return IllegalMove("cannot deal: the stock is empty")
        return IllegalMove(f"cannot deal: column {state['height'].tolist().index(0)} is empty")
    src, dst, count = map(int, move)
    cards, movable = face_up_cards(state, src), int(state["movable"][src])
    what = f"cannot move {checks.show(count)} card{'s' * (count != 1)} from column {src}"
    if src == dst:
        return IllegalMove(f"{what} to itself")
    if not cards:
        return IllegalMove(f"{what}: it is empty")
    if count > len(cards):
        return IllegalMove(f"{what}: it has {len(cards)} face up")
    if count > movable:
        under, over = NAMES[cards[-movable - 1]], NAMES[cards[-movable]]
        broken = "suit" if RANKS.index(under[0]) == RANKS.index(over[0]) + 1 else "sequence"
        return IllegalMove(f"{what}: {over} on {under} breaks the {broken}")
    base, top = NAMES[cards[-count]], NAMES[face_up_cards(state, dst)[-1]]
    if base[0] == "K":
        rule = "a king goes only to an empty column"
    elif top[0] == "A":
        rule = "nothing goes on an ace"
    else:
        rule = "a card goes on one that is one rank higher"
    return IllegalMove(f"cannot put {base} from column {src} on {top} in column {dst}: {rule}")


def refuse_action(state_bytes: StateBytes, action: int) -> IllegalMove:
    state = fields(state_bytes)
    if action == DEAL_ACTION:
        reason = str(refuse_move(state_bytes, DEAL))
    elif action < DEAL_ACTION:
        src, dst = divmod(action, COLUMNS)
        reason = str(refuse_move(state_bytes, (src, dst, max(int(state["movable"][src]), 1))))
    else:
        block, split = divmod(action - FIRST_SPLIT, BLOCK)
        src, part = divmod(split, PARTS)
        empties = state["height"].tolist().count(0)
        reason = f"cannot split {part + 1} off the run in column {src}: " + (
            f"that needs {block + 1} empty column{'s' * (block > 0)}, and the table has {empties}"
            if empties <= block
            else f"a split takes less than the whole run, which has {state['movable'][src]}"
        )
    return IllegalMove(f"action {action} is masked: {reason}")
