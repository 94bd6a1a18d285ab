"""The rules as arrays. This is their one second statement, and tests hold it to the kernel at every step.

A card is `16 * suit + rank`, with ranks from 1, so `card + 1` is the card that it follows in a same-suit run.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from spider_gym.moves import ACTIONS

COLUMNS, PACK, RUN, RUNS, DEALS, STOCK = 10, 104, 13, 8, 5, 50
DEAL = 100  # the action
_COLUMN, _SLOT = np.arange(COLUMNS), np.arange(PACK)


class Table(NamedTuple):
    cards: Array  # int8 [10, 104], bottom first; 0 above a column's height
    height: Array  # [10]
    hidden: Array  # [10]: how many cards, from the bottom, are face down
    stock: Array  # int8 [50]: the last `10 * deals_left` are still to come
    deals_left: Array
    copies: Array  # [4]: the runs of each suit in the whole pack
    foundations: Array  # [4]: the runs of each suit that have lifted


class Moves(NamedTuple):
    """What each of the 211 compact actions would move, and whether the rules allow it."""

    src: Array
    dst: Array
    cards: Array  # how many; 0 for the deal
    legal: Array


def lay_out(key: Array, suits: Array) -> Table:
    """A uniformly random deal."""
    pack = jax.random.permutation(key, (16 * (_SLOT // RUN % suits) + _SLOT % RUN + 1).astype(jnp.int8))
    rows = jnp.pad(pack[:-STOCK], (0, 6)).reshape(6, COLUMNS)
    height = jnp.where(_COLUMN < 4, 6, 5).astype(jnp.int32)
    copies = jnp.where(np.arange(4) < suits, RUNS // suits, 0)
    cards = jnp.pad(rows.T, ((0, 0), (0, PACK - 6)))
    return Table(cards, height, height - 1, pack[-STOCK:], jnp.int32(DEALS), copies, jnp.zeros(4, jnp.int32))


def top(table: Table) -> Array:
    """Each column's top card, or 0."""
    return table.cards[_COLUMN, jnp.maximum(table.height - 1, 0)].astype(jnp.int32)


def links(table: Table) -> Array:
    """[10, 104]: whether a card lies on the next face-up card of its suit."""
    follows = jnp.roll(table.cards, 1, axis=1) == table.cards + 1
    return follows & (table.hidden[:, None] < _SLOT) & (table.height[:, None] > _SLOT)


def movable(table: Table) -> Array:
    """How many cards at the top of each column can move as one piece."""
    begins_a_run = ~links(table) & (table.height[:, None] > _SLOT)
    return table.height - jnp.where(begins_a_run, _SLOT, 0).max(1)


def moves(table: Table) -> Moves:
    rank, run, empty = top(table) % 16, movable(table), table.height == 0
    split, deal = ACTIONS.count > 0, ACTIONS.src < 0
    src, dst = jnp.asarray(ACTIONS.src), jnp.where(split, empty.argmax(), ACTIONS.dst)
    count = jnp.where(split, ACTIONS.count, jnp.where(empty[dst], run[src], rank[dst] - rank[src]))
    fits = jnp.where(split, empty[dst] & (count < run[src]), (count > 0) & (count <= run[src]))
    return Moves(src, dst, count * ~deal, jnp.where(deal, (table.deals_left > 0) & ~empty.any(), fits))


def play(table: Table, action: Array) -> Table:
    """Play a legal action."""
    src, dst, count, _ = (part[action] for part in moves(table))
    dealing = action == DEAL
    arriving = jnp.where(dealing, 1, count * (dst == _COLUMN))
    height = table.height + arriving - count * (src == _COLUMN)
    # A run descends, so its cards follow from its top one; and a dealt card is a run of one.
    row = jax.lax.dynamic_slice(table.stock, [STOCK - COLUMNS * table.deals_left], [COLUMNS])
    run = (jnp.where(dealing, row, top(table)[src]) + height - 1)[:, None] - _SLOT
    cards = jnp.where(table.height[:, None] > _SLOT, table.cards, run.astype(jnp.int8))
    return _resolve(table._replace(cards=cards, height=height, deals_left=table.deals_left - dealing))


def _resolve(table: Table) -> Table:
    """Lift whole runs, flip the cards that are left uncovered, and clear what lies above each column."""

    def lift(table: Table) -> Table:
        whole = movable(table) == RUN
        foundations = table.foundations.at[top(table) // 16].add(whole.astype(jnp.int32))
        return table._replace(height=table.height - RUN * whole, foundations=foundations)

    table = jax.lax.while_loop(lambda table: (movable(table) == RUN).any(), lift, table)
    return table._replace(
        cards=jnp.where(table.height[:, None] > _SLOT, table.cards, 0),
        hidden=jnp.clip(table.height - 1, 0, table.hidden),
    )


def observe(table: Table) -> Array:
    """The "cards" observation, int8 [130]."""
    face_up = table.height - table.hidden
    ends = face_up.cumsum()
    column = jnp.minimum((_SLOT[:, None] >= ends).sum(1), COLUMNS - 1)
    cards = jnp.where(ends[-1] > _SLOT, table.cards[column, (table.height - ends)[column] + _SLOT], 0)
    counts = jnp.stack([table.deals_left, (table.copies > 0).sum()])
    return jnp.concatenate([cards, face_up, table.hidden, counts, table.foundations]).astype(jnp.int8)


def determinize(table: Table, key: Array) -> Table:
    """Shuffle the face-down cards and the stock. They are sorted first, so the result tells nothing of their order."""
    cards = jnp.concatenate([table.cards.ravel(), table.stock])
    to_deal = np.arange(STOCK) >= STOCK - COLUMNS * table.deals_left
    unseen = jnp.concatenate([(table.hidden[:, None] > _SLOT).ravel(), to_deal])
    (places,) = jnp.nonzero(unseen, size=PACK, fill_value=len(cards))
    pool = cards.at[places].get(mode="fill", fill_value=127).sort()
    order = jnp.lexsort([jax.random.permutation(key, PACK), pool == 127])
    cards = cards.at[places].set(pool[order], mode="drop")
    return table._replace(cards=cards[:-STOCK].reshape(COLUMNS, PACK), stock=cards[-STOCK:])
