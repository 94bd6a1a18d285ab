"""Macro moves, held to the kernel: each is the legal moves that it expands to, and no useful legal move is missing."""

import numpy as np
import pytest

from positions import endgame, midgame, playable
from spider_agents import tensors
from spider_agents.planner import checkpoints
from spider_agents.planner.movegen import (
    MAX_MACRO_LENGTH,
    MAX_MACROS,
    back_of,
    cost_of,
    expand,
    generate,
    make_macro,
    new_move_list,
)
from spider_agents.planner.nnue.accumulator import (
    ColumnCache,
    hashes_of,
    load_position,
    new_accumulator_state,
    new_position,
)
from spider_agents.planner.nnue.network import as_network, quantize
from spider_agents.planner.search import hash_after_macro
from spider_gym import DEAL
from spider_gym.core._numba.jit import jit_entry
from spider_gym.core.state import as_state
from spider_gym.game import state_of
from spider_gym.moves import MOVES

NETWORK = quantize(checkpoints.read(tensors.BUNDLED / "planner.safetensors")[0])
# Here 7S..AS can swap with 7H..AH, and would lift if it were parked on the first column.
TEMPTING = endgame("KS..8S", "KH..8H 7S..AS", "KD..9D 8S 7H..AH", "KS..9S 8D..AD", "7S..AS")


@jit_entry
def write_macros(state, network, cache, macros, hashes):
    ids, moves = new_position().ids, new_move_list()
    load_position(as_state(state), as_network(network), cache, ids, new_accumulator_state())
    count, position = generate(cache.columns, ids, moves, True), hashes_of(cache, ids)[0]
    for index in range(count):
        macros[index] = moves.macros[index]
        hashes[index] = hash_after_macro(cache.columns, ids, position, macros[index])
    return count, position


@jit_entry
def both_ways(at_once, expanded, macro, moves):
    progressed = make_macro(as_state(at_once), macro)
    return expand(as_state(expanded), macro, moves, np.int64(0)), cost_of(macro), back_of(macro), progressed


def macros_of(game, cache):
    """Each macro move with the hash after it, and the position's own hash."""
    macros, hashes = np.empty(MAX_MACROS, np.int64), np.empty(MAX_MACROS, np.uint64)
    count, position = write_macros(state_of(game.view()), NETWORK, cache, macros, hashes)
    return dict(zip(macros[:count].tolist(), hashes[:count].tolist(), strict=True)), position


@pytest.fixture(scope="module")
def games():
    return [TEMPTING, *playable(range(300)), *(midgame(suits, 10_000 + n) for suits in (1, 2, 4) for n in range(10))]


def test_every_macro_move_is_legal_move_by_move_and_ends_where_the_search_thinks(games):
    cache, moves, lengths, swaps = ColumnCache.of(1000), np.empty(MAX_MACRO_LENGTH, np.int32), set(), 0
    for game in games:
        for macro, expected in macros_of(game, cache)[0].items():
            at_once, played = game.copy(), game.copy()
            length, cost, back, progressed = both_ways(at_once._state, state_of(game), macro, moves)
            for move in moves[:length].tolist():
                played.play(MOVES[move])
            assert played.to_dict()["columns"] == at_once.to_dict()["columns"]
            assert length == cost
            assert progressed or macros_of(played, cache)[1] == expected
            lengths.add(length)
            swaps += back > 0
    assert {1, 3, 5} <= lengths
    assert swaps > 0


def test_every_legal_move_is_generated_but_for_splits_and_whole_columns_to_an_empty_one(games):
    cache = ColumnCache.of(1000)
    for game in games:
        heights = [len(column) for column in game.to_dict()["columns"]]
        useful = {
            (src, dst, count)
            for src, dst, count in (move for move in game.legal_moves() if move != DEAL)
            if heights[dst] or (dst == heights.index(0) and count == game.view().movable[src] < heights[src])
        }
        assert {MOVES[macro & 0xFFF] for macro in macros_of(game, cache)[0] if macro >> 24 == 1} == useful


def test_the_planners_hash_tells_the_same_positions_apart_as_a_views_key(games):
    cache = ColumnCache.of(1000)
    for game in games[:100]:
        pairs = set()
        for move in game.legal_moves():
            after = game.copy()
            if move != DEAL and not any(after.play(move)):
                pairs.add((after.view().key(), macros_of(after, cache)[1]))
        assert len(pairs) == len({key for key, _ in pairs}) == len({position for _, position in pairs})
