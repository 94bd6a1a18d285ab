"""95% intervals for win rates and their differences: over deals, and over both seeds and deals.

`wilson` and `tango` invert a score test, so they hold at small counts and at none. Where deals occur more than
once, `repeats` says how many games count as one.
"""

import math
from statistics import NormalDist
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Z = NormalDist().inv_cdf(0.975)
Wins: TypeAlias = NDArray[np.bool_]  # [runs, deals]: whether each run of a recipe won each deal


def wilson(wins: float, games: float) -> tuple[float, float]:
    """The interval for one rate."""
    centre = (wins + Z**2 / 2) / (games + Z**2)
    half = Z * math.sqrt(wins * (games - wins) / games + Z**2 / 4) / (games + Z**2)
    return (centre - half if wins else 0.0), (centre + half if wins < games else 1.0)


def tango(only_first: float, only_second: float, games: float) -> tuple[float, float]:
    """The interval for the first rate less the second, on the same games, from how many games each won alone."""
    return -_upper_limit(only_second, only_first, games), _upper_limit(only_first, only_second, games)


def _upper_limit(only_first: float, only_second: float, games: float) -> float:
    """The largest difference that Tango's test does not reject, by bisection."""
    low, high = (only_first - only_second) / games, 1.0
    for _ in range(60):
        difference = (low + high) / 2
        # The likeliest probability that the second wins alone, given this difference, is the root of a quadratic.
        linear = (2 * games - only_first + only_second) * difference - only_first - only_second
        discriminant = linear**2 + 8 * games * only_second * difference * (1 - difference)
        second_alone = (math.sqrt(max(discriminant, 0)) - linear) / (4 * games)
        variance = games * (2 * second_alone + difference * (1 - difference))
        if games * difference - (only_first - only_second) > Z * math.sqrt(max(variance, 0)):
            high = difference
        else:
            low = difference
    return high


def t_quantile(freedom: float) -> float:
    """The 97.5% quantile of Student's t, for degrees of freedom from 1 that need not be whole.

    With t = sqrt(freedom) tan(angle), the angle's density is a power of its cosine, over a finite range. SciPy has
    this function, but installing SciPy makes Numba import its linear algebra in every process.
    """
    angles = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(freedom)), 2049)
    mass = np.append(0, np.cumsum(np.cos((angles[:-1] + angles[1:]) / 2) ** (freedom - 1)))
    return math.sqrt(freedom) * math.tan(np.interp(0.95 * mass[-1], mass, angles))


def mean_interval(values: ArrayLike) -> tuple[float, float]:
    """Student's interval for the mean of one figure from each of two or more runs. It takes the deals as fixed."""
    figures = np.asarray(values, float)
    half = t_quantile(len(figures) - 1) * figures.std(ddof=1) / math.sqrt(len(figures))
    return float(figures.mean() - half), float(figures.mean() + half)


def over_seeds(wins: Wins, repeats: float = 1) -> tuple[float, float]:
    """The interval for a recipe's win rate, with a new seed on a new deal.

    It is Wilson's interval for the number of independent games that would be as uncertain (Korn and Graubard's
    effective sample size), so it stays between 0 and 1, and has a width when no run wins.
    """
    rate, deals = float(wins.mean()), wins.shape[1]
    if 1 in wins.shape or rate in (0, 1):
        return wilson(float(wins.mean(0).sum()) / repeats, deals / repeats)
    games = 1 / max((_half_width(wins.mean(0), [wins]) / Z) ** 2 / (rate * (1 - rate)), 1 / wins.size) / repeats
    return wilson(rate * games, games)


def difference_over_seeds(first: Wins, second: Wins, repeats: float = 1) -> tuple[float, float]:
    """The interval for the first recipe's win rate less the second's, from independent runs on the same deals."""
    by_deal, deals = first.mean(0) - second.mean(0), first.shape[1] / repeats
    if len(first) == len(second) == 1:
        return tango(int((by_deal > 0).sum()) / repeats, int((by_deal < 0).sum()) / repeats, deals)
    # Recipes that never differed on these deals may still differ on others, so the width has a floor.
    half = max(_half_width(by_deal, [first, second]) * math.sqrt(repeats), wilson(0, deals)[1])
    return max(float(by_deal.mean()) - half, -1.0), min(float(by_deal.mean()) + half, 1.0)


def lead_on_shared_deals(first: Wins, second: Wins) -> tuple[float, tuple[float, float]]:
    """The first win rate less the second, and its interval. One of the two may have played on past the other's end."""
    deals = min(first.shape[1], second.shape[1])
    first, second = first[:, :deals], second[:, :deals]
    return float(first.mean() - second.mean()), difference_over_seeds(first, second)


class _Spread(NamedTuple):
    """Two parts of the variance of a group's win rate, from a two-way analysis of variance of runs by deals."""

    between_runs: float  # from the runs' win rates: the seeds' effect, and the residual
    residual: float  # from which run happened to win which deal
    freedom: int  # of `between_runs`

    @classmethod
    def of(cls, wins: Wins) -> "_Spread":
        (runs, deals), rates = wins.shape, wins.mean(1)
        residuals = wins - rates[:, None] - wins.mean(0) + rates.mean()
        mean_square = np.square(residuals).sum() / ((runs - 1) * (deals - 1))
        return cls(float(rates.var(ddof=1)) / runs, float(mean_square) / wins.size, runs - 1)


def _half_width(by_deal: NDArray[np.floating], groups: list[Wins]) -> float:
    """Half the interval for the mean of `by_deal`: one group's mean over its runs, or the difference of two.

    Seeds and deals are crossed random effects. A few runs say little of the seeds' variance, so that part takes
    Student's quantile with Welch's degrees of freedom. The deals' part takes its own, and the two add in squares.
    """
    deals = len(by_deal)
    if deals == 1:
        return math.inf
    spreads = [_Spread.of(wins) for wins in groups if len(wins) > 1]  # A single run counts as a fixed agent.
    between_deals, between_runs = float(by_deal.var(ddof=1)) / deals, sum(each.between_runs for each in spreads)
    deals_alone = t_quantile(deals - 1) ** 2 * between_deals
    if between_runs == 0:
        return math.sqrt(deals_alone)
    freedom = 1 / sum((each.between_runs / between_runs) ** 2 / each.freedom for each in spreads)
    # Both variances hold the residual, and it must count once.
    effect_of_deals = max(between_deals - sum(each.residual for each in spreads), 0)
    both = t_quantile(freedom) ** 2 * between_runs + t_quantile(deals - 1) ** 2 * effect_of_deals
    return math.sqrt(max(both, deals_alone))  # Runs that nearly tie by chance must not make it narrower.
