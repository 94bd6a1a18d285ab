"""Solvitaire's JSON: a lower-case suit is face down, and the stock is dealt from its end."""

import re
from collections.abc import Mapping
from typing import Any

from spider_gym import checks
from spider_gym.core.cards import RANKS
from spider_gym.core.state import COLUMNS
from spider_gym.formats.record import Record

PILES = "tableau piles"
_CARD = re.compile(r"(1[0-3]|[1-9AJQKT])([SHDC])", re.IGNORECASE | re.ASCII)


def solvitaire_record(document: Mapping[str, Any]) -> Record:
    piles = document[PILES]
    if not isinstance(piles, list) or len(piles) != COLUMNS:
        found = len(piles) if isinstance(piles, list) else checks.show(piles)
        raise ValueError(f'"{PILES}" must list the 10 columns of a game of Spider, not {found}')
    record: Record = {
        "columns": [_pile(f"column {index}", pile) for index, pile in enumerate(piles)],
        "stock": [card.upper() for card in reversed(_pile("the stock", document.get("stock", [])))],
    }
    lifted = [card.upper() for card in _pile("the foundations", document.get("foundations", []))]
    if lifted:
        record["foundations"] = [suit for rank, suit in map(tuple, lifted) if rank == "K"]
    return record


def _pile(place: str, names: Any) -> list[str]:
    if not isinstance(names, list):
        raise ValueError(f"{place} must be a list of cards, not {checks.show(names)}")
    cards = []
    for name in names:
        match = _CARD.fullmatch(name) if isinstance(name, str) else None
        if match is None:
            raise ValueError(f"{place}: {checks.show(name)} is not a card; Solvitaire writes 10S, or 10s if face down")
        rank, suit = match.groups()
        card = (RANKS[int(rank) - 1] if rank.isdigit() else rank) + suit
        cards.append(card.lower() if suit.islower() else card.upper())
    return cards
