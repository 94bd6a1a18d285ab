"""The network above its accumulator: its weights, and inference in int16.

`training/planner_network.py` is its definition.

The hidden layer's weights are the sum of the suit count's and the stage's. Neither changes during a search, so that
costs the search nothing.
"""

import math
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.nnue.features import (
    CARD_WIDTH,
    MAX_EMPTIES,
    POOLED,
    RANK_WIDTH,
    STAGES,
    SUIT_WIDTH,
    TABLE_WIDTH,
    Accumulator,
    Embeddings,
    Pools,
    in_int16,
    pool,
)
from spider_agents.planner.nnue.simd import CACHE_LINE, Tensor, add, add_product, add_relu, aligned, dot
from spider_gym.core._numba.jit import kernel
from spider_gym.core._numba.records import Matrix, dtype_of, local_record, record_view
from spider_gym.core.potentials import shaped
from spider_gym.core.rules import won
from spider_gym.core.state import State

HIDDEN = 64
# Two heads: for a position from which play goes on, and for one that deals now. Each has two outputs. `outputs[head]`
# is the value: the progress so far and to come. `outputs[WIN + head]` is the logit of a win, over LOGIT_SCALE.
PLAY_ON, DEAL_NOW, WIN = 0, 1, 2
NetworkOutputs: TypeAlias = tuple[float, float, float, float]
LOGIT_SCALE = 4.0
VALUE_OF_PROGRESS, _VALUE_AT_START = 5.0, -3.3
VALUE_OF_A_WIN = 1.7  # a won game's progress, and the trainer's usual bonus
VALUE_OF_A_POINT, DEALING_POINTS = 0.03, -8  # of the handcrafted evaluation
# The pools are sums, so they are scaled to stay near 1.
POOL_SCALES = np.repeat(np.array([1, 0.25, 0.5, 0.125], "f4"), [TABLE_WIDTH, RANK_WIDTH, SUIT_WIDTH, CARD_WIDTH])
_EMBEDDING_SCALE, _HIDDEN_SCALE = 1024, 4096


class FloatNetwork(Embeddings):
    """The weights as they are trained and stored. A checkpoint's optimizer state goes by the order of the fields."""

    hidden_suits: Annotated[Tensor, "f4", (3, POOLED, HIDDEN)]
    hidden_stage: Annotated[Tensor, "f4", (STAGES, POOLED, HIDDEN)]
    hidden_bias: Annotated[Tensor, "f4", (3, STAGES, HIDDEN)]
    output: Annotated[Tensor, "f4", (STAGES, 4, HIDDEN)]
    output_bias: Annotated[Matrix[float], "f4", (STAGES, 4)]


class Network(Embeddings):
    """The quantized weights that play. The inherited embeddings are int16 too."""

    hidden: Annotated[Tensor, "i2", (3, STAGES, POOLED // 2, HIDDEN, 2)]
    hidden_bias: Annotated[Tensor, "f4", (3, STAGES, HIDDEN)]
    output: Annotated[Tensor, "f4", (STAGES, 4, HIDDEN)]
    output_bias: Annotated[Matrix[float], "f4", (STAGES, 4)]


class _HiddenLayer:
    inputs: Annotated[Tensor, "f4", HIDDEN]
    units: Annotated[Tensor, "f4", HIDDEN]  # after the ReLU


FLOAT_NETWORK, _NETWORK = dtype_of(FloatNetwork), in_int16(Network, Embeddings)
FLOAT_SHAPES = {name: FLOAT_NETWORK[name].shape for name in FLOAT_NETWORK.names or ()}
FlatWeights: TypeAlias = NDArray[np.float32]  # one FloatNetwork, as Python holds it
NetworkBytes: TypeAlias = NDArray[np.uint8]  # one Network, as Python holds it
as_network: Callable[[NetworkBytes], Network] = record_view(_NETWORK)
as_accumulator: Callable[[Any], Accumulator] = record_view(in_int16(Accumulator))
_new_hidden_layer = local_record(_HiddenLayer, CACHE_LINE)
_new_pools: Callable[[], Pools] = local_record(in_int16(Pools), CACHE_LINE)


def quantize(flat: FlatWeights) -> NetworkBytes:
    network_bytes = aligned(_NETWORK.itemsize, np.uint8)
    floats, network = flat.view(FLOAT_NETWORK)[0], network_bytes.view(_NETWORK)[0]
    hidden = (floats["hidden_suits"][:, None] + floats["hidden_stage"]) * (_HIDDEN_SCALE * POOL_SCALES[:, None])
    scaled = {name: floats[name] * _EMBEDDING_SCALE for name in dtype_of(Embeddings).names or ()}
    scaled["hidden"] = hidden.reshape(3, STAGES, -1, 2, HIDDEN).swapaxes(3, 4)
    for name, values in scaled.items():
        network[name] = np.rint(values).clip(-32767, 32767)
    network["hidden_bias"] = floats["hidden_bias"] * (_EMBEDDING_SCALE * _HIDDEN_SCALE)
    network["output"] = floats["output"] / (_EMBEDDING_SCALE * _HIDDEN_SCALE)
    network["output_bias"] = floats["output_bias"]
    return network_bytes


@kernel
def _output_layer(state: State, network: Network, layer: _HiddenLayer, handcrafted: float) -> NetworkOutputs:
    """From the hidden layer's weighted inputs to the outputs."""
    stage = state.deals_left
    add(HIDDEN, layer.inputs, network.hidden_bias[state.suits // 2, stage])
    add_relu(HIDDEN, layer.units, layer.inputs)
    weights, bias = network.output[stage], network.output_bias[stage]
    playing, dealing = VALUE_OF_A_POINT * handcrafted, VALUE_OF_A_POINT * (handcrafted + DEALING_POINTS)
    return (
        dot(HIDDEN, layer.units, weights[0]) + bias[0] + playing,
        dot(HIDDEN, layer.units, weights[1]) + bias[1] + dealing,
        dot(HIDDEN, layer.units, weights[2]) + bias[2] + playing,
        dot(HIDDEN, layer.units, weights[3]) + bias[3] + dealing,
    )


@kernel
def forward(state: State, network: Network, acc: Accumulator, empties: int, handcrafted: float) -> NetworkOutputs:
    """From an int16 accumulator to the outputs. Of `state`, only the stage and the suit count matter."""
    pools, layer = _new_pools(), _new_hidden_layer()
    pool(acc, network.table_empty[state.deals_left, min(empties, MAX_EMPTIES)], pools)
    add_product(POOLED, HIDDEN, layer.inputs, pools.pooled, network.hidden[state.suits // 2, state.deals_left])
    return _output_layer(state, network, layer, handcrafted)


@kernel
def progress(state: State) -> float:
    """The shaped reward's potential, without its win, as a value. That is about the handcrafted evaluation's scale."""
    return VALUE_OF_PROGRESS * (shaped(state) - won(state)) + _VALUE_AT_START


@kernel
def to_probability(win_output: float) -> float:
    return 1 / (1 + math.exp(-LOGIT_SCALE * win_output))
