"""Where a table comes from: a random deal, a determinization, or a `Game`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from spider_gym.game import Game
from spider_gym.jax.row import COLUMNS, PACK, SLOT, entry, sum_slots, unpack
from spider_gym.jax.rules import RUN, RUNS, Table, lay_out

_SUITS = "SHDC"
_CODES = {rank + suit: 16 * s + r for s, suit in enumerate(_SUITS) for r, rank in enumerate("A23456789TJQK", 1)}
_NAMES = {code: name for name, code in _CODES.items()}


def deal(key: Array, suit_counts: NDArray[np.int8]) -> Table:
    """A uniformly random deal, with one of the suit counts.

    Under `vmap`, `auto_reset` deals for every game at every step, so this must be cheap. Each card draws a lot, and its
    place is the number of smaller lots, which needs no sort. The lots are the slots, enciphered with 16 random bytes,
    so no two are equal. Any two are then uniform to within 2e-8 in total variation.
    """

    def encipher(lots: Array, byte: Array) -> tuple[Array, None]:
        lots = (lots + byte) * np.uint8(165)
        return lots ^ lots >> 3, None

    bits = jax.random.bits(key, (5,), jnp.uint32)
    random_bytes = jax.lax.bitcast_convert_type(bits[1:], jnp.uint8).ravel()
    lots, _ = encipher(jnp.asarray(SLOT, jnp.uint8), random_bytes[0])  # In a `shard_map`, a carry must vary at once.
    lots, _ = jax.lax.scan(encipher, lots, random_bytes[1:], unroll=5)
    order = sum_slots((lots[:, None] < lots).astype(jnp.int8))
    chosen = np.arange(len(suit_counts), dtype=np.uint32) == bits[0] % len(suit_counts)
    return lay_out(order, (chosen * suit_counts).sum(dtype=jnp.int8))


def determinize(table: Table, key: Array) -> Table:
    """Shuffle the face-down cards and the stock. They are sorted first, so the result tells nothing of their order."""
    floors = table.floors[:, None]
    face_down = ((floors <= SLOT) & (floors + table.face_down[:, None] > SLOT)).any(0)
    unseen = face_down | (COLUMNS * table.deals_left > SLOT)
    pool = jnp.where(unseen, table.unseen, 127).sort()
    *_, shuffled = jax.lax.sort([pool == 127, jax.random.permutation(key, PACK), pool], num_keys=2)
    return table._replace(unseen=jnp.where(unseen, shuffled[unseen.cumsum() - 1], 0))


def table_of(game: Game) -> Table:
    record, view = game.to_dict(), game.view()
    unseen = [_CODES[name] for row in np.reshape(record["stock"], (-1, COLUMNS))[::-1] for name in row]
    row, floors = [], []
    for column, face_down in zip(record["columns"], view.hidden, strict=True):
        floors.append(len(unseen))
        unseen += [_CODES[name.upper()] for name in column[:face_down]]
        run = under = 0
        for card in (_CODES[name] for name in column[face_down:]):
            run, under = run + 1 if under == card + 1 or run % RUN == 0 else 1, card
            row.append((card, run))
    fields = {
        "face_up": [len(column) - down for column, down in zip(record["columns"], view.hidden, strict=True)],
        "face_down": view.hidden,
        "unseen": unseen + [0] * (PACK - len(unseen)),
        "floors": floors,
        "deals_left": game.deals_left,
        "copies": [RUNS // game.suits * (suit in view.to_dict()["letters"]) for suit in _SUITS],
        "foundations": [view.foundations.count(suit) for suit in _SUITS],
    }
    arrays: dict[str, Any] = {name: np.array(value, np.int8) for name, value in fields.items()}
    return Table(row=entry(*np.transpose(row + [(0, 0)] * (PACK - len(row)))), **arrays)


def record_of(table: Table) -> dict[str, Any]:
    """As `Game.from_dict` takes it. The completed runs come out in the order of the suits."""
    table = jax.device_get(table)
    cards, unseen = ([_NAMES.get(card, "") for card in row.tolist()] for row in (unpack(table.row)[0], table.unseen))
    places = zip(table.floors, table.face_down, np.cumsum(table.face_up), table.face_up, strict=True)
    return {
        "suits": np.count_nonzero(table.copies),
        "letters": [suit for suit, count in zip(_SUITS, table.copies, strict=True) if count],
        "columns": [
            [name.lower() for name in unseen[floor : floor + down]] + cards[end - up : end]
            for floor, down, end, up in places
        ],
        "stock": [name for row in reversed(range(table.deals_left)) for name in unseen[COLUMNS * row :][:COLUMNS]],
        "foundations": [suit for suit, count in zip(_SUITS, table.foundations, strict=True) for _ in range(count)],
    }
