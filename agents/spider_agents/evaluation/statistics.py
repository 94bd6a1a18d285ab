"""95% intervals for win rates. Both invert a score test, so they hold at small counts and at none."""

import math
from statistics import NormalDist

Z = NormalDist().inv_cdf(0.975)


def wilson(wins: int, games: int) -> tuple[float, float]:
    """For one rate."""
    centre = (wins + Z**2 / 2) / (games + Z**2)
    half = Z * math.sqrt(wins * (games - wins) / games + Z**2 / 4) / (games + Z**2)
    return (centre - half if wins else 0.0), (centre + half if wins < games else 1.0)


def tango(only_first: int, only_second: int, games: int) -> tuple[float, float]:
    """For the first rate less the second, on the same games, from how many games each won alone."""
    return -_upper_limit(only_second, only_first, games), _upper_limit(only_first, only_second, games)


def _upper_limit(only_first: int, only_second: int, games: int) -> float:
    """The largest difference that Tango's test does not reject, by bisection."""
    low, high = (only_first - only_second) / games, 1.0
    for _ in range(60):
        difference = (low + high) / 2
        # The likeliest chance that the second wins alone, given this difference, is the root of a quadratic.
        linear = (2 * games - only_first + only_second) * difference - only_first - only_second
        discriminant = linear**2 + 8 * games * only_second * difference * (1 - difference)
        second_alone = (math.sqrt(max(discriminant, 0)) - linear) / (4 * games)
        variance = games * (2 * second_alone + difference * (1 - difference))
        if games * difference - (only_first - only_second) > Z * math.sqrt(max(variance, 0)):
            high = difference
        else:
            low = difference
    return high
