"""The slow questions for the planner and the solver. These functions run in a worker process."""

import functools
import time
from typing import Any, NamedTuple

import spider_agents
from spider_agents.solver import why_unwinnable
from spider_gym import Game, View
from spider_gym.game.moves import AnyMove

SOLVER_SECONDS = 10
_REVIEW_SECONDS = 0.5  # for one batch of a review, so that the page can show its progress


class Opinion(NamedTuple):
    """The planner's next moves, up to a reveal or a deal, and its estimate of the chance to win."""

    moves: list[AnyMove]
    chance: float


@functools.cache
def _planner(budget: str) -> Any:
    return spider_agents.make("planner", budget=budget)


def advise(record: dict[str, Any], budget: str) -> Opinion:
    """`record` is a View's, so no hidden card reaches the planner."""
    advice = _planner(budget).advise(View.from_dict(record))
    return Opinion(list(advice.moves), float(advice.chance))


def warm_up() -> None:
    """Compile the planner, or load it from the disk."""
    advise(Game(1, 0).view().to_dict(), "default")


def advise_some(records: list[dict[str, Any]]) -> list[Opinion]:
    """Opinions on the first of `records`, and on as many more as there is time for."""
    opinions, deadline = [], time.monotonic() + _REVIEW_SECONDS
    for record in records:
        opinions.append(advise(record, "default"))
        if time.monotonic() > deadline:
            break
    return opinions


def play_deal(suits: int, deal: int) -> dict[str, Any]:
    """The planner's own game of a deal, as a replay's record."""
    (game,) = spider_agents.evaluate(_planner("default"), suits=suits, deals=[deal]).games
    return game.replay.to_dict()


def solve(record: dict[str, Any]) -> list[AnyMove] | None:
    return spider_agents.solve(Game.from_dict(record), seconds=SOLVER_SECONDS)


def is_unwinnable(record: dict[str, Any]) -> bool:
    return why_unwinnable(Game.from_dict(record)) is not None
