import asyncio
import threading
import time
import types
import warnings

import numpy as np
import pytest

from spider_agents import evaluate, make
from spider_gym import Game

DEALS = range(10_000, 10_008)
WAIT = 60  # seconds, after which a test fails and does not hang


class Shared(types.SimpleNamespace):
    """What a test and all the copies of its agent have in common."""

    def __deepcopy__(self, memo):
        return self


class Wrapper:
    """It keeps its games' state in another agent, and lets other threads run at each move."""

    def __init__(self):
        self.inner = make("random")

    def reset(self, seed):
        self.inner.reset(seed)

    def act(self, view):
        time.sleep(0.0001)
        return self.inner.act(view)


INNER = make("random")


class ByGlobal:
    def reset(self, seed):
        INNER.reset(seed)

    def act(self, view):
        time.sleep(0.0001)
        return INNER.act(view)


class ByClassAttribute(Wrapper):
    inner = make("random")

    def __init__(self):
        pass


def by_closure():
    rng = None

    def reset(seed):
        nonlocal rng
        rng = np.random.default_rng(seed)

    def act(view):
        time.sleep(0.0001)
        return view.legal_moves()[rng.integers(len(view.legal_moves()))]

    return types.SimpleNamespace(reset=reset, act=act)


def by_local_class():
    inner = by_closure()

    class Local(ByGlobal):
        def reset(self, seed):
            super().reset(seed)
            inner.reset(seed)

        def act(self, view):
            return inner.act(view) if view.score % 2 else super().act(view)

    return Local()


@pytest.mark.parametrize("agent", [Wrapper, ByGlobal, ByClassAttribute, by_closure, by_local_class])
def test_concurrent_games_share_no_state(agent):
    assert evaluate(agent(), 2, DEALS, max_steps=20, concurrency=4) == evaluate(agent(), 2, DEALS, max_steps=20)


def test_an_exception_of_the_users_class_can_be_caught():
    class Spent(Exception):
        pass

    def agent(view):
        raise Spent

    with pytest.raises(Spent):
        evaluate(agent, deals=DEALS, concurrency=2)


def test_a_part_that_cannot_be_copied_is_shared_and_named():
    agent = Wrapper()
    agent.inner.client = threading.Lock()
    with pytest.warns(UserWarning, match=r"cannot be copied \(lock\)"):
        assert evaluate(agent, 2, DEALS, max_steps=20, concurrency=4) == evaluate(agent, 2, DEALS, max_steps=20)


def test_that_many_games_are_in_play_at_once_and_no_more():
    shared = Shared(barrier=threading.Barrier(4, timeout=WAIT), waiting=[])

    def agent(view):
        shared.waiting.append(view)
        shared.barrier.wait()
        assert len(shared.waiting) == 4
        shared.barrier.wait()
        shared.waiting.pop()
        shared.barrier.wait()

    assert evaluate(agent, deals=DEALS, concurrency=4).endings["gave up"] == 8


def test_an_async_agent_plays_inside_a_running_loop_and_always_on_one_loop():
    barrier, shared = asyncio.Barrier(4), Shared(loops=set())

    class Agent:
        async def reset(self, seed):
            self.moves = ["deal"]

        async def act(self, view):
            shared.loops.add(asyncio.get_running_loop())
            await asyncio.wait_for(barrier.wait(), WAIT)
            return self.moves.pop() if self.moves else None

    async def cell():
        return evaluate(Agent(), deals=DEALS, concurrency=4)

    assert (asyncio.run(cell()).mean_moves, asyncio.run(cell()).mean_moves, len(shared.loops)) == (1, 1, 1)


def test_a_time_out_loses_no_other_game_in_play(tmp_path, caplog):
    unlucky, shared = Game(2, DEALS[1]).view().key(), Shared(failed=threading.Event(), begun=[])

    def agent(view):
        if view.deals_left == 5:
            shared.begun.append(view)
        if view.key() == unlucky and not shared.failed.is_set():
            raise TimeoutError
        assert shared.failed.wait(WAIT)
        return "deal" if view.deals_left else None

    settings = {"deals": DEALS, "concurrency": 3, "results": tmp_path / "run.jsonl", "reuse": True}
    with pytest.raises(TimeoutError), warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda *notice: shared.failed.set()  # The others go on only once the failure is known.
        evaluate(agent, **settings)
    assert len(shared.begun) == 3
    resumed = evaluate(agent, **settings)
    assert len(shared.begun) == 3 + 6
    assert "Reused 2 of the 8 games of agent" in caplog.text
    assert resumed == evaluate(agent, deals=DEALS)


def test_without_a_results_log_an_error_stops_the_other_games():
    unlucky, shared = Game(2, DEALS[1]).view().key(), Shared(raised=threading.Event(), calls=[])

    def agent(view):
        if view.key() == unlucky:
            raise TimeoutError
        shared.calls.append(threading.current_thread())
        shared.raised.wait(WAIT)
        return "deal"

    with pytest.raises(TimeoutError):
        evaluate(agent, deals=DEALS, concurrency=2)
    shared.raised.set()
    for thread in shared.calls:
        thread.join(WAIT)
    assert len(shared.calls) <= 1
