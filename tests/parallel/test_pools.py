import json
import pickle
import sys
import time

import pytest

from spider_agents.workers import make_pool, pack, serve, unpack


@pytest.mark.parametrize("workers", [None, 3])
def test_map_keeps_the_order_of_the_tasks(workers):
    with make_pool(workers, None, threads=True) as pool:
        assert pool.map(lambda n: time.sleep(0.02 * (n == 0)) or -n, range(9)) == [-n for n in range(9)]


def raised(function):
    with pytest.raises(Exception) as caught:
        unpack(serve(str(function), pack(function, "mine"), pickle.dumps(0), "mine"))
    return caught.value


def test_an_exception_comes_back_as_itself_with_its_notes():
    def fail(task):
        try:
            json.loads("{")
        except ValueError as error:  # Its own pickle leaves the notes out.
            error.add_note("where")
            raise

    error = raised(fail)
    assert (type(error), error.__notes__) == (json.JSONDecodeError, ["where"])


def test_a_workers_exit_or_interrupt_is_not_taken_for_the_callers():
    def interrupt(task):
        raise KeyboardInterrupt

    assert [str(raised(function)) for function in (sys.exit, interrupt)] == ["SystemExit: 0", "KeyboardInterrupt"]


def test_a_function_that_cannot_be_unpickled_is_named():
    class Unloadable:
        def __reduce__(self):
            return int, ("x",)

    assert raised(Unloadable()).__notes__[0].startswith("mine failed as a worker unpickled it")
