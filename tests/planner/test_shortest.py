"""The search for a shorter way to the end of a line."""

import random

import numpy as np

from positions import midgame, position
from spider_agents.planner.pv import find_shorter
from spider_agents.planner.workspace import Workspace, search_params
from spider_gym import DEAL
from spider_gym.core._numba.jit import jit_entry
from spider_gym.core.state import as_state
from spider_gym.game import state_of
from spider_gym.moves import MOVES, encode

WORKSPACE = Workspace.of(search_params(100), 20_000)


@jit_entry
def _find_shorter(state, workspace, moves):
    return find_shorter(as_state(state), workspace, 5000, moves, len(moves))


def shortened(game, line):
    moves = np.array([encode(move) for move in line], np.int32)
    return [MOVES[move] for move in moves[: _find_shorter(state_of(game.view()), WORKSPACE, moves)]]


def columns_after(game, line):
    game = game.copy()
    outcomes = [game.play(move) for move in line if move != DEAL]
    assert not any(map(any, outcomes[:-1]))
    view = game.view()
    return sorted((hidden, tuple(cards)) for hidden, cards in zip(view.hidden, view.columns, strict=True))


def test_a_detour_by_way_of_an_empty_column_is_cut_out():
    game = position("|* 4D 9S", "TH", "", "5C")
    assert shortened(game, [(0, 2, 1), (2, 1, 1), (0, 3, 1)]) == [(0, 1, 1), (0, 3, 1)]


def test_random_lines_get_no_longer_and_keep_their_end():
    rng, saved = random.Random(0), 0
    for deal in range(10_000, 10_200):
        game = midgame(2, deal)
        trial, line = game.copy(), []
        while len(line) < 12 and (moves := [move for move in trial.legal_moves() if move != DEAL]):
            move = rng.choice(moves)
            if any(trial.play(move)):
                trial.pop()
                break
            line.append(move)
        if line:
            line += [DEAL] * (DEAL in trial.legal_moves())
            short = shortened(game, line)
            assert columns_after(game, short) == columns_after(game, line)
            assert (DEAL in short, len(short) <= len(line)) == (DEAL in line, True)
            saved += len(line) - len(short)
    assert saved > 200
