"""Moves as people and language models write them."""

import re
from typing import Any

from spider_gym import checks
from spider_gym.game.moves import DEAL, IllegalMove

MAX_MOVE_TEXT_LENGTH = 1000
# The forms match a text's words and numbers alone, less the filler.
_FILLER = {"move", "column", "col", "card", "cards", "count", "x"}
_FORMS = [
    re.compile(form, re.ASCII)
    for form in (
        r"(?:from )?(?P<src>\d+)(?: to)? (?P<dst>\d+)(?: (?P<count>\d+))?",
        r"(?P<count>\d+) from (?P<src>\d+)(?: to)? (?P<dst>\d+)",
        r"src (?P<src>\d+) dst (?P<dst>\d+)(?: (?P<count>\d+))?",
    )
]
_COUNT_FIRST = re.compile(r"(?P<count>\d+)(?: from)? (?P<src>\d+)(?: to)? (?P<dst>\d+)", re.ASCII)
_STARTS_WITH_COUNT = re.compile(r"\D*?(?:(?:x|count)\W*\d|\d+\s*(?:x|card))")
# Punctuation is dropped, so that which would change the meaning is refused: back arrows, minus signs and decimals.
_MEANINGFUL_PUNCTUATION = re.compile(r"<[-=]|[←⇐⟵↔]|(?<![\d\s])\s*-\d|\d\.\d")


def read_move(text: Any) -> tuple[int, int, int | None] | None:
    """The source, target and count that a text names, or None for a deal. The count is None if it is left out."""
    if isinstance(text, str) and len(text) <= MAX_MOVE_TEXT_LENGTH and not _MEANINGFUL_PUNCTUATION.search(text.lower()):
        plain = " ".join(word for word in re.findall(r"[^\W\d_]+|\d+", text.lower()) if word not in _FILLER)
        if plain == DEAL:
            return None
        for form in [_COUNT_FIRST] if _STARTS_WITH_COUNT.match(text.lower()) else _FORMS:
            if match := form.fullmatch(plain):
                return int(match["src"]), int(match["dst"]), int(match["count"]) if match["count"] else None
    raise IllegalMove(f'cannot read {checks.show(text)} as a move: write "2->7", "2->7 x3" or "deal"')
