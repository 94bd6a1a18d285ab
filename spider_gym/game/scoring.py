"""How a game is scored."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from spider_gym import checks
from spider_gym.core.state import StateBytes, blank_state, fields
from spider_gym.formats.record import from_record

MAX_POINTS = 1_000_000


@dataclass(frozen=True)
class Scoring:
    """The score at the start, and the points for each event: whole numbers up to a million, of either sign."""

    start: int = 500
    move: int = -1
    deal: int = -1
    undo: int = -1
    run: int = 100

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            points = checks.integer(f"Scoring's {field.name}", getattr(self, field.name), -MAX_POINTS, MAX_POINTS)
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
    raise ValueError(f"scoring must be a Scoring or a dict of {', '.join(names)}, not {checks.show(value)}")


def set_points(states: Any, scoring: Scoring) -> None:
    """Make a STATE record, or an array of them, score as `scoring` says."""
    states["move_points"], states["deal_points"] = scoring.move, scoring.deal
    states["undo_points"], states["run_points"] = scoring.undo, scoring.run


def scored_state(scoring: Scoring) -> StateBytes:
    """A state with no cards."""
    state_bytes = blank_state()
    set_points(fields(state_bytes), scoring)
    return state_bytes


def scored_record(record: Any, scoring: Scoring, *, unknown: bool = False) -> StateBytes:
    """The state that a record describes."""
    state_bytes = from_record(record, start_points=scoring.start, run_points=scoring.run, unknown=unknown)
    set_points(fields(state_bytes), scoring)
    return state_bytes
