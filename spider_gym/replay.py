"""A recorded game, and its file."""

import contextlib
import copy
import dataclasses
import json
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.core import rules
from spider_gym.core.rules import LIFTS_SHIFT, MOVE_BITS
from spider_gym.core.state import fields
from spider_gym.formats import files
from spider_gym.formats.files import FilePath
from spider_gym.game import Classes, Game, as_scoring, flipped_columns
from spider_gym.moves import MOVES, AnyMove, IllegalMove, Move, decode
from spider_gym.render import player

# What can be said of a position in a replay, and the checks that it passes first.

FIELDS = ("value", "text", "moves", "advice")
MAX_TEXT_LENGTH = 10_000
MAX_LIKELY_MOVES = 16


def checked_text(name: str, text: Any) -> str | None:
    if text is not None and (not isinstance(text, str) or len(text) > MAX_TEXT_LENGTH):
        raise UsageError(f"{name} must be text of at most {MAX_TEXT_LENGTH:,} characters, not {checks.show(text)}")
    return text


def checked_value(value: Any) -> float:
    with contextlib.suppress(OverflowError):  # an integer too large for a float
        if isinstance(value, numbers.Real) and abs(float(value)) < 1e300:
            return float(value)
    raise UsageError(f"an annotation's value must be a finite number, not {checks.show(value)}")


def checked_move(name: str, move: Any, game: Game) -> AnyMove:
    """`move` as a Move, DEAL or UNDO, if it is legal in `game`. The game is left as it was."""
    try:
        game.play(move)
    except IllegalMove as error:
        raise UsageError(f"an annotation's {name} must be legal at t={len(game._log)}: {error}") from None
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
        raise UsageError(
            f"an annotation's moves must be a list of at most {MAX_LIKELY_MOVES} (move, probability) pairs,"
            f" not {checks.show(pairs)}"
        )
    checked = [
        (checked_move("moves", move, game), checks.number("an annotation's probability", probability, 0, 1))
        for move, probability in pairs
    ]
    return sorted(checked, key=lambda pair: -pair[1])


# A recorded game, and its file.

if TYPE_CHECKING:
    from spider_gym.render.player import Playback, Step

FORMAT = "spider-gym-replay"
VERSION = 2  # 2 added "explained_by". A replay without it is written as version 1.
MAX_MOVES = 200_000
MAX_ASSISTS, MAX_ASSIST_LENGTH = 32, 64


def _assists(words: Any) -> list[str]:
    if not (
        isinstance(words, list | tuple)
        and len(words) <= MAX_ASSISTS
        and all(isinstance(word, str) and len(word) <= MAX_ASSIST_LENGTH for word in words)
    ):
        raise UsageError(
            f"assists must be a list of at most {MAX_ASSISTS} words of up to {MAX_ASSIST_LENGTH} characters,"
            f" not {checks.show(words)}"
        )
    return list(words)


def _plain(move: AnyMove) -> Any:
    return list(move) if isinstance(move, Move) else move.value


def _plain_annotation(note: dict[str, Any]) -> dict[str, Any]:
    moves = {"moves": [[_plain(move), share] for move, share in note["moves"]]} if "moves" in note else {}
    return note | moves | ({"advice": _plain(note["advice"])} if "advice" in note else {})


def _listed(document: Mapping[str, Any], key: str, default: list[Any] | None = None) -> list[Any]:
    items = document.get(key, default)
    if not isinstance(items, list):
        raise UsageError(f'its "{key}" must be a list, not {checks.show(items)}')
    if len(items) > MAX_MOVES:
        raise UsageError(f'its "{key}" has {len(items):,} entries, and the limit is {MAX_MOVES:,}')
    return items


class _Watchable:
    def _playbacks(self) -> "list[Playback]":
        raise NotImplementedError

    def save_html(self, path: FilePath, *, open_cards: bool = False, four_colour: bool = False) -> None:
        """Write the player as one page that needs no network. The options set its switches at the start."""
        page = player.page(self._playbacks(), open_cards=open_cards, four_colour=four_colour)
        files.write_atomically(path, page.encode(errors="replace"))

    def _repr_html_(self) -> str:
        return player.embed(self._playbacks())


class Replay(_Watchable):
    """A first position and the moves played from it. It holds every card. In a notebook it shows as a player.

    Time `t` counts moves: 0 is the first position and `len(replay.moves)` the last.
    """

    explained_by: str | None = None  # whose values and probabilities the annotations hold, if not the agent's own
    _cursor: Game | None = None  # for `_seek`

    def __init__(self, game: Game, *, agent: str | None = None, ending: str | None = None) -> None:
        if not isinstance(game, Game):
            raise UsageError(f"a Replay is made from a Game, not {checks.show(game)}")
        self._final = game.copy()
        self.agent = checked_text("agent", agent)  # who played
        self.ending = checked_text("ending", ending)  # how the game ended, if it did
        self.assists: list[str] = []  # the help that the player had, such as "undo" or "hint"
        self.illegal: list[tuple[int, int]] = []  # (t, action) for each masked action that an environment was sent
        self._annotations: dict[int, dict[str, Any]] = {}

    @property
    def moves(self) -> list[AnyMove]:
        return [decode(entry) for entry in self._final._log]

    @property
    def deal(self) -> int | None:
        return self._final.deal

    @property
    def annotations(self) -> dict[int, dict[str, Any]]:
        """`{t: {"value": ..., "text": ...}}`, in order of time. "moves" and "advice" are there where given."""
        notes = sorted(self._annotations.items())
        return {t: {key: copy.copy(note[key]) for key in FIELDS if key in note} for t, note in notes}

    def _time(self, t: Any) -> int:
        """Check a time, and count a negative one from the end."""
        last = len(self._final._log)
        return checks.integer("t", t, -last - 1, last) % (last + 1)

    def at(self, t: int) -> Game:
        """The game after `t` moves."""
        game = self.final()
        for _ in range(len(game._log) - self._time(t)):
            game.pop()
        return game

    def final(self) -> Game:
        return self._final.copy()

    def _positions(self) -> Iterator[Game]:
        """One game object, at each time in turn."""
        game = self.at(0)
        yield game
        for move in self.moves:
            game.play(move)
            yield game

    def annotate(
        self,
        t: int,
        *,
        value: float | None = None,
        text: str | None = None,
        moves: Sequence[tuple[AnyMove, float]] | None = None,
        advice: AnyMove | None = None,
    ) -> None:
        """Add to what is said of the position after `t` moves. A field that is not given stays as it was.

        `value` is a number, such as a chance to win, and `text` a remark. `moves` holds a policy's likeliest moves as
        (move, probability) pairs, and `advice` is the planner's choice. Those moves must be legal in that position.
        """
        t = self._time(t)
        given: dict[str, Any] = {}
        if value is not None:
            given["value"] = checked_value(value)
        if text is not None:
            given["text"] = checked_text("an annotation's text", text)
        if moves is not None:
            given["moves"] = checked_likely_moves(moves, self._seek(t))
        if advice is not None:
            given["advice"] = checked_move("advice", advice, self._seek(t))
        self._annotations.setdefault(t, {"value": None, "text": None}).update(given)

    def _seek(self, t: int) -> Game:
        """The game at time `t`, not a copy. It goes on from the last call, so a pass in order takes linear time."""
        if self._cursor is None:
            self._cursor = self.final()
        while len(self._cursor._log) > t:
            self._cursor.pop()
        for entry in self._final._log[len(self._cursor._log) : t]:
            self._cursor.play(decode(entry))
        return self._cursor

    def to_dict(self) -> dict[str, Any]:
        """What `save` writes."""
        return {
            "format": FORMAT,
            "version": VERSION if self.explained_by else 1,
            "agent": checked_text("agent", self.agent),
            "ending": checked_text("ending", self.ending),
            **({"explained_by": checked_text("explained_by", self.explained_by)} if self.explained_by else {}),
            **({"assists": _assists(self.assists)} if self.assists else {}),
            "deal": self.deal,
            "scoring": dataclasses.asdict(self._final.scoring),
            "start": self.at(0).to_dict(),
            "moves": [_plain(move) for move in self.moves],
            "illegal": [list(note) for note in self.illegal],
            "annotations": [{"t": t, **_plain_annotation(note)} for t, note in self.annotations.items()],
        }

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        """The replay that `to_dict` gave. Every move is played, so a replay that loads is a legal game."""
        files.check_format(document, FORMAT, VERSION)
        moves = _listed(document, "moves")
        scoring = as_scoring(document.get("scoring"))
        try:
            game = Game.from_dict(document.get("start"), scoring=scoring)  # type: ignore[arg-type]
        except ValueError as error:
            raise UsageError(f'its "start" is not a position: {error}') from None
        if document.get("deal") is not None:
            game._deal = checks.deal_number(document["deal"])
        for number, move in enumerate(moves, 1):
            try:
                game.play(move)
            except IllegalMove as error:
                raise UsageError(f"move {number} is not legal: {error}") from None
        replay = cls(game, agent=document.get("agent"), ending=document.get("ending"))
        replay.explained_by = checked_text("explained_by", document.get("explained_by"))
        replay.assists = _assists(document.get("assists", []))
        for note in _listed(document, "illegal", []):
            if not isinstance(note, list) or len(note) != 2:
                raise UsageError(f'each entry of "illegal" must be [t, action], not {checks.show(note)}')
            replay.illegal.append((replay._time(note[0]), checks.integer("an action", note[1], 0)))
        notes = _listed(document, "annotations", [])
        for note in notes:
            if not isinstance(note, dict):
                raise UsageError(f'each annotation must be a dict of "t", "value" and "text", not {checks.show(note)}')
        for note in sorted(notes, key=lambda note: replay._time(note.get("t"))):
            replay.annotate(note["t"], **{key: note.get(key) for key in FIELDS})
        return replay

    def save(self, path: FilePath) -> None:
        """Write the replay as JSON. One that `load` would refuse for its size is refused here."""
        document = self.to_dict()
        content = json.dumps(document, separators=(",", ":")).encode() + b"\n"
        entries = max(len(document[key]) for key in ("moves", "illegal", "annotations"))
        if entries > MAX_MOVES or len(content) > files.MAX_BYTES:
            raise UsageError(
                f"a replay file holds at most {MAX_MOVES:,} moves and {files.MAX_BYTES // 2**20} MB:"
                " save the start of the game with replay.at(t).replay()"
            )
        files.write_atomically(path, content)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        try:
            return cls.from_dict(files.parse_json(files.read_bytes(path)))
        except ValueError as error:
            raise UsageError(f"cannot load the replay {path}: {error}") from None

    def save_gif(self, path: FilePath, *, fps: float = 6, open_cards: bool = False, four_colour: bool = False) -> None:
        """Write an animation with a frame for each position."""
        from spider_gym.render.frames import MAX_FRAMES, gif_bytes

        if len(self._final._log) >= MAX_FRAMES:
            raise UsageError(f"a GIF holds at most {MAX_FRAMES:,} frames: use save_html, or replay.at(t).replay()")
        records = (game.to_dict() for game in self._positions())
        files.write_atomically(path, gif_bytes(records, fps=fps, open_cards=open_cards, four_colour=four_colour))

    def beside(self, other: "Replay") -> "SideBySide":
        """This replay and another of the same deal, in one player."""
        if not isinstance(other, Replay):
            raise UsageError(f"beside needs another Replay, not {checks.show(other)}")
        ours, theirs = self.at(0).to_dict(), other.at(0).to_dict()
        if (ours["columns"], ours["stock"]) != (theirs["columns"], theirs["stock"]):
            raise UsageError("these replays start from different positions: play both on the same deal and suit count")
        return SideBySide(self, other)

    def _ending(self) -> str | None:
        """The ending that was given, or else the one that the last position shows."""
        game = self._final
        return self.ending or ("won" if game.won else None if game.legal_moves() else "no moves")

    def _playbacks(self) -> "list[Playback]":
        positions = self._positions()
        start = next(positions).to_dict()
        return [
            {
                "agent": self.agent,
                "explained_by": self.explained_by,
                "deal": self.deal,
                "ending": self._ending(),
                "start": start,
                "steps": [latest_step(game) for game in positions],
                "annotations": self.annotations,  # type: ignore[typeddict-item]
            }
        ]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Replay) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        game = self._final
        return (
            f"<Replay suits={game.suits} deal={game.deal} moves={len(game._log)} runs={game.completed}"
            f" score={game.score}>"
        )


def latest_step(game: Game) -> "Step":
    """The last move and what followed from it, as a card table shows it. It names no card."""
    entry = game._log[-1]
    undone, lifts = bool(entry & rules.UNDO_CODE), entry >> LIFTS_SHIFT & 15
    first = game.completed if undone else game.completed - lifts  # An undo leaves the runs' columns on the table.
    return {
        "move": _plain(MOVES[entry & MOVE_BITS]),
        "lifted": fields(game._state)["lifted_from"][first : first + lifts].tolist(),
        "revealed": flipped_columns(entry),
        "undo": undone,
        "score": game.score,
    }


class SideBySide(_Watchable):
    """Two replays of one deal under one set of controls."""

    def __init__(self, left: Replay, right: Replay) -> None:
        self._replays = left, right

    def _playbacks(self) -> "list[Playback]":
        return [playback for replay in self._replays for playback in replay._playbacks()]

    def __repr__(self) -> str:
        return " beside ".join(map(repr, self._replays))


Classes.replay = Replay
