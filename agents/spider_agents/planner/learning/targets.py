"""The network's targets, by TD(lambda)."""

from collections.abc import Callable
from typing import Annotated

from spider_agents.planner.learning.samples import ADJUDICATED, ONGOING, VICTORY, Sample, accumulate_state, restore
from spider_agents.planner.nnue.features import Accumulator, in_int16
from spider_agents.planner.nnue.network import (
    DEAL_NOW,
    VALUE_OF_PROGRESS,
    WIN,
    NetworkBytes,
    as_network,
    forward,
    to_probability,
)
from spider_agents.planner.nnue.simd import CACHE_LINE
from spider_gym.kernel import Vector, dtype_of, jit_entry, local_record, new_state

_WIN_LAMBDA = 0.5


class TdParams:
    gamma: Annotated[float, "f8"]
    td_lambda: Annotated[float, "f8"]
    win_bonus: Annotated[float, "f8"]


TD_PARAMS = dtype_of(TdParams)
_new_accumulator: Callable[[], Accumulator] = local_record(in_int16(Accumulator), CACHE_LINE)


@jit_entry
def set_targets(
    network_bytes: NetworkBytes, replay_buffer: Vector[Sample], end: int, count: int, given: Vector[TdParams]
) -> None:
    """Give targets, by this network, to the `count` samples before `end` in a ring. `end` follows a game's last.

    A position's value is its progress so far plus the progress to come, discounted by `gamma` at each deal; a win adds
    `win_bonus` times a whole game's. Wins alone are too rare and too distant to learn from quickly. The win
    probability has a target of its own. Each deal's control variate is taken from both, which keeps their means.
    """
    network, state, params = as_network(network_bytes), new_state(), given[0]
    value = win = 0.0  # the lambda-returns from the next sample on
    for index in range(end - 1, end - count - 1, -1):
        sample, acc = replay_buffer[index % len(replay_buffer)], _new_accumulator()
        restore(sample, state)
        empties, handcrafted = accumulate_state(state, network, acc)
        outputs = forward(state, network, acc, empties, handcrafted)
        own_value, own_win = outputs[sample.head], to_probability(outputs[WIN + sample.head])
        if sample.ending == ADJUDICATED:
            value, win = own_value, own_win
        elif sample.ending != ONGOING:
            win = 1.0 * (sample.ending == VICTORY)
            value = sample.final_progress + VALUE_OF_PROGRESS * params.win_bonus * win
        discount = params.gamma if sample.head == DEAL_NOW else 1.0
        sample.value = sample.progress + discount * (value - sample.control_variates[0] - sample.progress)
        sample.win_probability = win - sample.control_variates[1]
        if sample.is_leaf:
            value = own_value + params.td_lambda * (sample.value - own_value)
            win = own_win + _WIN_LAMBDA * (sample.win_probability - own_win)
