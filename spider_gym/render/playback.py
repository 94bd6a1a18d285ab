"""A game as plain data, and what the replay player and the terminal both say about it."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, NotRequired, TypeAlias, TypedDict

PlainMove: TypeAlias = Sequence[int] | str  # (src, dst, count), "deal" or "undo"

_LOSSES = {
    "no moves": "no moves left",
    "gave up": "gave up",
    "patience": "too long without progress",
    "step limit": "reached the step limit",
    "illegal": "illegal move",
}


class Step(TypedDict):
    """One move and all that followed from it, in the order move, lifts, flips."""

    move: Sequence[int] | Literal["deal"]  # (src, dst, count)
    lifted: Sequence[int]  # columns whose top 13 cards went to the next foundation, in order
    revealed: Sequence[int]  # columns whose top card flipped
    undo: bool  # if so, the three fields above describe the step that is taken back
    score: int  # after the step


class Annotation(TypedDict):
    value: float | None
    text: str | None
    moves: NotRequired[Sequence[tuple[PlainMove, float]]]  # a policy's likeliest, with their probabilities
    advice: NotRequired[PlainMove]  # the planner's choice


class Playback(TypedDict):
    """A game as the player shows it."""

    agent: str | None
    deal: int | None
    ending: str | None
    start: Mapping[str, Any]  # a position record
    steps: Sequence[Step]
    annotations: Mapping[int, Annotation]  # by the number of moves played


class Fall(NamedTuple):
    """The value was `before` at time `t`, and `after` at the next time that has a value."""

    t: int
    before: float
    after: float


def finite(value: float | None) -> float | None:
    """JSON has no NaN or infinity, and a curve has no place for them."""
    return float(value) if value is not None and math.isfinite(value) else None


def largest_falls(playback: Playback, count: int = 3) -> list[Fall]:
    """Where the value fell most, the largest fall first.

    A fall across a completed run is left out: a value that predicts future reward falls whenever the reward is paid.
    """
    steps, annotations = playback["steps"], sorted(playback["annotations"].items())
    values = [(t, value) for t, note in annotations if (value := finite(note["value"])) is not None]
    falls = [
        Fall(t, before, after)
        for (t, before), (later, after) in itertools.pairwise(values)
        if after < before and not any(step["lifted"] and not step["undo"] for step in steps[t:later])
    ]
    return sorted(falls, key=lambda fall: fall.after - fall.before)[:count]


def ending_words(ending: str | None) -> str:
    """An ending for a reader who does not know the environment's terms. An ending of the user's own stays as it is."""
    return f"lost ({_LOSSES[ending]})" if ending in _LOSSES else ending or "unfinished"
