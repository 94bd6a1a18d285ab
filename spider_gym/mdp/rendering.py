"""A row's state as `render()` returns it."""

import numpy as np
from numpy.typing import NDArray

from spider_gym.core.state import StateBytes
from spider_gym.formats.record import to_record
from spider_gym.mdp.options import Options
from spider_gym.render import text


def frame(state: StateBytes, options: Options) -> NDArray[np.uint8]:
    from spider_gym.render.frame import draw  # It imports Pillow, which most programs do not need.

    return draw(to_record(state), open_cards=options.open_cards, four_colour=options.four_colour)


def render(state: StateBytes, options: Options, mode: str) -> str | NDArray[np.uint8]:
    return text.ansi(to_record(state), open_cards=options.open_cards) if mode == "ansi" else frame(state, options)
