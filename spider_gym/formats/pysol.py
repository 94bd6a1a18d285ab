"""PySolFC's numbered games of Spider."""

import random
from collections.abc import Iterator
from typing import Any

from spider_gym import checks
from spider_gym.core.cards import RANKS
from spider_gym.core.state import COLUMNS, PACK
from spider_gym.formats.record import Record

LAST_NUMBER = 10**20
_FIRST_TWISTER_NUMBER = 32_000
_HALF_PACK = {1: "CCCC", 2: "CCHH", 4: "CSHD"}
# The column that each card goes to: four rows, one more card for each long column, and the face-up row.
_LAYOUT = [*range(COLUMNS)] * 4 + [0, 3, 6, 9] + [*range(COLUMNS)]


def _draws(number: int) -> Iterator[int]:
    """A place among 104 cards, then among 103, and so on. Low numbers use the `rand` of Microsoft's C library."""
    state, twister = number, random.Random(number)  # Python keeps `random()` the same for a seed in every version.
    for size in range(PACK, 1, -1):
        if number < _FIRST_TWISTER_NUMBER:
            state = (214_013 * state + 2_531_011) % 2**31
            yield (state >> 16) % size
        else:
            yield int(twister.random() * size)


def pysol_record(number: Any, suits: Any) -> Record:
    number, suits = checks.integer("a PySolFC game number", number, 1, LAST_NUMBER), checks.suit_count(suits)
    pack = [rank + suit for suit in _HALF_PACK[suits] * 2 for rank in RANKS]
    dealt = []
    for place in (*_draws(number), 0):
        dealt.append(pack[place])
        pack[place] = pack[-1]
        pack.pop()
    columns: list[list[str]] = [[] for _ in range(COLUMNS)]
    for index, column in enumerate(_LAYOUT):
        columns[column].append(dealt[index].lower() if index < len(_LAYOUT) - COLUMNS else dealt[index])
    return {"suits": suits, "columns": columns, "stock": dealt[len(_LAYOUT) :]}
