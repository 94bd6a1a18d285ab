"""The policies that `Games.playout` follows: random and greedy. Both go by the face-up cards alone."""

from spider_gym.core._numba.jit import int64, kernel, uint64
from spider_gym.core._numba.simd import count_bits, lowest_bit
from spider_gym.core.rules import DEAL_CODE, NO_MOVE, can_deal, cards_moved, empty_columns, pack_move, targets
from spider_gym.core.state import (
    COLUMNS,
    State,
    rank_of,
    suit_of,
)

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
    """Whether a move makes lasting progress. No gain undoes another, so a series of gains cannot loop."""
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
