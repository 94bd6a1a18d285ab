"""The network's first weights, its loss and its gradient.

The gradient is written out because the first layer is a few hundred short embeddings a position, which torch's
embedding layers handle slowly. A test checks it against finite differences.
"""

import math
from typing import Annotated

import numpy as np

from spider_agents.planner.learning.samples import Sample, accumulate_state, as_cards, restore
from spider_agents.planner.nnue.features import POOLED, STAGES, TABLE_WIDTH, Accumulator, Pools, pool, pool_backward
from spider_agents.planner.nnue.network import (
    FLOAT_NETWORK,
    HIDDEN,
    LOGIT_SCALE,
    POOL_SCALES,
    WIN,
    FlatWeights,
    FloatNetwork,
    NetworkOutputs,
    new_hidden_layer,
    output_layer,
    to_probability,
)
from spider_agents.planner.nnue.simd import CACHE_LINE, Tensor, add, add_gated, add_scaled, dot
from spider_gym.kernel import (
    State,
    Vector,
    int64,
    jit_entry,
    kernel,
    local_record,
    new_state,
    noinline,
    record_view,
    uint64,
)

_WIN_LOSS_WEIGHT = 0.25


class _HiddenWeights:
    """The hidden layer for one suit count and stage."""

    weights: Annotated[Tensor, "f4", (POOLED, HIDDEN)]
    gradient: Annotated[Tensor, "f4", (POOLED, HIDDEN)]


class _Units:
    active: Annotated[Vector[int], "u1", POOLED]


_as_float_network, _new_units = record_view(FloatNetwork), local_record(_Units)
_new_accumulator, _new_pools = local_record(Accumulator, CACHE_LINE), local_record(Pools, CACHE_LINE)
_new_hidden_weights = local_record(_HiddenWeights, CACHE_LINE)


def first_weights(rng: np.random.Generator) -> FlatWeights:
    """Weights whose outputs are the handcrafted evaluation alone."""
    flat = rng.normal(0, 0.015, FLOAT_NETWORK.itemsize // 4).astype(np.float32)
    network = flat.view(FLOAT_NETWORK)[0]
    network["hidden_suits"] *= 8
    network["hidden_suits"][1:] = network["hidden_suits"][0]
    network["hidden_stage"] = network["hidden_bias"] = 0
    network["suit_left"] += 0.25  # or its cards would switch a suit off for good
    network["output"] = network["output_bias"] = 0
    return flat


@kernel
def _list_active(pools: Pools, units: Vector[int]) -> int:
    """Write the pooled units that are above zero, and return how many."""
    count = 0
    for unit in range(POOLED):
        units[uint64(count)] = unit
        count += pools.pooled[unit] > 0
    return count


@kernel
def _loss(outputs: NetworkOutputs, sample: Sample) -> tuple[float, float, float]:
    """The value's squared error plus the win's cross-entropy, and the derivative by each of the two outputs."""
    miss, win_output = outputs[sample.head] - sample.value, outputs[WIN + sample.head]
    logit = LOGIT_SCALE * win_output
    cross_entropy = max(logit, 0) + math.log1p(math.exp(-abs(logit))) - sample.win_probability * logit
    win_error = _WIN_LOSS_WEIGHT * LOGIT_SCALE * (to_probability(win_output) - sample.win_probability)
    return miss * miss / 2 + _WIN_LOSS_WEIGHT * cross_entropy, miss, win_error


@noinline
def _add_sample(
    state: State, sample: Sample, network: FloatNetwork, hidden: _HiddenWeights, gradient: FloatNetwork, share: float
) -> float:
    """Add a `share` of the gradient of a sample's loss, and return that loss."""
    stage, acc, pools, layer = state.deals_left, _new_accumulator(), _new_pools(), new_hidden_layer()
    empties, handcrafted = accumulate_state(state, network, acc, False)
    pool(acc, network.table_empty[stage, empties], pools)
    units = _new_units().active
    active = units[: _list_active(pools, units)]
    for unit in active:
        add_scaled(HIDDEN, layer.inputs, hidden.weights[unit], pools.pooled[unit] * POOL_SCALES[unit])
    loss, value_error, win_error = _loss(output_layer(state, network, layer, handcrafted), sample)

    errors, pool_errors, acc_errors = new_hidden_layer(), _new_pools(), _new_accumulator()
    for output, error in ((int64(sample.head), value_error * share), (WIN + int64(sample.head), win_error * share)):
        gradient.output_bias[stage, output] += error
        add_scaled(HIDDEN, gradient.output[stage, output], layer.units, error)
        add_scaled(HIDDEN, errors.units, network.output[stage, output], error)
    add_gated(HIDDEN, errors.inputs, errors.units, layer.inputs)
    add(HIDDEN, gradient.hidden_bias[state.suits // 2, stage], errors.inputs)
    for unit in active:
        add_scaled(HIDDEN, hidden.gradient[unit], errors.inputs, pools.pooled[unit] * POOL_SCALES[unit])
        pool_errors.pooled[unit] = dot(HIDDEN, hidden.weights[unit], errors.inputs) * POOL_SCALES[unit]
    pool_backward(acc, pools, pool_errors, acc_errors)
    add(TABLE_WIDTH, gradient.table_empty[stage, empties], acc_errors.table)
    accumulate_state(state, gradient, acc_errors, True)
    return loss


@jit_entry
def add_gradient(weights: FlatWeights, samples: Vector[Sample], flat_gradient: FlatWeights) -> float:
    """Add the gradient of the samples' mean loss, and return that loss."""
    network, gradient, state = _as_float_network(weights), _as_float_network(flat_gradient), new_state()
    loss = 0.0
    for suit_count in range(3):
        for stage in range(STAGES):
            hidden = _new_hidden_weights()
            for unit in range(POOLED):
                add(HIDDEN, hidden.weights[unit], network.hidden_suits[suit_count, unit])
                add(HIDDEN, hidden.weights[unit], network.hidden_stage[stage, unit])
            for sample in samples:
                seen = as_cards(sample.cards)
                if (seen.suits // 2 == suit_count) & (seen.deals_left == stage):
                    restore(sample, state)
                    loss += _add_sample(state, sample, network, hidden, gradient, 1 / len(samples))
            for unit in range(POOLED):
                add(HIDDEN, gradient.hidden_suits[suit_count, unit], hidden.gradient[unit])
                add(HIDDEN, gradient.hidden_stage[stage, unit], hidden.gradient[unit])
    return loss / len(samples)
