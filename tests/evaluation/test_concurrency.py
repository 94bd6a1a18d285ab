import asyncio
import threading
import time
import warnings

import numpy as np
import pytest
from gymnasium import spaces

from spider_agents import evaluate, from_policy, make
from spider_gym import Game, Observation, potential

DEALS = range(10_000, 10_008)
WAIT = 60  # seconds, after which a test fails and does not hang


class Wrapper:
    """It keeps its games' state in another agent, and lets other threads run at each move."""

    def __init__(self):
        self.inner = make("random")

    def reset(self, seed):
        self.inner.reset(seed)

    def act(self, view):
        time.sleep(0.0001)
        return self.inner.act(view)


def test_concurrent_games_share_no_state():
    assert evaluate(Wrapper(), 2, DEALS, max_steps=20, concurrency=4) == evaluate(Wrapper(), 2, DEALS, max_steps=20)


def test_a_part_that_cannot_be_copied_is_shared_and_named():
    agent = Wrapper()
    agent.inner.client = threading.Lock()
    with pytest.warns(UserWarning, match=r"cannot be copied \(lock\)"):
        assert evaluate(agent, 2, DEALS, max_steps=20, concurrency=4) == evaluate(agent, 2, DEALS, max_steps=20)


def test_that_many_games_are_in_play_at_once_and_no_more():
    barrier, waiting = threading.Barrier(4, timeout=WAIT), []

    def agent(view):
        waiting.append(view)
        barrier.wait()
        assert len(waiting) <= 4
        barrier.wait()
        waiting.pop()

    assert evaluate(agent, deals=DEALS, concurrency=4).endings["gave up"] == 8


def test_an_async_agent_plays_inside_a_running_loop_and_always_on_one_loop():
    barrier, loops = asyncio.Barrier(4), set()

    class Agent:
        async def reset(self, seed):
            self.moves = ["deal"]

        async def act(self, view):
            loops.add(asyncio.get_running_loop())
            await asyncio.wait_for(barrier.wait(), WAIT)
            return self.moves.pop() if self.moves else None

    async def cell():
        return evaluate(Agent(), deals=DEALS, concurrency=4)

    assert (asyncio.run(cell()).mean_moves, asyncio.run(cell()).mean_moves, len(loops)) == (1, 1, 1)


def test_a_time_out_loses_no_other_game_in_play(tmp_path, caplog):
    unlucky, failed, begun = Game(2, DEALS[1]).view().key(), threading.Event(), []

    def agent(view):
        if view.deals_left == 5:
            begun.append(view)
        if view.key() == unlucky and not failed.is_set():
            raise TimeoutError
        assert failed.wait(WAIT)
        return "deal" if view.deals_left else None

    settings = {"deals": DEALS, "concurrency": 3, "results": tmp_path / "run.jsonl"}
    with pytest.raises(TimeoutError), warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda *notice: failed.set()  # The others go on only once the failure is known.
        evaluate(agent, **settings)
    assert len(begun) == 3
    resumed = evaluate(agent, **settings)
    assert len(begun) == 3 + 6
    assert "holds 2 of the 8 games of agent" in caplog.text
    assert resumed == evaluate(agent, deals=DEALS)


def test_without_a_results_log_an_error_stops_the_other_games():
    unlucky, raised, calls = Game(2, DEALS[1]).view().key(), threading.Event(), []

    def agent(view):
        if view.key() == unlucky:
            raise TimeoutError
        calls.append(threading.current_thread())
        raised.wait(WAIT)
        return "deal"

    with pytest.raises(TimeoutError):
        evaluate(agent, deals=DEALS, concurrency=2)
    raised.set()
    for thread in calls:
        thread.join(WAIT)
    assert len(calls) <= 1


def test_a_results_log_refuses_a_built_in_agent_with_other_options(tmp_path):
    settings = {"deals": DEALS[:1], "max_steps": 1, "results": tmp_path / "run.jsonl"}
    evaluate(make("text", model=str), **settings)
    with pytest.raises(ValueError, match="weights, code or options changed"):
        evaluate(make("text", model=str, tries=1), **settings)


def test_a_results_log_that_cannot_be_written_fails_before_any_game(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match=r"run\.jsonl"):
        evaluate(lambda view: pytest.fail("played"), deals=DEALS, results=tmp_path / "file/run.jsonl")


TOPS = Observation(lambda views: {"top": views.top}, spaces.Dict({"top": spaces.Box(0, 127, (10,), np.int8)}))


@pytest.mark.parametrize("observation", [TOPS, "text"], ids=["Dict", "text"])
def test_own_observations_and_rewards_go_through_the_results_log(tmp_path, observation):
    def policy(observations, masks):
        seen.append(observations["top"][0].tolist() if observation is TOPS else observations[0])
        return masks.argmax(1)

    seen, view = [], Game(2, DEALS[0]).view()
    agent = from_policy(policy, observation=observation, reward=potential(lambda views: views.score), patience=3)
    first = evaluate(agent, deals=DEALS, results=tmp_path / "run.jsonl")
    assert seen[0] == (view.observe(TOPS)["top"].tolist() if observation is TOPS else str(view))
    seen.clear()
    assert (evaluate(agent, deals=DEALS, results=tmp_path / "run.jsonl"), seen) == (first, [])
