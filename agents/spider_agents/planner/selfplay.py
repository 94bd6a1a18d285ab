"""Self-play: the games that the planner learns from, the positions that it keeps, and their targets by TD(lambda).

The planner plays the root search's best line, with no successive halving.

Nearly all of a target's noise is the luck of the next cards. Brief searches of those cards, and of others drawn from
the unseen ones, measure that luck. Its mean is zero, so it is a *control variate*: taking it out keeps a target's mean.
"""

from collections.abc import Callable
from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spider_agents.planner.halving import (
    Estimate,
    draw,
    estimate_of,
    list_unseen,
    new_unseen_cards,
    search_chance_sample,
)
from spider_agents.planner.movegen import make_macro
from spider_agents.planner.nnue.accumulator import clear
from spider_agents.planner.nnue.features import (
    MAX_EMPTIES,
    Accumulator,
    Embeddings,
    accumulate_column,
    accumulate_runs,
    accumulate_unseen,
    in_int16,
    lifted_runs,
)
from spider_agents.planner.nnue.network import (
    DEAL_NOW,
    PLAY_ON,
    VALUE_OF_PROGRESS,
    WIN,
    Network,
    NetworkBytes,
    as_network,
    forward,
    progress,
    to_probability,
)
from spider_agents.planner.nnue.simd import CACHE_LINE, aligned
from spider_agents.planner.pv import principal_variation
from spider_agents.planner.search import brief_search, search
from spider_agents.planner.workspace import ParamsBytes, SearchParams, Workspace, as_params, new_params
from spider_gym.core._numba.jit import int64, jit_entry, kernel, noinline, uint64
from spider_gym.core._numba.records import Vector, copy_record, dtype_of, local_record, record_view
from spider_gym.core.deals import lay_out, mix
from spider_gym.core.information_set import conceal
from spider_gym.core.observations import CARDS, write_cards
from spider_gym.core.rules import DEAL_CODE, measure, play, won
from spider_gym.core.state import CODES, COLUMNS, DEALS, KING, NAMES, PACK, RUNS, State, copy_state, new_state, rank_of

# How a game ends. An adjudicated one was stopped because its win was all but certain.
ONGOING, LOSS, VICTORY, ADJUDICATED = range(4)
_MAX_SAMPLES = PACK  # for a game: one for each reveal and run, and two for each deal
# Won games are slow to search and teach little, so three in four are adjudicated as won at this win probability.
_ADJUDICATE_AT = 0.985
_GIVE_UP_AFTER = 15_000  # positions; with fewer, open positions are given up, and the network learns to shun them
# The brief searches' budgets, by the deals left. In the opening, one move deep explains nearly all of the luck.
_REVEAL_BUDGETS, _DEAL_BUDGETS = (31, 25, 19, 13, 7, 1), (80, 68, 56, 44, 32, 0)
_BRIEF_LIMIT = 400
_WIN_LAMBDA = 0.5  # the lambda of the win probability's target


class Sample:
    """A position to learn from. Checkpoints hold these as bytes, so the layout is fixed."""

    value: Annotated[float, "f4"]  # the two targets, which `set_targets` keeps up to date
    win_probability: Annotated[float, "f4"]
    progress: Annotated[float, "f4"]  # so far
    final_progress: Annotated[float, "f4"]  # at the game's end
    control_variates: Annotated[Vector[float], "f4", 2]  # what the next deal added to each target, over the mean deal
    cards: Annotated[NDArray[np.int8], "i1", CARDS.itemsize]  # the position, as its "cards" observation
    head: Annotated[int, "u1"]  # PLAY_ON or DEAL_NOW
    is_leaf: Annotated[int, "u1"]  # 1 if the search chose this position; 0 if it came of filling columns for a deal
    ending: Annotated[int, "u1"]  # of its game, if it is the last


class SelfPlayGame:
    suits: Annotated[int, "i8"]
    deal: Annotated[int, "i8"]
    won: Annotated[int, "i8"]


class TdParams:
    gamma: Annotated[float, "f8"]
    td_lambda: Annotated[float, "f8"]
    win_bonus: Annotated[float, "f8"]


SAMPLE, GAME, TD_PARAMS = dtype_of(Sample), dtype_of(SelfPlayGame), dtype_of(TdParams)
Records: TypeAlias = NDArray[np.void]  # samples or games, as Python holds them
_as_cards = record_view(CARDS)
_new_accumulator: Callable[[], Accumulator] = local_record(in_int16(Accumulator), CACHE_LINE)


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
    seen, at = _as_cards(sample.cards), 0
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


@kernel
def _rank_revealed(leaf: State, shown: State) -> int:
    """The rank of the first card that has flipped in `leaf`, or 0 if none has."""
    for column in range(COLUMNS):
        top = int64(leaf.height[column]) - 1
        if top >= 0 and leaf.cards[column, top] == 0:
            return rank_of(shown.cards[column, top])
    return 0


@noinline
def control_variates(
    leaf: State,
    expected: Estimate,
    shown: State,
    seed: int,
    network: Network,
    params: SearchParams,
    workspace: Workspace,
) -> tuple[float, float]:
    """What the cards that turned `leaf` into `shown` added to the value and to the win probability.

    There are 13 trials, each a deal or a card of one rank. The cards that came stand for one of them.
    """
    dealing = shown.deals_left < leaf.deals_left
    actual_trial = 0 if dealing else _rank_revealed(leaf, shown) - 1
    if actual_trial < 0:
        return 0.0, 0.0
    unseen, brief = new_unseen_cards(), new_params()
    copy_record(brief, params)
    brief.budget = (_DEAL_BUDGETS if dealing else _REVEAL_BUDGETS)[shown.deals_left]
    # A search that stops before it finds any line says halfway between a loss and what was expected.
    unsure = Estimate((expected.value + progress(leaf)) / 2, expected.win_probability / 2, 0.0)
    result = brief_search(shown, network, brief, workspace, _BRIEF_LIMIT)
    actual = unsure if result.best < 0 and result.cut_short else estimate_of(shown, brief, workspace.nodes, result.best)
    size, value, win = list_unseen(leaf, unseen), 0.0, 0.0
    for trial in range(KING):
        weight = draw(unseen, size, dealing, int64(seed >> uint64(48)), trial, mix(seed + uint64(trial)))
        if weight > 0 and trial != actual_trial:
            cards, weight = unseen.drawn[:size], 1 / KING if dealing else weight
            other, stopped = search_chance_sample(leaf, dealing, cards, network, brief, workspace, _BRIEF_LIMIT)
            other = unsure if stopped else other
            value += weight * (actual.value - other.value)
            win += weight * (actual.win_probability - other.win_probability)
    return value, win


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
    dealing, count = line[-1] == DEAL_CODE, 0
    for index, macro in enumerate(line):
        if dealing and (index == leaf_depth or macro == DEAL_CODE):
            _keep(seen, samples[count], DEAL_NOW, index == leaf_depth)
            count += 1
        if macro != DEAL_CODE:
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
    """Play one game, and return how many samples it kept."""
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
        expected, first, dealing = estimate_of(seen, params, workspace.nodes, best), count, line[-1] == DEAL_CODE
        if not dealing and expected.win_probability > _ADJUDICATE_AT and game.deal & 3:
            ending = ADJUDICATED
        count += _play_line(state, seen, line, int64(workspace.nodes[best].depth), samples[count:])
        if dealing:
            play(state, DEAL_CODE)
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


@jit_entry
def set_targets(
    network_bytes: NetworkBytes, replay_buffer: Vector[Sample], end: int, count: int, given: Vector[TdParams]
) -> None:
    """Give targets, by this network, to the `count` samples before `end` in a ring. `end` follows a game's last.

    A position's value is its progress so far plus the progress to come, discounted by `gamma` at each deal; a win adds
    `win_bonus` times a whole game's. Wins alone are too rare and too distant to learn from quickly. The win
    probability has a target of its actual. Each deal's control variate is taken from both, which keeps their means.
    """
    network, state, params = as_network(network_bytes), new_state(), given[0]
    value = win = 0.0  # the lambda-returns from the next sample on
    for index in range(end - 1, end - count - 1, -1):
        sample, acc = replay_buffer[index % len(replay_buffer)], _new_accumulator()
        restore(sample, state)
        empties, handcrafted = accumulate_state(state, network, acc)
        outputs = forward(state, network, acc, empties, handcrafted)
        predicted_value, predicted_win = outputs[sample.head], to_probability(outputs[WIN + sample.head])
        if sample.ending == ADJUDICATED:
            value, win = predicted_value, predicted_win
        elif sample.ending != ONGOING:
            win = 1.0 * (sample.ending == VICTORY)
            value = sample.final_progress + VALUE_OF_PROGRESS * params.win_bonus * win
        discount = params.gamma if sample.head == DEAL_NOW else 1.0
        sample.value = sample.progress + discount * (value - sample.control_variates[0] - sample.progress)
        sample.win_probability = win - sample.control_variates[1]
        if sample.is_leaf:
            value = predicted_value + params.td_lambda * (sample.value - predicted_value)
            win = predicted_win + _WIN_LAMBDA * (sample.win_probability - predicted_win)
