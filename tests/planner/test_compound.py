"""Each compound move is exactly the plain moves that it is spelled out as."""

import numpy as np

from positions import endgame, playable
from spider_agents import tensors
from spider_agents.planner import agent as planner
from spider_agents.planner.movegen import MAX_STEP_LENGTH, MAX_STEPS, cost_of, list_steps, spell_out, take_step
from spider_agents.planner.nnue.accumulator import new_tally, take_in
from spider_agents.planner.nnue.network import as_rounded, rounded
from spider_agents.planner.workspace import Room
from spider_gym.core._numba.jit import jit_entry
from spider_gym.core.state import as_state
from spider_gym.game.moves import MOVES

WEIGHTS = rounded(planner.read(tensors.BUNDLED / "planner.safetensors")[0])
TERMS = planner.search_terms(100)


@jit_entry
def steps_of(memory, weights, room, steps):
    numbers = room.nodes[0].columns
    take_in(as_state(memory), as_rounded(weights), room, numbers, new_tally())
    return list_steps(room.columns, numbers, steps, True)


@jit_entry
def both_ways(stepped, carried, step, moves):
    take_step(as_state(stepped), step)
    return spell_out(as_state(carried), step, moves, 0), cost_of(step)


def test_every_step_is_legal_move_by_move_and_ends_where_the_search_thinks():
    # Here 7S..AS can swap with 7H..AH, and would lift if it were parked on the first column.
    tempting = endgame("KS..8S", "KH..8H 7S..AS", "KD..9D 8S 7H..AH", "KS..9S 8D..AD", "7S..AS")
    steps, moves, lengths = np.empty(MAX_STEPS, np.int32), np.empty(MAX_STEP_LENGTH, np.int32), set()
    room = Room.of(TERMS, 0)
    for game in [tempting, *playable(range(300))]:
        for step in steps[: steps_of(game._state, WEIGHTS, room, steps)].tolist():
            stepped, played = game.copy(), game.copy()
            length, cost = both_ways(stepped._state, game.copy()._state, step, moves)
            for move in moves[:length].tolist():
                played.play(MOVES[move])
            assert played.to_dict()["columns"] == stepped.to_dict()["columns"]
            assert length == cost
            lengths.add(length)
    assert {1, 3, 5} <= lengths
