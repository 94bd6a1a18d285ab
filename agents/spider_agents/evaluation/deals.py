"""The deals that are held out of training, and how to recognise a start that comes from one."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_gym import Game, View, checks
from spider_gym.checks import UsageError
from spider_gym.core.state import COLUMNS, PACK, STATE, STOCK
from spider_gym.formats import files
from spider_gym.game import state_of

BENCHMARK_DEALS = range(10_000)
VALIDATION_DEALS = range(10_000, 20_000)
HELD_OUT_DEALS = range(VALIDATION_DEALS.stop)

_TALLEST_COLUMN = 6  # in a first position
# A game in play is recognised by at least this many unseen cards. With fewer, another deal could match by chance.
_MIN_UNSEEN = 16


def held_out_deal(start: int | np.integer | Game | View | Mapping[str, Any] | str) -> int | None:
    """The number of the benchmark or validation deal that a start comes from, or None.

    `start` is a deal number, a Game, a View, or a record as a dict or as JSON. Without a deal number, it is recognised
    by its cards: a first position always, and a later one while at least 16 cards are face down or in the stock.
    A View, or a record with `??`, is recognised only as a first position, by its ten face-up cards.
    """
    if isinstance(start, str | Mapping):
        start = _position(files.parse_json(start) if isinstance(start, str) else start)
    if not isinstance(start, Game | View):
        return deal if (deal := checks.deal_number(start)) in HELD_OUT_DEALS else None
    if isinstance(start, Game) and start.deal is not None and start.deal in HELD_OUT_DEALS:
        return start.deal
    if isinstance(start, Game) and start.move_count:
        start = start.replay().at(0)
    cards = _cards_as_dealt(state_of(start).view(STATE))[0]
    places = np.flatnonzero(cards)
    if len(places) < (_MIN_UNSEEN if isinstance(start, Game) else COLUMNS):
        return None
    dealt = _held_out_cards(start.suits)
    deals = np.flatnonzero(dealt[places[0]] == cards[places[0]])
    for place in places[1:]:
        deals = deals[dealt[place, deals] == cards[place]]
        if not len(deals):
            return None
    return int(deals[0])


def _position(record: Mapping[str, Any]) -> Game | View:
    try:
        return Game.from_dict(record)
    except UsageError:
        return View.from_dict(record)


def _cards_as_dealt(states: NDArray[Any]) -> NDArray[np.uint8]:
    """[B, places]: the cards that must still lie where the shuffle put them, with 0 in every other place."""
    in_stock = COLUMNS * states["deals_left"][:, None].astype(int)
    unplayed = states["hidden"].sum(1, keepdims=True) + in_stock == PACK - COLUMNS
    unmoved = np.arange(_TALLEST_COLUMN) < (states["hidden"] + unplayed)[:, :, None]
    columns = states["cards"][:, :, :_TALLEST_COLUMN] * unmoved
    stock = states["stock"] * (np.arange(STOCK) >= STOCK - in_stock)
    return np.hstack([columns.reshape(len(states), -1), stock])


@functools.cache
def _held_out_cards(suits: int) -> NDArray[np.uint8]:
    """[places, deals]: the first position of every held-out deal."""
    states = np.concatenate([state_of(Game(suits, deal)) for deal in HELD_OUT_DEALS]).view(STATE)
    return np.ascontiguousarray(_cards_as_dealt(states).T)
