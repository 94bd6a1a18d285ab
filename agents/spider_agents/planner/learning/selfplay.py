"""Games that the planner plays to learn from. It takes the root search's best line, with no successive halving."""

from typing import Annotated

import numpy as np

from spider_agents.planner.chance import estimate_of
from spider_agents.planner.learning.samples import ADJUDICATED, LOSS, ONGOING, SAMPLE, VICTORY, Records, Sample
from spider_agents.planner.learning.variates import control_variates
from spider_agents.planner.movegen import make_macro
from spider_agents.planner.nnue.columns import clear
from spider_agents.planner.nnue.network import (
    DEAL_NOW,
    PLAY_ON,
    Network,
    NetworkBytes,
    as_network,
    progress,
)
from spider_agents.planner.nnue.simd import aligned
from spider_agents.planner.params import ParamsBytes, SearchParams, as_params
from spider_agents.planner.pv import principal_variation
from spider_agents.planner.search import search
from spider_agents.planner.workspace import Workspace
from spider_gym.kernel import (
    DEAL,
    PACK,
    State,
    Vector,
    conceal,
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
    state, seen, leaf = new_state(), new_state(), new_state()
    clear(workspace.cache)  # so that no game depends on its worker's earlier ones
    lay_out(state, game.suits, game.deal, 0)
    _observe(state, seen)
    count, ending = 0, ONGOING
    while ending == ONGOING:
        best = search(seen, network, params, workspace).best
        if best < 0:
            ending = VICTORY if won(state) else LOSS
            break
        copy_state(leaf, seen)
        line = workspace.line[: principal_variation(leaf, network, params, workspace, best, workspace.line)]
        expected, first, dealing = estimate_of(seen, params, workspace.nodes, best), count, line[-1] == DEAL
        if not dealing and expected.win_probability > _ADJUDICATE_AT and game.deal & 3:
            ending = ADJUDICATED
        count += _play_line(state, seen, line, int64(workspace.nodes[best].depth), samples[count:])
        if dealing:
            play(state, DEAL)
        _observe(state, seen)
        if won(state):
            ending = VICTORY
        elif ending == ONGOING:
            seed = mix(uint64(game.deal ^ count))
            value, win = control_variates(leaf, expected, seen, seed, network, params, workspace)
            for sample in samples[first:count]:
                sample.control_variates[0], sample.control_variates[1] = value, win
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
