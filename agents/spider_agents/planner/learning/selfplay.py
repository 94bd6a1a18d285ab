"""Games that the planner plays to learn from. It takes the root search's best line, with no successive halving."""

from typing import Annotated

import numpy as np

from spider_agents.planner.chance import estimate_of, list_unseen, new_unseen_cards, search_chance_sample, shuffle
from spider_agents.planner.learning.samples import ADJUDICATED, LOSS, ONGOING, SAMPLE, VICTORY, Records, Sample
from spider_agents.planner.movegen import make_macro
from spider_agents.planner.nnue.columns import clear
from spider_agents.planner.nnue.network import (
    DEAL_NOW,
    PLAY_ON,
    Network,
    NetworkBytes,
    as_network,
    progress,
    to_probability,
)
from spider_agents.planner.nnue.simd import aligned
from spider_agents.planner.params import ParamsBytes, SearchParams, as_params, new_params
from spider_agents.planner.pv import principal_variation
from spider_agents.planner.search import brief_search, search
from spider_agents.planner.workspace import Workspace
from spider_gym.kernel import (
    DEAL,
    PACK,
    State,
    Vector,
    conceal,
    copy_record,
    copy_state,
    dtype_of,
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

_MAX_SAMPLES = PACK  # for a game: one for each reveal and run, and two for each deal
# A deal's control variate is how it compares with some others, each after a brief search.
_OTHER_DEALS, _BRIEF_BUDGET, _BRIEF_LIMIT = 5, 20, 400
# Won games are slow to search and teach little, so three in four are adjudicated as won at this win probability.
_ADJUDICATE_AT = 0.985
_GIVE_UP_AFTER = 15_000  # positions; with fewer, open positions are given up, and the network learns to shun them


class SelfPlayGame:
    suits: Annotated[int, "i8"]
    deal: Annotated[int, "i8"]
    won: Annotated[int, "i8"]


GAME = dtype_of(SelfPlayGame)


@noinline
def _observe(state: State, seen: State) -> None:
    copy_state(seen, state)
    conceal(seen)


@noinline
def _keep(state: State, sample: Sample, head: int, is_leaf: bool) -> None:
    write_cards(state, sample.cards)
    sample.head, sample.is_leaf, sample.progress, sample.ending = head, is_leaf, progress(state), ONGOING


@noinline
def _mean_deal(
    seen: State, seed: int, network: Network, brief: SearchParams, workspace: Workspace
) -> tuple[float, float]:
    """The mean value and win probability after some deals that might come."""
    unseen, value, win = new_unseen_cards(), 0.0, 0.0
    cards = unseen.by_rank[: list_unseen(seen, unseen)]
    for trial in range(_OTHER_DEALS):
        shuffle(cards, mix(seed + uint64(trial)))
        estimate, _ = search_chance_sample(seen, True, cards, network, brief, workspace, _BRIEF_LIMIT)
        value, win = value + estimate.value / _OTHER_DEALS, win + estimate.win_probability / _OTHER_DEALS
    return value, win


@noinline
def _deal(
    state: State,
    seen: State,
    seed: int,
    network: Network,
    brief: SearchParams,
    workspace: Workspace,
    samples: Vector[Sample],
) -> None:
    """Deal, and give `samples` the control variates: how much better than the mean of all the deals tried it was."""
    mean_value, mean_win = _mean_deal(seen, seed, network, brief, workspace)
    play(state, DEAL)
    _observe(state, seen)
    best = brief_search(seen, network, brief, workspace, _BRIEF_LIMIT).best
    actual = estimate_of(seen, brief, workspace.nodes, best)
    for sample in samples:
        sample.control_variates[0] = (actual.value - mean_value) * _OTHER_DEALS / (_OTHER_DEALS + 1)
        sample.control_variates[1] = (actual.win_probability - mean_win) * _OTHER_DEALS / (_OTHER_DEALS + 1)


@noinline
def _play_line(state: State, seen: State, line: Vector[int], leaf_depth: int, samples: Vector[Sample]) -> int:
    """Make a line's moves, but for its deal, in the game and in what the player has seen. Returns the samples kept.

    A line that deals gives its leaf and the position with its columns filled; any other gives its end.
    """
    dealing, count = line[-1] == DEAL, 0
    for index, macro in enumerate(line):
        if dealing and (index == leaf_depth or macro == DEAL):
            _keep(seen, samples[count], DEAL_NOW, index == leaf_depth)
            count += 1
        if macro != DEAL:
            make_macro(seen, int64(macro))
            make_macro(state, int64(macro))
    if not dealing and not won(state):
        _keep(seen, samples[count], PLAY_ON, True)
        count += 1
    return count


@noinline
def _play_game(
    game: SelfPlayGame, network: Network, params: SearchParams, workspace: Workspace, samples: Vector[Sample]
) -> int:
    """Returns how many samples it kept."""
    state, seen, scratch, brief = new_state(), new_state(), new_state(), new_params()
    copy_record(brief, params)
    brief.budget = _BRIEF_BUDGET
    clear(workspace.cache)  # so that no game depends on its worker's earlier ones
    lay_out(state, game.suits, game.deal, 0)
    count, ending = 0, ONGOING
    while ending == ONGOING:
        _observe(state, seen)
        best = search(seen, network, params, workspace).best
        if best < 0:
            ending = VICTORY if won(state) else LOSS
            break
        copy_state(scratch, seen)
        line = workspace.line[: principal_variation(scratch, network, params, workspace, best, workspace.line)]
        leaf, first = workspace.nodes[best], count
        count += _play_line(state, seen, line, int64(leaf.depth), samples[count:])
        if line[-1] == DEAL:
            _deal(state, seen, mix(uint64(game.deal ^ count)), network, brief, workspace, samples[first:count])
        elif not won(state) and to_probability(leaf.win_output) > _ADJUDICATE_AT and game.deal & 3:
            ending = ADJUDICATED
    game.won = ending != LOSS
    if count:
        samples[count - 1].ending, samples[count - 1].final_progress = ending, progress(state)
    return count


@jit_entry
def _play_games(
    network: NetworkBytes,
    params: ParamsBytes,
    workspace: Workspace,
    games: Vector[SelfPlayGame],
    samples: Vector[Sample],
) -> int:
    count = 0
    for game in games:
        count += _play_game(game, as_network(network), as_params(params), workspace, samples[count:])
    return count


def play_games(network: NetworkBytes, params: ParamsBytes, games: Records) -> tuple[Records, Records]:
    """The games with their results, and their samples."""
    workspace, samples = Workspace.of(params, _GIVE_UP_AFTER), np.zeros(len(games) * _MAX_SAMPLES, SAMPLE)
    games, local = games.copy(), aligned(len(network), np.uint8)
    local[:] = network  # which may have come from another process, at any address
    return games, samples[: _play_games(local, params, workspace, games, samples)]
