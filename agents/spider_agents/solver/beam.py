"""A beam search, by the number of moves and one deal at a time. It reads every card, so no agent may call it.

A position's *cost* says how much work it still holds. A *level* is the cheapest positions after some number of moves,
and a *phase* is the levels up to a deal or the win. A child's cost is worked out from its parent's columns, so only the
children that are kept are played. `BeamSearch`, at the end, runs the phases; all before it is compiled.

Two novelty buckets keep one dead end from filling the beam. The *coarse* one goes by what no move undoes: the face-down
cards and the runs. The *fine* one adds the gaps and the top ranks, which moves between equal ranks leave as they are.
"""

import time
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_gym.core._numba.jit import int64, jit_entry, kernel, noinline, uint64
from spider_gym.core._numba.records import Matrix, Vector, copy_record, dtype_of
from spider_gym.core._numba.simd import count_bits
from spider_gym.core.actions import MAX_MOVES, list_moves
from spider_gym.core.deals import STRIDE, mix
from spider_gym.core.rules import DEAL_CODE, NO_MOVE, can_deal, empty_columns, is_short_of_cards, play, unpack_move, won
from spider_gym.core.state import COLUMNS, DEALS, KING, RUN, STATE, State, StateBytes, as_state, copy_state, rank_of

_CODES = 64  # Every card's code is lower. Code 0 stands for the bare table under a column.
_MAX_DEPTH = 600
_BUCKETS = 2**16
_EMPTIES_BITS = 3  # of a coarse bucket: how many columns are empty, up to 3
_MAX_COST = 2**15 - 1
_MAX_VISITS = 255
_GOING, _WON, _ENDED = range(3)
_BASE_COST = 2000  # keeps costs above zero, for the counting sort
# Random numbers, whose sums are a position's buckets.
_FOR_HIDDEN, _FOR_GAPS, _FOR_TOPS = np.random.default_rng(0).integers(2**40, size=(3, 16))
_NODES_EACH, _CHILDREN_EACH, _TRANSPOSITIONS_EACH = 500, 40, 64  # for each place in the beam
_NODES_BETWEEN_CHECKS = 20_000  # of the clock

_Records: TypeAlias = NDArray[np.void]


class Costs(NamedTuple):
    """What each trait of a position costs. They were tuned on validation deals."""

    off_suit: float = 60  # a card on the next rank of another suit
    gap: float = 66  # a card on any other
    gap_rank: float = 3  # and more for each rank above a seven, or less for each below
    king: float = 28  # and more for a king
    bottom: float = 35  # a column's lowest card, unless it is a king
    face_down: float = 10
    first_empty: float = -110
    more_empty: float = -40  # the second and the third
    fits_deal: float = -35  # a top card that the next deal continues in suit
    fits_deal_off_suit: float = -14
    move: float = 36  # each move spent; more gives shorter lines, and fewer of them


class _CostTables:
    joint: Annotated[Matrix[int], "i2", (_CODES, _CODES)]  # [card below, card]
    next_deal: Annotated[Matrix[int], "i2", (_CODES, _CODES)]  # [top card, card to be dealt on it]
    empties: Annotated[Vector[int], "i2", COLUMNS + 1]
    face_down: Annotated[int, "i8"]
    move: Annotated[int, "i8"]


class _Column:
    """What a column adds to a position's cost and hash, and enough to tell what a move would make of that."""

    key: Annotated[int, "u8"]
    cost: Annotated[int, "i2"]
    top_cost: Annotated[int, "i2"]  # what it sheds once the run on top has left
    top: Annotated[int, "u1"]
    next_card: Annotated[int, "u1"]  # of the next deal, or 0
    gaps: Annotated[int, "u1"]
    top_gaps: Annotated[int, "u1"]  # 1 if the run on top lies on a gap


class _Node:
    parent: Annotated[int, "i4"]
    move: Annotated[int, "i2"]  # that leads here from the parent
    depth: Annotated[int, "i2"]
    cost: Annotated[int, "i2"]
    dealt_cost: Annotated[int, "i2"]  # once the next deal is made; MAX_COST if it cannot be
    coarse: Annotated[int, "u2"]
    fine: Annotated[int, "u2"]


class _Phase:
    """How the levels are chosen, up to a deal or the win."""

    quotas: Annotated[Vector[int], "i8", _EMPTIES_BITS + 1]  # places in a level, by empty columns
    coarse_places: Annotated[int, "i8"]  # for one bucket in a level
    fine_places: Annotated[int, "i8"]
    novelty_penalty: Annotated[Vector[int], "i2", _MAX_VISITS + 1]  # by a fine bucket's visit count
    patience: Annotated[int, "i8"]  # levels to go on for after the best cost last fell
    filling: Annotated[int, "i8"]  # whether each move must fill a column


class _Progress:
    first: Annotated[int, "i8"]  # The latest level is the tree's nodes from `first` up to `end`.
    end: Annotated[int, "i8"]
    side: Annotated[int, "i8"]  # of `states` and `columns`, that holds the latest level
    best_cost: Annotated[int, "i8"]
    idle: Annotated[int, "i8"]  # levels since the best cost fell
    quotas: Annotated[Vector[int], "i8", _EMPTIES_BITS + 1]  # as yet unused


_COLUMN, _NODE, _PHASE, _PROGRESS = dtype_of(_Column), dtype_of(_Node), dtype_of(_Phase), dtype_of(_Progress)


class _Workspace(NamedTuple):
    progress: _Records  # [1]
    tree: _Records  # every node kept, the root first
    states: StateBytes  # [2, width, STATE]
    columns: _Records  # [2, width, COLUMNS]
    children: _Records
    order: NDArray[np.int32]  # of the children
    histogram: NDArray[np.int32]  # by cost; zeros between calls
    transpositions: NDArray[np.uint32]  # A new hash takes its slot from the old one.
    taken: NDArray[np.int16]  # [2, BUCKETS]: places, by coarse and by fine bucket; zeros between calls
    visit_counts: NDArray[np.uint8]  # by fine bucket
    moves: NDArray[np.int16]


def _cost_tables(costs: Costs) -> NDArray[np.void]:
    """The costs as one CostTables record."""
    ranks = np.arange(_CODES) % 16
    below, card = np.ogrid[:_CODES, :_CODES]
    cases, is_king = [below == 0, below == card + 1, ranks[below] == ranks[card] + 1], ranks[card] == KING
    gap = costs.gap + costs.gap_rank * (ranks[card] - 7) + costs.king * is_king
    tables = np.zeros(1, dtype_of(_CostTables))
    tables["joint"] = np.rint(np.select(cases, [costs.bottom * ~is_king, 0, costs.off_suit], gap))
    tables["next_deal"] = np.rint(np.select(cases, [0, costs.fits_deal, costs.fits_deal_off_suit], 0)) * (card > 0)
    tables["empties"][0, 1:] = costs.first_empty + costs.more_empty * np.arange(COLUMNS).clip(max=2)
    tables["face_down"], tables["move"] = round(costs.face_down), round(costs.move)
    return tables


@kernel
def _card_key(height: int, card: int) -> int:
    return mix(uint64(_CODES * height + card) * STRIDE)


@kernel
def _describe_column(state: State, index: int, tables: _CostTables, column: _Column) -> None:
    height, hidden = int64(state.height[index]), int64(state.hidden[index])
    run_start = height - int64(state.movable[index])
    cost, gaps, key, below = tables.face_down * hidden, 0, uint64(0), 0
    for at in range(height):
        card = int64(state.cards[index, uint64(at)])
        joint = int64(tables.joint[uint64(below), uint64(card)])
        is_gap = int64(below != 0) & int64(rank_of(below) != rank_of(card) + 1)
        if at == run_start:
            column.top_cost, column.top_gaps = joint + tables.face_down * (at == hidden > 0), is_gap
        cost, gaps, key, below = cost + joint, gaps + is_gap, key + _card_key(at, card), card
    column.key, column.cost, column.top, column.gaps = key, cost, below, gaps
    column.next_card = state.stock[(DEALS - int64(state.deals_left)) * COLUMNS + index] if state.deals_left else 0


@kernel
def _bucket_sums(state: State, columns: _Records) -> tuple[int, int]:
    coarse, more = int64(state.completed) * _FOR_HIDDEN[COLUMNS], 0
    for index in range(COLUMNS):
        column: _Column = columns[index]
        coarse += int64(state.hidden[index]) * _FOR_HIDDEN[index]
        more += int64(column.gaps) * _FOR_GAPS[index] + _FOR_TOPS[state.rank[index]]
    return coarse, coarse + more


@kernel
def _set_buckets(node: _Node, coarse: int, fine: int, empties: int) -> None:
    node.coarse = coarse >> 8 & _BUCKETS - 1 - _EMPTIES_BITS | min(empties, _EMPTIES_BITS)
    node.fine = (fine >> 8) + empties & _BUCKETS - 1


@kernel
def _clamped(cost: int) -> int:
    return max(0, min(cost, _MAX_COST - 1))


@kernel
def _describe_node(state: State, columns: _Records, tables: _CostTables, node: _Node) -> None:
    """Give a node its costs and buckets."""
    empties = count_bits(empty_columns(state))
    cost = dealt_cost = _BASE_COST + tables.move * node.depth
    for index in range(COLUMNS):
        column: _Column = columns[index]
        cost += column.cost + tables.next_deal[column.top, column.next_card]
        dealt_cost += column.cost + tables.joint[column.top, column.next_card]
    node.cost = _clamped(cost + tables.empties[empties])
    node.dealt_cost = _clamped(dealt_cost) if can_deal(state) else _MAX_COST
    coarse, fine = _bucket_sums(state, columns)
    _set_buckets(node, coarse, fine, empties)


@kernel
def _new_top_cost(tables: _CostTables, column: _Column, top: int) -> int:
    return int64(tables.next_deal[uint64(top), column.next_card] - tables.next_deal[column.top, column.next_card])


@noinline
def _expand(work: _Workspace, tables: _CostTables, phase: _Phase) -> int:
    """List the children of the latest level, as many as fit, and return how many. The deal is not among them."""
    progress: _Progress = work.progress[0]
    found = 0
    for parent in range(progress.end - progress.first):
        node: _Node = work.tree[progress.first + parent]
        if found + MAX_MOVES > len(work.children) or node.depth >= _MAX_DEPTH:
            continue
        state, columns = as_state(work.states[progress.side, parent]), work.columns[progress.side, parent]
        empties_before, (coarse, fine) = count_bits(empty_columns(state)), _bucket_sums(state, columns)
        base = node.cost + tables.move - tables.empties[empties_before]
        for index in range(list_moves(state, work.moves, state.deals_left > 0) - can_deal(state)):
            move = int64(work.moves[uint64(index)])
            src, dst, count = unpack_move(move)
            source: _Column = columns[uint64(src)]
            target: _Column = columns[uint64(dst)]
            left, card = int64(state.height[uint64(src)]) - count, int64(source.top) + count - 1
            empties = empties_before + (left == 0) - (target.top == 0)
            if phase.filling and empties >= empties_before:
                continue
            uncovered = int64(state.cards[uint64(src), uint64(max(left - 1, 0))]) * (left > 0)
            whole_run = int64(count == state.movable[uint64(src)])
            cost = base + tables.joint[target.top, uint64(card)] - whole_run * source.top_cost
            cost += _new_top_cost(tables, source, uncovered) + _new_top_cost(tables, target, int64(source.top))
            if count + state.movable[uint64(dst)] == RUN and int64(target.top) == card + 1:  # A run will lift.
                cost, empties = cost - target.top_cost, empties + (state.height[dst] == state.movable[dst])
            flip = int64(0 < left == state.hidden[uint64(src)]) * _FOR_HIDDEN[uint64(src)]
            gap = whole_run * int64(source.top_gaps) * _FOR_GAPS[uint64(src)]
            tops = _FOR_TOPS[uint64(rank_of(uncovered))] - _FOR_TOPS[state.rank[uint64(dst)]]
            child: _Node = work.children[uint64(found)]
            _set_buckets(child, coarse - flip, fine - flip - gap + tops, empties)
            cost += tables.empties[uint64(empties)] + phase.novelty_penalty[work.visit_counts[child.fine]]
            child.parent, child.move, child.cost = parent, move, _clamped(cost)
            found += 1
    return found


@kernel
def _sort(nodes: _Records, histogram: NDArray[np.int32], order: NDArray[np.int32]) -> None:
    """A counting sort by cost."""
    low, high, total = _MAX_COST, 0, 0
    for index in range(len(nodes)):
        cost = int64(nodes[index].cost)
        histogram[uint64(cost)] += 1
        low, high = min(low, cost), max(high, cost)
    for cost in range(low, high + 1):
        histogram[uint64(cost)], total = total, total + histogram[uint64(cost)]
    for index in range(len(nodes)):
        slot = uint64(nodes[index].cost)
        order[uint64(histogram[slot])] = index
        histogram[slot] += 1
    for cost in range(low, high + 1):
        histogram[uint64(cost)] = 0


@kernel
def _hash_after(state: State, columns: _Records, move: int) -> int:
    """The hash after a move. Which column is which matters only while cards are still to be dealt."""
    src, dst, count = unpack_move(move)
    source, target, start = columns[src].key, columns[dst].key, int64(state.height[src]) - count
    for offset in range(count):
        card = int64(state.cards[src, uint64(start + offset)])
        source -= _card_key(start + offset, card)
        target += _card_key(int64(state.height[dst]) + offset, card)
    total = uint64(0)
    for index in range(COLUMNS):
        key = source if index == src else target if index == dst else columns[index].key
        total += mix(key + uint64((index + 1) * int64(state.deals_left)))
    return total


@kernel
def _has_place(node: _Node, taken: NDArray[np.int16], phase: _Phase) -> bool:
    return bool(taken[0, node.coarse] < phase.coarse_places and taken[1, node.fine] < phase.fine_places)


@kernel
def _take_place(node: _Node, taken: NDArray[np.int16]) -> None:
    taken[0, node.coarse] += 1
    taken[1, node.fine] += 1


@kernel
def _free_places(nodes: _Records, kept: NDArray[np.int32], taken: NDArray[np.int16]) -> None:
    for index in kept:
        taken[0, nodes[index].coarse] = taken[1, nodes[index].fine] = 0


@noinline
def _select(work: _Workspace, phase: _Phase, children: int) -> int:
    """Move to the front of `work.order` the best children that are new and have a place, and return how many."""
    progress: _Progress = work.progress[0]
    _sort(work.children[:children], work.histogram, work.order)
    for empties in range(_EMPTIES_BITS + 1):
        progress.quotas[empties] = phase.quotas[empties]
    kept, capacity = 0, min(work.states.shape[1], len(work.tree) - progress.end)
    for index in work.order[:children]:
        child: _Node = work.children[uint64(index)]
        empties = child.coarse & _EMPTIES_BITS
        if kept == capacity:
            break
        if progress.quotas[empties] and _has_place(child, work.taken, phase):
            state = as_state(work.states[progress.side, child.parent])
            key = _hash_after(state, work.columns[progress.side, child.parent], int64(child.move))
            key += uint64(phase.filling * empties)  # Filling may pass through positions that were met before.
            slot, check = key & uint64(len(work.transpositions) - 1), key >> uint64(32)
            if work.transpositions[slot] != check:
                work.transpositions[slot] = check
                progress.quotas[empties] -= 1
                _take_place(child, work.taken)
                work.visit_counts[child.fine] += work.visit_counts[child.fine] < _MAX_VISITS
                work.order[kept] = index
                kept += 1
    _free_places(work.children, work.order[:kept], work.taken)
    return kept


@noinline
def _advance(work: _Workspace, tables: _CostTables, kept: int) -> bool:
    """Play the kept children's moves, which makes them the latest level. True if its last node is a win."""
    progress: _Progress = work.progress[0]
    parents, before = progress.first, progress.side
    progress.first, progress.side, progress.idle = progress.end, 1 - before, progress.idle + 1
    for index in work.order[:kept]:
        child: _Node = work.children[index]
        row = progress.end - progress.first
        state, columns = as_state(work.states[progress.side, row]), work.columns[progress.side, row]
        copy_state(state, as_state(work.states[before, child.parent]))
        play(state, int64(child.move))
        if is_short_of_cards(state):
            continue
        for column in range(COLUMNS):
            copy_record(columns[column], work.columns[before, child.parent, column])
        for column in unpack_move(int64(child.move))[:2]:
            _describe_column(state, column, tables, columns[column])
        node: _Node = work.tree[progress.end]
        node.parent, node.move = parents + child.parent, child.move
        node.depth = work.tree[node.parent].depth + 1
        _describe_node(state, columns, tables, node)
        progress.end += 1
        if won(state):
            return True
        cost = node.cost - tables.move * node.depth
        if cost < progress.best_cost:
            progress.best_cost, progress.idle = cost, 0
    return False


@jit_entry
def _search_levels(work: _Workspace, tables: _Records, phases: _Records, nodes: int) -> int:
    """Add levels until the phase is WON or has ENDED, or is still GOING after that many more nodes."""
    progress: _Progress = work.progress[0]
    phase: _Phase = phases[0]
    pause = progress.end + nodes
    while progress.end < pause:
        if _advance(work, tables[0], _select(work, phase, _expand(work, tables[0], phase))):
            return _WON
        if progress.first == progress.end or progress.idle > phase.patience:
            return _ENDED
    return _GOING


@jit_entry
def _begin_phase(work: _Workspace, tables: _Records, root: StateBytes, nodes: _Records) -> int:
    """Make `nodes`, whose parents are in the tree, the latest level. WON if its last node is a win, else GOING."""
    progress: _Progress = work.progress[0]
    progress.first, progress.best_cost, progress.idle = progress.end, _MAX_COST, 0
    for row in range(min(len(nodes), len(work.tree) - progress.end)):
        state, columns = as_state(work.states[progress.side, row]), work.columns[progress.side, row]
        copy_record(work.tree[progress.end], nodes[row])
        index, depth = progress.end, 0
        while work.tree[index].move != NO_MOVE:
            work.moves[depth], index, depth = work.tree[index].move, int64(work.tree[index].parent), depth + 1
        copy_state(state, as_state(root))
        for step in range(depth - 1, -1, -1):
            play(state, int64(work.moves[step]))
        for column in range(COLUMNS):
            _describe_column(state, column, tables[0], columns[column])
        _describe_node(state, columns, tables[0], work.tree[progress.end])
        progress.end += 1
        if won(state):
            return _WON
    return _GOING


@jit_entry
def _spread(nodes: _Records, order: NDArray[np.int32], taken: NDArray[np.int16], phases: _Records, width: int) -> int:
    """Move to the front of `order`, which is best first, up to `width` nodes that have a place, and return how many."""
    kept = 0
    for index in order:
        if kept < width and _has_place(nodes[index], taken, phases[0]):
            _take_place(nodes[index], taken)
            order[kept] = index
            kept += 1
    _free_places(nodes, order[:kept], taken)
    return kept


class _Settings(NamedTuple):
    """A Phase, for any width."""

    quotas: tuple[float, ...]  # shares of the width
    coarse_places: float  # times the root of the width
    fine_places: float
    novelty_penalty: float  # for each doubling of a visit count
    patience: int
    filling: bool = False

    def phase(self, width: int) -> _Records:
        phase = np.zeros(1, _PHASE)
        coarse, fine = (max(1, round(share * width**0.5)) for share in (self.coarse_places, self.fine_places))
        phase["quotas"] = np.ceil(np.array(self.quotas) * width)
        phase["coarse_places"], phase["fine_places"] = coarse, fine
        phase["novelty_penalty"] = self.novelty_penalty * np.log2(1 + np.arange(_MAX_VISITS + 1) / fine)
        phase["patience"], phase["filling"] = self.patience, self.filling
        return phase


# Positions with few empty columns are near to a deal. After the last deal, a tangle takes many moves that gain nothing.
_TO_A_DEAL = _Settings((0.55, 0.3, 0.12, 0.06), 2, 0.3, 12, 5)
_TO_THE_WIN = _Settings((0.3, 0.3, 0.25, 0.2), 1, 0.15, 40, 40)
_FILLING = _TO_A_DEAL._replace(quotas=(0.5,) * 4, patience=COLUMNS, filling=True)


class BeamSearch:
    """Between two deals, keep the best positions after 1, 2, 3... moves. The best of all those to deal on go on."""

    def __init__(self, root: StateBytes, width: int, costs: Costs, deadline: float) -> None:
        self._root, self._width, self._tables, self._deadline = root, width, _cost_tables(costs), deadline
        children = width * _CHILDREN_EACH + MAX_MOVES
        self._work = _Workspace(
            progress=np.zeros(1, _PROGRESS),
            tree=np.zeros(width * _NODES_EACH, _NODE),
            states=np.empty((2, width, STATE.itemsize), np.uint8),
            columns=np.zeros((2, width, COLUMNS), _COLUMN),
            children=np.empty(children, _NODE),
            order=np.empty(children, np.int32),
            histogram=np.zeros(_MAX_COST + 1, np.int32),
            transpositions=np.zeros(1 << (width * _TRANSPOSITIONS_EACH).bit_length(), np.uint32),
            taken=np.zeros((2, _BUCKETS), np.int16),
            visit_counts=np.zeros(_BUCKETS, np.uint8),
            moves=np.empty(max(MAX_MOVES, _MAX_DEPTH + DEALS), np.int16),
        )

    @property
    def _tree(self) -> _Records:
        return self._work.tree[: self._work.progress["end"][0]]

    def run(self, deals_left: int) -> list[int] | None:
        """The move codes of a win."""
        nodes = np.zeros(1, _NODE)
        for _ in range(deals_left):
            nodes = self._through_deal(nodes)
        return self._line() if self._search(nodes, _TO_THE_WIN) else None

    def _through_deal(self, nodes: _Records) -> _Records:
        first = len(self._tree)
        self._search(nodes, _TO_A_DEAL)
        # Filling a column costs, so the beam alone never takes a position with many empty ones to the deal.
        kept = self._tree[first:]
        self._search(kept[self._best(kept, kept["coarse"] & _EMPTIES_BITS > 0, "cost", self._width // 3)], _FILLING)
        kept = self._tree[first:]
        best = self._best(kept, kept["dealt_cost"] < _MAX_COST, "dealt_cost", self._width)
        dealt = kept[best]
        dealt["parent"], dealt["move"], dealt["depth"] = first + best, DEAL_CODE, dealt["depth"] + 1
        return dealt

    def _search(self, nodes: _Records, settings: _Settings) -> bool:
        """Add these nodes to the tree, and the levels that follow them. True if the last node is a win."""
        self._work.visit_counts[:] = 0
        phase, status = settings.phase(self._width), _begin_phase(self._work, self._tables, self._root, nodes)
        while status == _GOING and time.monotonic() < self._deadline:
            status = _search_levels(self._work, self._tables, phase, _NODES_BETWEEN_CHECKS)
        return status == _WON

    def _best(self, nodes: _Records, eligible: NDArray[np.bool_], cost: str, count: int) -> NDArray[np.int32]:
        """The indices of the cheapest eligible nodes, within the places of their buckets."""
        among = np.flatnonzero(eligible & (time.monotonic() < self._deadline)).astype(np.int32)
        order = among[np.argsort(nodes[cost][among], kind="stable")]
        return order[: _spread(nodes, order, self._work.taken, _TO_A_DEAL.phase(self._width), count)]

    def _line(self) -> list[int]:
        node, line = self._tree[-1], []
        while node["move"] != NO_MOVE:
            line.append(int(node["move"]))
            node = self._work.tree[node["parent"]]
        return line[::-1]
