"""The rules as arrays. This is their one second statement, and tests hold it to the kernel at every step."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from spider_gym.jax.row import COLUMN, COLUMNS, PACK, SLOT, column_of, entry, starts, take, unpack
from spider_gym.moves import ACTIONS

RUN, RUNS, DEALS = 13, 8, 5
DEAL = 100  # the action; the moves between two columns come before it, and the splits after it
_SRC, _DST, _PART = (each.astype(np.int8) for each in (ACTIONS.src, ACTIONS.dst, ACTIONS.count))
_SUIT = np.arange(4, dtype=np.int8)


class Table(NamedTuple):
    """Every array but `row` is int8."""

    row: Array  # [104]: an `entry` for each face-up card, column after column, each bottom first; then zeros
    face_up: Array  # [10]: how many cards
    face_down: Array  # [10]
    unseen: Array  # [104]: the stock, its last deal first; then each column's face-down cards. None of them moves.
    floors: Array  # [10]: where in `unseen` each column's bottom card is
    deals_left: Array
    copies: Array  # [4]: the runs of each suit in the whole pack
    foundations: Array  # [4]: the runs of each suit that have lifted


def lay_out(order: Array, suits: Array) -> Table:
    """The deal for an order of the numbers 0 to 103."""
    pack = 16 * (order & suits - 1) + (order >> 3) + 1
    face_down = np.where(COLUMN < 4, 5, 4).astype(np.int8)
    return Table(
        row=jnp.pad(entry(pack[-COLUMNS:], 1), (0, PACK - COLUMNS)),
        face_up=jnp.ones(COLUMNS, jnp.int8),
        face_down=jnp.asarray(face_down),
        unseen=pack,
        floors=jnp.asarray(COLUMNS * DEALS + face_down.cumsum() - face_down, jnp.int8),
        deals_left=jnp.int8(DEALS),
        copies=(suits > _SUIT) * (RUNS // suits),
        foundations=jnp.zeros(4, jnp.int8),
    )


def _at_height(table: Table, height: Array) -> tuple[Array, Array]:
    """Each column's face-up card number `height`, from 1, and its run. Both are 0 for a height of 0."""
    return unpack(jnp.where(height > 0, table.row[starts(table.face_up) + height - 1], 0))


def tops(table: Table) -> tuple[Array, Array]:
    """Each column's top card, and how many cards can move with it as one piece."""
    top, run = _at_height(table, table.face_up)
    return top, run % RUN


def cards_moved(top: Array, movable: Array, target: Array, part: ArrayLike) -> Array:
    """The ranks fix how many cards go onto the card `target`. An empty column takes a split's part, or the run."""
    return jnp.where(target > 0, (target & 15) - (top & 15), jnp.where(jnp.greater(part, 0), part, movable))


def legal_actions(table: Table) -> Array:
    """bool [211]."""
    top, movable = tops(table)
    any_empty, src = (top == 0).any(), _SRC[:DEAL]
    count = cards_moved(take(top, src), take(movable, src), take(top, _DST[:DEAL]), 0)
    moves = (count > 0) & (count <= take(movable, src))
    splits = take(movable * any_empty, _SRC[DEAL + 1 :]) > _PART[DEAL + 1 :]
    return jnp.concatenate([moves, ((table.deals_left > 0) & ~any_empty)[None], splits])


def play(table: Table, action: Array, legal: Array) -> Table:
    """The table after an action, or the same table if it is not `legal`."""
    top, movable = tops(table)
    dealing, splitting = legal & (action == DEAL), action > DEAL
    split_src, part = jnp.divmod(action - DEAL - 1, RUN - 2)
    src = jnp.where(splitting, split_src, action // COLUMNS)
    dst = jnp.where(splitting, (top == 0).argmax(), action % COLUMNS)
    count = cards_moved(top[src], movable[src], top[dst], (part + 1).astype(jnp.int8) * splitting)
    count *= legal & ~dealing

    # 1. Each column keeps some cards, and gains a run that descends from `first`. A dealt card is a run of one.
    kept, gained = table.face_up - count * (src == COLUMN), count * (dst == COLUMN) + dealing
    first = jnp.where(dealing, table.unseen[COLUMNS * (table.deals_left - 1) + COLUMN], top[src] + count - 1)
    joined = jnp.where((gained == 0) | (top == first + 1), _at_height(table, kept)[1], 0)

    # 2. A whole run lifts, and with it any that lie right under it, as they can in a loaded position.
    lifts = jnp.where((joined + gained) % RUN == 0, (joined + gained) // RUN, 0)
    kept, gained = jnp.where(lifts > 0, kept - joined, kept), gained * (lifts == 0)
    nth = SLOT[:RUNS]
    kings = take(starts(table.face_up) + kept - RUN * starts(lifts), column_of(lifts, nth)) + RUN * nth
    suits = jnp.where(nth < lifts.sum(dtype=jnp.int8), unpack(table.row[kings])[0] >> 4, -1)

    # 3. An uncovered card flips.
    flips = (kept + gained == 0) & (table.face_down > 0)
    face_up, face_down = kept + gained + flips, table.face_down - flips
    first, joined = jnp.where(flips, table.unseen[table.floors + face_down], first), joined * ~flips

    # 4. Build the new row. Along a run, each entry is the one before with a lower card and a longer run.
    column, along, ends = column_of(face_up), entry(-1, 1), starts(face_up) + kept
    old = table.row[SLOT + take(starts(table.face_up) - starts(face_up), column)]
    new = take(entry(first, joined + 1) - along * ends, column) + along * SLOT
    return table._replace(
        row=jnp.where(take(ends, column) > SLOT, old, new * (column < COLUMNS)),
        face_up=face_up,
        face_down=face_down,
        deals_left=table.deals_left - dealing,
        foundations=table.foundations + (suits[:, None] == _SUIT).sum(0, jnp.int8),
    )
