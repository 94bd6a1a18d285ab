"""The value network's first weights, its targets and its gradient.

The gradient is written out because the first layer is a few hundred short rows a position, which torch's embedding
layers handle slowly. A test checks it against finite differences.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.nnue.features import (
    MAX_EMPTIES,
    POOLED,
    TABLE_WIDTH,
    Sums,
    Weights,
    lifted_runs,
    link_column,
    link_runs,
    link_unseen,
    pool,
    sums_of,
    unpool,
)
from spider_agents.planner.nnue.network import (
    CHANCE,
    DEAL_NOW,
    HIDDEN,
    LOGITS,
    POOLING,
    STAGES,
    WEIGHTS,
    WORTH_OF_PROGRESS,
    Floats,
    as_rounded,
    as_weights,
    finish,
    new_layer,
    new_pools,
    new_sums,
    probability,
    run_rounded,
)
from spider_agents.planner.nnue.simd import LINE, add, add_gated, add_scaled, dot
from spider_agents.planner.selfplay import CUT, GOES_ON, WON, Records
from spider_gym.kernel import (
    CARDS,
    COLUMNS,
    RUNS,
    State,
    StateBytes,
    int64,
    jit_entry,
    kernel,
    local_record,
    measure,
    new_state,
    noinline,
    record_view,
    uint64,
)

RETURNS = np.dtype([(name, "f8") for name in ("gamma", "td_lambda", "win_bonus")])
_CHANCE_WEIGHT, _CHANCE_LAMBDA = 0.25, 0.65
_as_cards, _new_short_sums = record_view(CARDS), local_record(sums_of("i2"), LINE)
# The hidden layer for one suit count and stage, and its gradient.
_new_matrices = local_record(np.dtype([(name, "f4", (POOLED, HIDDEN)) for name in ("weights", "gradient")]), LINE)
_new_units = local_record(np.dtype([("active", "u1", POOLED)]))


def first_weights(rng: np.random.Generator) -> Floats:
    """Flat weights whose outputs are the hand score alone."""
    flat = rng.normal(0, 0.015, WEIGHTS.itemsize // 4).astype(np.float32)
    weights = flat.view(WEIGHTS)[0]
    weights["hidden_suits"] *= 8
    weights["hidden_suits"][1:] = weights["hidden_suits"][0]
    weights["hidden_stage"] = weights["hidden_bias"] = 0
    weights["suit_left"] += 0.25  # or its cards would switch a suit off for good
    weights["output"] = weights["output_bias"] = 0
    return flat


@kernel
def _restore(cards: NDArray[np.int8], state: State) -> None:
    """The concealed table of a "cards" observation of a numbered deal."""
    seen, at = _as_cards(cards), 0
    state.deals_left, state.suits, state.completed = seen.deals_left, seen.suits, 0
    for column in range(COLUMNS):
        state.hidden[column], state.height[column] = (
            seen.face_down[column],
            seen.face_down[column] + seen.face_up[column],
        )
        for height in range(int64(state.hidden[column]), int64(state.height[column])):
            state.cards[column, height] = seen.cards[at]
            at += 1
        measure(state, column)
    for suit in range(4):
        state.copies[suit] = RUNS // seen.suits if suit < seen.suits else 0
        for _ in range(seen.foundations[suit]):
            state.foundations[state.completed] = suit
            state.completed += 1


@kernel
def _link_table(state: State, weights: Weights, sums: Sums, backward: bool) -> tuple[int, float]:
    """Returns the row of the empty columns, and the hand score."""
    empties, hand = 0, 0.0 + link_unseen(state, weights, sums, backward)
    link_runs(state, lifted_runs(state), weights, sums, backward)
    for column in range(COLUMNS):
        empties += state.height[column] == 0
        hand += link_column(state, column, weights, sums, backward)
    return min(empties, MAX_EMPTIES), hand


@jit_entry
def set_targets(rounded: StateBytes, window: Records, end: int, count: int, returns: Records) -> None:
    """Give TD(lambda) targets, by these weights, to the `count` samples before `end` in a ring. `end` follows a game.

    A position is worth its progress so far plus the progress to come, discounted by `gamma` at each deal; a win adds
    `win_bonus` times a whole game's. Wins alone are too rare and too distant to learn from quickly. The chance to
    win has a target of its own. The luck of each deal is taken out of both, which leaves their mean as it is.
    """
    weights, state, terms = as_rounded(rounded), new_state(), returns[0]
    worth = chance = 0.0
    for index in range(end - 1, end - count - 1, -1):
        sample = window[index % len(window)]
        sums = _new_short_sums()
        _restore(sample.cards, state)
        empties, hand = _link_table(state, weights, sums, False)
        outputs = run_rounded(state, weights, sums, empties, hand)
        own_worth, own_chance = outputs[sample.output], probability(outputs[CHANCE + sample.output])
        if sample.ending == CUT:
            worth, chance = own_worth, own_chance
        elif sample.ending != GOES_ON:
            chance = 1.0 * (sample.ending == WON)
            worth = sample.final + WORTH_OF_PROGRESS * terms.win_bonus * chance
        discount = terms.gamma if sample.output == DEAL_NOW else 1.0
        sample.worth = sample.standing + discount * (worth - sample.luck[0] - sample.standing)
        sample.chance = chance - sample.luck[1]
        if sample.chosen:
            worth = own_worth + terms.td_lambda * (sample.worth - own_worth)
            chance = own_chance + _CHANCE_LAMBDA * (sample.chance - own_chance)


@noinline
def _add_sample(state: State, sample: Any, weights: Weights, hidden: Any, gradient: Weights, share: float) -> float:
    """Add a `share` of the gradient of a sample's loss, and return that loss."""
    stage, sums, pools, layer = state.deals_left, new_sums(), new_pools(), new_layer()
    empties, hand = _link_table(state, weights, sums, False)
    pool(sums, weights.table_empty[stage, empties], pools)
    units, count = _new_units().active, 0
    for unit in range(POOLED):
        units[uint64(count)] = unit
        count += pools.pooled[unit] > 0
    for unit in units[:count]:
        add_scaled(HIDDEN, layer.inputs, hidden.weights[unit], pools.pooled[unit] * POOLING[unit])
    outputs, worth, chance = finish(state, weights, layer, hand), int64(sample.output), CHANCE + sample.output

    miss, logit = outputs[worth] - sample.worth, LOGITS * outputs[chance]
    doubt = _CHANCE_WEIGHT * LOGITS * (probability(outputs[chance]) - sample.chance)
    errors, pool_errors, sum_errors = new_layer(), new_pools(), new_sums()
    for output, error in ((worth, miss * share), (chance, doubt * share)):
        gradient.output_bias[stage, output] += error
        add_scaled(HIDDEN, gradient.output[stage, output], layer.units, error)
        add_scaled(HIDDEN, errors.units, weights.output[stage, output], error)
    add_gated(HIDDEN, errors.inputs, errors.units, layer.inputs)
    add(HIDDEN, gradient.hidden_bias[state.suits // 2, stage], errors.inputs)
    for unit in units[:count]:
        add_scaled(HIDDEN, hidden.gradient[unit], errors.inputs, pools.pooled[unit] * POOLING[unit])
        pool_errors.pooled[unit] = dot(HIDDEN, hidden.weights[unit], errors.inputs) * POOLING[unit]
    unpool(sums, pools, pool_errors, sum_errors)
    add(TABLE_WIDTH, gradient.table_empty[stage, empties], sum_errors.table)
    _link_table(state, gradient, sum_errors, True)
    surprise = max(logit, 0) + math.log1p(math.exp(-abs(logit))) - sample.chance * logit
    return miss * miss / 2 + _CHANCE_WEIGHT * surprise


@jit_entry
def add_gradient(flat_weights: Floats, samples: Records, flat_gradient: Floats) -> float:
    """Add the gradient of the samples' mean loss, and return that loss."""
    weights, gradient, state = as_weights(flat_weights), as_weights(flat_gradient), new_state()
    loss = 0.0
    for kind in range(3):
        for stage in range(STAGES):
            hidden = _new_matrices()
            for unit in range(POOLED):
                add(HIDDEN, hidden.weights[unit], weights.hidden_suits[kind, unit])
                add(HIDDEN, hidden.weights[unit], weights.hidden_stage[stage, unit])
            for sample in samples:
                seen = _as_cards(sample.cards)
                if (seen.suits // 2 == kind) & (seen.deals_left == stage):
                    _restore(sample.cards, state)
                    loss += _add_sample(state, sample, weights, hidden, gradient, 1 / len(samples))
            for unit in range(POOLED):
                add(HIDDEN, gradient.hidden_suits[kind, unit], hidden.gradient[unit])
                add(HIDDEN, gradient.hidden_stage[stage, unit], hidden.gradient[unit])
    return loss / len(samples)
