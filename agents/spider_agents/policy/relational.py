"""The relational network, which reads the "pieces" observation as a graph.

The nodes are the pieces, and the edges their relations. A batch's positions are packed end to end into one graph, so
the work grows with the pieces that show and the actions that are legal.

Each layer passes messages between related pieces, and through one vector for the table. The last layer does so for the
top pieces alone, at twice the width, and its units stand for the columns. A move is scored from its two columns.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spider_agents.policy.backend import ACTION_OPTIONS, Backend, Bags, check_batch, padded
from spider_agents.policy.relational_features import (
    DIVISORS,
    NO_PIECE,
    MoveFeatures,
    PieceFeatures,
    Summary,
    TableFeatures,
    describe_move,
    describe_piece,
    describe_table,
    new_summary,
    summarize,
)
from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.core._numba.jit import int64, jit_entry, kernel
from spider_gym.core._numba.records import Matrix, Vector, dtype_of, local_record, record_view
from spider_gym.core.actions import DEAL_ACTION, decode_action
from spider_gym.core.observations import ENCODINGS, MAX_PIECES, PIECES, Pieces, as_pieces
from spider_gym.core.state import COLUMNS, KING

# A piece's relations, in order: itself; in its column, the pieces above it, the one beneath it and the rest below; in
# the other columns, those that it could move onto and those that could move onto it, in another suit and in its own.
RELATIONS = 8
PIECE_SIZE, MOVE_SIZE = len(DIVISORS["piece"]), len(DIVISORS["pair"])
TABLE_SIZE = dtype_of(TableFeatures).itemsize // 4
MAX_POSITIONS = 2**17  # in one batch, so that the edges can be counted in 32 bits
_HIGH, _COUNT_AT = ENCODINGS["pieces"][0].high, PIECES["pieces"].itemsize
_as_piece, _as_move, _as_table = record_view(PieceFeatures), record_view(MoveFeatures), record_view(TableFeatures)
_PIECES_SCALE, _COLUMNS_SCALE = 1 / 16, 1 / 4  # Sums are scaled to stay near 1.


class Graph(NamedTuple):
    """B positions, with N pieces and K legal actions, of which the first M move cards. N and M are padded."""

    pieces: Any  # bytes [N, PIECE_SIZE]; a position's are in the observation's order
    tables: Any  # [B, TABLE_SIZE]
    moves: Any  # bytes [M, MOVE_SIZE]
    members: Any  # B bags: each position's pieces
    owners: Any  # N bags: each piece's position
    top_relations: Any  # RELATIONS bags for each of the B * 10 top pieces
    relations: Any  # and for each of the N pieces
    ends: Any  # M bags: 2 * source and 2 * target + 1, which count columns through the batch
    commands: Any  # [K - M] indices into the batch's B * 2 logits of the deal and the undo
    rows: Any  # [K]
    actions: Any  # [K]


class _Lists:
    """One position's pieces, listed by their low rank and by their high rank."""

    first: Annotated[int, "i8"]  # the node of its first piece
    columns: Annotated[Vector[int], "u1", MAX_PIECES]
    uppers: Annotated[Vector[int], "i1", MAX_PIECES]  # the piece that lies on each, or NO_PIECE
    low_counts: Annotated[Vector[int], "u1", KING + 2]
    high_counts: Annotated[Vector[int], "u1", KING + 2]
    by_low: Annotated[Matrix[int], "u1", (KING + 2, MAX_PIECES)]
    by_high: Annotated[Matrix[int], "u1", (KING + 2, MAX_PIECES)]


_new_lists = local_record(_Lists)


@kernel
def _list_pieces(seen: Pieces, summary: Summary, first: int, lists: _Lists) -> None:
    lists.first = first
    for rank in range(KING + 2):
        lists.low_counts[rank] = lists.high_counts[rank] = 0
    for entry in range(seen.count):
        piece, is_top = seen.pieces[entry], entry < COLUMNS
        lists.columns[entry] = entry if is_top else piece.column
        if is_top:
            lists.uppers[entry] = NO_PIECE
        if summary.beneath[entry] != NO_PIECE:
            lists.uppers[summary.beneath[entry]] = entry
        if piece.low:
            lists.by_low[piece.low, lists.low_counts[piece.low]] = entry
            lists.by_high[piece.high, lists.high_counts[piece.high]] = entry
            lists.low_counts[piece.low] += 1
            lists.high_counts[piece.high] += 1


@kernel
def _add_chain(lists: _Lists, links: Vector[int], entry: int, indices: Vector[int], at: int) -> int:
    while entry != NO_PIECE:
        indices[at] = lists.first + entry
        entry, at = int64(links[entry]), at + 1
    return at


@kernel
def _add_fitting(
    seen: Pieces, lists: _Lists, entry: int, fitting: Vector[int], in_suit: bool, indices: Vector[int], at: int
) -> int:
    for other in fitting:
        indices[at] = lists.first + other  # It is kept only if `at` moves on, which spares a branch.
        same_suit = seen.pieces[other].suit == seen.pieces[entry].suit
        at += (lists.columns[other] != lists.columns[entry]) & (same_suit == in_suit)
    return at


@kernel
def _relate(
    seen: Pieces, summary: Summary, lists: _Lists, entry: int, indices: Vector[int], at: int, ends: Vector[int]
) -> None:
    """Write a piece's bags from `indices[at]` on, and where each of them ends."""
    piece, under = seen.pieces[entry], int64(summary.beneath[entry])
    indices[at] = lists.first + entry
    ends[0] = at = at + 1
    ends[1] = at = _add_chain(lists, lists.uppers, int64(lists.uppers[entry]), indices, at)
    ends[2] = at + (under != NO_PIECE)
    ends[3] = at = _add_chain(lists, summary.beneath, under, indices, at)
    home_rank, guest_rank = (piece.high + 1, piece.low - 1) if piece.low else (0, KING + 1)
    homes = lists.by_low[home_rank][: lists.low_counts[home_rank]]
    guests = lists.by_high[guest_rank][: lists.high_counts[guest_rank]]
    for in_suit in range(2):
        ends[4 + 2 * in_suit] = at = _add_fitting(seen, lists, entry, homes, in_suit == 1, indices, at)
        ends[5 + 2 * in_suit] = at = _add_fitting(seen, lists, entry, guests, in_suit == 1, indices, at)


@kernel
def _relate_first(count: int, seen: Pieces, summary: Summary, lists: _Lists, bags: Bags, first_bag: int) -> None:
    for entry in range(count):
        bag = first_bag + RELATIONS * entry
        _relate(seen, summary, lists, entry, bags.indices, int64(bags.offsets[bag]), bags.offsets[bag + 1 :])


@jit_entry
def _fill(observations: NDArray[np.int8], graph: Graph) -> None:
    """Fill a graph whose features are zeroed, and whose members and actions are known."""
    summary, lists, move = new_summary(), _new_lists(), 0
    for row in range(len(observations)):
        seen, first = as_pieces(observations[row]), int64(graph.members.offsets[row])
        summarize(seen, summary)
        _list_pieces(seen, summary, first, lists)
        describe_table(seen, summary, _as_table(graph.tables[row]))
        for entry in range(seen.count):
            out = _as_piece(graph.pieces[first + entry])
            describe_piece(seen, summary, entry, int64(lists.uppers[entry]), int64(lists.columns[entry]), out)
        _relate_first(COLUMNS, seen, summary, lists, graph.top_relations, RELATIONS * COLUMNS * row)
        if len(graph.relations.indices):
            _relate_first(int64(seen.count), seen, summary, lists, graph.relations, RELATIONS * first)
        empty = 0
        while empty < COLUMNS - 1 and seen.pieces[empty].low:
            empty += 1  # Empty columns all look alike, so the first stands for any.
        while move < len(graph.rows) - len(graph.commands) and graph.rows[move] == row:
            src, dst, part = decode_action(graph.actions[move])
            dst = empty if dst < 0 else dst
            describe_move(seen, summary, src, dst, part, _as_move(graph.moves[move]))
            graph.ends.indices[2 * move] = 2 * (COLUMNS * row + src)
            graph.ends.indices[2 * move + 1] = 2 * (COLUMNS * row + dst) + 1
            graph.ends.offsets[move + 1] = 2 * move + 2
            move += 1


def _checked(observations: NDArray[Any], masks: NDArray[Any]) -> NDArray[np.int8]:
    check_batch("pieces", PIECES.itemsize, observations, masks)
    checks.integer("the number of positions in a batch", len(masks), 1, MAX_POSITIONS)
    within = observations.min() >= 0 and (observations.max(0) <= _HIGH).all()
    if not within or observations[:, _COUNT_AT].min() < COLUMNS:
        raise UsageError('these are not "pieces" observations: give them as the environment does, unscaled')
    return np.ascontiguousarray(observations, np.int8)


def _list_actions(masks: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
    """A graph's commands, rows and actions."""
    size, moving = masks.shape[1], masks != 0
    commands = np.array([DEAL_ACTION, size - 1] if ACTION_OPTIONS[size]["undo"] else [DEAL_ACTION])
    rows, which = moving[:, commands].nonzero()
    moving[:, commands] = False
    places = np.concatenate([np.flatnonzero(moving), size * rows + commands[which]])
    return 2 * rows + which, *np.divmod(places, size)


def build(observations: NDArray[Any], masks: NDArray[Any], *, relate_buried: bool) -> Graph:
    """Without `relate_buried`, the graph has no `owners` and no `relations`."""
    observations = _checked(observations, masks)
    commands, rows, actions = _list_actions(masks)
    counts = observations[:, _COUNT_AT].astype(np.int64)
    size, pieces, moves = len(counts), int(counts.sum()), len(rows) - len(commands)
    nodes, unused = padded(pieces), Bags.blank(0, 0, 0)
    members = Bags(np.arange(pieces, dtype=np.int32), np.concatenate([[0], counts.cumsum()], dtype=np.int32), nodes)
    graph = Graph(
        pieces=np.zeros((nodes, PIECE_SIZE), np.uint8),
        tables=np.zeros((size, TABLE_SIZE), np.float32),
        moves=np.zeros((padded(moves), MOVE_SIZE), np.uint8),
        members=members,
        owners=members.transposed() if relate_buried else unused,
        # Two pieces have at most two relations, whatever the observation holds.
        top_relations=Bags.blank(RELATIONS * COLUMNS * size, 2 * COLUMNS * pieces, nodes),
        relations=Bags.blank(RELATIONS * nodes, 2 * int(counts @ counts), nodes) if relate_buried else unused,
        ends=Bags.blank(padded(moves), 2 * moves, 2 * COLUMNS * size),
        commands=commands,
        rows=rows,
        actions=actions,
    )
    _fill(observations, graph)
    return graph._replace(
        top_relations=graph.top_relations.closed(RELATIONS * COLUMNS * size),
        relations=graph.relations.closed(RELATIONS * pieces * relate_buried),
        ends=graph.ends.closed(moves),
    )


def layer_shapes(width: int, layers: int) -> dict[str, tuple[int, int]]:
    """The outputs and inputs of each linear layer. `width` is the units of a column."""
    piece, table = max(width // 2, 1), 2 * width
    shapes = {"piece": (piece, PIECE_SIZE), "table": (table, TABLE_SIZE)}
    for index in range(layers - 1):
        shapes |= {
            f"pool_{index}": (table, piece),
            f"spread_{index}": (piece, table),
            f"relate_{index}": (piece, RELATIONS * piece),
        }
    return shapes | {
        "relate": (width, RELATIONS * piece),
        "pool": (table, table + piece + width),
        "table_again": (table, table),
        "ends": (2 * width, width),
        "context": (width, table),
        "pair": (width, MOVE_SIZE),
        "move": (1, width),
        "command": (2, table),  # deal, undo
        "value": (1, table),
    }


def forward(ops: Backend, graph: Graph, layers: int) -> tuple[Any, Any]:
    """The logits of the graph's actions, [K], and the values, [B]."""
    layer, relu, sums, size = ops.layer, ops.leaky_relu, ops.sums, len(graph.tables)
    pieces, table = relu(layer("piece", graph.pieces)), relu(layer("table", graph.tables))
    for index in range(layers - 1):
        table = table + relu(layer(f"pool_{index}", sums(graph.members, pieces) * _PIECES_SCALE))
        hidden = layer(f"relate_{index}", sums(graph.relations, pieces).reshape(len(pieces), -1))
        hidden += sums(graph.owners, layer(f"spread_{index}", table))
        pieces = pieces + relu(hidden)
    columns = relu(layer("relate", sums(graph.top_relations, pieces).reshape(size * COLUMNS, -1)))
    pooled = [sums(graph.members, pieces) * _PIECES_SCALE, columns.reshape(size, COLUMNS, -1).sum(1) * _COLUMNS_SCALE]
    table = relu(layer("pool", ops.join([table, *pooled], 1)))
    table = table + relu(layer("table_again", table))
    # Each column has a code as a source and one as a target, and a move's bag holds one of each.
    ends = layer("ends", columns).reshape(size, 2 * COLUMNS, -1) + layer("context", table)[:, None]
    hidden = layer("pair", graph.moves)
    hidden += sums(graph.ends, ends.reshape(2 * size * COLUMNS, -1))
    moves = layer("move", relu(hidden))[: len(graph.rows) - len(graph.commands), 0]
    commands = ops.take(layer("command", table).reshape(-1), graph.commands)
    return ops.join([moves, commands], 0), layer("value", table)[:, 0]
