"""Games that the planner plays to learn from, as positions with TD(lambda) targets."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_agents.planning.compound import cost_of, take_step
from spider_agents.planning.search import Room, as_terms, search
from spider_agents.planning.value import CHANCE, DEAL_NOW, PLAY_ON, Floats, Weights, as_weights, judge
from spider_gym.core.cards import CODES, NAMES
from spider_gym.core.deals import lay_out, mix
from spider_gym.core.jit import entry, int64, kernel, routine, uint64
from spider_gym.core.observations import CARDS, write_cards
from spider_gym.core.rewards import shaped
from spider_gym.core.rules import play, won
from spider_gym.core.sight import conceal
from spider_gym.core.state import DEAL, DEALS, PACK, RUNS, Memory, Table, as_table, copy_table, new_table

# A position is stored as its "cards" observation.
SAMPLE = np.dtype([("worth", "f4"), ("chance", "f4"), ("cards", "i1", CARDS.itemsize), ("output", "i2")], align=True)
MOST_SAMPLES = 3 * (PACK + 5 + 8)  # for a game: three for each reveal, deal and run
GAME = np.dtype([(name, "i8") for name in ("suits", "deal", "won", "moves", "samples")])
_WORTH_LAMBDA, _CHANCE_LAMBDA = 0.7, 0.85
_LOSS_CREDIT = 0.4  # A loss is worth this times the square of its progress, or nothing is learned before the first win.
_PROGRESS_AT_START = 44 / 148
_INNER, _CHOSEN, _FILLED = 0, 4, 8  # marks in a sample's output until the game is over


def is_sound(samples: NDArray[np.void]) -> bool:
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
        and np.isin(samples["output"], (PLAY_ON, DEAL_NOW)).all()
    )


@kernel
def _probability(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


@routine
def _keep(table: Table, weights: Weights, sample: Any, output: int, mark: int) -> None:
    write_cards(table, sample.cards)
    sample.output = output | mark
    if mark == _CHOSEN:
        outputs = judge(table, weights)
        sample.worth = 1.0 if won(table) else _probability(outputs[output])
        sample.chance = 1.0 if won(table) else _probability(outputs[CHANCE + output])


@kernel
def _set_targets(samples: Any, worth: float, chance: float) -> None:
    """Replace the network's estimates with returns, from the game's end backward."""
    for index in range(len(samples) - 1, -1, -1):
        sample = samples[index]
        estimates = sample.worth, sample.chance
        sample.worth, sample.chance = worth, chance
        if sample.output & _CHOSEN:
            worth += (1 - _WORTH_LAMBDA) * (estimates[0] - worth)
            chance += (1 - _CHANCE_LAMBDA) * (estimates[1] - chance)
        sample.output &= DEAL_NOW


@entry
def play_games(
    flat_weights: Floats, terms: Memory, room: Room, games: NDArray[np.void], samples: NDArray[np.void]
) -> int:
    """Play `games`, filling in their results, and return how many samples they gave.

    A decision gives the end of its line, and one position on the way, which teaches the network to order the search.
    """
    weights, table, seen, count = (
        as_weights(flat_weights),
        as_table(new_table().memory),
        as_table(new_table().memory),
        0,
    )
    for game in games:
        lay_out(table, game.suits, game.deal, 0)
        first, game.moves = count, 0
        while not won(table):
            copy_table(seen, table)
            conceal(seen)
            length, chosen = search(seen, weights, as_terms(terms), room)
            if length == 0:
                break
            inner = int64(mix(uint64(game.deal + count - first)) % uint64(max(chosen, 1)))
            for index in range(length):
                step = int64(room.line[index])
                if index == inner:
                    _keep(seen, weights, samples[count], PLAY_ON, _INNER)
                    count += 1
                if index == chosen or step == DEAL:
                    _keep(seen, weights, samples[count], DEAL_NOW, _CHOSEN if index == chosen else _FILLED)
                    count += 1
                if step == DEAL:
                    play(table, DEAL)
                else:
                    take_step(seen, step)
                    take_step(table, step)
                game.moves += max(cost_of(step), 1)
            if chosen == length:
                _keep(seen, weights, samples[count], PLAY_ON, _CHOSEN)
                count += 1
        game.won, game.samples = won(table), count - first
        credit = _LOSS_CREDIT * (shaped(table) + _PROGRESS_AT_START) ** 2
        _set_targets(samples[first:count], 1.0 if game.won else credit, game.won)
    return count
