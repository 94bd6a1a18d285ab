"""How an episode begins: on a random deal, or on one of a list of deals and stored positions."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spider_gym.core._numba.jit import int64, jit_entry, kernel, uint64
from spider_gym.core._numba.records import local_record
from spider_gym.core.deals import STRIDE, lay_out, mix, random_deal
from spider_gym.core.endings import LIVE
from spider_gym.core.episode import Batch, Episode, Rows, as_episode, as_settings
from spider_gym.core.information_set import VISIBLE, as_visible, fill_unseen, pack_visible, unpack_visible
from spider_gym.core.state import COLUMNS, PACK, STOCK, State, StateBytes, as_state

# A stored position is a VISIBLE record, and then its face-down cards and its stock, which are zeros for a View.
_UNSEEN = VISIBLE.itemsize
POSITION_BYTES = _UNSEEN + PACK

# Where `begin` starts a row: where the row draws, on the deal in `episode.deal`, or on its state as it is.
DRAWN, NUMBERED, LOADED = range(3)


class Starts(NamedTuple):
    """A list of L starts. With none, episodes begin on random deals."""

    deals: NDArray[np.int64]  # [L]: -1 for a position that has no number
    stored: NDArray[np.int64]  # [L]: a start's row in `positions`, or -1 for a deal to lay out
    positions: NDArray[np.uint8]  # [P, POSITION_BYTES]
    cumulative: NDArray[np.float64]  # [L]: the chance to draw a start or one before it; [0] to cycle through them


class _Shuffle:
    uniform: Annotated[NDArray[np.float64], "f8", PACK]


_new_shuffle = local_record(_Shuffle)


@kernel
def _random_bits(episode: Episode) -> int:
    episode.random += STRIDE
    return mix(episode.random)


@kernel
def _uniform(episode: Episode) -> float:
    return int64(_random_bits(episode) >> uint64(11)) * 2.0**-53


@kernel
def _weighted_index(cumulative: NDArray[np.float64], uniform: float) -> int:
    low, high = 0, len(cumulative) - 1
    while low < high:
        middle = (low + high) // 2
        if cumulative[middle] > uniform:
            high = middle
        else:
            low = middle + 1
    return low


@kernel
def _draw(episode: Episode, starts: Starts, stride: int) -> None:
    if len(starts.deals) == 0:
        episode.deal = random_deal(_random_bits(episode))
        return
    if len(starts.cumulative):
        index = _weighted_index(starts.cumulative, _uniform(episode))
    else:
        index = episode.next_listed
        episode.next_listed = (index + stride) % len(starts.deals)
    episode.deal, episode.position = starts.deals[index], starts.stored[index]


@jit_entry
def begin(batch: Batch, starts: Starts, rows: Rows, source: int) -> None:
    """Begin an episode in each of `rows`. If `starts` has positions, `load_positions` must follow."""
    settings = as_settings(batch.settings)
    for index in range(len(rows)):
        row = uint64(rows[index])
        episode = as_episode(batch.episodes[row])
        episode.position = -1
        if source != LOADED:
            suits = int64(settings.suits[_random_bits(episode) % uint64(settings.suit_choices)])
            if source == DRAWN:
                _draw(episode, starts, len(batch.states))
            if episode.position < 0:
                lay_out(as_state(batch.states[row]), suits, episode.deal, settings.start_score)
        episode.steps = episode.idle = episode.logged = episode.seen = 0
        episode.ending, episode.fresh, episode.kept = LIVE, True, False


@jit_entry
def store_position(state_bytes: StateBytes, zeroed: NDArray[np.uint8]) -> None:
    state, at = as_state(state_bytes), _UNSEEN
    pack_visible(state, as_visible(zeroed))
    for column in range(COLUMNS):
        for index in range(int64(state.hidden[column])):
            zeroed[at] = state.cards[column, index]
            at += 1
    for index in range(STOCK - COLUMNS * int64(state.deals_left), STOCK):
        zeroed[at] = state.stock[index]
        at += 1


@kernel
def _restore_unseen(state: State, position: NDArray[np.uint8]) -> None:
    at = _UNSEEN
    for column in range(COLUMNS):
        for index in range(int64(state.hidden[column])):
            state.cards[column, index] = position[at]
            at += 1
    for index in range(STOCK - COLUMNS * int64(state.deals_left), STOCK):
        state.stock[index] = position[at]
        at += 1


@kernel
def _shuffle_unseen(state: State, episode: Episode) -> None:
    uniform = _new_shuffle().uniform
    for index in range(PACK):
        uniform[index] = _uniform(episode)
    fill_unseen(state, uniform)


@jit_entry
def load_positions(batch: Batch, starts: Starts, rows: Rows) -> None:
    """Set up the rows that have just drawn a stored position. Apart from `begin`, since few users need it compiled."""
    for index in range(len(rows)):
        row = uint64(rows[index])
        state, episode = as_state(batch.states[row]), as_episode(batch.episodes[row])
        if episode.fresh and episode.position >= 0:
            position = starts.positions[episode.position]
            unpack_visible(as_visible(position), state)
            if position[_UNSEEN]:
                _restore_unseen(state, position)
            else:
                _shuffle_unseen(state, episode)
