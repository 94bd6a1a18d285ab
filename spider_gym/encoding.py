"""Between moves and actions, and from flat observations to their named parts."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spider_gym import checks
from spider_gym.core import calls, state
from spider_gym.core.observations import OBSERVATIONS
from spider_gym.core.state import Memory
from spider_gym.moves import MOVES, UNDO, AnyMove, encode
from spider_gym.refusals import refuse_action, refuse_move


def action_to_move(memory: Memory, action: int, size: int, undo: bool = False) -> AnyMove:
    """The move for an action of a set of `size`, which `undo` extends by one. IllegalMove if the rules mask it."""
    action = checks.action(action, size + undo)
    if action == size:
        return UNDO
    code = calls.to_move(memory, action)
    if code == state.NO_MOVE:
        raise refuse_action(memory, action)
    return MOVES[code]


def move_to_action(memory: Memory, move: AnyMove, size: int, undo: bool = False) -> int:
    code = encode(move)
    if code == state.UNDO:
        if not undo:
            raise ValueError("UNDO has an action only in an environment made with undo=True")
        return size
    if not calls.is_legal(memory, code):
        raise refuse_move(memory, move)
    action = calls.to_action(memory, code)
    if action >= size:
        raise ValueError(
            f"{MOVES[code]} has no compact action: send part of a run to the leftmost empty column,"
            ' or use actions="full"'
        )
    return action


def split_observation(observation: ArrayLike) -> dict[str, NDArray[Any]]:
    """The named parts of an observation, or of a batch of them. They are views: they share its memory.

    "cards" gives `cards`, `face_up`, `face_down`, `deals_left`, `suits` and `foundations`; "features" gives `columns`
    and `table`, whose own fields have names. With `open_cards`, both add `hidden` and `stock`.
    """
    array = np.asarray(observation)
    for kinds in OBSERVATIONS.values():
        for kind in kinds:
            if array.shape[-1:] == kind.high.shape:
                parts = np.ascontiguousarray(array, kind.high.dtype).view(kind.layout)[..., 0]
                return {name: parts[name] for name in kind.layout.names or ()}
    sizes = ", ".join(str(kind.high.size) for kinds in OBSERVATIONS.values() for kind in kinds)
    raise ValueError(f"an observation's last axis has one of the sizes {sizes}; this one has shape {array.shape}")
