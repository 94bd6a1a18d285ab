"""Best-first search through all that can be done without learning a card. A reveal, a run or a deal ends a line."""

import math
from typing import NamedTuple

from spider_agents.planner.movegen import back_of, cost_of, generate, new_move_list
from spider_agents.planner.nnue.accumulator import (
    AccumulatorState,
    load_position,
    new_accumulator_state,
    propagate,
    refresh,
    update,
)
from spider_agents.planner.nnue.columns import (
    CachedColumn,
    ColumnCache,
    ColumnIds,
    hashes_of,
    id_after,
    key_after,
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
from spider_agents.planner.novelty import NoveltyQueue, dequeue, enqueue
from spider_agents.planner.params import MAX_EXTENSION, SearchParams
from spider_agents.planner.workspace import (
    MAX_DEPTH,
    TreeNode,
    Workspace,
    capacity,
    cleared_tables,
    is_cache_full,
)
from spider_gym.kernel import (
    COLUMNS,
    RUNS,
    State,
    Vector,
    can_deal_once_filled,
    copy_record,
    insert,
    int64,
    kernel,
    mix,
    noinline,
    uint64,
    unpack_move,
)

_UTILITY_OF_A_WIN, NOT_A_LEAF = 1e4, -1e18
# The handcrafted evaluation's share of a priority, since the network learns from leaves only, and the novelty penalty.
# With the stock dealt, values lie further apart and leaves are harder to find.
_ORDERING, _LAST_STAGE_ORDERING = (0.3, 0.04), (0.5, 0.07)
_GAIN, _EXTENSION = 0.01, 1.5  # A leaf that is better by a gain, found at node n, adds this many times n to the budget.


class SearchResult(NamedTuple):
    best: int  # the best leaf's node, or -1
    size: int  # of the tree
    cut_short: bool  # whether any node was still in the queue


@kernel
def utility(outputs: NetworkOutputs, params: SearchParams, head: int) -> float:
    """What the search maximises: a blend of the value and the win output, for PLAY_ON or DEAL_NOW."""
    return outputs[head] + params.win_weight * (min(outputs[WIN + head], params.max_win_output) - outputs[head])


@kernel
def moves_to_go(node: TreeNode, params: SearchParams) -> float:
    """An estimate, but for a constant. Were only a line's own moves to cost, tidying would always be put off."""
    return -params.moves_per_point * node.handcrafted


@kernel
def line_cost(node: TreeNode, params: SearchParams) -> float:
    return params.move_cost * (node.moves + moves_to_go(node, params))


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
    return promise - depth_penalty * (node.moves + moves_to_go(node, params))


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
    """The surer the best leaf is of a win, the less a better one can add."""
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
