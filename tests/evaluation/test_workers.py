import subprocess
import sys
import threading
import time
import types

import numpy as np
import pytest

from spider_agents import evaluate, from_policy
from spider_agents.workers import make_pool

pytestmark = pytest.mark.slow


def test_workers_change_no_game_of_an_agent():
    rng = np.random.default_rng(0)

    def reset(seed):
        nonlocal rng
        rng = np.random.default_rng(seed)

    def act(view, tries=2):
        moves = view.legal_moves()
        return act(view, tries - 1) if tries else moves[rng.integers(len(moves))]

    agent = types.SimpleNamespace(reset=reset, act=act)
    alone, shared = (evaluate(agent, 2, range(10_000, 10_020), 5, workers) for workers in (1, 2))
    assert alone == shared


def test_workers_change_no_game_of_a_sampling_policy():
    class Sampler:
        def reset(self, seed):
            self.rng = np.random.default_rng(seed)

        def __call__(self, observations, masks):
            return (self.rng.random(masks.shape) * masks).argmax(1)

    agent = from_policy(Sampler(), patience=5)
    alone, shared = (evaluate(agent, 4, range(10_000, 10_260), workers=workers) for workers in (1, 2))
    assert alone == shared


def test_a_script_needs_no_main_guard_and_nothing_imports_torch(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, sys, spider_agents\n"
        "agent = lambda view: 'torch' in sys.modules or os.environ['OMP_NUM_THREADS'] != '1' or None\n"
        "print(spider_agents.evaluate(agent, deals=[1], workers=2).endings['gave up'], 'torch' in sys.modules)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert (done.stdout, done.stderr) == ("1 False\n", "")


@pytest.mark.parametrize("workers", [None, 3])
def test_map_keeps_the_order_of_the_tasks(workers):
    with make_pool(workers, None, threads=True) as pool:
        assert pool.map(lambda n: time.sleep(0.02 * (n == 0)) or -n, range(9)) == [-n for n in range(9)]


def test_an_agent_that_fails_to_unpickle_in_a_worker_raises_that_failure():
    class Unloadable:
        def __reduce__(self):
            return int, ("x",)

    part = Unloadable()
    with pytest.raises(ValueError, match="invalid literal"):
        evaluate(lambda view: part and None, deals=[1], workers=2)


def test_an_agent_that_cannot_be_sent_is_named():
    lock = threading.Lock()
    with pytest.raises(ValueError, match=r"cannot be sent to workers .* use one worker"):
        evaluate(lambda view: lock and None, deals=[1], workers=2)
