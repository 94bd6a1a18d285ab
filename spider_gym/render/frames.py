"""Positions drawn with Pillow: one as an RGB array of a fixed size, or a series as an animated GIF.

A frame is made of sprites, each drawn once and kept as an array. Every sprite is opaque: its corners already show what
lies under it, so drawing a frame only copies arrays. The card art is in `static/deck.json`, which the browser shares.

A card is named as in a record: "QH" is face up, "qh" is face down but shown, and "??" is a back.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import GifImagePlugin, Image, ImageColor, ImageDraw, ImageFont

from spider_gym import checks
from spider_gym.formats import files
from spider_gym.formats.files import FilePath
from spider_gym.render import check_suffix, read_static

Pixels = NDArray[np.uint8]  # (height, width, 3)

FRAME_SHAPE = (528, 768, 3)  # multiples of 16, which video encoders take without resizing
MAX_FRAMES = 5_000  # in a GIF
MIN_FPS, MAX_FPS = 0.01, 50  # a GIF counts hundredths of a second, and viewers slow down frames shorter than two

_DECK = json.loads(read_static("deck.json"))
_COLOURS = _DECK["colours"]
_BACK = "??"
_CARD_WIDTH, _CARD_HEIGHT = 68, 95
_SMALL_WIDTH, _SMALL_HEIGHT = 46, 64  # in the stock and on the foundations

_LEFT, _PITCH = 12, 75  # of the columns
_HEADER_TOP, _COLUMN_TOP = 10, 98
_ROOM = FRAME_SHAPE[0] - _COLUMN_TOP - 4
_FOUNDATION_LEFT, _FOUNDATION_PITCH = 366, 49
_SCORE_CENTRE, _SCORE_WIDTH = 310, 104

# How many pixels show of a covered card, from loose to tight: (of a back, of a card that must be read).
_FANS = ((9, 24), (8, 23), (7, 22), (6, 21), (5, 20), (5, 19), (4, 18), (4, 17))
_CHIP_HEIGHTS = range(16, 10, -1)

_ZOOM = 3  # Pillow does not smooth the edges of shapes, so they are drawn large and reduced
_T = np.linspace(0, 1, 9)[1:, None]
_BEZIER = np.hstack([(1 - _T) ** 3, 3 * (1 - _T) ** 2 * _T, 3 * (1 - _T) * _T**2, _T**3])

_LAST_FRAME_MS = 2_000  # time to see how the game ended, before the GIF starts again
_UNCHANGED = 255  # a GIF's transparent index, past the palette's colours


# Frames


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
        king = _card("K" + suit, "felt", four_colour, small=True)
        _put(frame, king, _FOUNDATION_LEFT + place * _FOUNDATION_PITCH, _HEADER_TOP)
    for place, column in enumerate(record["columns"]):
        # Hidden names are dropped here, so nothing below can depend on them.
        names = column if open_cards else [name if name.isupper() else _BACK for name in column]
        if names:
            _column(frame, names, _LEFT + place * _PITCH, four_colour)
    return frame


def _put(frame: Pixels, sprite: Pixels, x: int, y: int) -> None:
    frame[y : y + sprite.shape[0], x : x + sprite.shape[1]] = sprite


@cache
def _empty_table() -> Pixels:
    frame = np.tile(_slot(_CARD_WIDTH, _CARD_HEIGHT)[0, 0], (*FRAME_SHAPE[:2], 1))  # a slot's corner is felt
    for place in range(8):
        _put(frame, _slot(_SMALL_WIDTH, _SMALL_HEIGHT), _FOUNDATION_LEFT + place * _FOUNDATION_PITCH, _HEADER_TOP)
    for place in range(10):
        x, number = _LEFT + place * _PITCH, _label(str(place), 11, "chalk")
        _put(frame, _slot(_CARD_WIDTH, _CARD_HEIGHT), x, _COLUMN_TOP)
        _put(frame, number, x + (_CARD_WIDTH - number.shape[1]) // 2, _COLUMN_TOP - 14)
    heading = _label("SCORE", 11, "chalk")
    _put(frame, heading, _SCORE_CENTRE - heading.shape[1] // 2, _HEADER_TOP + 11)
    return frame


def _closed_stock(frame: Pixels, deals: int) -> None:
    """One back for each deal that is left."""
    back, empty = _card(_BACK, "felt", False, small=True), _slot(_SMALL_WIDTH, _SMALL_HEIGHT)
    for place in range(5):
        _put(frame, back if place < deals else empty, _LEFT + place * _FOUNDATION_PITCH, _HEADER_TOP)


def _open_stock(frame: Pixels, stock: Sequence[str], four_colour: bool) -> None:
    """A row for each deal, the next one first."""
    if not stock:
        _closed_stock(frame, 0)
    for k, name in enumerate(stock):
        _put(frame, _chip(name.lower(), 24, 13, four_colour), _LEFT + k % 10 * 24, _HEADER_TOP + k // 10 * 13)


def _score(frame: Pixels, score: float) -> None:
    text = str(score) if len(str(score)) <= 9 else f"{score:.2e}"
    size = 26 if len(text) <= 6 else 15
    line = np.hstack([_label(character, size, "paper") for character in text])[:, :_SCORE_WIDTH]
    _put(frame, line, _SCORE_CENTRE - line.shape[1] // 2, _HEADER_TOP + 26)


def _column(frame: Pixels, names: Sequence[str], x: int, four_colour: bool) -> None:
    """Fan the cards as loosely as fits."""
    *covered, top = names
    face_down = covered.count(_BACK)
    for back_step, face_step in _FANS:
        if face_down * back_step + (len(covered) - face_down) * face_step + _CARD_HEIGHT <= _ROOM:
            break
    else:
        _tall_column(frame, names, x, four_colour)
        return
    y, under = _COLUMN_TOP, "felt"
    for name in covered:
        step = back_step if name == _BACK else face_step
        frame[y : y + step, x : x + _CARD_WIDTH] = _card(name, under, four_colour)[:step]
        y, under = y + step, _ground(name)
    _put(frame, _card(top, under, four_colour), x, y)


def _tall_column(frame: Pixels, names: Sequence[str], x: int, four_colour: bool) -> None:
    """Show the covered cards as indices alone, in up to three lanes that read downwards, the left one first.

    Three lanes hold 103 cards at the least height. The top card follows them, and may run off the frame.
    """
    *covered, top = names
    y = _COLUMN_TOP
    if face_down := covered.count(_BACK):
        _put(frame, _backs(face_down, 15), x, y)
        y += 15
    faces = [name for name in covered if name != _BACK]
    room = FRAME_SHAPE[0] - y - 28
    lanes = next(lanes for lanes in (1, 2, 3) if -(-len(faces) // lanes) * _CHIP_HEIGHTS[-1] <= room)
    rows, width = -(-len(faces) // lanes), (_CARD_WIDTH + 1) // lanes if lanes > 1 else _CARD_WIDTH
    height = next((height for height in _CHIP_HEIGHTS if rows * height + _CARD_HEIGHT - 28 <= room), _CHIP_HEIGHTS[-1])
    for k, name in enumerate(faces):
        _put(frame, _chip(name, width, height, four_colour), x + k // rows * width, y + k % rows * height)
    y += rows * height
    under = _ground(faces[-1] if faces else _BACK)
    _put(frame, _card(top, under, four_colour)[: FRAME_SHAPE[0] - y], x, y)


# Sprites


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
        self.image = Image.new("RGB", (width * _ZOOM, height * _ZOOM), _COLOURS[ground])
        self.pen = ImageDraw.Draw(self.image)

    def box(self, left: int, top: int, right: int, bottom: int, radius: int, colour: str) -> None:
        corners = (left * _ZOOM, top * _ZOOM, right * _ZOOM - 1, bottom * _ZOOM - 1)
        self.pen.rounded_rectangle(corners, radius * _ZOOM, _COLOURS[colour])

    def blank(self, top: int, bottom: int, radius: int, colour: str) -> None:
        """A card with nothing printed on it."""
        self.box(0, top, self.width, bottom, radius, "back" if colour == "veil" else "edge")
        self.box(1, top + 1, self.width - 1, bottom - 1, radius - 1, colour)

    def path(self, path: str, x: float, y: float, scale: float, colour: str) -> None:
        for polygon in _polygons(path):
            points = (polygon * scale + (x, y)) * _ZOOM
            self.pen.polygon(points.ravel().tolist(), _COLOURS.get(colour, colour))

    def suit(self, suit: str, x: float, y: float, size: float, colour: str, *, upside_down: bool = False) -> None:
        """A suit's shape, centred on (x, y)."""
        size = -size if upside_down else size
        self.path(_DECK["suits"][suit], x - size / 2, y - size / 2, size / 100, colour)

    def text(self, text: str, x: float, baseline: float, size: float, colour: str, anchor: str = "ls") -> None:
        # The bundled font has one weight; a stroke makes it bold.
        self.pen.text(
            (x * _ZOOM, baseline * _ZOOM),
            text,
            _COLOURS.get(colour, colour),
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
    inks: dict[str, str] = _DECK["fourInks" if four_colour else "inks"]
    return inks[name[1].upper()]


def _ground(name: str) -> str:
    """The colour of the card `name` near its edge, which shows behind the corners of a card laid on it."""
    return "back" if name == _BACK else "paper" if name.isupper() else "veil"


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
    if rank in _DECK["courts"]:
        for colour, path in _DECK["courts"][rank]:
            canvas.path(path, 0, 0, unit, ink if colour == "ink" else colour)
        x, y, size = _DECK["emblem"]
        canvas.suit(suit, x * unit, y * unit, size * unit, "paper")
    else:
        for x, y, size in _DECK["pips"][rank]:
            canvas.suit(suit, x * unit, y * unit, size * unit, ink, upside_down=y > 90)


@cache
def _card(name: str, under: str, four_colour: bool, small: bool = False) -> Pixels:
    """A whole card, whose upper corners show the colour `under`: "felt", or the `_ground` of another card."""
    canvas = _Canvas(_SMALL_WIDTH, _SMALL_HEIGHT) if small else _Canvas(_CARD_WIDTH, _CARD_HEIGHT)
    if under != "felt":
        canvas.blank(-12, 12, 5, under)
    if name == _BACK:
        canvas.blank(0, canvas.height, 5, "paper")
        _print_back(canvas)
    else:
        canvas.blank(0, canvas.height, 5, _ground(name))
        _print_face(canvas, name, _ink(name, four_colour))
    return canvas.pixels()


@lru_cache(maxsize=4096)
def _chip(name: str, width: int, height: int, four_colour: bool) -> Pixels:
    """The index of a card alone, for where the cards themselves do not fit."""
    canvas = _Canvas(width, height)
    canvas.blank(0, height + 4, 3, _ground(name))
    if name != _BACK:
        size = min(height, 0.47 * width)
        canvas.index(name, _ink(name, four_colour), size, (height + 1 - 0.72 * size) / 2, 2 if width < 30 else 4)
    return canvas.pixels()


@lru_cache(maxsize=256)
def _backs(count: int, height: int) -> Pixels:
    """One strip that stands for `count` face-down cards."""
    canvas = _Canvas(_CARD_WIDTH, height)
    canvas.blank(0, height + 4, 3, "back")
    canvas.text(f"{count} down", _CARD_WIDTH / 2, height / 2 + 4.5, 11, "paper", "ms")
    return canvas.pixels()


@cache
def _slot(width: int, height: int) -> Pixels:
    """An empty place for a card."""
    canvas = _Canvas(width, height)
    canvas.box(0, 0, width, height, 5, "slot")
    return canvas.pixels()


@cache
def _label(text: str, size: int, colour: str) -> Pixels:
    """Capitals or digits on the felt."""
    canvas = _Canvas(round(_font(size).getlength(text)) + 2, size)
    canvas.text(text, canvas.width / 2, 0.86 * size, size, colour, "ms")
    return canvas.pixels()


# GIFs


def save_gif(
    path: FilePath, records: Iterable[Mapping[str, Any]], *, fps: float, open_cards: bool, four_colour: bool
) -> None:
    """Write a looping GIF with one frame for each position record. The caller keeps to `MAX_FRAMES`.

    Records are read one at a time and each frame stores only the pixels that changed. Pillow's `save_all` would keep
    every frame in memory until the end, so its encoder is called frame by frame.
    """
    check_suffix(path, "GIF")
    fps = checks.number("fps", fps, MIN_FPS, MAX_FPS)
    frames = (draw(record, open_cards=open_cards, four_colour=four_colour) for record in records)
    frame = next(frames)

    screen = Image.new("P", (FRAME_SHAPE[1], FRAME_SHAPE[0]))
    screen.putpalette(bytes(_palette().getpalette() or ()).ljust(3 * 256, b"\0"))
    header, _ = GifImagePlugin.getheader(screen, info={"loop": 0, "optimize": False})
    gif = bytearray(b"".join(header))
    milliseconds = 10 * round(100 / fps)
    patch, corner = _indexed(frame), (0, 0)
    for following in frames:
        gif += _encode(patch, corner, milliseconds)
        patch, corner = _difference(frame, following)
        frame = following
    gif += _encode(patch, corner, max(milliseconds, _LAST_FRAME_MS))
    gif += b";"
    files.write_atomically(path, bytes(gif))


@cache
def _palette() -> Image.Image:
    """The deck's colours, and the blends of them that smooth edges make."""
    inks = list(_DECK["fourInks"].values())
    pairs = [(ink, _COLOURS[ground]) for ink in inks for ground in ("paper", "veil")]
    pairs += [(_COLOURS["paper"], _COLOURS[ground]) for ground in ("felt", "back", "hair", "gold")]
    colours = [ImageColor.getrgb(colour) for colour in (*_COLOURS.values(), *inks)]
    for one, other in pairs:
        colours += np.linspace(ImageColor.getrgb(one), ImageColor.getrgb(other), 6, dtype=int)[1:-1].tolist()
    palette = Image.new("P", (1, 1))
    palette.putpalette([channel for colour in colours for channel in colour])
    return palette


def _indexed(pixels: Pixels) -> Pixels:
    """Palette indices, (height, width)."""
    return np.array(Image.fromarray(pixels).quantize(palette=_palette(), dither=Image.Dither.NONE))


def _difference(before: Pixels, after: Pixels) -> tuple[Pixels, tuple[int, int]]:
    """The smallest patch of indices that turns one frame into the next, and its upper left corner."""
    channels = before != after
    changed = channels[..., 0] | channels[..., 1] | channels[..., 2]
    rows, columns = np.flatnonzero(changed.any(axis=1)), np.flatnonzero(changed.any(axis=0))
    if not rows.size:
        return np.full((1, 1), _UNCHANGED, np.uint8), (0, 0)
    box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    patch = _indexed(after[box])
    patch[~changed[box]] = _UNCHANGED
    return patch, (int(columns[0]), int(rows[0]))


def _encode(patch: Pixels, corner: tuple[int, int], milliseconds: int) -> bytes:
    image = Image.fromarray(patch)
    chunks = GifImagePlugin.getdata(image, corner, duration=milliseconds, transparency=_UNCHANGED, disposal=1)
    return b"".join(chunks)
