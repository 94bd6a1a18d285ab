"""Numbered deals. The generator and the shuffle are fixed for ever; docs/environment.md specifies them."""

from spider_gym.core._numba.jit import int64, kernel, uint64
from spider_gym.core.rules import measure
from spider_gym.core.state import COLUMNS, DEALS, PACK, RUN, RUNS, STOCK, State, card_of

LAST_DEAL = 2**63 - 1
FIRST_RANDOM_DEAL = 2**32  # The numbers below are kept for benchmarks, validation and people.
_RANDOM_DEALS = uint64(LAST_DEAL + 1 - FIRST_RANDOM_DEAL)
_TABLEAU = PACK - STOCK
STRIDE = uint64(0x9E3779B97F4A7C15)


@kernel
def mix(state: int) -> int:
    """SplitMix64's output for a state. The generator's next state is `state + STRIDE`."""
    state = (state ^ state >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> uint64(27)) * uint64(0x94D049BB133111EB)
    return state ^ state >> uint64(31)


@kernel
def random_deal(bits: int) -> int:
    return FIRST_RANDOM_DEAL + int64(bits % _RANDOM_DEALS)


@kernel
def lay_out(state: State, suits: int, number: int, score: int) -> None:
    """Shuffle the pack for a numbered deal and set up its first position. The table's points stay."""
    pack = state.cards[0]  # The first column has room for the whole pack, and is dealt to from its own bottom.
    for run in range(RUNS):
        for rank in range(RUN):
            pack[RUN * run + rank] = card_of(rank + 1, run & suits - 1)
    generator = mix(uint64(number))
    for last in range(PACK - 1, 0, -1):
        generator += STRIDE
        other = mix(generator) % uint64(last + 1)
        pack[last], pack[other] = pack[other], pack[last]
    for index in range(STOCK):
        state.stock[index] = pack[_TABLEAU + index]
    for index in range(_TABLEAU):
        state.cards[index % COLUMNS, index // COLUMNS] = pack[index]
    for column in range(COLUMNS):
        state.height[column] = 6 if column < _TABLEAU % COLUMNS else 5
        state.hidden[column] = state.height[column] - 1
        measure(state, column)
    for suit in range(4):
        state.copies[suit] = RUNS // suits if suit < suits else 0
    state.suits, state.deals_left, state.completed, state.score = suits, DEALS, 0, score
