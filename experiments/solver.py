"""The solver, which sees every card, on the benchmark deals.

python experiments/solver.py            `solve` with its 10 seconds: about ten minutes of one core
python experiments/solver.py verdicts   the verdicts that ship: about half an hour of one core, resumable
"""

import json
import statistics
import sys
import time
from typing import Any

import store
from spider_agents.evaluation import BENCHMARK_DEALS, VALIDATION_DEALS
from spider_agents.solver import solve, why_unwinnable
from spider_agents.solver.search import VERDICTS, VERDICTS_FORMAT, VERDICTS_VERSION, restart
from spider_gym import Game
from spider_gym.formats.files import write_atomically

GAMES = {1: 100, 2: 100, 4: 1000}
VERDICT_SECONDS, FIRST_WIDTHS = 60, {1: 10, 2: 20, 4: 50}  # A narrow beam wins most deals, by a longer line.
_DEALS_A_SAVE = 500


def measure(suits: int) -> None:
    seconds, lengths = [], []
    for deal in BENCHMARK_DEALS[: GAMES[suits]]:
        began, line = time.perf_counter(), solve(Game(suits, deal))
        seconds.append(time.perf_counter() - began)
        lengths += [len(line)] if line else []
    medians = {"median_seconds": statistics.median(seconds), "median_moves": statistics.median(lengths)}
    store.add("solver", str(suits), {"games": GAMES[suits], "solved": len(lengths), **medians})


def write_verdicts() -> None:
    stored: dict[str, Any] = {"format": VERDICTS_FORMAT, "version": VERDICTS_VERSION, "sees_every_card": True}
    stored |= json.loads(VERDICTS.read_bytes()) if VERDICTS.exists() else {"suits": {}}
    for suits, width in FIRST_WIDTHS.items():
        found = stored["suits"].setdefault(str(suits), {"deals": 0, "not found": [], "unwinnable": []})
        for deal in BENCHMARK_DEALS[found["deals"] :]:
            game, found["deals"] = Game(suits, deal), deal + 1
            if restart(game, width, time.monotonic() + VERDICT_SECONDS) is None:
                found["unwinnable" if why_unwinnable(game) else "not found"].append(deal)
            if found["deals"] % _DEALS_A_SAVE == 0:
                write_atomically(VERDICTS, json.dumps(stored, indent=1).encode() + b"\n")


if __name__ == "__main__":
    solve(Game(1, VALIDATION_DEALS[0]))  # compiles
    if sys.argv[1:] == ["verdicts"]:
        write_verdicts()
    else:
        for count in GAMES:
            measure(count)
