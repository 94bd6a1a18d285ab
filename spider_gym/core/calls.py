"""What Python calls to work on one table. Each takes the table's bytes."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_gym.core import actions, deals, history, repeats, rules, sight
from spider_gym.core.jit import entry
from spider_gym.core.observations import OBSERVATIONS
from spider_gym.core.state import COLUMNS, NO_MOVE, Memory, as_table


@entry
def lay_out(memory: Memory, suits: int, number: int, score: int) -> None:
    deals.lay_out(as_table(memory), suits, number, score)


@entry
def settle(memory: Memory) -> None:
    for column in range(COLUMNS):
        rules.settle(as_table(memory), column)


@entry
def is_legal(memory: Memory, move: int) -> bool:
    return rules.is_legal(as_table(memory), move)


@entry
def play(memory: Memory, move: int) -> int:
    """The change, or NO_MOVE if the move is not legal."""
    table = as_table(memory)
    return rules.play(table, move) if rules.is_legal(table, move) else NO_MOVE


@entry
def undo(memory: Memory, log: history.Log) -> int:
    """The undo's entry, or NO_MOVE if no move stands."""
    return history.undo(as_table(memory), log, len(log)) if history.undoable(log, len(log)) else NO_MOVE


@entry
def pop(memory: Memory, latest: int) -> None:
    history.pop(as_table(memory), latest)


@entry
def list_moves(memory: Memory, moves: NDArray[np.int16]) -> int:
    return actions.list_moves(as_table(memory), moves, True)


@entry
def is_stuck(memory: Memory, known: repeats.Hashes, path: NDArray[np.int16], moves: NDArray[np.int16]) -> bool:
    return repeats.is_stuck(as_table(memory), known, path, moves)


@entry
def conceal(memory: Memory) -> None:
    sight.conceal(as_table(memory))


@entry
def fill_unseen(memory: Memory, uniform: NDArray[np.float64]) -> None:
    sight.fill_unseen(as_table(memory), uniform)


@entry
def to_move(memory: Memory, action: int) -> int:
    return actions.to_move(as_table(memory), action)


@entry
def to_action(memory: Memory, move: int) -> int:
    return actions.to_action(as_table(memory), move)


@entry
def write_mask(memory: Memory, mask: actions.Mask) -> bool:
    return actions.write_mask(as_table(memory), mask, len(mask))


@entry
def mask_repeats(memory: Memory, seen: repeats.Hashes, mask: actions.Mask) -> bool:
    """Put the position's hash last in `seen` and unmark the actions that lead to any of `seen`. True if one is left."""
    return repeats.mask_repeats(as_table(memory), seen, mask)


@functools.cache
def observer(observation: str) -> Callable[[Memory, NDArray[Any]], None]:
    write = OBSERVATIONS[observation][False].write

    def observe(memory: Memory, out: NDArray[Any]) -> None:
        write(as_table(memory), out)

    observe.__qualname__ = f"observe_{observation}"
    return entry(observe)
