"""Games that the planner plays to learn from."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.chance import glance, list_unseen, new_pack, outcome, shuffle
from spider_agents.planner.ends import follow
from spider_agents.planner.movegen import take_step
from spider_agents.planner.nnue.columns import as_index, forget
from spider_agents.planner.nnue.features import Weights
from spider_agents.planner.nnue.network import DEAL_NOW, PLAY_ON, as_rounded, probability, standing
from spider_agents.planner.nnue.simd import aligned
from spider_agents.planner.search import explore, search
from spider_agents.planner.workspace import Room, Terms, as_terms, new_terms
from spider_gym.kernel import (
    CARDS,
    CODES,
    DEAL,
    DEALS,
    NAMES,
    PACK,
    RUNS,
    State,
    StateBytes,
    conceal,
    copy_record,
    copy_state,
    inline,
    int64,
    jit_entry,
    lay_out,
    mix,
    new_state,
    noinline,
    play,
    uint64,
    won,
    write_cards,
)

Records: TypeAlias = NDArray[np.void]
GOES_ON, LOST, WON, CUT = range(4)
SAMPLE = np.dtype(
    [
        ("worth", "f4"),  # the targets, which `learn.set_targets` keeps up to date
        ("chance", "f4"),
        ("standing", "f4"),  # the progress so far, as a worth
        ("final", "f4"),  # and at the game's end
        ("luck", "f4", 2),  # what the deal that followed added to both, over the mean deal
        ("cards", "i1", CARDS.itemsize),  # the position, as its "cards" observation
        ("output", "u1"),  # PLAY_ON or DEAL_NOW
        ("chosen", "u1"),  # 1 if the search valued this position; 0 if it came of filling columns for a deal
        ("ending", "u1"),  # of its game, if it is the last
    ],
    align=True,
)
MAX_SAMPLES = PACK  # for a game: one for each reveal and run, and two for each deal
# A deal's luck is how it compares with some others, each after a brief search.
_OTHER_DEALS, _BRIEF, _BRIEF_LIMIT = 5, 20, 400
# Won games are slow to search and teach little, so three in four are cut at this chance to win, and counted as won.
_SURE = 0.985
_GIVE_UP_AFTER = 15_000  # positions; with fewer, open tables are given up, and the network learns to shun them
GAME = np.dtype([(name, "i8") for name in ("suits", "deal", "won")])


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


@noinline
def _keep(state: State, sample: Any, output: int, chosen: bool) -> None:
    write_cards(state, sample.cards)
    sample.output, sample.chosen, sample.standing, sample.ending = output, chosen, standing(state), GOES_ON


@inline
def _try_deals(seen: State, seed: int, weights: Weights, terms: Terms, room: Room) -> tuple[float, float]:
    """The mean worth and chance to win after some deals that might come."""
    pack, worth, chance = new_pack(), 0.0, 0.0
    cards = pack.cards[: list_unseen(seen, pack)]
    for trial in range(_OTHER_DEALS):
        shuffle(cards, mix(seed + uint64(trial)))
        found, _ = glance(seen, True, cards, weights, terms, room, _BRIEF_LIMIT)
        worth, chance = worth + found[0] / _OTHER_DEALS, chance + found[1] / _OTHER_DEALS
    return worth, chance


@inline
def _play_game(game: Any, weights: Weights, terms: Terms, room: Room, samples: Records) -> int:
    state, seen, end = new_state(), new_state(), new_state()
    forget(room.columns, as_index(room.lookup))  # so that no game depends on its worker's earlier ones
    lay_out(state, game.suits, game.deal, 0)
    brief = new_terms()
    copy_record(brief, terms)
    brief.budget = _BRIEF
    count, dealt, usual, ending = 0, 0, (0.0, 0.0), GOES_ON
    while ending == GOES_ON:
        copy_state(seen, state)
        conceal(seen)
        if dealt:
            found = outcome(seen, brief, room.nodes, explore(seen, weights, brief, room, _BRIEF_LIMIT, 0.0)[0])
            for sample in samples[count - dealt : count]:
                for part in range(2):
                    sample.luck[part] = (found[part] - usual[part]) * _OTHER_DEALS / (_OTHER_DEALS + 1)
        best, _ = search(seen, weights, terms, room)
        if best < 0:
            ending = WON if won(state) else LOST
            break
        copy_state(end, seen)
        length, dealt = follow(end, weights, terms, room, best, room.line), 0
        for index, step in enumerate(room.line[:length]):
            chosen = index == room.nodes[best].depth and room.line[length - 1] == DEAL
            if chosen or step == DEAL:
                _keep(seen, samples[count], DEAL_NOW, chosen)
                count, dealt = count + 1, dealt + 1
            if step == DEAL:
                usual = _try_deals(seen, mix(uint64(game.deal ^ count)), weights, brief, room)
                play(state, DEAL)
            else:
                take_step(seen, int64(step))
                take_step(state, int64(step))
        if not dealt and not won(state):
            _keep(seen, samples[count], PLAY_ON, True)
            count += 1
            ending = CUT if probability(room.nodes[best].chance) > _SURE and game.deal & 3 else GOES_ON
    game.won = ending != LOST
    if count:
        samples[count - 1].ending, samples[count - 1].final = ending, standing(state)
    return count


@jit_entry
def _play_games(rounded: StateBytes, terms: StateBytes, room: Room, games: Records, samples: Records) -> int:
    count = 0
    for game in games:
        count += _play_game(game, as_rounded(rounded), as_terms(terms), room, samples[count:])
    return count


def play_games(rounded: StateBytes, terms: StateBytes, games: Records) -> tuple[Records, Records]:
    """The games with their results, and their samples: the end of each line."""
    room = Room.of(terms, _GIVE_UP_AFTER)
    games, samples, weights = games.copy(), np.zeros(len(games) * MAX_SAMPLES, SAMPLE), aligned(len(rounded), np.uint8)
    weights[:] = rounded  # which may have come from another process
    return games, samples[: _play_games(weights, terms, room, games, samples)]
