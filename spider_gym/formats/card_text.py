"""Cards as people type them."""

import re
import unicodedata

from spider_gym import checks
from spider_gym.core.cards import RANKS, UNKNOWN

_LETTERS = {"♠♤": "S", "♥♡❤": "H", "♦♢": "D", "♣♧": "C"}
_SYMBOLS = {symbol: letter for symbols, letter in _LETTERS.items() for symbol in symbols}
_SYMBOL = re.compile(rf"(?:\b(10|[{RANKS}]) ?)?([{''.join(_SYMBOLS)}])", re.IGNORECASE)
_INVISIBLE = re.compile("[\ufe0e\ufe0f\ufeff\u200b-\u200f\u2060]")  # emoji selectors, byte-order marks and their like
_SEPARATORS = re.compile(r"""[\s,;"“”]+""")
_CARD = rf"(10|[{RANKS}])([SHDC])"
_CARDS = re.compile(rf"(\|?){_CARD}(?:\.\.\.?\|?{_CARD})?", re.IGNORECASE | re.ASCII)
_UNKNOWN = re.compile(r"\|?(\?\?|XX)", re.IGNORECASE)
_NOTHING = re.compile(r"[-_.\u2010-\u2015]{1,2}|\[\]|\(?(empty|none)\)?", re.IGNORECASE)
_HASHES = re.compile(r"""(?<![^\s,;"“”:|])##(?![^\s,;"“”|])""")  # as a word
WORD = re.compile(rf"\S+(?: [{''.join(_SYMBOLS)}])?")


def without_remark(line: str) -> str:
    """A line up to the # that begins a remark. The word ## is a face-down card, unless mostly other words follow."""
    line = _INVISIBLE.sub("", unicodedata.normalize("NFKC", line))
    marked = _HASHES.sub(UNKNOWN, line).partition("#")[0]
    before = line.partition("#")[0]
    rest = _words(marked[len(before) + len(UNKNOWN) :].replace("|", " "))
    return marked if not rest or mostly_cards(rest) else before


def _words(line: str) -> list[str]:
    return _SYMBOL.sub(lambda match: (match[1] or "").upper() + _SYMBOLS[match[2]], _SEPARATORS.sub(" ", line)).split()


def tidy(line: str) -> str:
    """A line without its remark, with letters for suit symbols and one space between words."""
    return " ".join(_words(without_remark(line)))


def names_cards(word: str) -> bool:
    return any(form.fullmatch(word) for form in (_CARDS, _UNKNOWN, _NOTHING))


def mostly_cards(words: list[str]) -> bool:
    return 2 * sum(map(names_cards, words)) > len(words)


def read_cards(text: str) -> list[str]:
    """The cards of a tidy text, named as in a record: lower case if marked face down, "??" if unknown."""
    return [] if _NOTHING.fullmatch(text) else [card for word in text.split() for card in _read_word(word)]


def _read_word(word: str) -> list[str]:
    if _UNKNOWN.fullmatch(word):
        return [UNKNOWN]
    match = _CARDS.fullmatch(word.upper().replace("10", "T"))
    if match is None:
        raise ValueError(
            f"{checks.show(word)} is not a card: write a rank and a suit, as in 10S or QH,"
            f" or {UNKNOWN} for each unknown card, with spaces between"
        )
    face_down, high, suit, low, last_suit = match.groups()
    top, bottom = RANKS.index(high), RANKS.index(low or high)
    if low and (last_suit != suit or bottom >= top):
        raise ValueError(f"{word} is not a run: a run goes down in one suit, as in 9S..6S")
    cards = [rank + suit for rank in reversed(RANKS[bottom : top + 1])]
    return [card.lower() for card in cards] if face_down else cards
