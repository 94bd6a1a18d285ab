"""A beam search by the number of moves, one deal at a time. It reads every card, so no agent may call it."""

import time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spider_agents.solver import levels
from spider_agents.solver.costs import COLUMN, Costs, cost_tables
from spider_agents.solver.levels import BUCKETS, EMPTIES_BITS, MAX_COST, NO_MOVE, NODE, Records, Workspace
from spider_gym.kernel import COLUMNS, DEAL, DEALS, MAX_MOVES, STATE, StateBytes

_NODES_EACH, _CHILDREN_EACH, _TRANSPOSITIONS_EACH = 500, 40, 64  # for each place in the beam
_NODES_BETWEEN_CHECKS = 20_000  # of the clock


class _Settings(NamedTuple):
    """A `levels.Phase`, for any width."""

    quotas: tuple[float, ...]  # shares of the width
    coarse_places: float  # times the root of the width
    fine_places: float
    novelty_penalty: float  # for each doubling of a visit count
    patience: int
    filling: bool = False

    def phase(self, width: int) -> Records:
        phase = np.zeros(1, levels.PHASE)
        coarse, fine = (max(1, round(share * width**0.5)) for share in (self.coarse_places, self.fine_places))
        phase["quotas"] = np.ceil(np.array(self.quotas) * width)
        phase["coarse_places"], phase["fine_places"] = coarse, fine
        phase["novelty_penalty"] = self.novelty_penalty * np.log2(1 + np.arange(levels.MAX_VISITS + 1) / fine)
        phase["patience"], phase["filling"] = self.patience, self.filling
        return phase


# Positions with few empty columns are near to a deal. After the last deal, a tangle takes many moves that gain nothing.
_TO_A_DEAL = _Settings((0.55, 0.3, 0.12, 0.06), 2, 0.3, 12, 5)
_TO_THE_WIN = _Settings((0.3, 0.3, 0.25, 0.2), 1, 0.15, 40, 40)
_FILLING = _TO_A_DEAL._replace(quotas=(0.5,) * 4, patience=COLUMNS, filling=True)


class BeamSearch:
    """Between two deals, keep the best positions after 1, 2, 3... moves. The best of all those to deal on go on."""

    def __init__(self, root: StateBytes, width: int, costs: Costs, deadline: float) -> None:
        self._root, self._width, self._tables, self._deadline = root, width, cost_tables(costs), deadline
        children = width * _CHILDREN_EACH + MAX_MOVES
        self._work = Workspace(
            progress=np.zeros(1, levels.PROGRESS),
            tree=np.zeros(width * _NODES_EACH, NODE),
            states=np.empty((2, width, STATE.itemsize), np.uint8),
            columns=np.zeros((2, width, COLUMNS), COLUMN),
            children=np.empty(children, NODE),
            order=np.empty(children, np.int32),
            histogram=np.zeros(MAX_COST + 1, np.int32),
            transpositions=np.zeros(1 << (width * _TRANSPOSITIONS_EACH).bit_length(), np.uint32),
            taken=np.zeros((2, BUCKETS), np.int16),
            visit_counts=np.zeros(BUCKETS, np.uint8),
            moves=np.empty(max(MAX_MOVES, levels.MAX_DEPTH + DEALS), np.int16),
        )

    @property
    def _tree(self) -> Records:
        return self._work.tree[: self._work.progress["end"][0]]

    def run(self, deals_left: int) -> list[int] | None:
        """The move codes of a win."""
        nodes = np.zeros(1, NODE)
        for _ in range(deals_left):
            nodes = self._through_deal(nodes)
        return self._line() if self._search(nodes, _TO_THE_WIN) else None

    def _through_deal(self, nodes: Records) -> Records:
        first = len(self._tree)
        self._search(nodes, _TO_A_DEAL)
        # Filling a column costs, so the beam alone never takes a position with many empty ones to the deal.
        kept = self._tree[first:]
        self._search(kept[self._best(kept, kept["coarse"] & EMPTIES_BITS > 0, "cost", self._width // 3)], _FILLING)
        kept = self._tree[first:]
        best = self._best(kept, kept["dealt_cost"] < MAX_COST, "dealt_cost", self._width)
        dealt = kept[best]
        dealt["parent"], dealt["move"], dealt["depth"] = first + best, DEAL, dealt["depth"] + 1
        return dealt

    def _search(self, nodes: Records, settings: _Settings) -> bool:
        """Add these nodes to the tree, and the levels that follow them. True if the last node is a win."""
        self._work.visit_counts[:] = 0
        phase, status = settings.phase(self._width), levels.begin_phase(self._work, self._tables, self._root, nodes)
        while status == levels.GOING and time.monotonic() < self._deadline:
            status = levels.search_levels(self._work, self._tables, phase, _NODES_BETWEEN_CHECKS)
        return status == levels.WON

    def _best(self, nodes: Records, eligible: NDArray[np.bool_], cost: str, count: int) -> NDArray[np.int32]:
        """The indices of the cheapest eligible nodes, within the places of their buckets."""
        among = np.flatnonzero(eligible & (time.monotonic() < self._deadline)).astype(np.int32)
        order = among[np.argsort(nodes[cost][among], kind="stable")]
        return order[: levels.spread(nodes, order, self._work.taken, _TO_A_DEAL.phase(self._width), count)]

    def _line(self) -> list[int]:
        node, line = self._tree[-1], []
        while node["move"] != NO_MOVE:
            line.append(int(node["move"]))
            node = self._work.tree[node["parent"]]
        return line[::-1]
