"""Between moves and the integers of an action space."""

import numpy as np

from spider_gym import checks
from spider_gym.core import calls, move_codes
from spider_gym.core.actions import ACTION_SETS, action_parts
from spider_gym.core.state import StateBytes
from spider_gym.game.errors import refuse_action, refuse_move
from spider_gym.game.moves import MOVES, UNDO, AnyMove, encode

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
    if code == move_codes.NO_MOVE:
        raise refuse_action(state_bytes, action)
    return MOVES[code]


def move_to_action(state_bytes: StateBytes, move: AnyMove, size: int, undo: bool = False) -> int:
    code = encode(move)
    if code == move_codes.UNDO:
        if not undo:
            raise ValueError("UNDO has an action only in an environment made with undo=True")
        return size
    if not calls.is_legal(state_bytes, code):
        raise refuse_move(state_bytes, move)
    action = calls.to_action(state_bytes, code)
    if action >= size:
        raise ValueError(
            f"{MOVES[code]} has no compact action: send part of a run to the leftmost empty column,"
            ' or use actions="full"'
        )
    return action
