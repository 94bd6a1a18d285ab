"""A series of positions as an animated GIF."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from operator import length_hint
from typing import Any

import numpy as np
from PIL import GifImagePlugin, Image, ImageColor

from spider_gym.render.deck import COLOURS, DECK
from spider_gym.render.frame import FRAME_SHAPE, draw
from spider_gym.render.sprites import Pixels

MAX_FRAMES = 5_000
MIN_FPS, MAX_FPS = 0.01, 50  # a GIF counts hundredths of a second, and viewers slow down frames shorter than two

_LAST_FRAME_MS = 2_000  # time to see how the game ended, before the loop starts again
_UNCHANGED = 255  # the transparent index, past the palette's colours


def gif_bytes(
    records: Iterable[Mapping[str, Any]], *, fps: float = 6, open_cards: bool = False, four_colour: bool = False
) -> bytes:
    """A looping GIF with one frame for each position record, from 1 to `MAX_FRAMES` of them.

    Records are read one at a time and each frame stores only the pixels that changed. Pillow's `save_all` would keep
    every frame in memory until the end, so its encoder is called frame by frame.
    """
    if not MIN_FPS <= fps <= MAX_FPS:
        raise ValueError(f"a GIF plays at {MIN_FPS} to {MAX_FPS} frames a second, not fps={fps}")
    frames = (draw(record, open_cards=open_cards, four_colour=four_colour) for record in _limited(records))
    frame = next(frames, None)
    if frame is None:
        raise ValueError("a GIF needs at least one position")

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
    return bytes(gif)


def _limited(records: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    expected = length_hint(records)
    for count, record in enumerate(records, 1):
        if max(count, expected) > MAX_FRAMES:
            raise ValueError(f"a GIF holds at most {MAX_FRAMES:,} frames; save a longer game as HTML")
        yield record


@cache
def _palette() -> Image.Image:
    """The deck's colours, and the blends of them that smooth edges make."""
    inks = list(DECK["fourInks"].values())
    pairs = [(ink, COLOURS[ground]) for ink in inks for ground in ("paper", "veil")]
    pairs += [(COLOURS["paper"], COLOURS[ground]) for ground in ("felt", "back", "hair", "gold")]
    colours = [ImageColor.getrgb(colour) for colour in (*COLOURS.values(), *inks)]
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
