"""How the kernel is compiled."""

import gc
import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.extending import intrinsic

import spider_gym
from spider_gym.core._numba.jit import _announce, jit_entry, kernel, noinline


def test_numba_still_honours_its_private_option_to_count_no_references():
    def allocate():  # This needs Numba's runtime, so it compiles only if the option is ignored.
        return len(np.empty(3))

    assert numba.njit(allocate)() == 3
    with pytest.raises(numba.TypingError, match="empty"):
        jit_entry(allocate)()


def test_native_calls_release_the_gil_and_start_no_threads_of_their_own():
    options = spider_gym.core.calls.play.targetoptions
    assert options["nogil"] and not options.get("parallel")


def test_a_callee_is_compiled_once_for_all_constants_unless_it_needs_them(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))  # A cached entry would compile no callee.

    @kernel
    def double(number):
        return 2 * number

    @intrinsic(prefer_literal=True)
    def constant(_, number):
        value = number.literal_value
        return numba.int64(number), lambda context, *_: context.get_constant(numba.int64, value)

    @kernel
    def same(number):
        return constant(number)

    assert jit_entry(lambda: double(1) + double(2) + same(10) + same(20))() == 36
    assert len(double.signatures) == 1
    with pytest.raises(TypeError, match="double is for compiled code"):
        double(1)


def test_a_long_function_is_not_forced_inline_by_a_caller_that_is(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    long = noinline(lambda number: number + 1)
    short = kernel(lambda number: long(number))
    assert jit_entry(lambda: short(1))() == 2
    assert [code.fndesc.inline for callee in (short, long) for code in callee.overloads.values()] == [True, False]


def test_a_terminal_is_told_once_of_compiling_and_not_of_loading(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    for notes in (1, 0):
        _announce.cache_clear()
        entry = jit_entry(lambda number: number + 1)
        assert [entry(1), entry(1.5)] == [2, 2.5]
        assert capsys.readouterr().err.count("compiling") == notes
    assert gc.isenabled()


@pytest.mark.slow
def test_the_game_runs_while_a_users_own_functions_are_left_uncompiled(tmp_path):
    code = "import numba, spider_gym; print(spider_gym.Game(1, 0).score, type(numba.njit(lambda: 0)).__name__)"
    variables = os.environ | {"NUMBA_DISABLE_JIT": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=variables, text=True) == "500 function\n"
