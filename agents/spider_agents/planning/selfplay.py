"""Games that the planner plays to learn from, as positions with TD(lambda) targets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_agents.planning.compound import cost_of, take_step
from spider_agents.planning.search import Room, as_terms, search
from spider_agents.planning.value import CHANCE, DEAL_NOW, PLAY_ON, Floats, Weights, as_weights, judge, probability
from spider_gym.core.cards import CODES, NAMES
from spider_gym.core.deals import lay_out
from spider_gym.core.jit import entry, int64, kernel, routine
from spider_gym.core.observations import CARDS, write_cards
from spider_gym.core.rewards import shaped
from spider_gym.core.rules import play, won
from spider_gym.core.sight import conceal
from spider_gym.core.state import DEAL, DEALS, PACK, RUNS, Memory, Table, as_table, copy_table, new_table

# A position is stored as its "cards" observation.
SAMPLE = np.dtype(
    [("worth", "f4"), ("chance", "f4"), ("standing", "f4"), ("cards", "i1", CARDS.itemsize), ("output", "i2")],
    align=True,
)
MOST_SAMPLES = PACK  # for a game: one for each reveal and run, and two for each deal
GAME = np.dtype([(name, "i8") for name in ("suits", "deal", "won", "moves", "samples")])
_CHANCE_LAMBDA = 0.9
RETURNS = np.dtype([(name, "f8") for name in ("gamma", "td_lambda", "win_bonus")])
_WORTH_OF_PROGRESS, _WORTH_OF_NONE = 5.0, -3.3
_FILLED, _CHOSEN = 0, 4  # marks in a sample's output until the game is over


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
def _standing(table: Table) -> float:
    """The shaped reward's progress, without its win, on about the scale of the hand score."""
    return _WORTH_OF_PROGRESS * (shaped(table) - won(table)) + _WORTH_OF_NONE


@routine
def _keep(table: Table, weights: Weights, sample: Any, output: int, mark: int) -> None:
    write_cards(table, sample.cards)
    outputs = judge(table, weights)
    sample.output, sample.standing = output | mark, _standing(table)
    sample.worth, sample.chance = outputs[output], probability(outputs[CHANCE + output])


@kernel
def _set_targets(samples: Any, worth: float, chance: float, returns: Any) -> None:
    """Replace the network's estimates with returns, from the game's end backward."""
    for index in range(len(samples) - 1, -1, -1):
        sample = samples[index]
        estimates = sample.worth, sample.chance
        discount = returns.gamma if sample.output & DEAL_NOW else 1.0
        sample.worth, sample.chance = sample.standing + discount * (worth - sample.standing), chance
        if sample.output & _CHOSEN:
            worth = sample.worth + (1 - returns.td_lambda) * (estimates[0] - sample.worth)
            chance += (1 - _CHANCE_LAMBDA) * (estimates[1] - chance)
        sample.output &= DEAL_NOW


@entry
def play_games(
    flat_weights: Floats,
    terms: Memory,
    returns: NDArray[np.void],
    room: Room,
    games: NDArray[np.void],
    samples: NDArray[np.void],
) -> int:
    """Play `games`, filling in their results, and return how many samples they gave.

    A position is worth its progress so far, plus the progress to come, discounted by `gamma` at each deal, with a win
    adding `win_bonus` times a whole game's. Wins alone are too rare and too distant to learn from quickly.

    A decision gives the end of its line alone. Positions on the way are worth as much as that end, and learning so
    flattens the values that order the search.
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
            for index in range(length):
                step = int64(room.line[index])
                if index == chosen or step == DEAL:
                    _keep(seen, weights, samples[count], DEAL_NOW, _CHOSEN if index == chosen else _FILLED)
                    count += 1
                if step == DEAL:
                    play(table, DEAL)
                else:
                    take_step(seen, step)
                    take_step(table, step)
                game.moves += max(cost_of(step), 1)
            if chosen == length and not won(table):
                _keep(seen, weights, samples[count], PLAY_ON, _CHOSEN)
                count += 1
        game.won, game.samples = won(table), count - first
        worth = _standing(table) + _WORTH_OF_PROGRESS * returns[0].win_bonus * game.won
        _set_targets(samples[first:count], worth, game.won, returns[0])
    return count
