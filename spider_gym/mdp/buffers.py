"""The memory of a batch of episodes: made, grown, and read by field."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_gym import checks
from spider_gym.core.endings import NEVER
from spider_gym.core.episode import COMPLETED, EPISODE, ILLEGAL, SCORE, SETTINGS, SUCCESS, SUITS, Batch, Outputs
from spider_gym.core.state import STATE
from spider_gym.game.scoring import set_points
from spider_gym.mdp.options import Options

INFO_KEYS = ("action_mask", "score", "completed", "suits", "is_success", "illegal")
_FIRST_CAPACITY = 128


def new_batch(size: int, options: Options, *, logging: bool, pad_mask: bool) -> Batch:
    """A batch with no step limit, in which no episode has begun."""
    batch = Batch(
        np.zeros(SETTINGS.itemsize, np.uint8),
        np.zeros((size, STATE.itemsize), np.uint8),
        np.zeros((size, EPISODE.itemsize), np.uint8),
        np.zeros((size, _FIRST_CAPACITY * logging), np.int64),
        np.zeros((size, _FIRST_CAPACITY * options.avoid_repeats), np.uint64),
        np.zeros(size, np.int64),
    )
    set_points(batch.states.view(STATE), options.scoring)
    settings = settings_of(batch)
    settings["max_steps"], settings["patience"] = NEVER, options.patience or NEVER
    settings["start_score"], settings["move_actions"] = options.scoring.start, options.move_actions
    settings["undo"], settings["avoid_repeats"] = options.undo, options.avoid_repeats
    settings["logging"], settings["pad_mask"] = logging, pad_mask
    set_suits(batch, options.suits)
    return batch


def settings_of(batch: Batch) -> np.void:
    settings: np.void = batch.settings.view(SETTINGS)[0]
    return settings


def records_of(batch: Batch) -> NDArray[np.void]:
    """The EPISODE records, [N], sharing the batch's memory."""
    return batch.episodes.view(EPISODE)[:, 0]


def set_suits(batch: Batch, choices: list[int]) -> None:
    settings = settings_of(batch)
    settings["suits"][: len(choices)], settings["suit_choices"] = choices, len(choices)


def set_step_limit(batch: Batch, max_steps: int | None) -> None:
    unlimited = max_steps is None or (checks.is_integer(max_steps) and max_steps == -1)
    settings_of(batch)["max_steps"] = NEVER if unlimited else checks.integer("max_episode_steps", max_steps, 1, 2**62)


def grown(batch: Batch) -> tuple[Batch, int]:
    """The batch with longer logs and hashes if they are nearly full, and how many steps are sure to fit in them."""
    records = records_of(batch)
    logs, free_in_logs = _grown(batch.logs, records["logged"])
    seen, free_in_seen = _grown(batch.seen, records["seen"])
    return batch._replace(logs=logs, seen=seen), min(free_in_logs, free_in_seen)


def _grown(store: NDArray[Any], used: NDArray[Any]) -> tuple[NDArray[Any], int]:
    if not store.shape[1]:
        return store, NEVER
    most = max(int(used.max()), 1)  # A reset puts one position in `seen`.
    if store.shape[1] - most < _FIRST_CAPACITY // 4:
        store = np.concatenate([store, np.zeros_like(store)], axis=1)
    return store, store.shape[1] - most


def new_outputs(size: int, action_count: int, observations: Any) -> Outputs:
    masks, numbers = np.empty((size, action_count), np.int8), np.empty((3, size), np.int64)
    return Outputs(observations, masks, np.empty(size), numbers, np.empty((4, size), np.bool_))


def infos_of(out: Outputs) -> tuple[NDArray[Any], ...]:
    """The arrays for INFO_KEYS."""
    numbers, flags = out.numbers, out.flags
    return out.masks, numbers[SCORE], numbers[COMPLETED], numbers[SUITS], flags[SUCCESS], flags[ILLEGAL]
