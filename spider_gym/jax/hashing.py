"""Hashes of positions, for `avoid_repeats`. Each is two uint32, as JAX has no 64-bit integers by default.

A column's hash is a polynomial of its cards, so a move's effect on it needs no look at the column. A position's hash is
the sum of its columns' mixed hashes, so their order makes no difference.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from spider_gym.jax.rules import PACK, RUN, Moves, Table, top

_BASES = 0x9E3779B1, 0x85EBCA6B  # odd, so each has an inverse
_FACE_DOWN = 0
_KEYS = np.random.default_rng(0).integers(2**32, size=(64 + RUN, 2), dtype=np.uint32)  # by card
_POWERS, _INVERSES = (
    np.array([[pow(base, sign * n, 2**32) for base in _BASES] for n in range(PACK)], np.uint32) for sign in (1, -1)
)
# By top card and count: the hash of a run.
_RUNS = np.array(
    [[(_KEYS[card : card + count] * _POWERS[:count]).sum(0, np.uint32) for count in range(RUN)] for card in range(64)]
)


def _mix(value: Array) -> Array:
    for multiplier in _BASES:
        value = (value ^ value >> 16 ^ value[..., ::-1] >> 13) * np.uint32(multiplier)
    return value


def hashes(table: Table, moves: Moves) -> tuple[Array, Array]:
    """Of the visible position [2], and of each action's [211, 2] once its cards have moved, before any flip or lift."""
    slot = np.arange(PACK)
    depth = (table.height[:, None] - 1 - slot)[:, :, None]
    keys = jnp.asarray(_KEYS)[jnp.where(table.hidden[:, None] > slot, _FACE_DOWN, table.cards)]
    columns = jnp.where(depth >= 0, keys * jnp.asarray(_POWERS)[depth[:, :, 0]], 0).sum(1, jnp.uint32)
    now, count = _mix(columns).sum(0, jnp.uint32), jnp.clip(moves.cards, 0, RUN - 1)
    source, target, run = columns[moves.src], columns[moves.dst], jnp.asarray(_RUNS)[top(table)[moves.src], count]
    left, grown = (source - run) * jnp.asarray(_INVERSES)[count], target * jnp.asarray(_POWERS)[count] + run
    return now, now - _mix(source) - _mix(target) + _mix(left) + _mix(grown)
