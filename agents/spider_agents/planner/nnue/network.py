"""The value network above its first layer: in float32 to learn, and rounded to int16 to play.

The hidden layer's weights are the sum of the suit count's and the stage's. Neither changes during a search, so that
costs the search nothing.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.nnue.features import (
    CARD_WIDTH,
    MAX_EMPTIES,
    POOLED,
    RANK_WIDTH,
    ROWS,
    SUIT_WIDTH,
    TABLE_WIDTH,
    Sums,
    Weights,
    pool,
    pools_of,
    record_of,
    sums_of,
)
from spider_agents.planner.nnue.simd import LINE, add, add_gated, add_product, aligned, dot
from spider_gym.kernel import DEALS, State, StateBytes, kernel, local_record, record_view, shaped, won

HIDDEN, OUTPUTS, STAGES = 64, 4, DEALS + 1
# The outputs: what the position is worth if play goes on and if it deals now; and the same two for the chance to win,
# whose logit is LOGITS times the output. The worth counts progress too, so it is no chance.
PLAY_ON, DEAL_NOW, CHANCE = 0, 1, 2
LOGITS = 4.0
WORTH_OF_PROGRESS, _WORTH_OF_NONE = 5.0, -3.3
WORTH_OF_A_WIN = 1.7  # a won table's standing, and the trainer's usual bonus
_DEALING, WORTH_A_POINT = -8, 0.03  # of the hand score
# The pools are sums, so they are scaled to stay near 1.
POOLING = np.repeat(np.array([1, 0.25, 0.5, 0.125], "f4"), [TABLE_WIDTH, RANK_WIDTH, SUIT_WIDTH, CARD_WIDTH])
_ROW_SCALE, _HIDDEN_SCALE = 1024, 4096

_TOP = {"hidden_bias": (3, STAGES, HIDDEN), "output": (STAGES, OUTPUTS, HIDDEN), "output_bias": (STAGES, OUTPUTS)}
_HIDDEN = {"hidden_suits": (3, POOLED, HIDDEN), "hidden_stage": (STAGES, POOLED, HIDDEN)}
WEIGHTS = np.dtype(record_of(ROWS | _HIDDEN | _TOP, "f4"))
ROUNDED = np.dtype(record_of(ROWS | {"hidden": (3, STAGES, POOLED // 2, HIDDEN, 2)}, "i2") + record_of(_TOP, "f4"))
Floats: TypeAlias = NDArray[np.float32]
Outputs: TypeAlias = tuple[float, float, float, float]
as_weights, as_rounded, as_short_sums = record_view(WEIGHTS), record_view(ROUNDED), record_view(sums_of("i2"))
new_sums, new_pools = local_record(sums_of("f4"), LINE), local_record(pools_of("f4"), LINE)
new_layer = local_record(np.dtype([("inputs", "f4", HIDDEN), ("units", "f4", HIDDEN)]), LINE)
_new_short_pools = local_record(pools_of("i2"), LINE)


def rounded(flat: Floats) -> StateBytes:
    """The weights as they play: one ROUNDED record."""
    memory = aligned(ROUNDED.itemsize, np.uint8)
    weights, result = flat.view(WEIGHTS)[0], memory.view(ROUNDED)[0]
    hidden = (weights["hidden_suits"][:, None] + weights["hidden_stage"]) * (_HIDDEN_SCALE * POOLING[:, None])
    scaled = {name: weights[name] * _ROW_SCALE for name in ROWS}
    scaled["hidden"] = hidden.reshape(3, STAGES, -1, 2, HIDDEN).swapaxes(3, 4)
    for name, values in scaled.items():
        result[name] = np.rint(values).clip(-32767, 32767)
    result["hidden_bias"] = weights["hidden_bias"] * (_ROW_SCALE * _HIDDEN_SCALE)
    result["output"], result["output_bias"] = weights["output"] / (_ROW_SCALE * _HIDDEN_SCALE), weights["output_bias"]
    return memory


@kernel
def finish(state: State, weights: Weights, layer: Any, hand: float) -> Outputs:
    """From the hidden layer's weighted inputs to the outputs."""
    stage = state.deals_left
    add(HIDDEN, layer.inputs, weights.hidden_bias[state.suits // 2, stage])
    add_gated(HIDDEN, layer.units, layer.inputs, layer.inputs)
    rows, bias = weights.output[stage], weights.output_bias[stage]
    playing, dealing = WORTH_A_POINT * hand, WORTH_A_POINT * (hand + _DEALING)
    return (
        dot(HIDDEN, layer.units, rows[0]) + bias[0] + playing,
        dot(HIDDEN, layer.units, rows[1]) + bias[1] + dealing,
        dot(HIDDEN, layer.units, rows[2]) + bias[2] + playing,
        dot(HIDDEN, layer.units, rows[3]) + bias[3] + dealing,
    )


@kernel
def run_rounded(state: State, weights: Weights, sums: Sums, empties: int, hand: float) -> Outputs:
    """From int16 sums to the outputs. Of `state`, only the stage and the suit count matter."""
    pools, layer = _new_short_pools(), new_layer()
    pool(sums, weights.table_empty[state.deals_left, min(empties, MAX_EMPTIES)], pools)
    add_product(POOLED, HIDDEN, layer.inputs, pools.pooled, weights.hidden[state.suits // 2, state.deals_left])
    return finish(state, weights, layer, hand)


@kernel
def standing(state: State) -> float:
    """The shaped reward's progress, without its win, as a worth. That is about the scale of the hand score."""
    return WORTH_OF_PROGRESS * (shaped(state) - won(state)) + _WORTH_OF_NONE


@kernel
def probability(output: float) -> float:
    return 1 / (1 + math.exp(-LOGITS * output))
