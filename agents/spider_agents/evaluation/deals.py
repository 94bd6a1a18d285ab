"""Where an evaluation's games begin, and which deals are held out of training."""

import collections
import functools
import json
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym import Game, Games, Scoring, View, checks
from spider_gym.checks import UsageError
from spider_gym.core.state import COLUMNS, PACK, STATE, STOCK
from spider_gym.formats import files
from spider_gym.game import state_of

# A start in a form that can be hashed, compared and sent to a worker: a deal's number, or a position's record as JSON.
StartKey: TypeAlias = int | str

BENCHMARK_DEALS = range(10_000)
"""The deals that published figures are measured on, at each suit count."""
VALIDATION_DEALS = range(10_000, 20_000)
"""The deals to tune on."""
HELD_OUT_DEALS = range(VALIDATION_DEALS.stop)
MAX_GAMES = 1_000_000

_TALLEST_COLUMN = 6  # in a first position
# A game in play is recognised by at least this many unseen cards. With fewer, another deal could match by chance.
_MIN_UNSEEN = 16


def start_of(game: Game) -> StartKey:
    """A game's position now, without its history."""
    return game.deal if game.deal is not None and not game.move_count else json.dumps(game.to_dict())


def game_at(start: StartKey, suits: int, scoring: Scoring | None = None) -> Game:
    if isinstance(start, str):
        return Game.from_dict(json.loads(start), scoring=scoring)
    return Game(suits, start, scoring=scoring)


def check_deals(deals: Any, suits: Any) -> tuple[list[StartKey], int]:
    """The starts for `evaluate`'s argument `deals`, and their suit count."""
    if checks.is_integer(deals):
        raise UsageError(f"deals must list deal numbers: give range({deals}) for that many, or [{deals}] for that one")
    counted = deals if isinstance(deals, Games) else deals[: MAX_GAMES + 1] if checks.is_list(deals) else ()
    if len(counted) > MAX_GAMES:
        raise UsageError(f"an evaluation keeps every replay, so it plays at most {MAX_GAMES:,} deals: split the list")
    if not (listed := list(counted)) or any(isinstance(item, dict) for item in listed):
        raise UsageError(
            f"deals must list 1 to {MAX_GAMES:,} deal numbers or Games, not {checks.show(deals)}."
            " Game.from_dict makes a Game of a record"
        )
    if any(isinstance(item, View) for item in listed):
        raise UsageError("deals must give every card, and a View does not: make a Game of it with view.sample(rng)")
    games = {index: item for index, item in enumerate(listed) if isinstance(item, Game)}
    suits = next((game.suits for game in games.values()), 2) if suits is None else checks.suit_count(suits)
    for index, game in games.items():
        check_unfinished(f"deals[{index}]", game)
        if game.suits != suits:
            raise UsageError(
                f"deals[{index}] is a {game.suits}-suit game in an evaluation of {suits}-suit games:"
                " evaluate each suit count by itself"
            )
    return [start_of(item) if isinstance(item, Game) else checks.deal_number(item) for item in listed], suits


def check_unfinished(name: str, game: Game) -> None:
    if not game.legal_moves():
        raise UsageError(f"{name} is a finished game, as {'it is won' if game.won else 'no move is legal'}: remove it")


def repeats(starts: Sequence[StartKey], suits: int) -> float:
    """How often the start of a typical game occurs in the list: 1 if all differ, and the length if all are the same.

    Games from one start are not independent. Dividing the number of games by this gives Kish's effective sample size.
    """

    def cards(start: StartKey) -> Hashable:
        record = game_at(start, suits).to_dict() if isinstance(start, int) else json.loads(start)
        return str(record["columns"]), str(record["stock"])

    numbered = all(isinstance(start, int) for start in starts)
    counts = collections.Counter(starts if numbered else map(cards, starts))
    return sum(count**2 for count in counts.values()) / len(starts)


def deal_words(starts: Sequence[StartKey]) -> str:
    """Which deals these are, for a table: "benchmark 0 to 999", "40 of validation 10,003 to 12,000", "20 positions"."""
    deals = {start for start in starts if isinstance(start, int)}
    if any(isinstance(start, str) for start in starts):
        return f"{len(set(starts)):,} position{'s' * (len(set(starts)) > 1)}"
    first, last = min(deals), max(deals)
    sets = {"benchmark ": BENCHMARK_DEALS, "validation ": VALIDATION_DEALS}
    name = next((name for name, members in sets.items() if first in members and last in members), "")
    span = f"{name}{first:,}" + f" to {last:,}" * (first < last)
    return span if len(deals) == last - first + 1 else f"{len(deals):,} of {span}"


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
