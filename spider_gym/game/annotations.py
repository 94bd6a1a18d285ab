"""What can be said of a position in a replay, and the checks that it passes first."""

import contextlib
import numbers
from typing import Any

from spider_gym import checks
from spider_gym.game.game import Game
from spider_gym.game.moves import AnyMove, IllegalMove, decode

FIELDS = ("value", "text", "moves", "advice")
MAX_TEXT_LENGTH = 10_000
MAX_LIKELY_MOVES = 16


def checked_text(name: str, text: Any) -> str | None:
    if text is not None and (not isinstance(text, str) or len(text) > MAX_TEXT_LENGTH):
        raise ValueError(f"{name} must be text of at most {MAX_TEXT_LENGTH:,} characters, not {checks.show(text)}")
    return text


def checked_value(value: Any) -> float:
    with contextlib.suppress(OverflowError):  # an integer too large for a float
        if isinstance(value, numbers.Real) and abs(float(value)) < 1e300:
            return float(value)
    raise ValueError(f"an annotation's value must be a finite number, not {checks.show(value)}")


def checked_move(name: str, move: Any, game: Game) -> AnyMove:
    """`move` as a Move, DEAL or UNDO, if it is legal in `game`. The game is left as it was."""
    try:
        game.play(move)
    except IllegalMove as error:
        raise ValueError(f"an annotation's {name} must be legal at t={len(game._log)}: {error}") from None
    played = decode(game._log[-1])
    game.pop()
    return played


def checked_likely_moves(pairs: Any, game: Game) -> list[tuple[AnyMove, float]]:
    """(move, probability) pairs, the likeliest first."""
    if not (
        isinstance(pairs, list | tuple)
        and len(pairs) <= MAX_LIKELY_MOVES
        and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs)
    ):
        raise ValueError(
            f"an annotation's moves must be a list of at most {MAX_LIKELY_MOVES} (move, probability) pairs,"
            f" not {checks.show(pairs)}"
        )
    checked = [
        (checked_move("moves", move, game), checks.number("an annotation's probability", probability, 0, 1))
        for move, probability in pairs
    ]
    return sorted(checked, key=lambda pair: -pair[1])
