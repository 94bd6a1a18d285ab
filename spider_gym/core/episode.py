"""The records and arrays that hold a batch of episodes, for compiled code and for Python."""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.core._numba.records import Vector, dtype_of, record_view
from spider_gym.core.actions import Mask
from spider_gym.core.hashing import Hashes
from spider_gym.core.history import Log
from spider_gym.core.state import StateBytes

MAX_SUIT_CHOICES = 256
Rows: TypeAlias = NDArray[np.int64]


class Settings:
    """What all the episodes of a batch share."""

    start_score: Annotated[int, "i8"]
    patience: Annotated[int, "i8"]
    max_steps: Annotated[int, "i8"]
    move_actions: Annotated[int, "i8"]  # the size of the action set; an undo action comes after them
    suit_choices: Annotated[int, "i8"]
    suits: Annotated[Vector[int], "u1", MAX_SUIT_CHOICES]
    undo: Annotated[bool, "?"]
    avoid_repeats: Annotated[bool, "?"]
    logging: Annotated[bool, "?"]
    pad_mask: Annotated[bool, "?"]  # a finished row has the deal set in its mask


class Episode:
    """What a row holds beside its game's state."""

    # These outlast an episode.
    random: Annotated[int, "u8"]  # the state of the row's own generator
    next_listed: Annotated[int, "i8"]  # the index of the row's next start, in a list that it cycles through
    masked: Annotated[int, "i8"]  # how many masked actions it was ever sent

    deal: Annotated[int, "i8"]  # -1 for a position that has no number
    potential: Annotated[float, "f8"]  # of its state, under the built-in reward
    steps: Annotated[int, "i8"]
    idle: Annotated[int, "i8"]  # steps since the last reveal, run or deal
    logged: Annotated[int, "i8"]  # the entries in its log
    seen: Annotated[int, "i8"]  # and in its hashes
    change: Annotated[int, "i8"]  # what its latest move did
    position: Annotated[int, "i4"]  # the index of its start among the stored positions, or -1
    ending: Annotated[int, "u1"]  # of core.endings
    fresh: Annotated[bool, "?"]  # it has begun, and its first observation is still to be written
    kept: Annotated[bool, "?"]  # it has ended, and is stored as a replay


SETTINGS, EPISODE = dtype_of(Settings), dtype_of(Episode)
as_settings, as_episode = record_view(Settings), record_view(Episode)


class Batch(NamedTuple):
    """N episodes."""

    settings: NDArray[np.uint8]  # [SETTINGS]
    states: StateBytes  # [N, STATE]
    episodes: NDArray[np.uint8]  # [N, EPISODE]
    logs: Log  # [N, capacity]: the moves, for replays and undo
    seen: Hashes  # [N, capacity]: the positions met since the last reveal, run or deal, for avoid_repeats
    ended: Rows  # [N]: where a native step lists the rows that it ended, from the index of its own first row


# The rows of `Outputs.numbers` and of `Outputs.flags`.
SCORE, COMPLETED, SUITS = range(3)
TERMINATED, TRUNCATED, SUCCESS, ILLEGAL = range(4)


class Outputs(NamedTuple):
    """What a reset or a step gives for N episodes."""

    observations: Any  # [N, D] for compiled code; a user's observation may be any array, or a dict of them
    masks: Mask  # [N, A]
    rewards: NDArray[np.float64]  # [N]
    numbers: NDArray[np.int64]  # [3, N]
    flags: NDArray[np.bool_]  # [4, N]
