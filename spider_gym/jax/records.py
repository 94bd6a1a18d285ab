"""Between a Game and a Table, by way of the game's record."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from spider_gym.game import Game
from spider_gym.jax.rules import COLUMNS, PACK, RUNS, STOCK, Table

_SUITS = "SHDC"
_CODES = {rank + suit: 16 * s + r for s, suit in enumerate(_SUITS) for r, rank in enumerate("A23456789TJQK", 1)}
_NAMES = {code: name for name, code in _CODES.items()}


def table_of(game: Game) -> Table:
    record, view = game.to_dict(), game.view()
    cards, stock, letters = np.zeros((COLUMNS, PACK), np.int8), np.zeros(STOCK, np.int8), view.to_dict()["letters"]
    for column, names in enumerate(record["columns"]):
        cards[column, : len(names)] = [_CODES[name.upper()] for name in names]
    stock[STOCK - len(record["stock"]) :] = [_CODES[name] for name in record["stock"]]
    return Table(
        cards=jnp.asarray(cards),
        height=jnp.array([len(names) for names in record["columns"]], jnp.int32),
        hidden=jnp.array(view.hidden, jnp.int32),
        stock=jnp.asarray(stock),
        deals_left=jnp.int32(game.deals_left),
        copies=jnp.array([RUNS // game.suits * (suit in letters) for suit in _SUITS], jnp.int32),
        foundations=jnp.array([view.foundations.count(suit) for suit in _SUITS], jnp.int32),
    )


def record_of(table: Table) -> dict[str, Any]:
    """The completed runs come out in the order of the suits."""
    cards, height, hidden, stock, deals_left, copies, foundations = (part.tolist() for part in jax.device_get(table))
    return {
        "suits": np.count_nonzero(copies),
        "letters": [suit for suit, count in zip(_SUITS, copies, strict=True) if count],
        "columns": [
            [_NAMES[card].lower() if index < down else _NAMES[card] for index, card in enumerate(column[:size])]
            for column, size, down in zip(cards, height, hidden, strict=True)
        ],
        "stock": [_NAMES[card] for card in stock[STOCK - COLUMNS * deals_left :]],
        "foundations": [suit for suit, count in zip(_SUITS, foundations, strict=True) for _ in range(count)],
    }
