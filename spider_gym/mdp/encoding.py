"""From flat observations to their named parts."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spider_gym.core.observations import ENCODINGS


def split_observation(observation: ArrayLike) -> dict[str, NDArray[Any]]:
    """The named parts of an observation, or of a batch of them. They are views: they share its memory.

    "cards" gives `cards`, `face_up`, `face_down`, `deals_left`, `suits` and `foundations`. "pieces" gives `pieces`,
    `count`, `deals_left`, `suits`, `completed` and `unseen`. "features" gives `columns` and `table`. The fields of
    `pieces`, `columns` and `table` have names too. `open_cards` adds `hidden` and `stock`.
    """
    array = np.asarray(observation)
    for kinds in ENCODINGS.values():
        for kind in kinds:
            if array.shape[-1:] == kind.high.shape:
                parts = np.ascontiguousarray(array, kind.high.dtype).view(kind.layout)[..., 0]
                return {name: parts[name] for name in kind.layout.names or ()}
    sizes = ", ".join(str(kind.high.size) for kinds in ENCODINGS.values() for kind in kinds)
    raise ValueError(f"an observation's last axis has one of the sizes {sizes}; this one has shape {array.shape}")
