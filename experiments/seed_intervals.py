"""How often the intervals over seeds and deals hold the true value, on simulated recipes: under two minutes.

A run wins a deal when the sum of four normal terms is above zero: the recipe's strength, the seed's effect, the deal's
effect and the luck of that run on that deal. Two recipes find different deals hard, in part.
"""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import store
from spider_agents.evaluation.statistics import Wins, difference_over_seeds, over_seeds

TRIALS, RESAMPLES = 4000, 400
SHARED = 0.8  # the correlation of two recipes' deal effects
GAP = 0.1  # between the win rates of the two recipes that differ


class Case(NamedTuple):
    seeds: int
    deals: int
    win_rate: float
    seed_effect: float  # a standard deviation; the deal's effect and the luck each have 1
    failures: float = 0  # the share of runs that learn nothing and win no game


CASES = [
    Case(3, 1000, 0.5, 0),
    Case(3, 1000, 0.5, 0.07),
    Case(3, 1000, 0.5, 0.3),
    Case(3, 100, 0.5, 0.3),
    Case(3, 1000, 0.03, 0.3),
    Case(2, 1000, 0.5, 0.3),
    Case(5, 1000, 0.5, 0.3),
    Case(10, 1000, 0.5, 0.3),
    Case(3, 1000, 0.5, 0.07, failures=0.2),
    Case(10, 1000, 0.5, 0.07, failures=0.2),
]


def play(rng: np.random.Generator, case: Case, deal_effects: NDArray[np.float64]) -> Wins:
    """Runs of a recipe whose true win rate is the case's."""
    strength = NormalDist().inv_cdf(case.win_rate / (1 - case.failures)) * math.sqrt(2 + case.seed_effect**2)
    seed_effects, luck = rng.normal(0, case.seed_effect, (case.seeds, 1)), rng.normal(size=(case.seeds, case.deals))
    wins: Wins = (strength + seed_effects + deal_effects + luck > 0) & (rng.random((case.seeds, 1)) >= case.failures)
    return wins


def bootstrap_differs(rng: np.random.Generator, first: Wins, second: Wins) -> bool:
    """The verdict of a percentile bootstrap over seeds, for comparison."""
    ours, theirs = (rng.choice(wins.mean(1), (RESAMPLES, len(wins))).mean(1) for wins in (first, second))
    low, high = np.quantile(ours - theirs, [0.025, 0.975])
    return not low <= 0 <= high


def simulate(case: Case, trials: int) -> dict[str, Any]:
    rng, rows, rates = np.random.default_rng(0), [], []
    for _ in range(trials):
        effects, own = rng.normal(size=(2, case.deals))
        first, again = play(rng, case, effects), play(rng, case, effects)
        other_effects = SHARED * effects + math.sqrt(1 - SHARED**2) * own
        better = play(rng, case._replace(win_rate=case.win_rate + GAP), other_effects)
        rate, gap, none = over_seeds(first), difference_over_seeds(better, first), difference_over_seeds(first, again)
        rates += first.mean(1).tolist()
        rows.append(
            {
                "covers_win_rate": rate[0] <= case.win_rate <= rate[1],
                "covers_difference": gap[0] <= GAP <= gap[1],
                "finds_difference": gap[0] > 0,
                "same_recipe_differs": not none[0] <= 0 <= none[1],
                "same_recipe_differs_by_bootstrap": bootstrap_differs(rng, first, again),
            }
        )
    shares = {key: sum(row[key] for row in rows) / trials for key in rows[0]}
    return case._asdict() | {"spread_of_runs": float(np.std(rates))} | shares


if __name__ == "__main__":
    store.save("seed_intervals", {"trials": TRIALS, "gap": GAP, "cases": [simulate(case, TRIALS) for case in CASES]})
