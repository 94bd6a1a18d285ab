"""The published tables on batches for search, and on JAX. Importing this adds them to `tables.TABLES`."""

import store
from tables import SUITS, _rate, _table, published


@published
def search_batches() -> str:
    results = store.load("search_batches")
    calls = {"samples": "games from `sample_batch`", "random": "random playout steps", "greedy": "greedy playout steps"}
    rates = [[words, f"{results['speed'][name]:,.0f}"] for name, words in calls.items()]
    wins = [[SUITS[suits], each["games"], _rate(each)] for suits, each in results["mcts"]["suits"].items()]
    return _table(["work", "a second"], rates) + "\n\n" + _table(["information-set MCTS", "games", "won"], wins)


@published
def jax_speed() -> str:
    rows = [
        [device, name, f"{run['games']:,}", f"{rate:,.0f}"]
        for device, run in store.load("jax_speed").items()
        for name, rate in run["rates"].items()
    ]
    return _table(["device", "environment", "games", "steps a second"], rows)
