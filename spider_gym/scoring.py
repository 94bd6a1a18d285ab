"""How a game is scored."""

from dataclasses import dataclass, fields

from spider_gym import checks

MOST_POINTS = 1_000_000


@dataclass(frozen=True)
class Scoring:
    """The score at the start, and the points for each event: whole numbers up to a million, of either sign."""

    start: int = 500
    move: int = -1
    deal: int = -1
    undo: int = -1
    run: int = 100

    def __post_init__(self) -> None:
        for field in fields(self):
            points = checks.whole(f"Scoring's {field.name}", getattr(self, field.name), -MOST_POINTS, MOST_POINTS)
            object.__setattr__(self, field.name, points)


DEFAULT_SCORING = Scoring()


def as_scoring(value: object) -> Scoring:
    """A Scoring from itself, from None, or from its fields as JSON stores them."""
    if value is None:
        return DEFAULT_SCORING
    if isinstance(value, Scoring):
        return value
    names = [field.name for field in fields(Scoring)]
    if isinstance(value, dict) and set(value) <= set(names):
        return Scoring(**value)
    raise ValueError(f"scoring must be a Scoring or a dict of {', '.join(names)}, not {checks.show(value)}")
