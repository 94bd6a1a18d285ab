"""What planner_losses.py asks of the planner's compiled code: the lines in its tree, and quick fair playouts."""

import numpy as np
from numpy.typing import NDArray

from spider_agents import tensors
from spider_agents.planner import checkpoints
from spider_agents.planner.decision import decide
from spider_agents.planner.nnue.network import NetworkBytes, as_network, quantize
from spider_agents.planner.pv import MAX_PLAIN_MOVES, expand_line, principal_variation
from spider_agents.planner.search import NOT_A_LEAF
from spider_agents.planner.workspace import ParamsBytes, Workspace, as_params, search_params
from spider_gym import Game, View
from spider_gym.core._numba.jit import int64, jit_entry
from spider_gym.core._numba.records import Vector
from spider_gym.core.hashing import new_hashes, position_hash
from spider_gym.core.information_set import conceal
from spider_gym.core.rules import DEAL_CODE, play
from spider_gym.core.state import StateBytes, as_state, copy_state, new_state
from spider_gym.game import state_of

Line = tuple[int, ...]  # move codes, up to the first move that shows a card; empty for giving up
TO_THE_END = 1000  # as a horizon, in decisions


@jit_entry
def _line_to(
    state: StateBytes, network: NetworkBytes, params: ParamsBytes, workspace: Workspace, leaf: int, moves: Vector[int]
) -> int:
    """Write the plain moves to a leaf of the latest search, and return how many."""
    end = new_state()
    copy_state(end, as_state(state))
    length = principal_variation(end, as_network(network), as_params(params), workspace, leaf, workspace.line)
    return expand_line(as_state(state), workspace.line[:length], moves)


@jit_entry
def _play_line(state: StateBytes, line: Vector[int], seen: StateBytes) -> int:
    """Play the moves, write what a player then sees, and return the hash of that."""
    for move in line:
        play(as_state(state), int64(move))
    copy_state(as_state(seen), as_state(state))
    conceal(as_state(seen))
    return position_hash(as_state(seen), new_hashes().columns)


def outcome_of(view: View, line: Line) -> tuple[int, bool]:
    """Equal for two lines that leave the same columns, in any order, and that both deal or both do not."""
    moves = np.array([move for move in line if move != DEAL_CODE], np.int32)
    return _play_line(state_of(view), moves, state_of(view)), DEAL_CODE in line


class Searcher:
    """The bundled planner with no chance samples. It gives up after `capacity` positions with no leaf."""

    def __init__(self, budget: int, capacity: int) -> None:
        self._network = quantize(checkpoints.read(tensors.BUNDLED / "planner.safetensors")[0])
        self._params, self._moves = search_params(budget, candidates=1), np.empty(MAX_PLAIN_MOVES, np.int32)
        self._workspace = Workspace.of(self._params, capacity)
        self._nodes = np.asarray(self._workspace.nodes)

    def search(self, view: View) -> Line:
        """The line that it would play. `leaves`, `best_leaves` and `line_to` then tell of this search's tree."""
        self._root, self._nodes["utility"] = state_of(view), NOT_A_LEAF
        length, _ = decide(self._root, self._network, self._params, self._workspace, self._moves)
        return tuple(self._moves[:length].tolist())

    def leaves(self) -> NDArray[np.intp]:
        """Best first."""
        found = np.flatnonzero(self._nodes["utility"] > NOT_A_LEAF / 2)
        return found[np.argsort(-self._nodes["utility"][found], kind="stable")]

    def best_leaves(self, count: int, *, dealing: bool) -> list[int]:
        """Of the leaves that deal, or of the others: the best in each of the best `count` novelty buckets."""
        leaves = self.leaves()
        leaves = leaves[self._nodes["dealing"][leaves] == dealing]
        _, firsts = np.unique(self._nodes["bucket"][leaves], return_index=True)
        return [int(leaf) for leaf in leaves[np.sort(firsts)[:count]]]

    def line_to(self, leaf: int) -> Line:
        length = _line_to(self._root, self._network, self._params, self._workspace, leaf, self._moves)
        return tuple(self._moves[:length].tolist())

    def play_out(self, game: Game, line: Line, horizon: int) -> float:
        """Play `line` in a copy of the game, and go on from the visible cards alone.

        The result is 1 or 0 if the game ends within `horizon` decisions, and otherwise the network's win probability.
        """
        state, seen, moves, result = state_of(game), state_of(game), np.array(line, np.int32), 0.0
        for _ in range(horizon):
            if not len(moves):
                break
            _play_line(state, moves, seen)
            length, result = decide(seen, self._network, self._params, self._workspace, self._moves)
            moves = self._moves[:length]
        return result
