"""The relational network's layers.

Each layer passes messages between related pieces, and through one vector for the table. The last layer does so for the
top pieces alone, at twice the width, and its units stand for the columns. A move is scored from its two columns.
"""

from typing import Any

from spider_agents.policy.backend import Backend
from spider_agents.policy.relational.graph import MOVE_SIZE, PIECE_SIZE, RELATIONS, TABLE_SIZE, Graph
from spider_gym.kernel import COLUMNS

_PIECES_SCALE, _COLUMNS_SCALE = 1 / 16, 1 / 4  # Sums are scaled to stay near 1.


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
