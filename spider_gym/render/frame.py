"""A position as an RGB array of one fixed size."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from spider_gym.render import sprites
from spider_gym.render.sprites import BACK, CARD_HEIGHT, CARD_WIDTH, SMALL_HEIGHT, SMALL_WIDTH, Pixels

FRAME_SHAPE = (528, 768, 3)  # multiples of 16, which video encoders take without resizing

_LEFT, _PITCH = 12, 75  # of the columns
_HEADER_TOP, _COLUMN_TOP = 10, 98
_ROOM = FRAME_SHAPE[0] - _COLUMN_TOP - 4
_FOUNDATION_LEFT, _FOUNDATION_PITCH = 366, 49
_SCORE_CENTRE, _SCORE_WIDTH = 310, 104

# How much of a covered card shows, from loose to tight: (a back, a card that must be read).
_FANS = ((9, 24), (8, 23), (7, 22), (6, 21), (5, 20), (5, 19), (4, 18), (4, 17))
_CHIP_HEIGHTS = range(16, 10, -1)


def draw(record: Mapping[str, Any], *, open_cards: bool = False, four_colour: bool = False) -> Pixels:
    """Draw a position record as a fresh uint8 array of `FRAME_SHAPE`.

    The picture holds only what a player sees, unless `open_cards` is set: then the stock and the face-down cards are
    printed too, on blue. `four_colour` makes diamonds blue and clubs green.
    """
    frame = _empty_table().copy()
    if open_cards:
        _open_stock(frame, record["stock"], four_colour)
    else:
        _closed_stock(frame, len(record["stock"]) // 10)
    _score(frame, record["score"])
    for place, suit in enumerate(record["foundations"]):
        king = sprites.card("K" + suit, "felt", four_colour, small=True)
        _put(frame, king, _FOUNDATION_LEFT + place * _FOUNDATION_PITCH, _HEADER_TOP)
    for place, column in enumerate(record["columns"]):
        # Hidden names are dropped here, so nothing below can depend on them.
        names = column if open_cards else [name if name.isupper() else BACK for name in column]
        if names:
            _column(frame, names, _LEFT + place * _PITCH, four_colour)
    return frame


def _put(frame: Pixels, sprite: Pixels, x: int, y: int) -> None:
    frame[y : y + sprite.shape[0], x : x + sprite.shape[1]] = sprite


@cache
def _empty_table() -> Pixels:
    frame = np.tile(sprites.slot(CARD_WIDTH, CARD_HEIGHT)[0, 0], (*FRAME_SHAPE[:2], 1))  # a slot's corner is felt
    for place in range(8):
        _put(frame, sprites.slot(SMALL_WIDTH, SMALL_HEIGHT), _FOUNDATION_LEFT + place * _FOUNDATION_PITCH, _HEADER_TOP)
    for place in range(10):
        x, number = _LEFT + place * _PITCH, sprites.label(str(place), 11, "chalk")
        _put(frame, sprites.slot(CARD_WIDTH, CARD_HEIGHT), x, _COLUMN_TOP)
        _put(frame, number, x + (CARD_WIDTH - number.shape[1]) // 2, _COLUMN_TOP - 14)
    heading = sprites.label("SCORE", 11, "chalk")
    _put(frame, heading, _SCORE_CENTRE - heading.shape[1] // 2, _HEADER_TOP + 11)
    return frame


def _closed_stock(frame: Pixels, deals: int) -> None:
    """One back for each deal that is left."""
    back, slot = sprites.card(BACK, "felt", False, small=True), sprites.slot(SMALL_WIDTH, SMALL_HEIGHT)
    for place in range(5):
        _put(frame, back if place < deals else slot, _LEFT + place * _FOUNDATION_PITCH, _HEADER_TOP)


def _open_stock(frame: Pixels, stock: Sequence[str], four_colour: bool) -> None:
    """A row for each deal, the next one first."""
    if not stock:
        _closed_stock(frame, 0)
    for k, name in enumerate(stock):
        _put(frame, sprites.chip(name.lower(), 24, 13, four_colour), _LEFT + k % 10 * 24, _HEADER_TOP + k // 10 * 13)


def _score(frame: Pixels, score: float) -> None:
    text = str(score) if len(str(score)) <= 9 else f"{score:.2e}"
    size = 26 if len(text) <= 6 else 15
    line = np.hstack([sprites.label(character, size, "paper") for character in text])[:, :_SCORE_WIDTH]
    _put(frame, line, _SCORE_CENTRE - line.shape[1] // 2, _HEADER_TOP + 26)


def _column(frame: Pixels, names: Sequence[str], x: int, four_colour: bool) -> None:
    """Fan the cards as loosely as fits."""
    *covered, top = names
    backs = covered.count(BACK)
    for back_step, face_step in _FANS:
        if backs * back_step + (len(covered) - backs) * face_step + CARD_HEIGHT <= _ROOM:
            break
    else:
        _tall_column(frame, names, x, four_colour)
        return
    y, under = _COLUMN_TOP, "felt"
    for name in covered:
        step = back_step if name == BACK else face_step
        frame[y : y + step, x : x + CARD_WIDTH] = sprites.card(name, under, four_colour)[:step]
        y, under = y + step, sprites.ground(name)
    _put(frame, sprites.card(top, under, four_colour), x, y)


def _tall_column(frame: Pixels, names: Sequence[str], x: int, four_colour: bool) -> None:
    """Show the covered cards as indices alone, in up to three lanes that read downwards, the left one first.

    Three lanes hold 103 cards at the least height. The top card follows them, and may run off the frame.
    """
    *covered, top = names
    y = _COLUMN_TOP
    if backs := covered.count(BACK):
        _put(frame, sprites.backs(backs, 15), x, y)
        y += 15
    faces = [name for name in covered if name != BACK]
    room = FRAME_SHAPE[0] - y - 28
    lanes = next(lanes for lanes in (1, 2, 3) if -(-len(faces) // lanes) * _CHIP_HEIGHTS[-1] <= room)
    rows, width = -(-len(faces) // lanes), (CARD_WIDTH + 1) // lanes if lanes > 1 else CARD_WIDTH
    height = next((height for height in _CHIP_HEIGHTS if rows * height + CARD_HEIGHT - 28 <= room), _CHIP_HEIGHTS[-1])
    for k, name in enumerate(faces):
        _put(frame, sprites.chip(name, width, height, four_colour), x + k // rows * width, y + k % rows * height)
    y += rows * height
    under = sprites.ground(faces[-1] if faces else BACK)
    _put(frame, sprites.card(top, under, four_colour)[: FRAME_SHAPE[0] - y], x, y)
