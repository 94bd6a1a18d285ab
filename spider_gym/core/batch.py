"""Episodes: one native call steps many games and writes their observations, masks, rewards and infos."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.core._numba.jit import int64, jit_entry, kernel, uint64
from spider_gym.core._numba.records import record_view
from spider_gym.core.actions import DEAL_ACTION, Mask, to_move, write_mask
from spider_gym.core.deals import STRIDE, lay_out, mix, random_deal
from spider_gym.core.hashing import Hashes, is_repeat, mask_repeats
from spider_gym.core.history import Log, undo, undoable
from spider_gym.core.move_codes import NO_MOVE, is_progress
from spider_gym.core.observations import OBSERVATIONS
from spider_gym.core.rules import play, won
from spider_gym.core.state import State, StateBytes, as_state

NEVER = 2**63 - 1
MAX_SUIT_CHOICES = 256
SETTINGS = np.dtype(
    [
        ("start_score", "i8"),
        ("patience", "i8"),
        ("max_steps", "i8"),
        ("move_actions", "i8"),  # the size of the action set; an undo action comes after them
        ("deal_count", "i8"),  # of the list to cycle through; 0 for random deals
        ("suit_choices", "i8"),
        ("suits", "u1", MAX_SUIT_CHOICES),
        ("undo", "?"),
        ("avoid_repeats", "?"),
        ("logging", "?"),
        ("restart", "?"),  # a finished row's next step is a reset
        ("pad_mask", "?"),  # a finished row has the deal set in its mask
    ],
    align=True,
)
EPISODE = np.dtype(
    [
        ("random", "u8"),  # the state of the row's own generator
        ("next_listed", "i8"),  # the index of the row's next deal in the list
        ("deal", "i8"),  # -1 for a position that has no number
        ("worth", "f8"),
        ("steps", "i8"),
        ("idle", "i8"),  # steps since the last reveal, run or deal
        ("logged", "i8"),
        ("seen", "i8"),
        ("terminated", "?"),
        ("truncated", "?"),
        ("kept", "?"),  # the finished game is stored as a replay
    ],
    align=True,
)
Settings: TypeAlias = Any
Episode: TypeAlias = Any
_as_settings, _as_episode = record_view(SETTINGS), record_view(EPISODE)

# What a call does to each of its rows. DRAW, NUMBERED and LOADED begin an episode: on a deal that the row draws, on
# the deal in `episode.deal`, or on the table as it is.
STEP, SHOW, DRAW, NUMBERED, LOADED = range(5)
# The rows of the outputs `numbers` and `flags`.
SCORE, COMPLETED, SUITS = range(3)
TERMINATED, TRUNCATED, SUCCESS, ILLEGAL = range(4)


@kernel
def _random_bits(episode: Episode) -> int:
    episode.random += STRIDE
    return mix(episode.random)


@kernel
def _begin(order: int, state: State, episode: Episode, settings: Settings, deals: NDArray[np.int64], rows: int) -> None:
    if order != LOADED:
        suits = int64(settings.suits[_random_bits(episode) % uint64(settings.suit_choices)])
        if order == DRAW and settings.deal_count:
            episode.deal = deals[episode.next_listed]
            episode.next_listed = (episode.next_listed + rows) % settings.deal_count
        elif order == DRAW:
            episode.deal = random_deal(_random_bits(episode))
        lay_out(state, suits, episode.deal, settings.start_score)
    episode.steps = episode.idle = episode.logged = episode.seen = 0
    episode.terminated = episode.truncated = episode.kept = False


@kernel
def _act(state: State, episode: Episode, settings: Settings, log: Log, seen: Hashes, action: int) -> bool:
    """Count a step and play its action. False if the action is masked."""
    episode.steps += 1
    episode.idle += 1
    if action == settings.move_actions:
        if not undoable(log, episode.logged):
            return False
        change = undo(state, log, episode.logged)
    else:
        move = to_move(state, action)
        if move == NO_MOVE or (settings.avoid_repeats and is_repeat(state, seen[: episode.seen], move)):
            return False
        change = play(state, move)
    if is_progress(change):
        episode.idle = episode.seen = 0
    if settings.logging:
        log[episode.logged] = change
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
    if settings.pad_mask and (episode.terminated or episode.truncated):
        mask[DEAL_ACTION] = 1


@jit_entry
def write_masks(
    options: StateBytes, states: StateBytes, episodes: StateBytes, logs: Log, seens: Hashes, masks: Mask
) -> None:
    settings = _as_settings(options)
    for row in range(len(states)):
        episode = _as_episode(episodes[row])
        _write_actions(as_state(states[row]), episode, settings, logs[row], seens[row], masks[row])
        _pad(episode, settings, masks[row])


@functools.cache
def stepper(observation: str, open_cards: bool, potential: Callable[[State], float]) -> Callable[..., int]:
    """The native call for one observation and one reward, which are inlined in it."""
    write_observation = OBSERVATIONS[observation][open_cards].write

    def advance(
        order: int,
        rows: NDArray[np.int64],  # the rows to work on
        actions: NDArray[np.int64],  # [N]
        options: StateBytes,
        deals: NDArray[np.int64],
        states: StateBytes,  # [N, STATE]
        episodes: StateBytes,  # [N, EPISODE]
        logs: Log,  # [N, room]
        seens: Hashes,  # [N, room]
        observations: NDArray[Any],  # [N, D]
        masks: Mask,  # [N, A]
        rewards: NDArray[np.float64],  # [N]
        numbers: NDArray[np.int64],  # [3, N]
        flags: NDArray[np.bool_],  # [4, N]
    ) -> int:
        """Returns how many episodes ended in this call."""
        settings, ended = _as_settings(options), 0
        for index in range(len(rows)):
            row = uint64(rows[index])
            state, episode, log, seen = as_state(states[row]), _as_episode(episodes[row]), logs[row], seens[row]
            task, illegal, reward = order, False, 0.0
            if task == STEP and (episode.terminated or episode.truncated):
                task = DRAW if settings.restart else SHOW
            if task == STEP:
                illegal = not _act(state, episode, settings, log, seen, actions[row])
            elif task != SHOW:
                _begin(task, state, episode, settings, deals, len(states))
            if task != SHOW and not illegal:
                before, episode.worth = episode.worth, potential(state)
                reward = episode.worth - before if task == STEP else 0.0
                episode.seen += settings.avoid_repeats
            any_legal = _write_actions(state, episode, settings, log, seen, masks[row])
            if task == STEP:
                episode.terminated = not any_legal
                episode.truncated = episode.steps >= settings.max_steps or (
                    any_legal and episode.idle >= settings.patience
                )
                ended += episode.terminated or episode.truncated
            _pad(episode, settings, masks[row])
            write_observation(state, observations[row])
            rewards[row] = state.move_points if illegal else reward
            numbers[SCORE, row], numbers[COMPLETED, row], numbers[SUITS, row] = (
                state.score,
                state.completed,
                state.suits,
            )
            flags[TERMINATED, row], flags[TRUNCATED, row] = episode.terminated, episode.truncated
            flags[SUCCESS, row], flags[ILLEGAL, row] = won(state), illegal
        return ended

    advance.__qualname__ = f"advance_{observation}_{'open' if open_cards else 'fair'}_{potential.__name__}"
    return jit_entry(advance)
