"""All that the bundled agents take from the compiled kernel. They import it from here alone.

These names are internal, and a release may change them. Compiled functions check no bounds and trust their callers.
An agent of your own searches through `View`, `Game` and `Games`, which are public.
"""

from spider_gym.core import calls, move_codes
from spider_gym.core._numba.jit import float64, int64, jit_entry, kernel, noinline, uint64
from spider_gym.core._numba.records import Matrix, Vector, copy_record, dtype_of, local_record, record_view
from spider_gym.core._numba.simd import LANES, copy_lanes, count_bits, lanes_within, lowest_bit
from spider_gym.core.actions import (
    ACTION_SETS,
    BLOCK,
    DEAL_ACTION,
    FIRST_SPLIT,
    MAX_MOVES,
    decode_action,
    list_moves,
    to_move,
)
from spider_gym.core.cards import CODES, HIGHEST_CARD, KING, NAMES, RANKS, card_of, rank_of, suit_of
from spider_gym.core.deals import FIRST_RANDOM_DEAL, LAST_DEAL, STRIDE, lay_out, mix
from spider_gym.core.endings import NEVER
from spider_gym.core.features import COLUMN, FEATURES, TABLE_FEATURES
from spider_gym.core.hashing import Hashes, column_hash, hash_after, insert, new_hashes, position_hash
from spider_gym.core.information_set import conceal, count_unseen
from spider_gym.core.move_codes import DEAL, FLIPS_SHIFT, MOVE_BITS, SHOWS_CARDS, is_progress, pack_move, unpack_move
from spider_gym.core.observations import CARDS, ENCODINGS, write_cards
from spider_gym.core.pieces import MAX_PIECES, PIECES, Piece, Pieces, as_pieces
from spider_gym.core.rules import (
    can_deal,
    can_deal_once_filled,
    cards_moved,
    empty_columns,
    is_legal,
    is_short_of_cards,
    measure,
    move_cards,
    play,
    resolve,
    run_below,
    targets,
    unmake,
    won,
)
from spider_gym.core.state import (
    COLUMNS,
    DEALS,
    EVERY_COLUMN,
    PACK,
    RUN,
    RUNS,
    STATE,
    State,
    StateBytes,
    as_state,
    copy_state,
    new_state,
)
from spider_gym.game import Game, View, Views
from spider_gym.mdp.rewards import shaped

__all__ = [
    "ACTION_SETS",
    "BLOCK",
    "CARDS",
    "CODES",
    "COLUMN",
    "COLUMNS",
    "DEAL",
    "DEALS",
    "DEAL_ACTION",
    "ENCODINGS",
    "EVERY_COLUMN",
    "FEATURES",
    "FIRST_RANDOM_DEAL",
    "FIRST_SPLIT",
    "FLIPS_SHIFT",
    "HIGHEST_CARD",
    "KING",
    "LANES",
    "LAST_DEAL",
    "MAX_MOVES",
    "MAX_PIECES",
    "MOVE_BITS",
    "NAMES",
    "NEVER",
    "PACK",
    "PIECES",
    "RANKS",
    "RUN",
    "RUNS",
    "SHOWS_CARDS",
    "STATE",
    "STRIDE",
    "TABLE_FEATURES",
    "Hashes",
    "Matrix",
    "Piece",
    "Pieces",
    "State",
    "StateBytes",
    "Vector",
    "as_pieces",
    "as_state",
    "calls",
    "can_deal",
    "can_deal_once_filled",
    "card_of",
    "cards_moved",
    "column_hash",
    "conceal",
    "copy_lanes",
    "copy_record",
    "copy_state",
    "count_bits",
    "count_unseen",
    "decode_action",
    "dtype_of",
    "empty_columns",
    "float64",
    "hash_after",
    "insert",
    "int64",
    "is_legal",
    "is_progress",
    "is_short_of_cards",
    "jit_entry",
    "kernel",
    "lanes_within",
    "lay_out",
    "list_moves",
    "local_record",
    "lowest_bit",
    "measure",
    "mix",
    "move_cards",
    "move_codes",
    "new_hashes",
    "new_state",
    "noinline",
    "pack_move",
    "play",
    "position_hash",
    "rank_of",
    "record_view",
    "resolve",
    "run_below",
    "shaped",
    "state_of",
    "states_of",
    "suit_of",
    "targets",
    "to_move",
    "uint64",
    "unmake",
    "unpack_move",
    "won",
    "write_cards",
]


def state_of(position: View | Game) -> StateBytes:
    """A copy of the state, for compiled code to work on. A View's is concealed: each unseen card is 0."""
    return position._state.copy()


def states_of(views: Views) -> StateBytes:
    """The concealed states, [B, STATE]."""
    return views._states()
