"""Where an evaluation's games begin: at numbered deals, or at given positions."""

import json
from typing import Any, TypeAlias

from spider_gym import Game, Games, Scoring, View, checks
from spider_gym.mdp.options import deal_list

# A start in a form that can be hashed, compared and sent to a worker: a deal's number, or a position's record as JSON.
StartKey: TypeAlias = int | str


def start_of(game: Game) -> StartKey:
    """A game's position now, without its history."""
    return game.deal if game.deal is not None and not game.move_count else json.dumps(game.to_dict())


def begin(start: StartKey, suits: int, scoring: Scoring | None = None) -> Game:
    if isinstance(start, str):
        return Game.from_dict(json.loads(start), scoring=scoring)
    return Game(suits, start, scoring=scoring)


def check_unfinished(name: str, game: Game) -> None:
    if not game.legal_moves():
        raise ValueError(f"{name} is a finished game, as {'it is won' if game.won else 'no move is legal'}: remove it")


def check_deals(deals: Any, suits: Any) -> tuple[list[StartKey], Any]:
    """The starts for `evaluate`'s deals, and their suit count."""
    if isinstance(deals, Game) or (isinstance(deals, list | tuple) and any(isinstance(item, dict) for item in deals)):
        raise ValueError("deals must list deal numbers or Games, as in [Game.from_dict(record) for record in records]")
    if isinstance(deals, list | tuple) and any(isinstance(item, View) for item in deals):
        raise ValueError("deals must give every card, and a View does not: make a Game of it with view.sample(rng)")
    if isinstance(deals, Games):
        deals = [deals[row] for row in range(len(deals))]
    games = [item for item in deals if isinstance(item, Game)] if isinstance(deals, list | tuple) else []
    if not games:
        return list(deal_list(deals)), 2 if suits is None else suits
    suits = games[0].suits if suits is None else checks.suit_count(suits)
    for index, item in enumerate(deals):
        if isinstance(item, Game):
            check_unfinished(f"deals[{index}]", item)
            if item.suits != suits:
                raise ValueError(
                    f"deals[{index}] is a {item.suits}-suit game in an evaluation of {suits}-suit games:"
                    " evaluate each suit count by itself"
                )
    return [start_of(item) if isinstance(item, Game) else checks.deal_number(item) for item in deals], suits
