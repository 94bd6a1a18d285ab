"""The planner's presets on twenty four-suit deals that another fair program is expected to lose: about three minutes.

python experiments/planner_tao.py tao_deals.jsonl
"""

import resource
import sys
from pathlib import Path

import store
from spider_agents import evaluate, planner
from spider_agents.planner.workspace import BUDGETS
from spider_gym import Game
from spider_gym.positions import read_file


def main(path: Path) -> None:
    games = [Game.from_dict(found.record) for found in read_file(path, replay_time=0)]
    for budget in BUDGETS:
        result = store.figures(evaluate(planner.load(budget=budget), 4, games))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts in KiB
        store.add("planner_tao", budget, result | {"weights": store.planner_hash(), "peak_bytes": peak})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
