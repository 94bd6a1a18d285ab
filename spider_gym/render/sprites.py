"""The pieces of a frame, each drawn once with Pillow and kept as an array.

Every sprite is opaque: its corners already show what lies under it, so a frame is made of plain copies.
A card is named as in a record: "QH" face up, "qh" face down but shown, "??" a back.
"""

import re
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from spider_gym.render.deck import COLOURS, DECK

Pixels = NDArray[np.uint8]  # (height, width, 3)

BACK = "??"
CARD_WIDTH, CARD_HEIGHT = 68, 95
SMALL_WIDTH, SMALL_HEIGHT = 46, 64

_ZOOM = 3  # Pillow does not smooth the edges of shapes, so they are drawn large and reduced
_T = np.linspace(0, 1, 9)[1:, None]
_BEZIER = np.hstack([(1 - _T) ** 3, 3 * (1 - _T) ** 2 * _T, 3 * (1 - _T) * _T**2, _T**3])


@cache
def _polygons(path: str) -> list[NDArray[np.float64]]:
    """The outlines of a path from the deck, each as (points, 2)."""
    outlines: list[list[NDArray[np.float64]]] = []
    for command, numbers in re.findall(r"([MLC])([^MLCZ]+)", path):
        points = np.array(numbers.split(), dtype=np.float64).reshape(-1, 2)
        if command == "M":
            outlines.append([])
        elif command == "C":
            points = _BEZIER @ np.vstack([outlines[-1][-1], points])
        outlines[-1].extend(points)
    return [np.array(outline) for outline in outlines]


@cache
def _font(size: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


class _Canvas:
    """A sprite being drawn. Lengths are in the finished sprite's pixels, and colours are the deck's names or hex."""

    def __init__(self, width: int, height: int, ground: str = "felt") -> None:
        self.width, self.height = width, height
        self.image = Image.new("RGB", (width * _ZOOM, height * _ZOOM), COLOURS[ground])
        self.pen = ImageDraw.Draw(self.image)

    def box(self, left: int, top: int, right: int, bottom: int, radius: int, colour: str) -> None:
        corners = (left * _ZOOM, top * _ZOOM, right * _ZOOM - 1, bottom * _ZOOM - 1)
        self.pen.rounded_rectangle(corners, radius * _ZOOM, COLOURS[colour])

    def blank(self, top: int, bottom: int, radius: int, colour: str) -> None:
        """A card with nothing printed on it."""
        self.box(0, top, self.width, bottom, radius, "back" if colour == "veil" else "edge")
        self.box(1, top + 1, self.width - 1, bottom - 1, radius - 1, colour)

    def path(self, path: str, x: float, y: float, scale: float, colour: str) -> None:
        for polygon in _polygons(path):
            points = (polygon * scale + (x, y)) * _ZOOM
            self.pen.polygon(points.ravel().tolist(), COLOURS.get(colour, colour))

    def suit(self, suit: str, x: float, y: float, size: float, colour: str, *, upside_down: bool = False) -> None:
        """A suit's shape, centred on (x, y)."""
        size = -size if upside_down else size
        self.path(DECK["suits"][suit], x - size / 2, y - size / 2, size / 100, colour)

    def text(self, text: str, x: float, baseline: float, size: float, colour: str, anchor: str = "ls") -> None:
        # The bundled font has one weight; a stroke makes it bold.
        self.pen.text(
            (x * _ZOOM, baseline * _ZOOM),
            text,
            COLOURS.get(colour, colour),
            _font(size * _ZOOM),
            anchor,
            stroke_width=int(size * _ZOOM / 26),
        )

    def index(self, name: str, ink: str, size: float, top: float, margin: float) -> None:
        """The rank on the left and the suit on the right, so that a narrow strip of the card names it."""
        rank, suit = name[0].upper(), name[1].upper()
        capital = 0.72 * size
        self.text("10" if rank == "T" else rank, margin - (rank == "T"), top + capital, size, ink)
        self.suit(suit, self.width - margin - 0.4 * size, top + capital / 2, 0.86 * size, ink)

    def pixels(self) -> Pixels:
        return np.asarray(self.image.reduce(_ZOOM))


def _ink(name: str, four_colour: bool) -> str:
    return (DECK["fourInks"] if four_colour else DECK["inks"])[name[1].upper()]


def ground(name: str) -> str:
    """The colour of the card `name` near its edge, which shows behind the corners of a card laid on it."""
    return "back" if name == BACK else "paper" if name.isupper() else "veil"


def _print_back(canvas: _Canvas) -> None:
    canvas.box(2, 2, canvas.width - 2, canvas.height - 2, 3, "back")
    columns, rows = (canvas.width - 8) // 6, (canvas.height - 8) // 8
    left, top = (canvas.width - 6 * columns) / 2, (canvas.height - 8 * rows) / 2
    for row, column in np.ndindex(rows, columns):
        canvas.path("M3 1 L5 4 L3 7 L1 4 Z", left + 6 * column, top + 8 * row, 1, "lattice")


def _print_face(canvas: _Canvas, name: str, ink: str) -> None:
    rank, suit = name[0].upper(), name[1].upper()
    unit = canvas.width / 100
    canvas.index(name, ink, 25 * unit, 4.5 * unit, 7 * unit)
    if rank in DECK["courts"]:
        for colour, path in DECK["courts"][rank]:
            canvas.path(path, 0, 0, unit, ink if colour == "ink" else colour)
        x, y, size = DECK["emblem"]
        canvas.suit(suit, x * unit, y * unit, size * unit, "paper")
    else:
        for x, y, size in DECK["pips"][rank]:
            canvas.suit(suit, x * unit, y * unit, size * unit, ink, upside_down=y > 90)


@cache
def card(name: str, under: str, four_colour: bool, small: bool = False) -> Pixels:
    """A whole card, whose upper corners show the colour `under`: "felt", or the `ground` of another card."""
    canvas = _Canvas(SMALL_WIDTH, SMALL_HEIGHT) if small else _Canvas(CARD_WIDTH, CARD_HEIGHT)
    if under != "felt":
        canvas.blank(-12, 12, 5, under)
    if name == BACK:
        canvas.blank(0, canvas.height, 5, "paper")
        _print_back(canvas)
    else:
        canvas.blank(0, canvas.height, 5, ground(name))
        _print_face(canvas, name, _ink(name, four_colour))
    return canvas.pixels()


@lru_cache(maxsize=4096)
def chip(name: str, width: int, height: int, four_colour: bool) -> Pixels:
    """The index of a card alone, for where the cards themselves do not fit."""
    canvas = _Canvas(width, height)
    canvas.blank(0, height + 4, 3, ground(name))
    if name != BACK:
        size = min(height, 0.47 * width)
        canvas.index(name, _ink(name, four_colour), size, (height + 1 - 0.72 * size) / 2, 2 if width < 30 else 4)
    return canvas.pixels()


@lru_cache(maxsize=256)
def backs(count: int, height: int) -> Pixels:
    """One strip that stands for `count` face-down cards."""
    canvas = _Canvas(CARD_WIDTH, height)
    canvas.blank(0, height + 4, 3, "back")
    canvas.text(f"{count} down", CARD_WIDTH / 2, height / 2 + 4.5, 11, "paper", "ms")
    return canvas.pixels()


@cache
def slot(width: int, height: int) -> Pixels:
    """An empty place for a card."""
    canvas = _Canvas(width, height)
    canvas.box(0, 0, width, height, 5, "slot")
    return canvas.pixels()


@cache
def label(text: str, size: int, colour: str) -> Pixels:
    """Capitals or digits on the felt."""
    canvas = _Canvas(round(_font(size).getlength(text)) + 2, size)
    canvas.text(text, canvas.width / 2, 0.86 * size, size, colour, "ms")
    return canvas.pixels()
