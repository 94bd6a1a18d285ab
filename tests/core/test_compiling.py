"""How the kernel is compiled."""

import gc
import os
import subprocess
import sys

import numba
import pytest

from spider_gym.core import calls
from spider_gym.core._numba.jit import _announce, jit_entry, kernel
from spider_gym.core.state import blank_state


def test_python_cannot_call_a_callee():
    @kernel
    def double(number):
        return 2 * number

    assert jit_entry(lambda: double(1) + double(2))() == 6
    with pytest.raises(TypeError, match="double is for compiled code"):
        double(1)


def test_a_terminal_is_told_once_of_compiling_and_not_of_loading(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    for notes in (1, 0):
        _announce.cache_clear()
        for entry in (calls.conceal, calls.is_short_of_cards):
            jit_entry(entry.py_func)(blank_state())
        assert capsys.readouterr().err.count("compiling") == notes
    assert gc.isenabled()


@pytest.mark.slow
def test_the_game_runs_while_a_users_own_functions_are_left_uncompiled(tmp_path):
    code = "import numba, spider_gym; print(spider_gym.Game(1, 0).score, type(numba.njit(lambda: 0)).__name__)"
    variables = os.environ | {"NUMBA_DISABLE_JIT": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=variables, text=True) == "500 function\n"
