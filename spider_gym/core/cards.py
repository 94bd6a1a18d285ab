"""A card is one byte, `16 * suit + rank`, with ranks from 1. Zero is no card, or one that is not known.

So `card + 1` is the card that it follows in a same-suit run, and no card is `king + 1`.
"""

from spider_gym.core._numba.jit import kernel

RANKS = "A23456789TJQK"
SUITS = "SHDC"
KING = 13
UNKNOWN = "??"

CODES = {rank + suit: 16 * s + r for s, suit in enumerate(SUITS) for r, rank in enumerate(RANKS, 1)}
NAMES = {code: name for name, code in CODES.items()} | {0: UNKNOWN}
HIGHEST_CARD = max(NAMES)


@kernel
def card_of(rank: int, suit: int) -> int:
    return 16 * suit + rank


@kernel
def rank_of(card: int) -> int:
    return card & 15


@kernel
def suit_of(card: int) -> int:
    return card >> 4
