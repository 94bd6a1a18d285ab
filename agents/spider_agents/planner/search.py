"""Best-first search through all that can be done without learning a card. A reveal, a run or a deal ends a line.

Moving sequences about gives countless positions that are about as good as each other, and a plain best-first search
drowns in them. So positions that differ only in their top sequences share a *novelty bucket*, and each visit to a
bucket lowers the priority of its nodes.
"""

import math
from typing import NamedTuple

import numpy as np

from spider_agents.planner.movegen import back_of, cost_of, generate, new_move_list
from spider_agents.planner.nnue.accumulator import (
    AccumulatorState,
    CachedColumn,
    ColumnCache,
    ColumnIds,
    hashes_of,
    id_after,
    key_after,
    load_position,
    new_accumulator_state,
    propagate,
    refresh,
    update,
)
from spider_agents.planner.nnue.features import count_runs, lifted_runs
from spider_agents.planner.nnue.network import (
    DEAL_NOW,
    LOGIT_SCALE,
    PLAY_ON,
    VALUE_OF_A_POINT,
    WIN,
    Network,
    NetworkOutputs,
)
from spider_agents.planner.workspace import (
    MAX_DEPTH,
    MAX_EXTENSION,
    Bucket,
    QueueEntry,
    SearchParams,
    TreeNode,
    Workspace,
    capacity,
    cleared_tables,
    is_cache_full,
    pop,
    push,
)
from spider_gym.core._numba.jit import int64, kernel, noinline, uint64
from spider_gym.core._numba.records import Vector, copy_record
from spider_gym.core.deals import mix
from spider_gym.core.hashing import insert
from spider_gym.core.rules import can_deal_once_filled, unpack_move
from spider_gym.core.state import COLUMNS, RUNS, State

_NO_ENTRY = -1
_UTILITY_OF_A_WIN, NOT_A_LEAF = 1e4, -1e18
# The handcrafted evaluation's share of a priority, since the network learns from leaves only, and the novelty penalty.
# With the stock dealt, values lie further apart and leaves are harder to find.
_ORDERING, _LAST_STAGE_ORDERING = (0.3, 0.04), (0.5, 0.07)
# When node n is a leaf that beats the best by more than _GAIN, the budget is extended by _EXTENSION * n positions.
_GAIN, _EXTENSION = 0.01, 1.5


class SearchResult(NamedTuple):
    best: int  # the best leaf's node, or -1
    size: int  # of the tree
    cut_short: bool  # whether any node was still in the queue


class NoveltyQueue(NamedTuple):
    """The nodes that wait for their children.

    A visit lowers all of a bucket's nodes alike. So each bucket keeps its nodes in a pairing heap, and only its best
    needs a place in the shared binary heap. Node 0, the root, is never queued, and stands for none.
    """

    nodes: Vector[TreeNode]
    buckets: Vector[Bucket]
    entries: Vector[QueueEntry]  # the binary heap, whose size the caller keeps
    penalty: float  # the priority lost, times the root of the visit count


@kernel
def _link(nodes: Vector[TreeNode], one: int, other: int) -> int:
    """Join two pairing heaps, of which the first may be none, and return the top."""
    if one == 0:
        return other
    if nodes[uint64(other)].priority > nodes[uint64(one)].priority:
        one, other = other, one
    nodes[uint64(other)].heap_next, nodes[uint64(one)].heap_first = nodes[uint64(one)].heap_first, other
    return one


@kernel
def _without_top(nodes: Vector[TreeNode], top: int) -> int:
    """Link the heaps under a top in pairs, and then the pairs from the last to the first. Returns the new top."""
    rest, pairs, joined = int64(nodes[uint64(top)].heap_first), int64(0), int64(0)
    while rest:
        second = int64(nodes[uint64(rest)].heap_next)
        after = int64(nodes[uint64(second)].heap_next) if second else int64(0)
        pair = _link(nodes, second, rest)
        nodes[uint64(pair)].heap_next, pairs, rest = pairs, pair, after
    while pairs:
        after = int64(nodes[uint64(pairs)].heap_next)
        joined, pairs = _link(nodes, joined, pairs), after
    return joined


@kernel
def _enter_best(queue: NoveltyQueue, size: int, bucket: Bucket) -> int:
    """Give a bucket's best node an entry, unless it has one. Returns the new size."""
    node = queue.nodes[uint64(bucket.best)]
    if bucket.best == 0 or node.entered_at != _NO_ENTRY:
        return size
    node.entered_at = bucket.visits
    return push(queue.entries, size, node.priority - queue.penalty * np.sqrt(np.float32(bucket.visits)), bucket.best)


@kernel
def enqueue(queue: NoveltyQueue, size: int, node_id: int, priority: float) -> int:
    """Add a node to the queue, and return the binary heap's new size."""
    node = queue.nodes[uint64(node_id)]
    node.priority, node.heap_first, node.entered_at = priority, 0, _NO_ENTRY
    bucket = queue.buckets[node.bucket]
    bucket.best = _link(queue.nodes, int64(bucket.best), node_id)
    return _enter_best(queue, size, bucket) if bucket.best == node_id else size


@kernel
def dequeue(queue: NoveltyQueue, size: int) -> tuple[int, int]:
    """Take the best node, of which there must be one, and count the visit. Returns the node and the new size."""
    while True:
        node_id = pop(queue.entries, size)[1]
        node = queue.nodes[uint64(node_id)]
        bucket = queue.buckets[node.bucket]
        is_current, node.entered_at = bucket.best == node_id and node.entered_at == bucket.visits, _NO_ENTRY
        if is_current:
            bucket.best, bucket.visits = _without_top(queue.nodes, node_id), bucket.visits + 1
        size = _enter_best(queue, size - 1, bucket)
        if is_current:
            return node_id, size


@kernel
def utility(outputs: NetworkOutputs, params: SearchParams, head: int) -> float:
    """What the search maximises: a blend of the value and the win output, for PLAY_ON or DEAL_NOW."""
    return outputs[head] + params.win_weight * (min(outputs[WIN + head], params.max_win_output) - outputs[head])


@kernel
def _moves_to_go(node: TreeNode, params: SearchParams) -> float:
    """The moves still to go, up to a constant. If only a line's own moves had a cost, tidying would be put off."""
    return -params.moves_per_point * node.handcrafted


@kernel
def line_cost(node: TreeNode, params: SearchParams) -> float:
    return params.move_cost * (node.moves + _moves_to_go(node, params))


@kernel
def is_win(node: TreeNode) -> bool:
    return node.utility > _UTILITY_OF_A_WIN / 2


@kernel
def _is_leaf(node: TreeNode) -> bool:
    return node.utility > NOT_A_LEAF / 2


@kernel
def is_all_seen(state: State) -> bool:
    unseen = int64(state.deals_left)
    for column in range(COLUMNS):
        unseen += state.hidden[column]
    return unseen == 0


@kernel
def _priority(
    node: TreeNode, outputs: NetworkOutputs, params: SearchParams, handcrafted_weight: float, depth_penalty: float
) -> float:
    learned = (1 - handcrafted_weight) * utility(outputs, params, PLAY_ON)
    promise = learned + handcrafted_weight * VALUE_OF_A_POINT * node.handcrafted
    return promise - depth_penalty * (node.moves + _moves_to_go(node, params))


@kernel
def hash_after_macro(columns: Vector[CachedColumn], ids: ColumnIds, position: int, macro: int) -> int:
    """What the hash `position` becomes with a move, without making the move."""
    (src, dst, count), back = unpack_move(macro), back_of(macro)
    source, target = columns[ids[uint64(src)]], columns[ids[uint64(dst)]]
    after = mix(key_after(source, count, target, back)) + mix(key_after(target, back, source, count))
    return position - source.position_part - target.position_part + after


@kernel
def _set_root(node: TreeNode, root: State, cache: ColumnCache, bucket_mask: int) -> int:
    """Fill in a node that has its columns, and return its hash."""
    position, bucket = hashes_of(cache, node.columns)
    node.depth = node.moves = 0
    node.lifted, node.bucket = lifted_runs(root), bucket & bucket_mask
    node.dealing, node.utility = can_deal_once_filled(root), NOT_A_LEAF
    return position


@kernel
def _make_move(
    node: TreeNode,
    macro: int,
    network: Network,
    cache: ColumnCache,
    bucket_mask: int,
    before: AccumulatorState,
    after: AccumulatorState,
) -> bool:
    """Turn a copy of a node into its child, and update the accumulator. Returns whether a card flips or a run lifts."""
    (src, dst, count), back, columns = unpack_move(macro), back_of(macro), cache.columns
    source, target = columns[node.columns[uint64(src)]], columns[node.columns[uint64(dst)]]
    node.columns[uint64(src)] = id_after(cache, source, count, target, back, network)
    node.columns[uint64(dst)] = id_after(cache, target, back, source, count, network)
    left, grown = columns[node.columns[uint64(src)]], columns[node.columns[uint64(dst)]]
    update(after, before, source, target, left, grown)
    node.macro, node.depth, node.moves = macro, node.depth + 1, node.moves + cost_of(macro)
    node.lifted += left.lifted + grown.lifted
    bucket = uint64(node.bucket) + left.bucket_part + grown.bucket_part - source.bucket_part - target.bucket_part
    node.bucket = bucket & bucket_mask
    return left.progressed | grown.progressed != 0


@kernel
def _set_outputs(node: TreeNode, outputs: NetworkOutputs, params: SearchParams, is_leaf: bool) -> None:
    head = DEAL_NOW if node.dealing else PLAY_ON
    node.value, node.win_output, node.utility = outputs[head], outputs[WIN + head], NOT_A_LEAF
    if is_leaf:
        gross = _UTILITY_OF_A_WIN if count_runs(int64(node.lifted)) == RUNS else utility(outputs, params, head)
        node.utility = gross - line_cost(node, params) - params.deal_cost * node.dealing


@kernel
def share_of_budget(best: TreeNode, params: SearchParams) -> float:
    """The share of the budget to spend. The surer the best leaf is of a win, the less a better one can add."""
    logit = max(LOGIT_SCALE * best.win_output, 1.0)
    return max(1 / (logit * math.sqrt(logit)), params.min_share)


@kernel
def _should_stop(best: TreeNode, size: int, params: SearchParams, extended: int, limit: int, all_seen: bool) -> bool:
    if size >= limit or not _is_leaf(best):
        return size >= limit
    # A deal cannot be taken back, and with all cards seen the win itself may be in reach: both get the most time.
    longest = MAX_EXTENSION * params.budget
    allowed = longest if best.dealing or all_seen else min(extended, longest)
    return is_win(best) or size >= allowed * share_of_budget(best, params)


@noinline
def best_first(
    root: State,
    network: Network,
    params: SearchParams,
    workspace: Workspace,
    limit: int,
    depth_penalty: float,
    excluded: int,
) -> SearchResult:
    """Grow a tree in `workspace.nodes`, of about `limit` positions at most. Once it has a leaf, the budget counts too.

    Each plain move lowers a node's priority by `depth_penalty`, which keeps lines short but hides the long ones.
    No line passes through a position that one of `workspace.excluded[:excluded]` leads to.
    """
    nodes, cache, moves = workspace.nodes, workspace.cache, new_move_list()
    limit = min(limit, capacity(workspace))
    transpositions, buckets = cleared_tables(workspace, limit)
    unseen, before, after = new_accumulator_state(), new_accumulator_state(), new_accumulator_state()
    may_deal, all_seen = can_deal_once_filled(root), is_all_seen(root)
    handcrafted_weight, novelty_penalty = _ORDERING if root.deals_left else _LAST_STAGE_ORDERING
    queue, bucket_mask = NoveltyQueue(nodes, buckets, workspace.queue, novelty_penalty), uint64(len(buckets) - 1)

    load_position(root, network, cache, nodes[0].columns, unseen)
    position = _set_root(nodes[0], root, cache, bucket_mask)
    insert(transpositions, position)
    for masked in workspace.excluded[:excluded]:
        insert(transpositions, hash_after_macro(cache.columns, nodes[0].columns, position, int64(masked)))

    size, waiting, entries, parent_id, best, extended = 1, 0, int64(0), int64(0), 0, params.budget
    while True:
        parent = nodes[uint64(parent_id)]
        position = hashes_of(cache, parent.columns)[0]
        refresh(before, root, network, cache.columns, parent.columns, int64(parent.lifted), unseen)
        parent.handcrafted = before.handcrafted
        if parent_id == 0 and may_deal:
            _set_outputs(parent, propagate(root, network, before), params, may_deal)

        for index in range(generate(cache.columns, parent.columns, moves, params.macro_moves != 0)):
            macro, child = int64(moves.macros[index]), nodes[uint64(size)]
            if not insert(transpositions, hash_after_macro(cache.columns, parent.columns, position, macro)):
                continue
            copy_record(child, parent)
            progressed = _make_move(child, macro, network, cache, bucket_mask, before, after)
            if child.lifted != parent.lifted:
                refresh(after, root, network, cache.columns, child.columns, int64(child.lifted), unseen)

            outputs = propagate(root, network, after)
            child.parent, child.dealing, child.handcrafted = parent_id, may_deal and not progressed, after.handcrafted
            _set_outputs(child, outputs, params, progressed or may_deal)
            if child.utility > nodes[uint64(best)].utility:
                if child.utility > nodes[uint64(best)].utility + _GAIN:
                    extended = params.budget + int64(_EXTENSION * size)
                best = size
            # With all cards seen a run teaches nothing, and the search goes on through it.
            if (all_seen or not progressed) and child.depth < MAX_DEPTH:
                priority = _priority(child, outputs, params, handcrafted_weight, depth_penalty)
                entries, waiting = enqueue(queue, entries, int64(size), priority), waiting + 1
            size += 1

        leaf = nodes[uint64(best)]
        if not waiting or is_cache_full(workspace) or _should_stop(leaf, size, params, extended, limit, all_seen):
            return SearchResult(best if _is_leaf(leaf) else -1, size, waiting > 0)
        (parent_id, entries), waiting = dequeue(queue, entries), waiting - 1


@kernel
def search(root: State, network: Network, params: SearchParams, workspace: Workspace) -> SearchResult:
    """Search a concealed state for the line to play. Before giving up, it fills the workspace."""
    result = best_first(root, network, params, workspace, MAX_EXTENSION * params.budget, params.move_cost, int64(0))
    if result.best < 0 and result.cut_short:  # A four-suit run can be a hundred moves away.
        result = best_first(root, network, params, workspace, capacity(workspace), 0.0, int64(0))
    return result


@kernel
def brief_search(root: State, network: Network, params: SearchParams, workspace: Workspace, limit: int) -> SearchResult:
    """Search a concealed state only to value it, and give up at `limit` positions."""
    return best_first(root, network, params, workspace, int64(limit), 0.0, int64(0))
