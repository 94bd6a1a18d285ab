import json
import math

import pytest

from spider_agents import compare, evaluate, make
from spider_agents.evaluation.statistics import tango, wilson


def test_wilsons_interval_has_its_known_values():
    assert wilson(50, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert wilson(0, 10) == (0, pytest.approx(0.2775, abs=1e-4))
    assert wilson(10, 10) == (pytest.approx(0.7225, abs=1e-4), 1)


def test_agents_that_never_differ_may_still_differ_by_a_little():
    limit = wilson(0, 50)[1]
    assert tango(0, 0, 50) == pytest.approx((-limit, limit))


def test_the_interval_for_a_difference_stays_in_range():
    assert tango(1, 0, 1)[1] == 1
    assert tango(0, 20, 20)[0] == -1
    assert -1 < tango(1, 0, 1)[0] < 0


def test_the_interval_leaves_out_zero_just_when_mcnemars_test_rejects():
    for first in range(15):
        for second in range(15):
            low, high = tango(first, second, 40)
            assert (low > 0 or high < 0) == ((first - second) ** 2 > 3.8415 * (first + second))


@pytest.mark.parametrize(("first", "second"), [(0.01, 0), (0.05, 0.01), (0.1, 0.1), (0.4, 0.1), (0.9, 0.02)])
def test_the_interval_covers_the_true_difference_at_small_counts(first, second):
    games, covered = 25, 0
    for a in range(games + 1):
        for b in range(games + 1 - a):
            low, high = tango(a, b, games)
            ways = math.comb(games, a) * math.comb(games - a, b)
            chance = ways * first**a * second**b * (1 - first - second) ** (games - a - b)
            covered += chance * (low <= first - second <= high)
    assert covered > 0.93


def test_compare_counts_the_deals_that_one_agent_won_alone():
    a, b = (evaluate(make(name), 1, range(10_000, 10_020)) for name in ("heuristic", "greedy"))
    ours, theirs = ({game.deal for game in result.games if game.won} for result in (a, b))
    pair = compare(a, b)
    assert (pair.only_a, pair.only_b) == (len(ours - theirs), len(theirs - ours))
    assert pair.difference == pytest.approx(a.win_rate - b.win_rate)
    assert compare(b, a).interval == (-pair.interval[1], -pair.interval[0])
    assert json.loads(json.dumps(pair.summary())) == pair.summary()


@pytest.mark.parametrize("other", [{"suits": 4, "deals": [1, 2]}, {"deals": [1]}, {"deals": [2, 1]}])
def test_compare_needs_the_same_games(other):
    with pytest.raises(ValueError, match="same suits and the same deals"):
        compare(evaluate(lambda view: None, deals=[1, 2]), evaluate(lambda view: None, **other))
