"""The column network, which reads the "features" observation.

Every column passes through the same weights, and only the legal actions are scored, each from its source column, its
target column and the table as a whole. The network never sees a suit, only whether two top cards share one, so it
is indifferent to the naming of suits and to the order of columns.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spider_agents.policy.backend import ACTION_OPTIONS, Backend, check_batch, padded
from spider_gym.core._numba.jit import int64, jit_entry, kernel
from spider_gym.core._numba.records import record_view
from spider_gym.core.actions import DEAL_ACTION, decode_action
from spider_gym.core.features import COLUMN, FEATURES, TABLE_FEATURES
from spider_gym.core.state import COLUMNS, RUN

FEATURE_SIZE = FEATURES.itemsize // 4
_COLUMN_SIZE = COLUMN.itemsize // 4
_SUIT_SIZE = COLUMN["suit"].itemsize // 4  # The suit comes first in a column.
_PAIR_SIZE = 8
_as_column = record_view(COLUMN)


def layer_shapes(width: int) -> dict[str, tuple[int, int]]:
    """The outputs and inputs of each linear layer."""
    return {
        "column": (width, _COLUMN_SIZE - _SUIT_SIZE),
        "column_again": (width, width),
        "table": (2 * width, width + TABLE_FEATURES.itemsize // 4),
        "table_again": (2 * width, 2 * width),
        "source": (width, width),
        "target": (width, width),
        "context": (width, 2 * width),
        "pair": (width, _PAIR_SIZE),
        "move": (1, width),
        "command": (2, 2 * width),  # deal, undo
        "value": (1, 2 * width),
    }


class Choices(NamedTuple):
    """The K legal actions of a batch. The first M move cards; the rest deal or undo."""

    features: Any  # [B, D]
    rows: Any  # [K]
    actions: Any  # [K]
    sources: Any  # [M] indices into the batch's B * 10 columns, and padding
    targets: Any  # [M]
    pairs: Any  # [M, 8] how source and target relate
    commands: Any  # [K - M] indices into the batch's B * 2 command scores


@kernel
def _first_set(one_hot: NDArray[np.float32]) -> int:
    index = 0
    for place in range(len(one_hot)):
        index += place * (one_hot[place] > 0)
    return index


@kernel
def _relate(source: Any, target: Any, part: int, out: NDArray[np.float32]) -> None:
    """Describe a move of `part` cards, or with -1 of as many as the target takes.

    The network has only the features to go by, so the count is worked out from those. A test holds it to the kernel's.
    """
    run = int64(source.movable * (RUN - 1) + 0.5)
    count = part if part > 0 else run if target.empty else _first_set(target.rank) - _first_set(source.rank)
    in_suit = target.empty == 0 and _first_set(source.suit) == _first_set(target.suit)
    joined = count + in_suit * int64(target.movable * (RUN - 1) + 0.5)
    out[0], out[1], out[2], out[3] = in_suit, count == run, in_suit and count == run, joined > run
    out[4], out[5], out[6], out[7] = count / RUN, joined / RUN, joined == RUN, part > 0


@jit_entry
def _describe(features: NDArray[np.float32], places: NDArray[np.int64], size: int, undo: int, *out: Any) -> int:
    """Fill the arrays of a Choices from `places`, flat indices into a [B, size] mask.

    Returns how many of the actions move cards. `undo` is the action that undoes, or -1.
    """
    rows, actions, sources, targets, pairs, commands = out
    moves, first_command = 0, len(places)
    for place in places:
        row, action = place // size, place % size
        if action in (DEAL_ACTION, undo):
            first_command -= 1
            rows[first_command], actions[first_command] = row, action
            commands[first_command] = 2 * row + (action != DEAL_ACTION)
            continue
        src, dst, part = decode_action(action)
        if dst < 0:
            dst = 0
            while dst < COLUMNS - 1 and _as_column(features[row, dst * _COLUMN_SIZE :]).empty == 0:
                dst += 1  # Empty columns all look alike, so the first stands for any.
        source, target = (
            _as_column(features[row, src * _COLUMN_SIZE :]),
            _as_column(features[row, dst * _COLUMN_SIZE :]),
        )
        _relate(source, target, part, pairs[moves])
        rows[moves], actions[moves] = row, action
        sources[moves], targets[moves] = COLUMNS * row + src, COLUMNS * row + dst
        moves += 1
    return moves


def list_choices(features: NDArray[Any], masks: NDArray[Any]) -> Choices:
    check_batch("features", FEATURE_SIZE, features, masks)
    places = np.flatnonzero(masks != 0)
    rows, actions, commands = np.empty((3, len(places)), np.int64)
    sources, targets = np.zeros((2, padded(len(places))), np.int64)
    pairs = np.zeros((len(sources), _PAIR_SIZE), np.float32)
    features = np.ascontiguousarray(features, np.float32)
    size = masks.shape[1]
    undo = size - 1 if ACTION_OPTIONS[size]["undo"] else -1
    moves = _describe(features, places, size, undo, rows, actions, sources, targets, pairs, commands)
    room = padded(moves)
    return Choices(features, rows, actions, sources[:room], targets[:room], pairs[:room], commands[moves:])


def forward(ops: Backend, choices: Choices) -> tuple[Any, Any]:
    """A logit for each choice, [K], and the values, [B]."""
    layer, relu, take, features, split = ops.layer, ops.relu, ops.take, choices.features, COLUMNS * _COLUMN_SIZE
    columns = features[:, :split].reshape(-1, _COLUMN_SIZE)[:, _SUIT_SIZE:]
    columns = relu(layer("column_again", relu(layer("column", columns))))
    pooled = columns.reshape(len(features), COLUMNS, -1).sum(1) * 0.25
    table = relu(layer("table_again", relu(layer("table", ops.join([pooled, features[:, split:]], 1)))))
    sources = layer("source", columns).reshape(len(table), COLUMNS, -1) + layer("context", table)[:, None]
    hidden = layer("pair", choices.pairs)
    hidden += take(sources.reshape(len(columns), -1), choices.sources)
    hidden += take(layer("target", columns), choices.targets)
    moves = layer("move", relu(hidden))[: len(choices.rows) - len(choices.commands), 0]
    commands = take(layer("command", table).reshape(-1), choices.commands)
    return ops.join([moves, commands], 0), layer("value", table)[:, 0]
