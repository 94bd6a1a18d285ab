"""The flat row, which holds the face-up cards column after column, and how to go between its slots and the columns.

A card is `16 * suit + rank`, with ranks from 1, so `card + 1` is the card that it follows in a same-suit run.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

COLUMNS, PACK = 10, 104
COLUMN, SLOT = np.arange(COLUMNS, dtype=np.int8), np.arange(PACK, dtype=np.int8)


def entry(card: ArrayLike, run: ArrayLike) -> Array:
    """What a slot holds, as one int16: a card, and the length of the run that ends with it.

    A loaded position can have whole runs right under that run. Each adds 13, since they lift with it.
    """
    return jnp.asarray(card, jnp.int16) + 256 * jnp.asarray(run, jnp.int16)


def unpack(entries: Array) -> tuple[Array, Array]:
    """The cards and the runs."""
    return entries.astype(jnp.int8), (entries >> 8).astype(jnp.int8)


def starts(counts: Array) -> Array:
    """Where each column begins in a row that holds `counts` of each."""
    return counts.cumsum(dtype=jnp.int8) - counts


def column_of(counts: Array, slots: ArrayLike = SLOT) -> Array:
    """The column of each slot in such a row, and 10 past its end."""
    return (counts.cumsum(dtype=jnp.int8)[:, None] <= slots).sum(0, jnp.int8)


def take(values: Array, columns: ArrayLike) -> Array:
    """`values[columns]`, and 0 for no column. XLA vectorizes ten comparisons, but not a gather."""
    return jnp.where(jnp.equal(COLUMN[:, None], columns), values[:, None], 0).sum(0, values.dtype)


def sum_slots(terms: Array) -> Array:
    """`terms.sum(0)` for [104, N], in four parts: on a CPU, XLA is many times slower at a sum of over 32 terms."""
    a, b, c, d = (terms[at : at + PACK // 4].sum(0, terms.dtype) for at in range(0, PACK, PACK // 4))
    return a + b + c + d
