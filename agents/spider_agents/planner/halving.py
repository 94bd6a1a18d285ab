"""Successive halving over the root candidates: the best lines meet chance samples, and each round drops the worse half.

A *chance sample* is a determinization at a leaf: it draws the cards that the leaf's line would reveal or deal, and
searches on from there. Only those cards are drawn, from the unseen ones, so that search knows no more than a player
then would. The samples are seeded by the visible position alone. Every candidate meets the same cards (common random
numbers), so the luck of the draw cancels.

`choose_line` runs the steps in order. No sample of a round depends on another, so threads can share them out.
"""

import math
from typing import Annotated, NamedTuple

from spider_agents.planner.nnue.network import LOGIT_SCALE, VALUE_OF_A_WIN, Network, progress, to_probability
from spider_agents.planner.pv import principal_variation
from spider_agents.planner.search import SearchResult, brief_search, is_all_seen, is_win, line_cost, share_of_budget
from spider_agents.planner.workspace import (
    MAX_CANDIDATES,
    MAX_EXTENSION,
    MAX_LINE_LENGTH,
    SearchParams,
    TreeNode,
    Workspace,
    new_params,
)
from spider_gym.core._numba.jit import float64, int64, kernel, noinline, uint64
from spider_gym.core._numba.records import Matrix, Vector, copy_record, dtype_of, local_record, record_view
from spider_gym.core.deals import STRIDE, mix
from spider_gym.core.hashing import new_hashes, position_hash
from spider_gym.core.information_set import count_unseen
from spider_gym.core.rules import DEAL_CODE, measure, play, won
from spider_gym.core.state import (
    COLUMNS,
    DEALS,
    HIGHEST_CARD,
    KING,
    PACK,
    STATE,
    State,
    as_state,
    card_of,
    copy_state,
    new_state,
)

_DEALS_A_ROUND = 2 * KING
_MARGIN = 0.2  # in utility; a leaf further behind the best is no candidate
_DECIDED = 0.98  # With this probability of a win, or of a loss, chance samples change little.
_MIN_PROBABILITY = 1e-4  # keeps a logit finite
# The root search's utility counts as this many rounds. A round of reveals covers every rank, so it is trusted more.
_PRIOR_FOR_REVEALS, _PRIOR_FOR_DEALS = 0.4, 3.0


class UnseenCards:
    counts: Annotated[Vector[int], "u1", HIGHEST_CARD + 1]  # by card
    by_rank: Annotated[Vector[int], "u1", PACK]
    drawn: Annotated[Vector[int], "u1", PACK]


class Estimate(NamedTuple):
    value: float
    win_probability: float
    cost: float  # of the moves to the leaf, and those still to go


class _Candidate:
    leaf: Annotated[Vector[int], "u1", STATE.itemsize]  # the State where its line ends, before any deal
    line: Annotated[Vector[int], "i4", MAX_LINE_LENGTH]
    length: Annotated[int, "i8"]
    # From the root search.
    utility: Annotated[float, "f8"]
    value: Annotated[float, "f8"]
    win_probability: Annotated[float, "f8"]
    cost: Annotated[float, "f8"]
    # This round's chance samples, by trial: the fields of each Estimate, times its weight in the round's mean.
    samples: Annotated[Matrix[float], "f8", (_DEALS_A_ROUND, len(Estimate._fields))]
    # Each round's mean over its chance samples, summed over the rounds.
    total_value: Annotated[float, "f8"]
    total_win_probability: Annotated[float, "f8"]
    total_cost: Annotated[float, "f8"]
    score: Annotated[float, "f8"]  # what the candidates are ranked by


class Halving:
    records: Annotated[Matrix[int], "u1", (MAX_CANDIDATES, dtype_of(_Candidate).itemsize)]
    nodes: Annotated[Vector[int], "i8", MAX_CANDIDATES]
    ranking: Annotated[Vector[int], "i8", MAX_CANDIDATES]  # indices of `records`, best first
    alive: Annotated[int, "i8"]  # how many candidates are still in
    sample_budget: Annotated[int, "i8"]
    rounds: Annotated[int, "i8"]  # played so far
    dealing: Annotated[int, "i8"]  # whether the candidates' lines go on to a deal
    winning: Annotated[int, "i8"]  # whether the best leaf is a win


_as_candidate, _new_halving = record_view(_Candidate), local_record(Halving)
new_unseen_cards = local_record(UnseenCards)


@kernel
def list_unseen(state: State, unseen: UnseenCards) -> int:
    """Write `unseen.counts` and `unseen.by_rank`, and return how many cards there are."""
    size = 0
    count_unseen(state, unseen.counts)
    for rank in range(1, KING + 1):
        for suit in range(4):
            for _ in range(unseen.counts[card_of(rank, suit)]):
                unseen.by_rank[size] = card_of(rank, suit)
                size += 1
    return size


@kernel
def _shuffle(cards: Vector[int], seed: int) -> None:
    """Fisher-Yates, in another order than the kernel's shuffles. The planner's moves depend on it."""
    for at in range(len(cards)):
        other = at + int64(mix(seed + uint64(at) * STRIDE) % uint64(len(cards) - at))
        cards[at], cards[other] = cards[other], cards[at]


@kernel
def draw(unseen: UnseenCards, size: int, dealing: bool, round_: int, trial: int, seed: int) -> float:
    """Write a chance sample to `unseen.drawn`, and return its weight in the round's mean.

    Deals are drawn at random. Reveals are stratified: trial n shows a card of rank n + 1, with that rank's probability.
    """
    drawn = unseen.drawn[:size]
    for at in range(size):
        drawn[at] = unseen.by_rank[at]
    if dealing:
        _shuffle(drawn, seed)
        return 1 / _DEALS_A_ROUND
    lower = copies = 0
    for suit in range(4):
        copies += unseen.counts[card_of(trial + 1, suit)]
        for rank in range(1, trial + 1):
            lower += unseen.counts[card_of(rank, suit)]
    if copies:
        # Later rounds take the rank's other copies, as far from the earlier ones as can be.
        first = lower + int64((0.382 * round_ + 0.618 * (trial + size)) % 1 * copies)
        drawn[0], drawn[first] = drawn[first], drawn[0]
        _shuffle(drawn[1:], seed)
    return copies / size


@kernel
def estimate_of(root: State, params: SearchParams, nodes: Vector[TreeNode], best: int) -> Estimate:
    """What a search says of its root, given its best leaf or -1."""
    leaf = nodes[max(best, 0)]
    cost = line_cost(leaf, params)
    if best < 0:
        return Estimate(VALUE_OF_A_WIN, 1.0, cost) if won(root) else Estimate(progress(root), 0.0, cost)
    if is_win(leaf):
        return Estimate(VALUE_OF_A_WIN, 1.0, cost)
    return Estimate(float64(leaf.value), to_probability(leaf.win_output), cost)


@kernel
def _determinize(state: State, dealing: bool, drawn: Vector[int]) -> None:
    """Deal the first cards of `drawn`, if `dealing`, and give the next ones to the cards that have flipped."""
    used = COLUMNS * dealing
    if dealing:
        for column in range(COLUMNS):
            state.stock[(DEALS - state.deals_left) * COLUMNS + column] = drawn[column]
        play(state, DEAL_CODE)
    for column in range(COLUMNS):
        if state.height[column] and state.cards[column, state.height[column] - 1] == 0:
            state.cards[column, state.height[column] - 1] = drawn[used]
            used += 1
            measure(state, column)


@kernel
def search_chance_sample(
    leaf: State,
    dealing: bool,
    drawn: Vector[int],
    network: Network,
    params: SearchParams,
    workspace: Workspace,
    limit: int,
) -> tuple[Estimate, bool]:
    """The estimate once `drawn` cards show, and whether `limit` was too low to find any line."""
    state = new_state()
    copy_state(state, leaf)
    _determinize(state, dealing, drawn)
    result = brief_search(state, network, params, workspace, limit)
    return estimate_of(state, params, workspace.nodes, result.best), result.best < 0 and result.cut_short


@kernel
def _ranked(halving: Halving, place: int) -> _Candidate:
    return _as_candidate(halving.records[halving.ranking[place]])


@kernel
def _pick_leaves(nodes: Vector[TreeNode], result: SearchResult, most: int, picked: Vector[int]) -> int:
    """Write the best leaf of each novelty bucket, best first, and return how many. All deal or none does."""
    best = nodes[result.best]
    picked[0], found = result.best, 1
    while found < most:
        next_best, bar = -1, best.utility - _MARGIN
        for node_id in range(result.size):
            node = nodes[node_id]
            if node.utility > bar and node.dealing == best.dealing:
                taken = False
                for other in picked[:found]:
                    taken |= nodes[other].bucket == node.bucket
                if not taken:
                    next_best, bar = node_id, node.utility
        if next_best < 0:
            break
        picked[found] = next_best
        found += 1
    return found


@kernel
def _enter(
    candidate: _Candidate, root: State, node_id: int, network: Network, params: SearchParams, workspace: Workspace
) -> None:
    """Copy a line out of the tree, which the searches from chance samples overwrite."""
    node, leaf = workspace.nodes[node_id], as_state(candidate.leaf)
    copy_state(leaf, root)
    candidate.length = principal_variation(leaf, network, params, workspace, node_id, candidate.line[:])
    candidate.utility, candidate.cost = node.utility, params.move_cost * node.moves
    candidate.value, candidate.win_probability = node.value, to_probability(node.win_output)
    candidate.total_value = candidate.total_win_probability = candidate.total_cost = 0.0


@kernel
def enter_candidates(
    halving: Halving, root: State, network: Network, params: SearchParams, workspace: Workspace, result: SearchResult
) -> None:
    """Begin with the best lines of a root search, which must have found a leaf."""
    best = workspace.nodes[result.best]
    undecided = 1 - _DECIDED < to_probability(best.win_output) < _DECIDED
    most = params.candidates if undecided and not is_all_seen(root) else 1
    halving.rounds, halving.dealing, halving.winning = 0, best.dealing, is_win(best)
    halving.sample_budget = int64(params.sample_budget * share_of_budget(best, params))
    halving.alive = _pick_leaves(workspace.nodes, result, most, halving.nodes)
    for place in range(halving.alive):
        halving.ranking[place] = place
        _enter(_ranked(halving, place), root, halving.nodes[place], network, params, workspace)


@kernel
def count_trials(halving: Halving) -> int:
    """The draws of a round: some deals, or a card of each rank."""
    return _DEALS_A_ROUND if halving.dealing else KING


@kernel
def play_trial(
    halving: Halving,
    trial: int,
    first: int,
    stop: int,
    root: State,
    network: Network,
    params: SearchParams,
    workspace: Workspace,
) -> None:
    """Give the candidates at places `first` up to `stop` the cards of one trial. Only their `samples[trial]` change."""
    unseen, seed = new_unseen_cards(), mix(position_hash(root, new_hashes().columns) + uint64(halving.rounds))
    size, brief = list_unseen(root, unseen), new_params()
    copy_record(brief, params)
    brief.budget, limit = halving.sample_budget, MAX_EXTENSION * halving.sample_budget
    weight = draw(unseen, size, halving.dealing != 0, halving.rounds, trial, mix(seed + uint64(trial)))
    for place in range(first, stop):
        candidate = _ranked(halving, place)
        estimate = Estimate(candidate.value, candidate.win_probability, 0.0)  # stands if the sample tells nothing
        if weight > 0:
            # A line that was to deal ends early if a move that fills a column reveals a card.
            deals = candidate.line[candidate.length - 1] == DEAL_CODE
            sampled, unsure = search_chance_sample(
                as_state(candidate.leaf), deals, unseen.drawn[:size], network, brief, workspace, limit
            )
            estimate = Estimate(estimate.value, estimate.win_probability, sampled.cost) if unsure else sampled
        sample = candidate.samples[trial]
        sample[0], sample[1] = weight * estimate.value, weight * estimate.win_probability
        sample[2] = weight * estimate.cost


@kernel
def _score(candidate: _Candidate, rounds: int, prior: float, params: SearchParams) -> float:
    """The sampled utility and the root search's, weighted by the rounds and the `prior`."""
    probability = min(max(candidate.total_win_probability / rounds, _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
    sampled = ((1 - params.win_weight) * candidate.total_value - candidate.total_cost) / rounds - candidate.cost
    sampled += params.win_weight * math.log(probability / (1 - probability)) / LOGIT_SCALE
    return rounds * sampled + prior * candidate.utility


@kernel
def end_round(halving: Halving, params: SearchParams) -> None:
    """Add up the round's samples in the order of the trials, sort the candidates, and drop the worse half."""
    halving.rounds += 1
    ranking, prior = halving.ranking, _PRIOR_FOR_DEALS if halving.dealing else _PRIOR_FOR_REVEALS
    for place in range(halving.alive):
        candidate = _ranked(halving, place)
        for trial in range(count_trials(halving)):
            candidate.total_value += candidate.samples[trial, 0]
            candidate.total_win_probability += candidate.samples[trial, 1]
            candidate.total_cost += candidate.samples[trial, 2]
        candidate.score = _score(candidate, halving.rounds, prior, params)
        while place and _ranked(halving, place - 1).score < candidate.score:
            ranking[place], ranking[place - 1] = ranking[place - 1], ranking[place]
            place -= 1
    halving.alive = halving.alive + 1 >> 1


@kernel
def best_line(halving: Halving, workspace: Workspace) -> tuple[Vector[int], float]:
    """The best candidate's macro moves, in `workspace.line`, and their win probability."""
    winner = _ranked(halving, 0)
    for index in range(winner.length):
        workspace.line[index] = winner.line[index]
    return workspace.line[: winner.length], 1.0 if halving.winning else winner.win_probability


@noinline
def choose_line(
    root: State, network: Network, params: SearchParams, workspace: Workspace, result: SearchResult
) -> tuple[Vector[int], float]:
    """The macro moves to play, in `workspace.line`, and their win probability. The search must have found a leaf."""
    halving = _new_halving()
    enter_candidates(halving, root, network, params, workspace, result)
    while halving.alive > 1:
        for trial in range(count_trials(halving)):
            play_trial(halving, trial, int64(0), halving.alive, root, network, params, workspace)
        end_round(halving, params)
    return best_line(halving, workspace)
