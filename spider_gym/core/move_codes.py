"""The integers that stand for a move, and for what it changed."""

from spider_gym.core._numba.jit import kernel

# A move is `src | dst << 4 | count << 8`, or DEAL. A change is a move with what followed from it: a bit for each column
# where a card flipped, and the number of runs lifted. That is enough to take it back.
NO_MOVE = 0
DEAL = 1 << 12
UNDO = 1 << 13
MOVE_BITS = UNDO - 1
FLIPS_SHIFT = 14
LIFTS_SHIFT = 24
SHOWS_CARDS = DEAL | (1 << LIFTS_SHIFT) - (1 << FLIPS_SHIFT)  # the bits of a change that dealt or flipped


def move_code(src: int, dst: int, count: int) -> int:
    return src | dst << 4 | count << 8


pack_move = kernel(move_code)


@kernel
def unpack_move(move: int) -> tuple[int, int, int]:
    return move & 15, move >> 4 & 15, move >> 8 & 15


@kernel
def is_progress(change: int) -> bool:
    """Whether a change revealed a card, completed a run or dealt."""
    return change & UNDO == 0 and change >= DEAL
