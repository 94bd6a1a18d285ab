"""The network's outputs for a position of stored columns."""

from typing import Any, TypeAlias

import numpy as np

from spider_agents.planner.movegen import Numbers
from spider_agents.planner.nnue.columns import Columns, as_index, forget, number_of
from spider_agents.planner.nnue.features import SUMS_SIZE, Weights, lifted_runs, link_runs, link_unseen
from spider_agents.planner.nnue.network import CHANCE, Outputs, as_short_sums, run_rounded
from spider_agents.planner.nnue.simd import LINE, add
from spider_agents.planner.workspace import Room, Terms
from spider_gym.kernel import COLUMNS, State, kernel, local_record, noinline, uint64

_KEPT_COLUMNS = 256  # from one table to the next; more would not stay in the processor's cache
_PART = 256  # sums that stay in registers
# A position's first layer, or a part of it.
Tally: TypeAlias = Any
new_tally = local_record(np.dtype([("sums", "i2", SUMS_SIZE), ("hand", "f8"), ("empties", "i8")]), LINE)
_new_part = local_record(np.dtype([("sums", "i2", _PART)]), LINE)
_new_numbers = local_record(np.dtype([("columns", "u2", COLUMNS)]))


@noinline
def take_in(state: State, weights: Weights, room: Room, numbers: Numbers, unseen: Tally) -> None:
    """Write a table's columns to `numbers`, and tally what is unseen. Earlier numbers may lose their meaning."""
    index = as_index(room.lookup)
    if index.count > _KEPT_COLUMNS:
        forget(room.columns, index)
    for place in range(COLUMNS):
        numbers[place] = number_of(room.columns, index, state, place, weights)
    unseen.hand = link_unseen(state, weights, as_short_sums(unseen.sums), False)


@noinline
def gather(
    root: State, weights: Weights, columns: Columns, numbers: Numbers, lifted: int, unseen: Tally, tally: Tally
) -> None:
    """Tally a position that shows no card that `root` does not."""
    for start in range(0, SUMS_SIZE, _PART):
        total = _new_part().sums
        add(_PART, total, unseen.sums[start:])
        for place in range(COLUMNS):
            add(_PART, total, columns[numbers[place]].sums[start:])
        for at in range(_PART):
            tally.sums[uint64(start + at)] = total[at]
    link_runs(root, lifted, weights, as_short_sums(tally.sums), False)
    tally.empties, tally.hand = 0, unseen.hand
    for place in range(COLUMNS):
        tally.empties += columns[numbers[place]].height == 0
        tally.hand += columns[numbers[place]].hand


@noinline
def outputs_of(root: State, weights: Weights, tally: Tally) -> Outputs:
    return run_rounded(root, weights, as_short_sums(tally.sums), tally.empties, tally.hand)


@noinline
def judge(state: State, weights: Weights, room: Room) -> Outputs:
    numbers, unseen, tally = _new_numbers().columns, new_tally(), new_tally()
    take_in(state, weights, room, numbers, unseen)
    gather(state, weights, room.columns, numbers, lifted_runs(state), unseen, tally)
    return outputs_of(state, weights, tally)


@kernel
def value_of(outputs: Outputs, terms: Terms, output: int) -> float:
    """What the search chooses by, for PLAY_ON or DEAL_NOW."""
    return outputs[output] + terms.chance_share * (outputs[CHANCE + output] - outputs[output])
