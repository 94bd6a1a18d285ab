"""What Python calls to work on one state. Each takes the state's bytes."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_gym.core import actions, deals, hashing, information_set, rules
from spider_gym.core._numba.jit import jit_entry
from spider_gym.core.observations import ENCODINGS
from spider_gym.core.rules import NO_MOVE
from spider_gym.core.state import COLUMNS, StateBytes, as_state


@jit_entry
def lay_out(state_bytes: StateBytes, suits: int, number: int, score: int) -> None:
    deals.lay_out(as_state(state_bytes), suits, number, score)


@jit_entry
def resolve(state_bytes: StateBytes) -> None:
    for column in range(COLUMNS):
        rules.resolve(as_state(state_bytes), column)


@jit_entry
def broken_rule(state_bytes: StateBytes, move: int) -> int:
    return rules.broken_rule(as_state(state_bytes), move)


def is_legal(state_bytes: StateBytes, move: int) -> bool:
    return broken_rule(state_bytes, move) == rules.LEGAL


@jit_entry
def play(state_bytes: StateBytes, move: int) -> int:
    """The change, or NO_MOVE if the move is not legal."""
    state = as_state(state_bytes)
    return rules.play(state, move) if rules.is_legal(state, move) else NO_MOVE


@jit_entry
def undo(state_bytes: StateBytes, log: rules.Log) -> int:
    """The undo's entry, or NO_MOVE if no move stands."""
    return rules.undo(as_state(state_bytes), log, len(log)) if rules.undoable(log, len(log)) else NO_MOVE


@jit_entry
def pop(state_bytes: StateBytes, latest: int) -> None:
    rules.pop(as_state(state_bytes), latest)


@jit_entry
def list_moves(state_bytes: StateBytes, moves: NDArray[np.int16]) -> int:
    return actions.list_moves(as_state(state_bytes), moves, True)


@jit_entry
def is_stuck(
    state_bytes: StateBytes, transpositions: hashing.Hashes, path: NDArray[np.int16], moves: NDArray[np.int16]
) -> bool:
    return hashing.is_stuck(as_state(state_bytes), transpositions, path, moves)


@jit_entry
def is_short_of_cards(state_bytes: StateBytes) -> bool:
    return rules.is_short_of_cards(as_state(state_bytes))


@jit_entry
def conceal(state_bytes: StateBytes) -> None:
    information_set.conceal(as_state(state_bytes))


@jit_entry
def fill_unseen(state_bytes: StateBytes, uniform: NDArray[np.float64]) -> None:
    information_set.fill_unseen(as_state(state_bytes), uniform)


@jit_entry
def to_move(state_bytes: StateBytes, action: int) -> int:
    return actions.to_move(as_state(state_bytes), action)


@jit_entry
def to_action(state_bytes: StateBytes, move: int) -> int:
    return actions.to_action(as_state(state_bytes), move)


@jit_entry
def write_mask(state_bytes: StateBytes, mask: actions.Mask) -> bool:
    return actions.write_mask(as_state(state_bytes), mask, len(mask))


@jit_entry
def mask_repeats(state_bytes: StateBytes, seen: hashing.Hashes, mask: actions.Mask) -> bool:
    """Put the position's hash last in `seen` and unmark the actions that lead to any of `seen`. True if one is left."""
    return hashing.mask_repeats(as_state(state_bytes), seen, mask)


@functools.cache
def observer(observation: str) -> Callable[[StateBytes, NDArray[Any]], None]:
    write = ENCODINGS[observation][False].write

    def observe(state_bytes: StateBytes, out: NDArray[Any]) -> None:
        write(as_state(state_bytes), out)

    observe.__qualname__ = f"observe_{observation}"
    return jit_entry(observe)
