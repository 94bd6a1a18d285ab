"""What a replay holds beside its game, the limits of its file, and the players that show it.

`Replay` itself is in `game.py`, because it and `Game` return one another.
"""

import contextlib
import numbers
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.formats.files import FilePath
from spider_gym.moves import AnyMove, Move
from spider_gym.render import player

FORMAT = "spider-gym-replay"
VERSION = 2  # 2 added "explained_by". A replay without it is written as version 1.
FIELDS = ("value", "text", "moves", "advice")  # of an annotation
MAX_MOVES = 200_000
MAX_TEXT_LENGTH = 10_000
MAX_LIKELY_MOVES = 16
_MAX_ASSISTS, _MAX_ASSIST_LENGTH = 32, 64

Annotation: TypeAlias = dict[str, Any]


def checked_text(name: str, text: Any) -> str | None:
    if text is not None and (not isinstance(text, str) or len(text) > MAX_TEXT_LENGTH):
        raise UsageError(f"{name} must be text of at most {MAX_TEXT_LENGTH:,} characters, not {checks.show(text)}")
    return text


def checked_assists(words: Any) -> list[str]:
    if not (
        isinstance(words, list | tuple)
        and len(words) <= _MAX_ASSISTS
        and all(isinstance(word, str) and len(word) <= _MAX_ASSIST_LENGTH for word in words)
    ):
        raise UsageError(
            f"assists must be a list of at most {_MAX_ASSISTS} words of up to {_MAX_ASSIST_LENGTH} characters,"
            f" not {checks.show(words)}"
        )
    return list(words)


def checked_annotation(given: Annotation, legal: Callable[[str, Any], AnyMove]) -> Annotation:
    """The fields that are not None, checked. `legal(field, move)` checks a move against the annotated position."""
    checked: Annotation = {}
    if given["value"] is not None:
        checked["value"] = _checked_value(given["value"])
    if given["text"] is not None:
        checked["text"] = checked_text("an annotation's text", given["text"])
    if given["moves"] is not None:
        checked["moves"] = _checked_likely_moves(given["moves"], legal)
    if given["advice"] is not None:
        checked["advice"] = legal("advice", given["advice"])
    return checked


def _checked_value(value: Any) -> float:
    with contextlib.suppress(OverflowError):  # an integer too large for a float
        if isinstance(value, numbers.Real) and abs(float(value)) < 1e300:
            return float(value)
    raise UsageError(f"an annotation's value must be a finite number, not {checks.show(value)}")


def _checked_likely_moves(pairs: Any, legal: Callable[[str, Any], AnyMove]) -> list[tuple[AnyMove, float]]:
    """(move, probability) pairs, the likeliest first."""
    if not (
        isinstance(pairs, list | tuple)
        and len(pairs) <= MAX_LIKELY_MOVES
        and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs)
    ):
        raise UsageError(
            f"an annotation's moves must be a list of at most {MAX_LIKELY_MOVES} (move, probability) pairs,"
            f" not {checks.show(pairs)}"
        )
    checked = [
        (legal("moves", move), checks.number("an annotation's probability", probability, 0, 1))
        for move, probability in pairs
    ]
    return sorted(checked, key=lambda pair: -pair[1])


def checked_list(document: Mapping[str, Any], key: str, default: list[Any] | None = None) -> list[Any]:
    """One of the lists in a replay's file."""
    items = document.get(key, default)
    if not isinstance(items, list):
        raise UsageError(f'its "{key}" must be a list, not {checks.show(items)}')
    if len(items) > MAX_MOVES:
        raise UsageError(f'its "{key}" has {len(items):,} entries, and the limit is {MAX_MOVES:,}')
    return items


def json_move(move: AnyMove) -> Any:
    return list(move) if isinstance(move, Move) else move.value


def json_annotation(note: Annotation) -> Annotation:
    moves = {"moves": [[json_move(move), share] for move, share in note["moves"]]} if "moves" in note else {}
    return note | moves | ({"advice": json_move(note["advice"])} if "advice" in note else {})


class Watchable:
    """Shows as a player in a notebook, and saves as a page."""

    def _playbacks(self) -> list[player.Playback]:
        raise NotImplementedError

    def save_html(self, path: FilePath, *, open_cards: bool = False, four_colour: bool = False) -> None:
        """Write the player as one page that needs no network. The options set its switches at the start."""
        player.save_html(path, self._playbacks(), open_cards=open_cards, four_colour=four_colour)

    def _repr_html_(self) -> str:
        return player.embed(self._playbacks())


class SideBySide(Watchable):
    """Two replays of one deal under one set of controls, as `replay.beside(other)` returns them."""

    def __init__(self, left: Watchable, right: Watchable) -> None:
        self._replays = left, right

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._replays

    def _playbacks(self) -> list[player.Playback]:
        return [playback for replay in self._replays for playback in replay._playbacks()]

    def __repr__(self) -> str:
        return " beside ".join(map(repr, self._replays))
