"""No failure of a user's code comes out as silence, or without the agent, the deal and the line."""

import asyncio
import json
import os
import sys

import pytest

from positions import endgame
from spider_agents import evaluate, from_policy


class KeywordsOnly(Exception):
    """Like many HTTP clients' errors, it cannot be unpickled."""

    def __init__(self, *, status):
        super().__init__(f"status {status}")


class Failing:
    name = "mine"

    def __init__(self, method, fail):
        self.method, self.fail = method, fail

    def reset(self, seed):
        if self.method == "reset":
            self.fail()

    def act(self, view):
        return self.fail() if self.method == "act" else None

    @property
    def annotation(self):
        return self.fail()


def failing(method, fail):
    async def mine(view):
        return fail()

    if method == "policy":
        agent = from_policy(lambda observations, masks: fail())
        agent.name = "mine"
        return agent
    return mine if method == "coroutine" else Failing(method, fail)


def failure(agent, **settings):
    with pytest.raises(Exception) as caught:
        evaluate(agent, deals=[10_007], on_illegal="forfeit", **settings)
    (note,) = caught.value.__notes__
    assert note.startswith("mine failed") and "2-suit deal 10007" in note and f"{__file__}, line " in note
    return caught.value


@pytest.mark.parametrize("concurrency", [1, 2])
@pytest.mark.parametrize("method", ["reset", "act", "annotation", "policy", "coroutine"])
@pytest.mark.parametrize("kind", [EOFError, SystemExit, StopIteration, GeneratorExit, asyncio.CancelledError])
def test_a_failure_in_any_method_is_an_error_that_says_where(kind, method, concurrency):
    def fail():
        raise kind

    error = failure(failing(method, fail), concurrency=concurrency)
    assert type(error) is EOFError if kind is EOFError else kind.__name__ in str(error)


def test_the_line_is_the_users_own_and_not_a_librarys():
    assert failure(failing("act", lambda: json.loads("{"))).__notes__[0].endswith(f"line {sys._getframe().f_lineno}")


@pytest.mark.slow
def test_an_exception_that_cannot_be_unpickled_still_comes_from_a_worker():
    def fail():
        raise KeywordsOnly(status=429)

    error = failure(failing("act", fail), workers=2)
    assert str(error) == "KeywordsOnly: status 429"
    assert ", in fail\n" in str(error.__cause__)


@pytest.mark.slow
def test_a_worker_that_exits_is_named_with_its_deal():
    with pytest.raises(ChildProcessError, match="a worker died while it ran mine") as caught:
        evaluate(failing("act", lambda: os._exit(0)), deals=[10_007], workers=2)
    assert caught.value.__notes__ == ["the workers were playing 2-suit deal 10007"]


def test_a_bad_annotation_costs_no_game_and_is_warned_of_once():
    class Chatty(Failing):
        annotation = {"value": float("nan"), "text": "first" + "x" * 10_000 + "last", "advice": "pass"}  # noqa: RUF012

    with pytest.warns(UserWarning, match="left out of the replay at move 1 of deal 10000") as caught:
        games = evaluate(Chatty(None, None), deals=range(10_000, 10_003)).games
    assert [str(warning.message).split()[1] for warning in caught] == ['"value"', '"advice"']
    note = games[2].replay.annotations[0]
    assert (note["value"], len(note["text"]), note["text"][:5], note["text"][-4:]) == (None, 10_000, "first", "last")


def test_a_policy_loses_a_start_whose_moves_are_all_masked():
    # With cards left to deal and too few to fill the columns, whole columns can only change places.
    stuck = endgame("AS", "3S", "5S", stock="2S 4S 6S 7S 8S 9S TS JS QS KS", suits=1)
    agent = from_policy(lambda observations, masks: masks.argmax(1), avoid_repeats=True)
    games = evaluate(agent, deals=[stuck, 10_000, stuck], max_steps=2).games
    assert [(game.ending, game.moves) for game in games] == [("no moves", 0), ("step limit", 2), ("no moves", 0)]
    assert games[1] == evaluate(agent, 1, [10_000], max_steps=2).games[0]
