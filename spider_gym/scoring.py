"""How a game is scored."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from spider_gym import checks
from spider_gym.checks import UsageError

_MAX_POINTS = 1_000_000


@dataclass(frozen=True)
class Scoring:
    """The score at the start, and the points for each event. Each is a whole number up to a million, of either sign.

    The score has no floor. An undo takes back a run's points, and the move that it undoes stays paid for.
    """

    start: int = 500
    move: int = -1
    deal: int = -1
    undo: int = -1
    run: int = 100

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            points = checks.integer(f"Scoring's {field.name}", getattr(self, field.name), -_MAX_POINTS, _MAX_POINTS)
            object.__setattr__(self, field.name, points)


DEFAULT_SCORING = Scoring()


def as_scoring(value: object) -> Scoring:
    """A Scoring from itself, from None, or from its fields as JSON stores them."""
    if value is None:
        return DEFAULT_SCORING
    if isinstance(value, Scoring):
        return value
    names = [field.name for field in dataclasses.fields(Scoring)]
    if isinstance(value, dict) and set(value) <= set(names):
        return Scoring(**value)
    raise UsageError(f"scoring must be a Scoring or a dict of {', '.join(names)}, not {checks.show(value)}")


def set_points(states: Any, scoring: Scoring) -> None:
    """Make a STATE record, or an array of them, score as `scoring` says."""
    states["move_points"], states["deal_points"] = scoring.move, scoring.deal
    states["undo_points"], states["run_points"] = scoring.undo, scoring.run
