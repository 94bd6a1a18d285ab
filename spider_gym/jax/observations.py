"""The "cards" and "pieces" observations, laid out as `spider_gym.split_observation` describes them.

A table's row may be cut short after its last card, which saves work on a new deal.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spider_gym.jax.row import COLUMN, COLUMNS, PACK, SLOT, column_of, starts, take, unpack
from spider_gym.jax.rules import RUN, Table

_ENTRIES = PACK + COLUMNS - 1
_FACES = (16 * np.arange(4)[:, None] + np.arange(1, RUN + 1)).astype(np.int8).ravel()  # every card


def _suits(table: Table) -> Array:
    return (table.copies > 0).sum(dtype=jnp.int8)


def _cards(table: Table) -> Array:
    counts = jnp.stack([table.deals_left, _suits(table)])
    cards = jnp.pad(unpack(table.row)[0], (0, PACK - len(table.row)))
    return jnp.concatenate([cards, table.face_up, table.face_down, counts, table.foundations])


def _pieces(table: Table) -> Array:
    """Each slot describes the piece that would end there, and the slots where one does end go to their entries."""
    (cards, runs), face_up, slots = unpack(table.row), table.face_up, SLOT[: len(table.row)]
    rank, length = cards & 15, (runs - 1) % RUN + 1
    column = column_of(face_up, slots)
    is_top = (rank > 0) & ((jnp.roll(runs, -1) != runs + 1) | (length == RUN))

    def above_and_in_all(flags: Array) -> tuple[Array, Array]:
        """How many flags are set above each slot in its column, and in each column."""
        so_far = jnp.pad(flags.cumsum(dtype=jnp.int8), (1, 0))
        first, last = so_far[starts(face_up)], so_far[starts(face_up) + face_up]
        return take(last, column) - so_far[1:], last - first

    above, counts = above_and_in_all(is_top)
    breaks, _ = above_and_in_all(jnp.roll(rank, 1) != rank + 1)
    below, face_down = take(counts, column) - above - 1, take(table.face_down, column)
    fields = jnp.stack([cards >> 4, rank, rank + length - 1, column, above, below, breaks, face_down], 1)

    # Before a piece come those of less depth, and those of its depth to the left. An empty column has an entry too.
    counts = jnp.maximum(counts, 1)
    entries = jnp.minimum(counts[:, None], above + (COLUMN[:, None] < column)).sum(0, jnp.int8)
    blank = np.zeros((_ENTRIES, 8), np.int8)
    blank[:COLUMNS, 3] = COLUMN
    listed = jnp.asarray(blank).at[jnp.where(is_top, entries, _ENTRIES)].set(fields, mode="drop")

    showing = jax.ops.segment_sum(jnp.ones_like(cards), cards, 64)[_FACES]
    unseen = jnp.repeat(table.copies - table.foundations, RUN) - showing
    totals = [counts.sum(dtype=jnp.int8), table.deals_left, _suits(table), table.foundations.sum(dtype=jnp.int8)]
    return jnp.concatenate([listed.ravel(), jnp.stack(totals), unseen])


OBSERVATIONS = {"cards": (_cards, 130), "pieces": (_pieces, 960)}  # with their sizes
