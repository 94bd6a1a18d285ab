"""The published table on intervals over seeds. Importing this adds it to `tables.TABLES`."""

import store
from tables import _table, published


@published
def seed_intervals() -> str:
    result = store.load("seed_intervals")
    shares = {
        "covers_win_rate": "covers the win rate",
        "covers_difference": "covers the difference",
        "finds_difference": "finds the difference",
        "same_recipe_differs": "one recipe differs from itself",
        "same_recipe_differs_by_bootstrap": "the same, by a bootstrap over seeds",
    }
    rows = [
        [
            case["seeds"],
            f"{case['deals']:,}",
            f"{case['win_rate']:.0%}" + f", and {case['failures']:.0%} of runs fail" * bool(case["failures"]),
            f"{100 * case['spread_of_runs']:.1f}",
            *(f"{case[key]:.1%}" for key in shares),
        ]
        for case in result["cases"]
    ]
    caption = f"{result['trials']:,} trials a row. The recipes that differ are {100 * result['gap']:.0f} points apart."
    return caption + "\n\n" + _table(["seeds", "deals", "win rate", "s.d. of runs (points)", *shares.values()], rows)
