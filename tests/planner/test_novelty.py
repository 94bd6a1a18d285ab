"""The search's queue, against a list that is searched whole for each node."""

import numpy as np
import pytest

from spider_agents.planner.search import NoveltyQueue, dequeue, enqueue
from spider_agents.planner.workspace import Bucket, QueueEntry, TreeNode
from spider_gym.core._numba.jit import int64, jit_entry
from spider_gym.core._numba.records import dtype_of

NODES, PENALTY = 600, 0.25


@jit_entry
def take_turns(queue, priorities, turns):
    """Queue the next node where `turns` is 0, and elsewhere write the node that comes out."""
    size, node = int64(0), int64(0)
    for turn in range(len(turns)):
        if turns[turn]:
            turns[turn], size = dequeue(queue, size)
        else:
            node += 1
            size = enqueue(queue, size, node, priorities[node])


@pytest.mark.parametrize("bucket_count", [1, 7, 200])
def test_the_node_that_comes_out_is_the_best_after_its_buckets_penalty(bucket_count):
    rng = np.random.default_rng(bucket_count)
    nodes, priorities = np.zeros(NODES + 1, dtype_of(TreeNode)), rng.normal(size=NODES + 1)
    nodes["bucket"] = rng.integers(bucket_count, size=NODES + 1)
    turns = np.concatenate([[0] * count + [1] for count in rng.integers(1, 5, NODES // 4)])
    turns = np.append(turns, [1] * (len(turns) - 2 * turns.sum()))  # until none is left
    buckets, entries = np.zeros(bucket_count, dtype_of(Bucket)), np.zeros(NODES, dtype_of(QueueEntry))
    take_turns(NoveltyQueue(nodes, buckets, entries, PENALTY), priorities, turns)

    waiting, visits, added = set(), np.zeros(bucket_count), 0
    for node in turns:
        if node:
            assert node == max(waiting, key=lambda n: priorities[n] - PENALTY * visits[nodes["bucket"][n]] ** 0.5)
            waiting.remove(node)
            visits[nodes["bucket"][node]] += 1
        else:
            added += 1
            waiting.add(added)
    assert not waiting
