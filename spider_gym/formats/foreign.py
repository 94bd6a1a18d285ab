"""Other programs' positions: PySolFC's numbered games, and Solvitaire's JSON and printed tables.

In Solvitaire a lower-case suit or ## is face down, and the stock is dealt from its end.
"""

import random
import re
from collections.abc import Iterator, Mapping
from typing import Any

from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.core.state import COLUMNS, PACK, RANKS, UNKNOWN
from spider_gym.formats.record import Record
from spider_gym.formats.text import find_grid

_LAST_PYSOL_NUMBER = 10**20
_FIRST_TWISTER_NUMBER = 32_000
_PYSOL_HALF_PACK = {1: "CCCC", 2: "CCHH", 4: "CSHD"}
# The column that each card goes to: four rows, one more card for each long column, and the face-up row.
_PYSOL_LAYOUT = [*range(COLUMNS)] * 4 + [0, 3, 6, 9] + [*range(COLUMNS)]

PILES = "tableau piles"
MAX_PRINTED_LENGTH = 1_000_000
_FACE_DOWN = "##"
_SECTION = re.compile(r"^--- ([a-z][a-z ]{0,30}[a-z]) -+[ \t]*\r?$", re.IGNORECASE | re.MULTILINE)
_CARD = re.compile(r"(1[0-3]|[1-9AJQKT])([SHDC])", re.IGNORECASE | re.ASCII)


def _pysol_draws(number: int) -> Iterator[int]:
    """A place among 104 cards, then among 103, and so on. Low numbers use the `rand` of Microsoft's C library."""
    state, twister = number, random.Random(number)  # Python keeps `random()` the same for a seed in every version.
    for size in range(PACK, 1, -1):
        if number < _FIRST_TWISTER_NUMBER:
            state = (214_013 * state + 2_531_011) % 2**31
            yield (state >> 16) % size
        else:
            yield int(twister.random() * size)


def pysol_record(number: Any, suits: Any) -> Record:
    """The first position of PySolFC's game of that number."""
    number, suits = checks.integer("a PySolFC game number", number, 1, _LAST_PYSOL_NUMBER), checks.suit_count(suits)
    pack = [rank + suit for suit in _PYSOL_HALF_PACK[suits] * 2 for rank in RANKS]
    dealt = []
    for place in (*_pysol_draws(number), 0):
        dealt.append(pack[place])
        pack[place] = pack[-1]
        pack.pop()
    columns: list[list[str]] = [[] for _ in range(COLUMNS)]
    for index, column in enumerate(_PYSOL_LAYOUT):
        columns[column].append(dealt[index].lower() if index < len(_PYSOL_LAYOUT) - COLUMNS else dealt[index])
    return {"suits": suits, "columns": columns, "stock": dealt[len(_PYSOL_LAYOUT) :]}


def solvitaire_record(document: Mapping[str, Any]) -> Record:
    """The position in one of Solvitaire's JSON documents."""
    piles = document[PILES]
    if not isinstance(piles, list) or len(piles) != COLUMNS:
        found = len(piles) if isinstance(piles, list) else checks.show(piles)
        raise UsageError(f'"{PILES}" must list the 10 columns of a game of Spider, not {found}')
    record: Record = {
        "columns": [_pile(f"column {index}", pile) for index, pile in enumerate(piles)],
        "stock": [card.upper() for card in reversed(_pile("the stock", document.get("stock", [])))],
    }
    foundations = document.get("foundations", [])
    if isinstance(foundations, list):  # of cards, or of piles
        foundations = [card for item in foundations for card in (item if isinstance(item, list) else [item])]
    lifted = [card.upper() for card in _pile("the foundations", foundations)]
    if lifted:
        record["foundations"] = [suit for rank, suit in map(tuple, lifted) if rank == "K"]
    return record | ({"suits": document["suits"]} if "suits" in document else {})


def is_printed(text: str) -> bool:
    """Whether a text holds a table that Solvitaire printed."""
    return any(section[1].lower() == PILES for section in _SECTION.finditer(text))


def printed_documents(text: str) -> list[dict[str, Any]]:
    """Each table that Solvitaire printed, in the form of its JSON."""
    if len(text) > MAX_PRINTED_LENGTH:
        raise UsageError(f"printed tables are at most {MAX_PRINTED_LENGTH:,} characters long: keep those that you need")
    documents: list[dict[str, Any]] = []
    parts = _SECTION.split(text)
    for title, body in zip(map(str.lower, parts[1::2]), parts[2::2], strict=True):
        if not documents or title in documents[-1]:
            documents.append({})
        body = body.partition("===")[0]
        if title == PILES:
            if (grid := find_grid(body.splitlines())) is None:
                raise UsageError("its Tableau Piles are not the 10 columns of a game of Spider")
            documents[-1][title] = [column.replace(UNKNOWN, _FACE_DOWN).split() for column in grid.columns()]
        else:  # Each foundation shows its top card alone.
            cards = body.replace("[]", "").split()
            documents[-1][title] = ["K" + card[-1] for card in cards] if title == "foundations" else cards
    return documents


def _pile(place: str, names: Any) -> list[str]:
    if not isinstance(names, list):
        raise UsageError(f"{place} must be a list of cards, not {checks.show(names)}")
    cards = []
    for name in names:
        if name == _FACE_DOWN:
            cards.append(UNKNOWN)
            continue
        match = _CARD.fullmatch(name) if isinstance(name, str) else None
        if match is None:
            raise UsageError(
                f"{place}: {checks.show(name)} is not a card; Solvitaire writes 10S, or 10s or ## if face down"
            )
        rank, suit = match.groups()
        card = (RANKS[int(rank) - 1] if rank.isdigit() else rank) + suit
        cards.append(card.lower() if suit.islower() else card.upper())
    return cards
