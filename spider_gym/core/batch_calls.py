"""What Python calls to work on many states at once, for `Games` and `Views`. Each array has a row for each game."""

import numpy as np
from numpy.typing import NDArray

from spider_gym.core import actions, information_set
from spider_gym.core._numba.jit import int64, jit_entry, kernel, uint64
from spider_gym.core._numba.records import local_record
from spider_gym.core._numba.simd import count_bits, lowest_bit
from spider_gym.core.actions import ACTION_SETS, Mask
from spider_gym.core.deals import STRIDE, mix
from spider_gym.core.information_set import as_visible, fill_unseen, pack_visible, unpack_visible
from spider_gym.core.rules import DEAL_CODE, NO_MOVE, can_deal, cards_moved, empty_columns, pack_move, play, targets
from spider_gym.core.state import (
    COLUMNS,
    HIGHEST_CARD,
    RUN,
    State,
    StateBytes,
    as_state,
    card_of,
    copy_state,
    rank_of,
    suit_of,
)

# The policies that a search plays out with. Both go by the face-up cards alone.

# What a move does, in the classic order of hints. The low four bits hold the rank of the card that leads it.
_KEEPS_RUN, _UNBLOCKS, _BUILDS, _EMPTIES, _FLIPS, _JOINS_SUIT = (16 << bit for bit in range(6))


@kernel
def _splits(state: State, src: int, empties: int) -> int:
    """How many compact actions take part of a column's run."""
    return max(int64(state.movable[src]) - 1, 0) if empties else 0


@kernel
def random_move(state: State, bits: int) -> int:
    """The move of a legal compact action, drawn uniformly by 64 random bits; NO_MOVE if there is none."""
    empties, total = empty_columns(state), int64(can_deal(state))
    for src in range(COLUMNS):
        total += count_bits(targets(state, src)) + _splits(state, src, empties)
    pick = int64(bits >> uint64(32)) * total >> 32
    for src in range(COLUMNS):
        homes = targets(state, src)
        if pick < count_bits(homes):
            for _ in range(pick):
                homes &= homes - 1
            return pack_move(src, lowest_bit(homes), cards_moved(state, src, lowest_bit(homes)))
        pick -= count_bits(homes)
        if pick < _splits(state, src, empties):
            return pack_move(src, lowest_bit(empties), pick + 1)
        pick -= _splits(state, src, empties)
    return DEAL_CODE if total else NO_MOVE


@kernel
def _effect(state: State, src: int, dst: int, count: int) -> int:
    left = int64(state.height[src]) - count
    base = int64(state.cards[src, uint64(left)])
    effect = rank_of(base) | _KEEPS_RUN * (count == state.movable[src])
    if state.height[dst]:
        effect |= _BUILDS | _JOINS_SUIT * (suit_of(state.cards[dst, uint64(state.height[dst] - 1)]) == suit_of(base))
    if left == state.hidden[src]:
        return effect | (_FLIPS if left else _EMPTIES)
    return effect | _UNBLOCKS * (rank_of(state.cards[src, uint64(left - 1)]) != rank_of(base) + 1)


@kernel
def _is_gain(effect: int) -> bool:
    """Each such move adds to something that no other takes from, so they cannot make a loop."""
    frees_a_column = effect & (_EMPTIES | _BUILDS) == _EMPTIES | _BUILDS
    return effect & _KEEPS_RUN != 0 and (effect & (_FLIPS | _JOINS_SUIT | _UNBLOCKS) != 0 or frees_a_column)


@kernel
def _best_gain(state: State) -> int:
    best, best_effect = NO_MOVE, 0
    for src in range(COLUMNS):
        homes = targets(state, src)
        while homes:
            dst = lowest_bit(homes)
            homes &= homes - 1
            count = cards_moved(state, src, dst)
            effect = _effect(state, src, dst, count)
            if effect > best_effect and _is_gain(effect):
                best, best_effect = pack_move(src, dst, count), effect
    return best


@kernel
def _best_fill(state: State) -> int:
    """A move to the leftmost empty column that empties no other."""
    best, best_effect, dst = NO_MOVE, 0, lowest_bit(empty_columns(state))
    for src in range(COLUMNS):
        for count in range(1, int64(state.movable[src]) + 1):
            effect = _effect(state, src, dst, count)
            if effect > best_effect and effect & _EMPTIES == 0:
                best, best_effect = pack_move(src, dst, count), effect
    return best


@kernel
def greedy_move(state: State, filling: bool) -> tuple[int, bool]:
    """The `greedy` agent's move or NO_MOVE, and whether it is now `filling` the empty columns for a deal.

    Filling undoes gains, so it must run on to the deal.
    """
    move = NO_MOVE if filling else _best_gain(state)
    if move != NO_MOVE or state.deals_left == 0:
        return move, False
    return (DEAL_CODE, False) if can_deal(state) else (_best_fill(state), True)


# What Python calls to work on many states at once, for `Games` and `Views`. Each array has a row for each game.

FACE_DOWN = -1
_new_counts = local_record(np.dtype([("unseen", "u1", HIGHEST_CARD + 1)]))
_new_mask = local_record(np.dtype([("legal", "i1", ACTION_SETS["compact"])]))


@jit_entry
def pack(states: StateBytes, zeroed: NDArray[np.uint8]) -> None:
    for row in range(len(states)):
        pack_visible(as_state(states[row]), as_visible(zeroed[row]))


@jit_entry
def unpack(packed: NDArray[np.uint8], zeroed: StateBytes) -> None:
    for row in range(len(packed)):
        unpack_visible(as_visible(packed[row]), as_state(zeroed[row]))


@jit_entry
def write_columns(packed: NDArray[np.uint8], zeroed: NDArray[np.int8]) -> None:
    """Write each column's cards, [B, 10, H], bottom first."""
    for row in range(len(packed)):
        visible, at = as_visible(packed[row]), 0
        for column in range(COLUMNS):
            for index in range(visible.height[column]):
                face_up = index >= visible.hidden[column]
                zeroed[row, column, index] = visible.face_up[at] if face_up else FACE_DOWN
                at += face_up


@jit_entry
def count_unseen(states: StateBytes, counts: NDArray[np.int8]) -> None:
    """Write the unseen copies of each card, [B, 4, 13]."""
    unseen = _new_counts().unseen
    for row in range(len(states)):
        information_set.count_unseen(as_state(states[row]), unseen)
        for suit in range(4):
            for rank in range(RUN):
                counts[row, suit, rank] = unseen[card_of(rank + 1, suit)]


@jit_entry
def determinize(concealed: StateBytes, uniform: NDArray[np.float64], states: StateBytes) -> None:
    for row in range(len(states)):
        copy_state(as_state(states[row]), as_state(concealed))
        fill_unseen(as_state(states[row]), uniform[row])


@jit_entry
def write_masks(states: StateBytes, masks: Mask) -> None:
    for row in range(len(states)):
        actions.write_mask(as_state(states[row]), masks[row], masks.shape[1])


@jit_entry
def step(states: StateBytes, rows: NDArray[np.int64], chosen: NDArray[np.int64]) -> int:
    """Play each of `rows` its action and return -1; or play nothing, and return a live row whose action is masked."""
    mask = _new_mask().legal
    for row in rows:
        state = as_state(states[row])
        if actions.to_move(state, chosen[row]) == NO_MOVE and actions.write_mask(state, mask, len(mask)):
            return int(row)
    for row in rows:
        state = as_state(states[row])
        move = actions.to_move(state, chosen[row])
        if move != NO_MOVE:
            play(state, move)
    return -1


@jit_entry
def playout(states: StateBytes, depth: int, greedy: bool, seeds: NDArray[np.uint64], steps: NDArray[np.int64]) -> None:
    for row in range(len(states)):
        state, generator, filling, played = as_state(states[row]), uint64(seeds[row]), False, 0
        while played < depth:
            if greedy:
                move, filling = greedy_move(state, filling)
            else:
                generator += STRIDE
                move = random_move(state, mix(generator))
            if move == NO_MOVE:
                break
            play(state, move)
            played += 1
        steps[row] = played
