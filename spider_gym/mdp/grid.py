"""The "grid" observation: planes for a convolutional network, [plane, depth, column], with top cards at depth 0."""

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from spider_gym.core.state import COLUMNS, DEALS, PACK, RUN
from spider_gym.game.views import Views

# The ranks and the suits take a plane each, from these.
RANK, SUIT = 0, RUN
FACE_DOWN, MOVABLE, DEALS_LEFT = range(SUIT + 4, SUIT + 7)
SHAPE = (DEALS_LEFT + 1, PACK, COLUMNS)  # A column can hold the whole pack, so no card is ever cut off.


def space() -> spaces.Box:
    high = np.ones(SHAPE, np.int8)
    high[DEALS_LEFT] = DEALS
    return spaces.Box(0, high, dtype=np.int8)


def planes(views: Views) -> NDArray[np.int8]:
    grid = np.zeros((len(views), *SHAPE), np.int8)
    tallest = views.height.max(initial=0)
    game, column, index = np.nonzero(views.cards[:, :, :tallest])
    card, depth = views.cards[game, column, index], views.height[game, column] - 1 - index
    face_up = card > 0
    grid[game, np.where(face_up, RANK + card % 16 - 1, FACE_DOWN), depth, column] = 1
    grid[game, np.where(face_up, SUIT + card // 16, FACE_DOWN), depth, column] = 1
    grid[game, MOVABLE, depth, column] = depth < views.movable[game, column]
    grid[:, DEALS_LEFT] = views.deals_left[:, None, None]
    return grid
