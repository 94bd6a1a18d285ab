"""Compiling the kernel, and its cache on disk."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import spider_gym
from spider_gym.core._numba.jit import jit_entry

# Prints a card of a one-suit deal, and whether its code came from the cache.
PROBE = """
from spider_gym import Game
from spider_gym.core import calls
print(Game(1, 0).to_dict()["stock"][0][1], bool(calls.lay_out.stats.cache_hits))
"""


@pytest.fixture
def package(tmp_path):
    source = Path(spider_gym.__file__).parent
    return shutil.copytree(source, tmp_path / "spider_gym", ignore=shutil.ignore_patterns("__pycache__"))


def probe(package, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-W", "error", "-c", PROBE]
    return subprocess.check_output(command, cwd=package.parent, env=inherited | variables, text=True).split()


def test_the_cache_serves_a_second_run_and_goes_stale_when_a_callee_in_another_file_changes(package):
    assert probe(package) == ["S", "False"]
    assert probe(package) == ["S", "True"]
    with (package / "core" / "cards.py").open("a") as file:
        file.write("\n\n@kernel\ndef card_of(rank, suit):\n    return 48 + rank\n")
    assert probe(package) == ["C", "False"]


def test_it_compiles_where_no_folder_is_writable(package, tmp_path):
    # A file in each cache folder's place stops even root, whom permissions do not.
    blocked = tmp_path / "home"
    for path in (blocked, package / "core" / "__pycache__"):
        path.touch()
    assert probe(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == ["S", "False"]
    assert not list(tmp_path.rglob("*.nbi"))


def test_numba_still_honours_its_private_option_to_count_no_references():
    def allocate():  # This needs Numba's runtime, so it compiles only if the option is ignored.
        return len(np.empty(3))

    assert numba.njit(allocate)() == 3
    with pytest.raises(numba.TypingError, match="empty"):
        jit_entry(allocate)()


def test_native_calls_release_the_gil_and_start_no_threads_of_their_own():
    options = spider_gym.core.calls.play.targetoptions
    assert options["nogil"] and not options.get("parallel")
