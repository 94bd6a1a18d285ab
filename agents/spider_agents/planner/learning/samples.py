"""The positions that self-play keeps for the network to learn from."""

from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.nnue.features import (
    MAX_EMPTIES,
    Accumulator,
    Embeddings,
    accumulate_column,
    accumulate_runs,
    accumulate_unseen,
    lifted_runs,
)
from spider_agents.planner.nnue.network import DEAL_NOW, PLAY_ON
from spider_gym.kernel import (
    CARDS,
    CODES,
    COLUMNS,
    DEALS,
    NAMES,
    PACK,
    RUNS,
    State,
    Vector,
    dtype_of,
    int64,
    kernel,
    measure,
    record_view,
)

# How a game ends. An adjudicated one was stopped because its win was all but certain.
ONGOING, LOSS, VICTORY, ADJUDICATED = range(4)


class Sample:
    """Checkpoints hold these as bytes, so the layout is fixed."""

    value: Annotated[float, "f4"]  # the two targets, which `set_targets` keeps up to date
    win_probability: Annotated[float, "f4"]
    progress: Annotated[float, "f4"]  # so far
    final_progress: Annotated[float, "f4"]  # at the game's end
    control_variates: Annotated[Vector[float], "f4", 2]  # what the next deal added to each target, over the mean deal
    cards: Annotated[NDArray[np.int8], "i1", CARDS.itemsize]  # the position, as its "cards" observation
    head: Annotated[int, "u1"]  # PLAY_ON or DEAL_NOW
    is_leaf: Annotated[int, "u1"]  # 1 if the search chose this position; 0 if it came of filling columns for a deal
    ending: Annotated[int, "u1"]  # of its game, if it is the last


SAMPLE = dtype_of(Sample)
Records: TypeAlias = NDArray[np.void]  # samples or games, as Python holds them
as_cards = record_view(CARDS)


def is_sound(samples: Records) -> bool:
    """Whether samples from a file are positions of numbered deals, as the compiled code takes for granted."""
    seen = np.ascontiguousarray(samples["cards"]).view(CARDS)[:, 0]
    if len(seen) == 0:
        return True
    cards = seen["cards"].view(np.uint8)
    if (
        samples["cards"].min() < 0
        or not np.isin(cards, list(NAMES)).all()
        or not np.isin(seen["suits"], (1, 2, 4)).all()
    ):
        return False
    copies = np.where(np.arange(4) < seen["suits"][:, None], RUNS // seen["suits"][:, None], 0)
    left, shown = copies - seen["foundations"], seen["face_up"].sum(1)
    return bool(
        all(((cards == card).sum(1) <= left[:, card >> 4]).all() for card in CODES.values())
        and (shown + seen["face_down"].sum(1) <= PACK).all()
        and seen["deals_left"].max() <= DEALS
        and np.isin(samples["head"], (PLAY_ON, DEAL_NOW)).all()
    )


@kernel
def restore(sample: Sample, state: State) -> None:
    """Write a sample's concealed state."""
    seen, at = as_cards(sample.cards), 0
    state.deals_left, state.suits, state.completed = seen.deals_left, seen.suits, 0
    for column in range(COLUMNS):
        state.hidden[column] = seen.face_down[column]
        state.height[column] = seen.face_down[column] + seen.face_up[column]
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
def accumulate_state(state: State, embeddings: Embeddings, acc: Accumulator) -> tuple[int, float]:
    """Add all of a state's features, with no cache. Returns its empty columns and its handcrafted evaluation."""
    empties, handcrafted = 0, 0.0 + accumulate_unseen(state, embeddings, acc)
    accumulate_runs(state, lifted_runs(state), embeddings, acc)
    for column in range(COLUMNS):
        empties += state.height[column] == 0
        handcrafted += accumulate_column(state, column, embeddings, acc)
    return min(empties, MAX_EMPTIES), handcrafted
