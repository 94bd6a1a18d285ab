"""Moves as people and language models write them."""

import re
from typing import Any

from spider_gym import checks
from spider_gym.game.moves import DEAL, IllegalMove

MAX_MOVE_TEXT_LENGTH = 1000
MAX_REPLY_LENGTH = 1_000_000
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
# Where a reply marks its answer. Each form is bounded, so that a long reply takes linear time.
_MARKED = [
    re.compile(form, re.DOTALL)
    for form in (
        r"<answer>((?:(?!<answer>).){0,1000}?)</answer>",
        r"\\boxed ?\{((?:[^{}]|\{[^{}]{0,100}\}){0,100})\}",
        r"\banswer(?: is)?[* ]{0,4}:[*\s]{0,20}([^\n]{0,1000})(?![^\n])",
    )
]
_TIMES = re.compile(r"\\times|\N{MULTIPLICATION SIGN}")
_MARKUP = re.compile(r"</answer>|\\(?:(?:long)?rightarrow|text(?:tt|bf)?|math(?:rm|tt|bf))(?![a-z])")


def _answer(reply: str) -> str:
    """The last answer that a reply marks, after any thinking; or all of the reply if it marks none."""
    reply = reply.lower().rpartition("</think>")[2]
    marks = [mark for form in _MARKED for mark in form.finditer(reply)]
    answer = max(marks, key=re.Match.start)[1] if marks else reply
    return _MARKUP.sub(" ", _TIMES.sub(" x", answer))


def read_move(text: Any) -> tuple[int, int, int | None] | None:
    """The source, target and count that a text names, or None for a deal. The count is None if it is left out."""
    answer = _answer(text) if isinstance(text, str) and len(text) <= MAX_REPLY_LENGTH else ""
    if len(answer) <= MAX_MOVE_TEXT_LENGTH and not _MEANINGFUL_PUNCTUATION.search(answer):
        plain = " ".join(word for word in re.findall(r"[^\W\d_]+|\d+", answer) if word not in _FILLER)
        if plain == DEAL:
            return None
        for form in [_COUNT_FIRST] if _STARTS_WITH_COUNT.match(answer) else _FORMS:
            if match := form.fullmatch(plain):
                return int(match["src"]), int(match["dst"]), int(match["count"]) if match["count"] else None
    raise IllegalMove(
        f'cannot read {checks.show(text)} as a move: write "2->7", "2->7 x3" or "deal", alone or after "Answer:"'
    )
