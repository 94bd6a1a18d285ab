"""How the kernel is compiled."""

import numba
import numpy as np
import pytest

import spider_gym
from spider_gym.core._numba.jit import jit_entry


def test_numba_still_honours_its_private_option_to_count_no_references():
    def allocate():  # This needs Numba's runtime, so it compiles only if the option is ignored.
        return len(np.empty(3))

    assert numba.njit(allocate)() == 3
    with pytest.raises(numba.TypingError, match="empty"):
        jit_entry(allocate)()


def test_native_calls_release_the_gil_and_start_no_threads_of_their_own():
    options = spider_gym.core.calls.play.targetoptions
    assert options["nogil"] and not options.get("parallel")
