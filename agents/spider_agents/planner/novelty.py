"""The search's queue, in which a node loses priority with each visit to its novelty bucket.

Moving sequences about gives countless positions that are about as good as each other, and a plain best-first search
drowns in them. So positions that differ only in their top sequences share a *novelty bucket*.

A visit lowers all of a bucket's nodes alike. So each bucket keeps its own in a pairing heap, and only its best needs a
place in the binary heap that is shared. Node 0, the root, is never queued, and stands for none.
"""

from typing import NamedTuple

import numpy as np

from spider_agents.planner.workspace import Bucket, QueueEntry, TreeNode, pop, push
from spider_gym.kernel import Vector, int64, kernel, uint64

_NO_ENTRY = -1


class NoveltyQueue(NamedTuple):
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
    """Returns the new size."""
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
