"""`avoid_repeats`: hashes of positions, and a Bloom filter of those met since the last reveal, run or deal.

With a list of hashes, each step would compare every action with every position. The filter takes three look-ups an
action. It misses no repeat, and even when full it takes fewer than one new position in 10**8 for an old one.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spider_gym.jax.row import COLUMN, COLUMNS, SLOT, column_of, starts, sum_slots, take, unpack
from spider_gym.jax.rules import RUN, Table, cards_moved, tops

_ODD = np.array([0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35], np.uint32)
# A source's targets are the ten columns, and then an empty one for each split. Three spare ones fill out a vector.
_TARGETS, _SPLITS = 24, slice(COLUMNS, COLUMNS + RUN - 2)
_PART = np.arange(_TARGETS, dtype=np.int8) - COLUMNS + 1


def empty_filter(positions: int) -> Array:
    """With room for so many positions."""
    return jnp.zeros(max(2 ** (5 * positions).bit_length(), 512), jnp.uint32)


def _mix(value: Array, odd: Array) -> Array:
    value *= odd
    value = (value ^ value >> 15) * odd
    return value ^ value >> 13


def _key(height: Array, card: Array) -> Array:
    """A random number for a piece whose base is `card`, on `height` face-up cards."""
    return _mix(256 * height.astype(jnp.uint32) + card.astype(jnp.uint32), _ODD[2])


def _places(hashes: Array, size: int) -> tuple[Array, Array]:
    """The three words of the filter that stand for each hash [2, ...], and the six bits that it sets in each."""
    low, high = hashes
    a, b, c, d, e, f = (np.uint32(1) << (high >> shift & 31) for shift in range(0, 30, 5))
    return low * _ODD.reshape(3, *[1] * low.ndim) >> 33 - size.bit_length(), a | b | c | d | e | f


def remember(table: Table, seen: Array) -> tuple[Array, Array]:
    """The filter with this position in it, and bool [211]: the actions that lead to a position in it.

    As in the kernel, that is the position once the cards are carried, before any flip or lift.
    """
    # A column's hash is the sum of its pieces' keys and of its two counts, so a move changes few of its terms.
    (cards, runs), (top, movable), face_up = unpack(table.row), tops(table), table.face_up
    column = column_of(face_up)
    keys = jnp.where(runs % RUN == 1, _key(jnp.asarray(SLOT) - take(starts(face_up), column), cards), 0)
    columns = sum_slots(jnp.where(column[:, None] == COLUMN, keys[:, None], 0))
    columns += face_up.astype(jnp.uint32) + 128 * table.face_down.astype(jnp.uint32)

    target, height, target_top = (jnp.pad(each, (0, _TARGETS - COLUMNS)) for each in (columns, face_up, top))
    source, top, movable = columns[:, None], top[:, None], movable[:, None]
    count = cards_moved(top, movable, target_top, _PART)
    base, moved = top + count - 1, count.astype(jnp.uint32)
    left = source - moved - jnp.where(count == movable, _key(face_up[:, None] - movable, top + movable - 1), 0)
    grown = target + moved + jnp.where(target_top == base + 1, 0, _key(height, base))

    def hashes(odd: Array) -> tuple[Array, Array]:
        """One word of the position's hash, and of each move's. A sum ignores the columns' order."""
        now = _mix(columns, odd).sum(dtype=jnp.uint32)
        return now, now - _mix(source, odd) - _mix(target, odd) + _mix(left, odd) + _mix(grown, odd)

    now, after = jax.lax.map(hashes, _ODD[:2])  # A loop keeps XLA from working them out again for each look-up.
    words, bits = _places(now, len(seen))
    seen = seen.at[words].set(seen[words] | bits)
    words, bits = _places(after, len(seen))
    repeats = (bits & ~seen[words]).max(0) == 0
    moves_and_deal = jnp.pad(repeats[:, :COLUMNS].ravel(), (0, 1))
    return seen, jnp.concatenate([moves_and_deal, repeats[:, _SPLITS].ravel()])
