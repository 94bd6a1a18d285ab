"""The native step: one call plays an action in many episodes, and writes their observations, masks and rewards.

A `Batch` holds the episodes. `begin` starts some of them, on random deals or from a list of `Starts`, and the function
that `stepper` compiles plays them and fills an `Outputs`.
"""

import functools
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.core._numba.jit import int64, jit_entry, kernel, uint64
from spider_gym.core._numba.records import Vector, dtype_of, local_record, record_view
from spider_gym.core.actions import DEAL_ACTION, Mask, to_move, write_mask
from spider_gym.core.deals import STRIDE, lay_out, mix, random_deal
from spider_gym.core.hashing import Hashes, is_repeat, mask_repeats
from spider_gym.core.information_set import VISIBLE, as_visible, fill_unseen, pack_visible, unpack_visible
from spider_gym.core.rules import NO_MOVE, Log, is_progress, play, undo, undoable, won
from spider_gym.core.state import COLUMNS, PACK, STOCK, State, StateBytes, as_state

NEVER = 2**63 - 1  # a limit that is turned off
MAX_SUIT_CHOICES = 256

# The first two endings terminate an episode, and the last two truncate it.
LIVE, WON, NO_MOVES, PATIENCE, STEP_LIMIT = range(5)
ENDINGS = (None, "won", "no moves", "patience", "step limit")

# The rows of `Outputs.numbers` and of `Outputs.flags`.
SCORE, COMPLETED, SUITS = range(3)
TERMINATED, TRUNCATED, SUCCESS, ILLEGAL = range(4)

# A stored position is a VISIBLE record, and then its face-down cards and its stock, which are zeros for a View.
_UNSEEN = VISIBLE.itemsize
POSITION_BYTES = _UNSEEN + PACK

# Where `begin` starts a row: where the row draws, on the deal in `episode.deal`, or on its state as it is.
DRAWN, NUMBERED, LOADED = range(3)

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
    ending: Annotated[int, "u1"]  # an index into ENDINGS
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


class Outputs(NamedTuple):
    """What a reset or a step gives for N episodes."""

    observations: Any  # [N, D] for compiled code; a user's observation may be any array, or a dict of them
    masks: Mask  # [N, A]
    rewards: NDArray[np.float64]  # [N]
    numbers: NDArray[np.int64]  # [3, N]
    flags: NDArray[np.bool_]  # [4, N]


class Starts(NamedTuple):
    """A list of L starts. With none, episodes begin on random deals."""

    deals: NDArray[np.int64]  # [L]: -1 for a position that has no number
    stored: NDArray[np.int64]  # [L]: a start's row in `positions`, or -1 for a deal to lay out
    positions: NDArray[np.uint8]  # [P, POSITION_BYTES]
    cumulative: NDArray[np.float64]  # [L]: the chance to draw a start or one before it; [0] to cycle through them


class _Shuffle:
    uniform: Annotated[NDArray[np.float64], "f8", PACK]


_new_shuffle = local_record(_Shuffle)
Observe: TypeAlias = Callable[[State, NDArray[Any]], None]
Pay: TypeAlias = Callable[[State, Episode, bool], float]
Step: TypeAlias = Callable[[Batch, Rows, NDArray[np.int64], Outputs], int]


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
    """Set up the rows that have just drawn a stored position. It is separate from `begin`, so few need compile it."""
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


def ending_of(won: bool, any_legal: bool, steps: int, idle: int, max_steps: int, patience: int) -> int:
    """How an episode has ended, or LIVE. `idle` counts the steps since the last reveal, run or deal."""
    if not any_legal:
        return WON if won else NO_MOVES
    if idle >= patience:
        return PATIENCE
    return STEP_LIMIT if steps >= max_steps else LIVE


_ending_of = kernel(ending_of)


@kernel
def _act(state: State, episode: Episode, settings: Settings, log: Log, seen: Hashes, action: int) -> bool:
    """Count a step and play its action. False if the action is masked."""
    episode.steps += 1
    episode.idle += 1
    if action == settings.move_actions:
        if not undoable(log, episode.logged):
            return False
        episode.change = undo(state, log, episode.logged)
    else:
        move = to_move(state, action)
        if move == NO_MOVE or (settings.avoid_repeats and is_repeat(state, seen[: episode.seen], move)):
            return False
        episode.change = play(state, move)
    if is_progress(episode.change):
        episode.idle = episode.seen = 0
    episode.seen += settings.avoid_repeats  # The mask's writer puts the new position's hash there.
    if settings.logging:
        log[episode.logged] = episode.change
        episode.logged += 1
    return True


@kernel
def _write_actions(state: State, episode: Episode, settings: Settings, log: Log, seen: Hashes, mask: Mask) -> bool:
    """Write the episode's mask, and say whether any action is legal."""
    any_legal = write_mask(state, mask, settings.move_actions)
    if settings.avoid_repeats:
        any_legal = mask_repeats(state, seen[: episode.seen], mask)
    if settings.undo:
        can_undo = undoable(log, episode.logged) > 0 and not won(state)
        mask[settings.move_actions] = can_undo
        any_legal |= can_undo
    return any_legal


@kernel
def _pad(episode: Episode, settings: Settings, mask: Mask) -> None:
    if settings.pad_mask and episode.ending != LIVE:
        mask[DEAL_ACTION] = 1


@kernel
def _report(state: State, episode: Episode, settings: Settings, masked: bool, out: Outputs, row: int) -> None:
    numbers, flags = out.numbers, out.flags
    numbers[SCORE, row], numbers[COMPLETED, row], numbers[SUITS, row] = state.score, state.completed, state.suits
    terminated = (episode.ending == WON) | (episode.ending == NO_MOVES)
    flags[TERMINATED, row] = terminated
    # At the step limit, an episode that terminates is truncated as well, as under Gymnasium's TimeLimit.
    flags[TRUNCATED, row] = episode.steps >= settings.max_steps if terminated else episode.ending != LIVE
    flags[SUCCESS, row], flags[ILLEGAL, row] = won(state), masked


@functools.cache
def stepper(observe: Observe, pay: Pay) -> Step:
    """The native step for one observation and one reward, which are inlined in it."""

    def step(batch: Batch, rows: Rows, actions: NDArray[np.int64], out: Outputs) -> int:
        """Play `actions`, [N], in ascending `rows`, write those rows of `out`, and return how many episodes ended.

        An episode that has just begun or has ended is only written. So is every episode, if `actions` is empty.
        """
        settings, ended = as_settings(batch.settings), 0
        for index in range(len(rows)):
            row = uint64(rows[index])
            state, episode = as_state(batch.states[row]), as_episode(batch.episodes[row])
            log, seen, mask = batch.logs[row], batch.seen[row], out.masks[row]
            acts, masked, reward = len(actions) > 0 and episode.ending == LIVE, False, 0.0
            if episode.fresh:
                pay(state, episode, False)  # Nothing is earned yet, but the potential is noted.
                acts, episode.fresh, episode.seen = False, False, settings.avoid_repeats
            elif acts:
                masked = not _act(state, episode, settings, log, seen, actions[row])
                reward = pay(state, episode, masked)
                episode.masked += masked
            any_legal = _write_actions(state, episode, settings, log, seen, mask)
            if acts:
                episode.ending = _ending_of(
                    won(state), any_legal, episode.steps, episode.idle, settings.max_steps, settings.patience
                )
                if episode.ending != LIVE:
                    batch.ended[rows[0] + ended] = row
                    ended += 1
            _pad(episode, settings, mask)
            out.rewards[row] = reward
            _report(state, episode, settings, masked, out, row)
            observe(state, out.observations[row])
        return ended

    return jit_entry(step)


@jit_entry
def write_masks(batch: Batch, masks: Mask) -> None:
    settings = as_settings(batch.settings)
    for row in range(len(masks)):
        episode = as_episode(batch.episodes[row])
        _write_actions(as_state(batch.states[row]), episode, settings, batch.logs[row], batch.seen[row], masks[row])
        _pad(episode, settings, masks[row])
