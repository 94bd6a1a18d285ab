"""The native step: one call plays an action in many episodes, and writes their observations, masks and rewards."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.core._numba.jit import jit_entry, kernel, uint64
from spider_gym.core.actions import DEAL_ACTION, Mask, to_move, write_mask
from spider_gym.core.endings import LIVE, NO_MOVES, WON, ending_of
from spider_gym.core.episode import (
    COMPLETED,
    ILLEGAL,
    SCORE,
    SUCCESS,
    SUITS,
    TERMINATED,
    TRUNCATED,
    Batch,
    Episode,
    Outputs,
    Rows,
    Settings,
    as_episode,
    as_settings,
)
from spider_gym.core.hashing import Hashes, is_repeat, mask_repeats
from spider_gym.core.history import Log, undo, undoable
from spider_gym.core.move_codes import NO_MOVE, is_progress
from spider_gym.core.rules import play, won
from spider_gym.core.state import State, as_state

Observe: TypeAlias = Callable[[State, NDArray[Any]], None]
Pay: TypeAlias = Callable[[State, Episode, bool], float]
Step: TypeAlias = Callable[[Batch, Rows, NDArray[np.int64], Outputs], int]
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
