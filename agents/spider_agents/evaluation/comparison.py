"""Two agents on the same deals."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from spider_agents.evaluation.results import Evaluation
from spider_agents.evaluation.starts import Start, start_of
from spider_agents.evaluation.statistics import tango
from spider_gym import checks


@dataclass(frozen=True)
class Comparison:
    """Agent `a` against agent `b`. Deals that both win or both lose say nothing about which is better."""

    a: str
    b: str
    suits: int
    games: int
    only_a: int  # deals that `a` won and `b` lost
    only_b: int
    difference: float  # the win rate of `a` less that of `b`
    interval: tuple[float, float]  # Tango's 95% interval for the difference

    def summary(self) -> dict[str, Any]:
        """The fields as a plain dict that `json.dumps` takes."""
        return dataclasses.asdict(self) | {"interval": list(self.interval)}


def _starts(evaluation: Evaluation) -> list[Start]:
    return [start_of(game.replay.at(0)) if game.deal is None else game.deal for game in evaluation.games]


def compare(a: Evaluation, b: Evaluation) -> Comparison:
    """Pair two evaluations of the same deals, game by game."""
    for given in (a, b):
        if not isinstance(given, Evaluation):
            raise ValueError(f"compare needs two results of spider_agents.evaluate, not {checks.show(given)}")
    if a.suits != b.suits or _starts(a) != _starts(b):
        raise ValueError(
            f"{a.agent} and {b.agent} played different games: evaluate both with the same suits and the same deals"
        )
    games = len(a.games)
    both = sum(ours.won and theirs.won for ours, theirs in zip(a.games, b.games, strict=True))
    only_a, only_b = a.wins - both, b.wins - both
    interval = tango(only_a, only_b, games)
    return Comparison(a.agent, b.agent, a.suits, games, only_a, only_b, (only_a - only_b) / games, interval)
