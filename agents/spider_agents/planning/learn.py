"""The value network's first weights, its targets and its gradient.

The gradient is written out because the first layer is a few hundred short rows a position, which torch's embedding
layers handle slowly. A test checks it against finite differences.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_agents.planning.selfplay import WORTH_OF_PROGRESS
from spider_agents.planning.value import (
    CARD_POOL,
    CARD_WIDTH,
    CARDS_AT,
    CHANCE,
    DEAL_NOW,
    HIDDEN,
    OUTPUTS,
    POOLED,
    POOLING,
    RANK_SLOTS,
    RANK_WIDTH,
    RANKS_AT,
    SUIT_WIDTH,
    SUITS_AT,
    TABLE_WIDTH,
    WEIGHTS,
    Floats,
    Sums,
    Weights,
    add_table,
    as_sums,
    as_weights,
    empties_row,
    judge,
    link_column,
    link_pack,
    new_floats,
    new_layers,
    probability,
    run_layers,
)
from spider_agents.planning.vectors import add_gated, add_scaled
from spider_gym.core.jit import entry, int64, kernel
from spider_gym.core.lanes import record_view
from spider_gym.core.observations import CARDS
from spider_gym.core.rules import measure
from spider_gym.core.state import COLUMNS, RUNS, Table, as_table, new_table

RETURNS = np.dtype([(name, "f8") for name in ("gamma", "td_lambda", "win_bonus")])
_CHANCE_LAMBDA = 0.8
_CHANCE_WEIGHT = 0.1  # The chance to win is for people; the worth decides the moves.
_as_cards = record_view(CARDS)


def first_weights(rng: np.random.Generator) -> Floats:
    """Flat weights whose outputs are the hand score alone."""
    flat = rng.normal(0, 0.015, WEIGHTS.itemsize // 4).astype(np.float32)
    weights = flat.view(WEIGHTS)[0]
    weights["hidden"] *= 10
    weights["suit_cards"] *= 16
    weights["output"] = weights["output_bias"] = 0
    return flat


@kernel
def _restore(cards: NDArray[np.int8], table: Table) -> None:
    """The concealed table of a "cards" observation of a numbered deal."""
    seen, at = _as_cards(cards), 0
    table.deals_left, table.suits, table.completed = seen.deals_left, seen.suits, 0
    for column in range(COLUMNS):
        table.hidden[column], table.height[column] = (
            seen.face_down[column],
            seen.face_down[column] + seen.face_up[column],
        )
        for height in range(int64(table.hidden[column]), int64(table.height[column])):
            table.cards[column, height] = seen.cards[at]
            at += 1
        measure(table, column)
    for suit in range(4):
        table.copies[suit] = RUNS // seen.suits if suit < seen.suits else 0
        for _ in range(seen.foundations[suit]):
            table.foundations[table.completed] = suit
            table.completed += 1


@entry
def set_targets(
    flat_weights: Floats, window: NDArray[np.void], end: int, count: int, returns: NDArray[np.void]
) -> None:
    """Give TD(lambda) targets, by these weights, to the `count` samples before `end` in a ring. `end` follows a game.

    A position is worth its progress so far plus the progress to come, discounted by `gamma` at each deal; a win adds
    `win_bonus` times a whole game's. Wins alone are too rare and too distant to learn from quickly.
    """
    weights, table, terms = as_weights(flat_weights), as_table(new_table().memory), returns[0]
    worth = chance = 0.0
    for index in range(end - 1, end - count - 1, -1):
        sample = window[index % len(window)]
        if sample.last:
            worth, chance = sample.final + WORTH_OF_PROGRESS * terms.win_bonus * sample.won, 1.0 * sample.won
        discount = terms.gamma if sample.output == DEAL_NOW else 1.0
        sample.worth, sample.chance = sample.standing + discount * (worth - sample.standing), chance
        if sample.chosen:
            _restore(sample.cards, table)
            outputs = judge(table, weights)
            worth = sample.worth + (1 - terms.td_lambda) * (outputs[sample.output] - sample.worth)
            chance += (1 - _CHANCE_LAMBDA) * (probability(outputs[CHANCE + sample.output]) - chance)


@kernel
def _dot(left: Floats, right: Floats) -> float:
    total = np.float32(0)
    for index in range(len(left)):
        total += left[index] * right[index]
    return total  # type: ignore[return-value]


@kernel
def _back_through_layers(
    table: Table, weights: Weights, sums: Sums, layers: Any, errors: Any, gradient: Weights, sum_errors: Sums
) -> None:
    """`run_layers` in reverse, from `errors.outputs`."""
    add_scaled(OUTPUTS, gradient.output_bias, errors.outputs, 1.0)
    for unit in range(HIDDEN):
        if layers.hidden[unit] > 0:
            add_scaled(OUTPUTS, gradient.output[unit], errors.outputs, layers.hidden[unit])
            errors.hidden[unit] = _dot(weights.output[unit], errors.outputs)
    add_scaled(HIDDEN, gradient.hidden_bias, errors.hidden, 1.0)
    for unit in range(POOLED):
        if layers.pooled[unit] > 0:
            add_scaled(HIDDEN, gradient.hidden[unit], errors.hidden, layers.pooled[unit])
            errors.pooled[unit] = _dot(weights.hidden[unit], errors.hidden) * POOLING[unit]
    add_scaled(TABLE_WIDTH, sum_errors.table, errors.pooled, 1.0)
    add_scaled(TABLE_WIDTH, gradient.table_empty[empties_row(table)], errors.pooled, 1.0)
    for slot in range(RANK_SLOTS):
        add_gated(RANK_WIDTH, sum_errors.ranks[slot], errors.pooled[RANKS_AT:], sums.ranks[slot])
    for suit in range(4):
        if table.copies[suit]:
            total, cards = sum_errors.suits[suit], errors.suit_cards[suit]
            add_gated(SUIT_WIDTH, total, errors.pooled[SUITS_AT:], layers.suits[suit])
            for unit in range(CARD_WIDTH):
                add_scaled(SUIT_WIDTH, gradient.suit_cards[unit], total, layers.suit_cards[suit, unit] * CARD_POOL)
                cards[unit] = errors.pooled[CARDS_AT + unit] + _dot(weights.suit_cards[unit], total) * CARD_POOL
            for slot in range(RANK_SLOTS):
                add_gated(CARD_WIDTH, sum_errors.cards[suit, slot], cards, sums.cards[suit, slot])


@entry
def add_gradient(
    flat_weights: Floats, samples: NDArray[np.void], picks: NDArray[np.int64], flat_gradient: Floats
) -> float:
    """Add the gradient of the picked samples' mean loss, and return that loss."""
    weights, gradient, table, loss = (
        as_weights(flat_weights),
        as_weights(flat_gradient),
        as_table(new_table().memory),
        0.0,
    )
    for pick in picks:
        sample, layers, errors = samples[pick], new_layers(), new_layers()
        sums, sum_errors = as_sums(new_floats().values), as_sums(new_floats().values)
        _restore(sample.cards, table)
        add_table(table, weights, sums)
        run_layers(table, weights, sums, layers)
        miss, logit = layers.outputs[sample.output] - sample.worth, float(layers.outputs[CHANCE + sample.output])
        errors.outputs[sample.output] = miss / len(picks)
        errors.outputs[CHANCE + sample.output] = _CHANCE_WEIGHT * (probability(logit) - sample.chance) / len(picks)
        surprise = max(logit, 0) + math.log1p(math.exp(-abs(logit))) - sample.chance * logit
        loss += miss * miss / 2 + _CHANCE_WEIGHT * surprise
        _back_through_layers(table, weights, sums, layers, errors, gradient, sum_errors)
        link_pack(table, gradient, sum_errors, True)
        for column in range(COLUMNS):
            link_column(table, column, gradient, sum_errors, 1.0, True)
    return loss / len(picks)
