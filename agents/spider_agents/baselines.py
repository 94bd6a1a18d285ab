"""The three agents that learn nothing: `random`, `greedy` and `heuristic`.

`greedy` follows the classic order of hints with no look-ahead. `heuristic` values a position by the classic advice, and
searches best first through the face-up cards for a line of moves that ends in a reveal, a run or a deal.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spider_gym import DEAL, Move, View
from spider_gym.core._numba.jit import int64, jit_entry, kernel, uint64
from spider_gym.core._numba.records import Vector, dtype_of, record_view
from spider_gym.core._numba.simd import count_bits
from spider_gym.core.actions import MAX_MOVES, list_moves
from spider_gym.core.hashing import Hashes, hash_after, insert, new_hashes, position_hash
from spider_gym.core.rules import (
    DEAL_CODE,
    FLIPS_SHIFT,
    can_deal,
    empty_columns,
    is_progress,
    is_short_of_cards,
    play,
    unmake,
    unpack_move,
)
from spider_gym.core.state import COLUMNS, KING, RANKS, State, StateBytes, as_state, rank_of
from spider_gym.game import state_of
from spider_gym.moves import MOVES, AnyMove

# The heuristic's points for a position. They were tuned together on validation deals, and only their sums matter.
_LINK = 8.0  # a card on the next one of its suit
_LINK_RANK = 0.25  # for each rank of that card
_LONG_RUN = 2.7  # for each link that it continues
_OFF_SUIT = -9.0  # a card in rank order on one of another suit, whose place it uses up
_GAP = 5.0  # a card on one that it does not follow in rank: the lower card's place is still free
_MIXED = -3.0  # each column that is more than one run
_COVER = -6.5  # each run above a column's first, where cards lie face down
_FACE_DOWN = -18.0  # each face-down card
_CLOSED = -8.0  # each column with a face-down card
_NEARLY_EMPTY = 23.0  # divided by a column's runs and face-down cards: how soon it can be emptied
_KING_AT_BOTTOM = 4.0  # where it blocks nothing
_FIRST_EMPTY = 55.0
_MORE_EMPTY = 52.0
_TOP_RANK = 6.0  # each different rank on top that takes a card
_COMPLETED = 200.0
_EACH_MOVE = -0.35

_MAX_LINE_LENGTH = 60  # well within the environment's patience
_BUDGET = 1000  # nodes for one line
_CAPACITY = 4000  # nodes before it gives up
_NONE = -1  # no node
_EXPANDED = -1e18  # the priority of a node that is not to be expanded, or not again


class RandomAgent:
    """Draws uniformly from the environment's legal compact actions."""

    name = "random"

    def __init__(self) -> None:
        self._rng = np.random.default_rng()

    def reset(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def act(self, view: View) -> AnyMove | None:
        (actions,) = view.action_mask().nonzero()
        return view.to_move(actions[self._rng.integers(len(actions))]) if len(actions) else None


class Effect(NamedTuple):
    """What a move does. The fields are in the order of the hints, so the greatest is the best."""

    joins_suit: bool
    flips: bool
    empties: bool
    builds: bool  # it goes on a card, and not to an empty column
    unblocks: bool  # it leaves a card that it did not follow in rank
    keeps_run: bool  # it takes a whole run
    rank: int  # of its bottom card: building high cards first leaves the low ones a place to go


def effect_of(columns: Sequence[Sequence[str]], hidden: Sequence[int], move: Move) -> Effect:
    source, target = columns[move.src], columns[move.dst]
    base, left = source[-move.count], source[: -move.count]
    rank = RANKS.index(base[0])
    in_sequence = bool(left) and RANKS.index(left[-1][0]) == rank + 1
    return Effect(
        joins_suit=bool(target) and target[-1][1] == base[1],
        flips=not left and hidden[move.src] > 0,
        empties=not left and hidden[move.src] == 0,
        builds=bool(target),
        unblocks=bool(left) and not in_sequence,
        keeps_run=not (in_sequence and left[-1][1] == base[1]),
        rank=rank,
    )


def is_gain(effect: Effect) -> bool:
    """Whether a move makes lasting progress.

    A gain adds to one of these and takes from none before it: cards face up, same-suit links, cards in rank order,
    empty columns. So a series of gains cannot loop.
    """
    return effect.keeps_run and (
        effect.flips or effect.joins_suit or effect.unblocks or (effect.empties and effect.builds)
    )


def is_fill(effect: Effect) -> bool:
    """Whether a move leaves one empty column fewer."""
    return not effect.builds and not effect.empties


class GreedyAgent:
    """Builds in suit; else flips a card, empties a column or frees a card; else fills the empty columns and deals."""

    name = "greedy"

    def __init__(self) -> None:
        self._filling_at: int | None = None  # the deals left when it began to fill the empty columns

    def reset(self, seed: int) -> None:
        self._filling_at = None

    def act(self, view: View) -> AnyMove | None:
        columns, hidden, legal = view.columns, view.hidden, view.legal_moves()
        # Of equal moves `max` keeps the first, which goes to the leftmost empty column.
        effects = {move: effect_of(columns, hidden, move) for move in legal if isinstance(move, Move)}
        if self._filling_at != view.deals_left:  # Filling undoes gains, so it must run on to the deal.
            gains = [move for move, effect in effects.items() if is_gain(effect)]
            if gains:
                return max(gains, key=effects.__getitem__)
        if not view.deals_left:
            return None
        if DEAL in legal:
            self._filling_at = None
            return DEAL
        self._filling_at = view.deals_left
        fills = [move for move, effect in effects.items() if is_fill(effect)]
        return max(fills, key=effects.__getitem__, default=None)


class HeuristicAgent:
    """Builds in suit, exposes hidden cards, keeps a column empty, and deals last.

    It plays whole lines of moves that end in a reveal, a run or a deal, so it cannot loop. It gives up when it finds
    no such line.
    """

    name = "heuristic"

    def __init__(self) -> None:
        self.reset(0)

    def reset(self, seed: int) -> None:
        self._line: list[int] = []  # the moves still to play, the next one last
        self._expected: View | None = None  # where the line goes on from

    def act(self, view: View) -> AnyMove | None:
        if not self._line or view != self._expected:
            self._line = _best_line(state_of(view))[::-1]
        if not self._line:
            return None
        move = MOVES[self._line.pop()]
        self._expected = view.after(move) if self._line else None
        return move


class _Tree:
    """The nodes, a field at a time. Node 0 is the root."""

    priority: Annotated[Vector[float], "f8", _CAPACITY]
    value: Annotated[Vector[float], "f8", _CAPACITY]  # of the cards, less the moves spent; without mobility
    parent: Annotated[Vector[int], "i2", _CAPACITY]
    move: Annotated[Vector[int], "i2", _CAPACITY]  # that leads here from the parent
    depth: Annotated[Vector[int], "i2", _CAPACITY]
    empties: Annotated[Vector[int], "i2", _CAPACITY]
    size: Annotated[int, "i8"]
    filling: Annotated[bool, "?"]  # The search has turned to filling the empty columns for a deal.
    best_progress: Annotated[int, "i8"]  # of the nodes that end in a reveal or a run
    best_progress_value: Annotated[float, "f8"]  # with mobility
    best_deal: Annotated[int, "i8"]  # of the nodes that allow a deal


_TREE = dtype_of(_Tree)
_as_tree = record_view(_Tree)


def _best_line(state_bytes: StateBytes) -> list[int]:
    """The move codes of the best line from a concealed state; none if no line was found."""
    tree, transpositions = np.empty(_TREE.itemsize, np.uint8), np.zeros(2 << _CAPACITY.bit_length(), np.uint64)
    moves, line = np.empty(MAX_MOVES, np.int16), np.empty(_MAX_LINE_LENGTH + 1, np.int64)
    codes: list[int] = line[: _look_ahead(state_bytes, tree, transpositions, moves, line)].tolist()
    return codes


@jit_entry
def _look_ahead(
    state_bytes: StateBytes,  # left as it was
    tree_bytes: NDArray[np.uint8],
    transpositions: Hashes,  # an empty set, larger than the tree
    moves: NDArray[np.int16],  # [MAX_MOVES]
    line: NDArray[np.int64],  # [MAX_LINE_LENGTH + 1]
) -> int:
    """Write the best line and return its length.

    A reveal or a run comes before a deal. If the budget's nodes hold none, the search turns to filling the empty
    columns, for as many nodes again. It uses the rest of its capacity only while it has found no line at all.
    """
    state, tree = as_state(state_bytes), _as_tree(tree_bytes)
    _add_root(tree, state, transpositions)
    while not _is_finished(tree):
        if tree.size >= _BUDGET and state.deals_left and not tree.filling:
            _turn_to_filling(tree)
        node = _most_promising(tree)
        if node == _NONE:
            break
        depth = _trace(tree, node, line)
        for index in range(depth):
            play(state, line[index])  # Nothing flips or lifts on the way, so each move is its own change.
        _expand(tree, node, state, transpositions, moves)
        for index in range(depth - 1, -1, -1):
            unmake(state, line[index])
    if tree.best_progress != _NONE:
        return _trace(tree, tree.best_progress, line)
    if tree.best_deal == _NONE:
        return 0
    length = _trace(tree, tree.best_deal, line)
    line[length] = DEAL_CODE
    return length + 1


@kernel
def _add_root(tree: _Tree, state: State, transpositions: Hashes) -> None:
    insert(transpositions, position_hash(state, new_hashes().columns))
    tree.priority[0], tree.value[0], tree.depth[0], tree.empties[0] = 0.0, 0.0, 0, count_bits(empty_columns(state))
    tree.size, tree.filling = 1, False
    tree.best_progress, tree.best_progress_value = _NONE, -np.inf
    tree.best_deal = 0 if can_deal(state) else _NONE


@kernel
def _is_finished(tree: _Tree) -> bool:
    return (
        (tree.size >= _BUDGET and tree.best_progress != _NONE)
        or (tree.size >= 2 * _BUDGET and tree.best_deal != _NONE)
        or tree.size + MAX_MOVES > _CAPACITY
    )


@kernel
def _filling_priority(tree: _Tree, node: int) -> float:
    return tree.value[node] - _FIRST_EMPTY * tree.empties[node]


@kernel
def _turn_to_filling(tree: _Tree) -> None:
    tree.filling = True
    for node in range(tree.size):
        if tree.priority[node] > _EXPANDED:
            tree.priority[node] = _filling_priority(tree, node)


@kernel
def _most_promising(tree: _Tree) -> int:
    best, highest = _NONE, _EXPANDED
    for node in range(tree.size):
        if tree.priority[node] > highest:
            best, highest = node, tree.priority[node]
    return best


@kernel
def _trace(tree: _Tree, node: int, line: NDArray[np.int64]) -> int:
    """Write the moves from the root to a node, and return how many."""
    length = int64(tree.depth[node])
    for index in range(length - 1, -1, -1):
        line[index], node = tree.move[node], tree.parent[node]
    return length


@kernel
def _expand(tree: _Tree, node: int, state: State, transpositions: Hashes, moves: NDArray[np.int16]) -> None:
    """Add a child for each move from `state`, the node's position, that leads to a new position."""
    tree.priority[node], columns = _EXPANDED, new_hashes().columns
    now = position_hash(state, columns)
    for index in range(list_moves(state, moves, False)):
        move = int64(moves[index])
        if move != DEAL_CODE and insert(transpositions, hash_after(state, now, columns, move)):
            value = tree.value[node] + _EACH_MOVE - _value_around(state, move)
            change = play(state, move)
            child, tree.size = tree.size, tree.size + 1
            tree.parent[child], tree.move[child], tree.depth[child] = node, move, tree.depth[node] + 1
            tree.value[child] = value + _value_around(state, move)
            _prioritize(tree, child, state, change)
            unmake(state, change)


@kernel
def _value_around(state: State, move: int) -> float:
    """The part of a position's value that a move can change."""
    src, dst, _ = unpack_move(move)
    return _column_value(state, src) + _column_value(state, dst) + _COMPLETED * state.completed


@kernel
def _prioritize(tree: _Tree, node: int, state: State, change: int) -> None:
    """Give a new node its priority, and note it if it ends the best line so far."""
    # A card that the search has flipped is unknown and so has no rank, like an empty column.
    empties = count_bits(empty_columns(state) & ~(change >> FLIPS_SHIFT))
    tree.empties[node], tree.priority[node] = empties, _EXPANDED
    full_value = tree.value[node] + _mobility(state, empties)
    if is_progress(change):
        if full_value > tree.best_progress_value and not is_short_of_cards(state):
            tree.best_progress, tree.best_progress_value = node, full_value
        return
    if can_deal(state) and (tree.best_deal == _NONE or tree.value[node] > tree.value[tree.best_deal]):
        tree.best_deal = node
    if tree.depth[node] < _MAX_LINE_LENGTH:
        tree.priority[node] = _filling_priority(tree, node) if tree.filling else full_value


@kernel
def _column_value(state: State, column: int) -> float:
    cards, hidden, height = state.cards[column], int64(state.hidden[column]), int64(state.height[column])
    if height == 0:
        return 0.0
    value, runs, links = 0.0, 1, 0
    for index in range(hidden + 1, height):
        under, card = int64(cards[uint64(index - 1)]), int64(cards[uint64(index)])
        if under == card + 1:
            value += _LINK + _LINK_RANK * rank_of(card) + _LONG_RUN * links
            links += 1
        else:
            runs, links = runs + 1, 0
            value += _OFF_SUIT if rank_of(under) == rank_of(card) + 1 else _GAP
    if hidden:
        value += _CLOSED + _FACE_DOWN * hidden + _COVER * (runs - 1)
    elif rank_of(cards[0]) == KING:
        value += _KING_AT_BOTTOM
    return value + _MIXED * (runs > 1) + _NEARLY_EMPTY / (runs + hidden)


@kernel
def _mobility(state: State, empties: int) -> float:
    """The value of empty columns, and of top cards of many ranks. A deal takes all of it away."""
    value, ranks = 0.0, 0
    for column in range(COLUMNS):
        rank = int64(state.rank[column])
        value += _TOP_RANK * (rank > 1 and ranks >> rank & 1 == 0)
        ranks |= 1 << rank
    if empties:
        value += _FIRST_EMPTY + _MORE_EMPTY * (empties - 1)
    return value
