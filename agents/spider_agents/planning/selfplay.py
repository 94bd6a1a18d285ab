"""Games that the planner plays to learn from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_agents.planning.compound import cost_of, take_step
from spider_agents.planning.search import Room, as_terms, search
from spider_agents.planning.value import DEAL_NOW, PLAY_ON, Floats, as_weights
from spider_gym.core.cards import CODES, NAMES
from spider_gym.core.deals import lay_out
from spider_gym.core.jit import entry, int64, kernel, routine
from spider_gym.core.observations import CARDS, write_cards
from spider_gym.core.rewards import shaped
from spider_gym.core.rules import play, won
from spider_gym.core.sight import conceal
from spider_gym.core.state import DEAL, DEALS, PACK, RUNS, Memory, Table, as_table, copy_table, new_table

SAMPLE = np.dtype(
    [
        ("worth", "f4"),  # the targets, which `learn.set_targets` keeps up to date
        ("chance", "f4"),
        ("standing", "f4"),  # the progress so far, as a worth
        ("final", "f4"),  # and at the game's end
        ("cards", "i1", CARDS.itemsize),  # the position, as its "cards" observation
        ("output", "u1"),  # PLAY_ON or DEAL_NOW
        ("chosen", "u1"),  # 1 if the search valued this position; 0 if it came of filling columns for a deal
        ("last", "u1"),  # of its game
        ("won", "u1"),
    ],
    align=True,
)
MOST_SAMPLES = PACK  # for a game: one for each reveal and run, and two for each deal
GAME = np.dtype([(name, "i8") for name in ("suits", "deal", "won", "moves")])
WORTH_OF_PROGRESS, _WORTH_OF_NONE = 5.0, -3.3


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
    return WORTH_OF_PROGRESS * (shaped(table) - won(table)) + _WORTH_OF_NONE


@routine
def _keep(table: Table, sample: Any, output: int, chosen: bool) -> None:
    write_cards(table, sample.cards)
    sample.output, sample.chosen, sample.standing, sample.last = output, chosen, _standing(table), False


@entry
def play_games(
    flat_weights: Floats, terms: Memory, room: Room, games: NDArray[np.void], samples: NDArray[np.void]
) -> int:
    """Play `games`, filling in their results, and return how many samples they gave: the end of each line."""
    weights, table, seen = as_weights(flat_weights), as_table(new_table().memory), as_table(new_table().memory)
    count = 0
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
                    _keep(seen, samples[count], DEAL_NOW, index == chosen)
                    count += 1
                if step == DEAL:
                    play(table, DEAL)
                else:
                    take_step(seen, step)
                    take_step(table, step)
                game.moves += max(cost_of(step), 1)
            if chosen == length and not won(table):
                _keep(seen, samples[count], PLAY_ON, True)
                count += 1
        game.won = won(table)
        if count > first:
            samples[count - 1].last, samples[count - 1].won, samples[count - 1].final = True, game.won, _standing(table)
    return count
