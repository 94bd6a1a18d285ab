"""What our objects' pickles hold: versioned records of named fields, which do not depend on the kernel's memory layout.

Positions are stored by field, each as the bytes of an array with a row for each game, so that one record serves a Game
and a batch of a million. A history is its first position and its moves. A change to any record needs a new VERSION, and
code that reads the old one.
"""

from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.checks import UsageError
from spider_gym.core import batch_calls, calls
from spider_gym.core.information_set import VISIBLE
from spider_gym.core.rules import MOVE_BITS, NO_MOVE, UNDO_CODE, Log
from spider_gym.core.state import COLUMNS, PACK, RUNS, STATE, STOCK, StateBytes
from spider_gym.moves import MOVES, Move
from spider_gym.scoring import Scoring, set_points

VERSION = 1
_KEY = "spider_gym"  # of our record, in the state that pickle gets

Record: TypeAlias = dict[str, Any]
Packed: TypeAlias = NDArray[np.uint8]  # [B, VISIBLE]: what a player sees of each game
PlainMove: TypeAlias = tuple[int, ...] | str

# Each field's dtype, and how many values a game has. A card is `16 * suit + rank`.
_VISIBLE_FIELDS = {
    "score": ("<i8", 1),
    "suits": ("i1", 1),
    "deals_left": ("i1", 1),
    "completed": ("i1", 1),
    "copies": ("i1", 4),  # how many runs of each suit the pack holds
    "foundations": ("i1", RUNS),  # the suit of each completed run
    "height": ("i1", COLUMNS),
    "hidden": ("i1", COLUMNS),
    "movable": ("i1", COLUMNS),
    "top": ("i1", COLUMNS),
    "face_up": ("i1", PACK),  # column after column, each bottom first; then zeros
}
_COLUMN_PLACES = np.arange(STATE["cards"].shape[1], dtype=np.uint8)
_DEALS_TO_REACH = np.arange(STOCK, dtype=np.uint8)[::-1] // COLUMNS  # the deals that follow each stock card's own
_PLAIN_MOVES: dict[int, PlainMove] = {
    code: tuple(move) if isinstance(move, Move) else move.value for code, move in MOVES.items()
}
_MOVE_CODES = {move: code for code, move in _PLAIN_MOVES.items()}


def versioned(**fields: Any) -> Record:
    """What a `__getstate__` returns."""
    return {_KEY: {"version": VERSION, **fields}}


def is_versioned(state: Any) -> bool:
    return isinstance(state, dict) and _KEY in state


def fields_of(state: Any) -> Record:
    """What `versioned` was given."""
    if not is_versioned(state):
        raise UsageError("this pickle was written by spider-gym 0.1: open it with spider_agents.migration.load(path)")
    fields: Record = state[_KEY]
    if fields["version"] > VERSION:
        raise UsageError(
            f"this pickle has format version {fields['version']}, and this spider-gym reads up to {VERSION}:"
            " upgrade spider-gym"
        )
    return fields


def attributes(thing: object, internal: Collection[str] = ()) -> Record:
    """The attributes that go beside a record as they are: the public ones, and those of libraries and of users."""
    return {name: value for name, value in vars(thing).items() if name not in internal}


def restore_attributes(thing: object, state: Any) -> Record:
    """Set what `attributes` gave, and return the record's fields."""
    fields = fields_of(state)
    vars(thing).update(state)
    del vars(thing)[_KEY]
    return fields


def pack(states: StateBytes) -> Packed:
    packed = np.zeros((len(states), VISIBLE.itemsize), np.uint8)
    batch_calls.pack(states, packed)
    return packed


def unpack(packed: Packed, scoring: Scoring) -> StateBytes:
    """Concealed states, [B, STATE]: each unseen card is 0."""
    states = np.zeros((len(packed), STATE.itemsize), np.uint8)
    batch_calls.unpack(packed, states)
    set_points(states.view(STATE), scoring)
    return states


def dump_visible(packed: Packed) -> Record:
    visible = packed.view(VISIBLE)
    return {
        name: visible[name][..., :count].astype(dtype, copy=False).tobytes()
        for name, (dtype, count) in _VISIBLE_FIELDS.items()
    }


def load_visible(record: Record) -> Packed:
    packed = np.zeros((len(record["suits"]), VISIBLE.itemsize), np.uint8)
    visible = packed.view(VISIBLE)
    for name, (dtype, count) in _VISIBLE_FIELDS.items():
        field = visible[name][..., :count]
        field[...] = np.frombuffer(record[name], dtype).reshape(field.shape)
    return packed


def dump_positions(states: StateBytes) -> Record:
    """Whole positions: the visible fields, then the face-down cards and the stocks, game after game."""
    unseen = {name: cards[places].tobytes() for name, (cards, places) in _unseen_places(states).items()}
    return dump_visible(pack(states)) | unseen


def load_positions(record: Record, scoring: Scoring) -> StateBytes:
    states = unpack(load_visible(record), scoring)
    for name, (cards, places) in _unseen_places(states).items():
        cards[places] = np.frombuffer(record[name], np.uint8)
    return states


def _unseen_places(states: StateBytes) -> dict[str, tuple[NDArray[np.uint8], NDArray[np.bool_]]]:
    fields = states.view(STATE)
    return {
        "face_down": (fields["cards"], fields["hidden"][..., None] > _COLUMN_PLACES),
        "stock": (fields["stock"], fields["deals_left"][..., None] > _DEALS_TO_REACH),
    }


def rewind(state: StateBytes, log: Sequence[int]) -> list[PlainMove]:
    """Take `state` back to its first position, and return the moves that were played from there."""
    for entry in reversed(log):
        calls.pop(state, entry)
    return ["undo" if entry & UNDO_CODE else _PLAIN_MOVES[entry & MOVE_BITS] for entry in log]


def play_forward(state: StateBytes, moves: Sequence[PlainMove]) -> Log:
    """Play the moves that `rewind` returned, and return their log."""
    log = np.empty(len(moves), np.int64)
    for t, move in enumerate(moves):
        log[t] = calls.undo(state, log[:t]) if move == "undo" else calls.play(state, _MOVE_CODES[move])
    if (log == NO_MOVE).any():
        raise UsageError("this pickle is damaged: it holds a move that is not legal")
    return log
