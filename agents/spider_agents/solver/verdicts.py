"""The benchmark deals' verdicts, from the solver, which sees every card. experiments/solver.py writes them."""

from pathlib import Path

from spider_gym import checks
from spider_gym.formats import files

PATH = Path(__file__).with_name("verdicts.json")
FORMAT, VERSION = "spider-gym-verdicts", 1


def winnable_deals(suits: int) -> list[int]:
    """The benchmark deals that the solver has won, in order. It sees every card, so a fair player may still lose."""
    stored = files.parse_json(PATH.read_bytes())["suits"][str(checks.suit_count(suits))]
    return sorted(set(range(stored["deals"])).difference(stored["not found"], stored["unwinnable"]))
