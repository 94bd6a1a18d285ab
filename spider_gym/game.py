"""A game, what a player sees of it, its replay, and batches of games and of views.

`Game`, `View`, `Replay`, `Games` and `Views` return one another, so they share this module.
"""

import copy
import dataclasses
import json
import secrets
import struct
from array import array
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any, Literal, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spider_gym import checks, observations, pickles, replay, replies
from spider_gym.checks import UsageError
from spider_gym.core import batch_calls, calls, rules
from spider_gym.core.actions import ACTION_SETS, MAX_MOVES, Mask
from spider_gym.core.deals import FIRST_RANDOM_DEAL, LAST_DEAL
from spider_gym.core.hashing import STUCK_LIMIT
from spider_gym.core.information_set import VISIBLE
from spider_gym.core.observations import ENCODINGS
from spider_gym.core.state import (
    CODES,
    COLUMNS,
    DEALS,
    MAX_BATCH,
    NAMES,
    PACK,
    RUN,
    RUNS,
    STATE,
    SUITS,
    StateBytes,
    blank_state,
    fields,
)
from spider_gym.formats import files
from spider_gym.formats.files import FilePath
from spider_gym.formats.foreign import pysol_record
from spider_gym.formats.record import Record, foundations_of, from_record, to_record
from spider_gym.moves import (
    MOVES,
    UNDO,
    AnyMove,
    IllegalMove,
    action_to_move,
    decode,
    encode,
    move_to_action,
    refuse_action,
    refuse_move,
)
from spider_gym.observations import Observation, Observer
from spider_gym.render import check_suffix, player, text
from spider_gym.replay import Annotation, SideBySide, Watchable
from spider_gym.scoring import DEFAULT_SCORING, Scoring, as_scoring, set_points

_MAX_PLAYOUT_DEPTH = 100_000

# Search agents read a state at every node, and NumPy's field access is ten times slower than an offset.
_OFFSETS: dict[str, int] = {name: field[1] for name, field in (STATE.fields or {}).items()}
_SCORE, _COMPLETED, _SUITS, _DEALS_LEFT = (_OFFSETS[name] for name in ("score", "completed", "suits", "deals_left"))
_MOVABLE, _HIDDEN, _HEIGHT = (slice(_OFFSETS[key], _OFFSETS[key] + COLUMNS) for key in ("movable", "hidden", "height"))
_COLUMN_STARTS = tuple(range(_OFFSETS["cards"], STATE.itemsize, STATE["cards"].shape[1])[:COLUMNS])
_read_int64 = struct.Struct("q").unpack_from


class Position:
    """What a Game and a View share: a state, and the questions that need none of its hidden cards."""

    __slots__ = ("_scoring", "_state")
    _state: StateBytes
    _scoring: Scoring

    @property
    def score(self) -> int:
        """The score now."""
        score: int = _read_int64(self._state.data, _SCORE)[0]
        return score

    @property
    def scoring(self) -> Scoring:
        """The points for each event."""
        return self._scoring

    @property
    def completed(self) -> int:
        """How many runs are on the foundations."""
        return self._state.item(_COMPLETED)

    @property
    def won(self) -> bool:
        """Whether all eight runs are completed."""
        return self._state.item(_COMPLETED) == RUNS

    @property
    def suits(self) -> int:
        """How many suits the pack has: 1, 2 or 4."""
        return self._state.item(_SUITS)

    @property
    def deals_left(self) -> int:
        """How many deals of ten cards the stock still holds."""
        return self._state.item(_DEALS_LEFT)

    @property
    def movable(self) -> tuple[int, ...]:
        """How many cards at the top of each column can move as one piece."""
        return tuple(self._state[_MOVABLE].tolist())

    def legal_moves(self) -> list[AnyMove]:
        """Every legal `Move`, ordered by source, target and count, and then `DEAL` if it is allowed. Never `UNDO`."""
        codes = np.empty(MAX_MOVES, np.int16)
        return [MOVES[code] for code in codes[: calls.list_moves(self._state, codes)].tolist()]


class Outcome(NamedTuple):
    """What followed from a move.

    - `revealed`: the cards newly seen, which are the ten of a deal and then those that flipped, left to right.
    - `completed`: the suit letter of each run that lifted.
    """

    revealed: tuple[str, ...] = ()
    completed: tuple[str, ...] = ()


_NOTHING = Outcome()


class Game(Position):
    """A whole game of Spider, with its hidden cards and its history: `Game(suits=2, deal=7)`.

    `deal` is a deal number from 0 to 2**63 - 1. Without one, the game gets a random deal from 2**32 upward.
    """

    __slots__ = ("_deal", "_log")
    _deal: int | None
    _log: "array[int]"

    def __init__(self, suits: int = 1, deal: int | None = None, *, scoring: Scoring | None = None) -> None:
        if deal is None:
            deal = FIRST_RANDOM_DEAL + secrets.randbelow(LAST_DEAL + 1 - FIRST_RANDOM_DEAL)
        self._deal, self._scoring, self._log = checks.deal_number(deal), as_scoring(scoring), array("q")
        self._state = blank_state()
        set_points(fields(self._state), self._scoring)
        calls.lay_out(self._state, checks.suit_count(suits), self._deal, self._scoring.start)

    @classmethod
    def _of(cls, state: StateBytes, scoring: Scoring, deal: int | None = None, log: "array[int] | bytes" = b"") -> Self:
        game = cls.__new__(cls)
        game._state, game._scoring, game._deal, game._log = state, scoring, deal, array("q", log)
        return game

    @classmethod
    def from_dict(cls, record: Mapping[str, Any], *, scoring: Scoring | None = None) -> Self:
        """A game that starts from a record's position. A `ValueError` names what makes a position impossible."""
        scoring = as_scoring(scoring)
        return cls._of(_read_record(record, scoring, unknown=False), scoring)

    @classmethod
    def from_pysol(cls, number: int, suits: int, *, scoring: Scoring | None = None) -> Self:
        """PySolFC's game of that number, from 1 to 10**20, in its Spider of 1, 2 or 4 suits."""
        return cls.from_dict(pysol_record(number, suits), scoring=scoring)

    def to_dict(self) -> Record:
        """The position now as a record, with every card and the score."""
        return to_record(self._state)

    @property
    def deal(self) -> int | None:
        """The deal's number; None for a game that began from a record."""
        return self._deal

    @property
    def moves(self) -> list[AnyMove]:
        """The moves played so far, undos included."""
        return [decode(entry) for entry in self._log]

    @property
    def move_count(self) -> int:
        """How many moves have been played, undos included."""
        return len(self._log)

    def play(self, move: AnyMove) -> Outcome:
        """Play a `Move`, any three whole numbers, `DEAL` or `UNDO`.

        If the move is not legal, `IllegalMove` names the rule and nothing changes.
        """
        code = encode(move)
        if code == rules.UNDO_CODE:
            change = calls.undo(self._state, np.frombuffer(self._log, np.int64))
        else:
            change = calls.play(self._state, code)
        if change == rules.NO_MOVE:
            raise refuse_move(self._state, move)
        self._log.append(change)
        return _NOTHING if change < rules.DEAL_CODE or code == rules.UNDO_CODE else self._outcome(change)

    def _outcome(self, change: int) -> Outcome:
        state, cards = self._state.tobytes(), b""
        if change & rules.DEAL_CODE:
            row = _OFFSETS["stock"] + COLUMNS * (DEALS - 1 - self.deals_left)
            cards = state[row : row + COLUMNS]
        for column in _flipped_columns(change):
            top = _COLUMN_STARTS[column] + state[_HIDDEN.start + column]
            cards += state[top : top + 1]
        end = _OFFSETS["foundations"] + self.completed
        lifted = state[end - (change >> rules.LIFTS_SHIFT) : end]
        return Outcome(tuple([NAMES[card] for card in cards]), tuple([SUITS[suit] for suit in lifted]))

    def undo(self) -> Outcome:
        """A player's undo, the same as `play(UNDO)`. It costs points and enters the history."""
        return self.play(UNDO)

    def pop(self) -> None:
        """A search's undo: forget the latest `play` or `undo`, and restore everything, the score too."""
        if not self._log:
            raise IllegalMove("cannot pop: no move has been played")
        calls.pop(self._state, self._log.pop())

    def copy(self) -> Self:
        """An independent game with the same position and history."""
        return self._of(self._state.copy(), self._scoring, self._deal, self._log)

    def view(self) -> "View":
        """What a player sees now."""
        return View._of(self._state.copy(), self._scoring)

    def replay(self) -> "Replay":
        """The game so far, from its first position."""
        return Replay(self)

    def is_stuck(self) -> bool:
        """Whether no series of moves reveals a card, completes a run or allows a deal.

        False once the game is won, and when 100,000 positions, with columns in any order, do not settle the question.
        """
        transpositions = np.zeros(1 << (2 * STUCK_LIMIT).bit_length(), np.uint64)
        path, moves = np.empty((STUCK_LIMIT + 1, 2), np.int16), np.empty(MAX_MOVES, np.int16)
        return not self.won and calls.is_stuck(self._state.copy(), transpositions, path, moves)

    def __deepcopy__(self, memo: object = None) -> Self:
        return self.copy()

    __copy__ = __deepcopy__

    def __getstate__(self) -> Record:
        start = self._state.copy()
        moves = pickles.rewind(start, self._log)
        position = pickles.dump_positions(start[None])
        return pickles.versioned(scoring=self._scoring, deal=self._deal, start=position, moves=moves)

    def __setstate__(self, state: Record) -> None:
        record = pickles.fields_of(state)
        self._scoring, self._deal = record["scoring"], record["deal"]
        (self._state,) = pickles.load_positions(record["start"], self._scoring)
        self._log = array("q", pickles.play_forward(self._state, record["moves"]).tobytes())

    def __str__(self) -> str:
        return str(self.view())

    def __repr__(self) -> str:
        return f"<Game suits={self.suits} deal={self.deal} moves={len(self._log)} score={self.score}>"


class View(Position):
    """What a player sees of a position: no face-down card, no stock order and no deal number. It never changes.

    Views are hashable, and equal when their columns, order and score are. `str(view)` has a line for each column.
    """

    __slots__ = ()

    def __init__(self) -> None:
        raise TypeError("a View comes from game.view() or View.from_dict(record)")

    @classmethod
    def _of(cls, state: StateBytes, scoring: Scoring) -> Self:
        calls.conceal(state)
        view = cls.__new__(cls)
        view._state, view._scoring = state, scoring
        return view

    @classmethod
    def from_dict(cls, record: Mapping[str, Any], *, scoring: Scoring | None = None) -> Self:
        """The view of a record, in which `"??"` may stand for any face-down or stock card."""
        scoring = as_scoring(scoring)
        return cls._of(_read_record(record, scoring, unknown=True), scoring)

    def to_dict(self) -> Record:
        """A record with `"??"` for every unseen card. `"letters"` lists the pack's suits, which may not all show."""
        copies = fields(self._state)["copies"]
        return to_record(self._state) | {"letters": [suit for suit, n in zip(SUITS, copies, strict=True) if n]}

    def _piles(self) -> list[bytes]:
        """Each column's cards, with zeros for those face down."""
        state = self._state.tobytes()
        return [state[start : start + height] for start, height in zip(_COLUMN_STARTS, state[_HEIGHT], strict=True)]

    @property
    def columns(self) -> tuple[tuple[str, ...], ...]:
        """Each column's face-up cards, bottom first."""
        return tuple(tuple([NAMES[card] for card in pile if card]) for pile in self._piles())

    @property
    def hidden(self) -> tuple[int, ...]:
        """How many cards lie face down in each column."""
        return tuple(self._state[_HIDDEN].tolist())

    @property
    def foundations(self) -> tuple[str, ...]:
        """The suit letter of each completed run."""
        return tuple(foundations_of(fields(self._state)))

    @property
    def unseen(self) -> dict[str, int]:
        """How many copies of each card are face down or in the stock. Cards with none are left out."""
        counts = _count_unseen(self._state[None]).ravel().tolist()
        return {name: count for name, count in zip(CODES, counts, strict=True) if count}

    def key(self) -> Hashable:
        """A key that is equal for equal visible positions, whatever the order of the columns and the score."""
        start = _OFFSETS["foundations"]
        lifted = bytes(sorted(self._state[start : start + self.completed].tolist()))
        return (self.suits, self.deals_left, lifted, *sorted(self._piles()))

    def sample(self, rng: np.random.Generator) -> Game:
        """A determinization: a `Game` that fits this view, with the unseen cards shuffled uniformly."""
        state = self._state.copy()
        calls.fill_unseen(state, checks.generator("sample", rng).random(PACK))
        return Game._of(state, self._scoring)

    def sample_batch(self, count: int, rng: np.random.Generator) -> "Games":
        """`count` samples, as one batch of `Games`."""
        count, rng = checks.integer("count", count, 1, MAX_BATCH), checks.generator("sample_batch", rng)
        states = self._state[None].repeat(count, 0)
        batch_calls.determinize(states, rng.random((count, PACK)))
        return Games._of(states, self._scoring)

    def after(self, move: AnyMove) -> "View | None":
        """The view after a legal move, or None if the move shows a card, since no player could know that view."""
        state, code = self._state.copy(), encode(move)
        change = rules.NO_MOVE if code == rules.UNDO_CODE else calls.play(state, code)
        if change == rules.NO_MOVE:
            raise refuse_move(self._state, move)
        return None if change & rules.SHOWS_CARDS else View._of(state, self._scoring)

    def observe(self, observation: str | Observation = "cards") -> Any:
        """This position as an environment with that `observation` shows it."""
        if not isinstance(observation, str) or observation not in ENCODINGS:
            return observations.one(Observer(observation)(Views.of([self])), 0)
        out = np.empty_like(ENCODINGS[observation][False].high)
        calls.observer(observation)(self._state, out)
        return out

    def action_mask(self, actions: str = "compact") -> Mask:
        """1 for each legal action, as int8: `[211]` for `"compact"`, or `[1091]` for `"full"`."""
        mask = np.empty(_action_count(actions), np.int8)
        calls.write_mask(self._state, mask)
        return mask

    def to_move(self, action: int, actions: str = "full") -> AnyMove:
        """The move that a legal action stands for. The compact actions are the first 211 of the full ones."""
        return action_to_move(self._state, action, _action_count(actions))

    def to_action(self, move: AnyMove, actions: str = "compact") -> int:
        """The action for a legal move. Part of a run has a compact action only to the leftmost empty column."""
        return move_to_action(self._state, move, _action_count(actions))

    def parse_move(self, text: str) -> AnyMove:
        """The legal move that a text names: "deal", "2->7", "2 7 3", "2->7 x3" or "move 3 cards from 2 to 7".

        Without a count the ranks fix it, or the whole run goes to an empty column. The text may be a language model's
        whole reply: its reasoning is skipped, and its last marked answer counts. Other text raises `IllegalMove`.
        """
        return replies.parse_move(self._state, text)

    def __deepcopy__(self, memo: object = None) -> Self:
        return self

    __copy__ = __deepcopy__

    def __getstate__(self) -> Record:
        return pickles.versioned(scoring=self._scoring, visible=pickles.dump_visible(pickles.pack(self._state[None])))

    def __setstate__(self, state: Record) -> None:
        record = pickles.fields_of(state)
        self._scoring = record["scoring"]
        (self._state,) = pickles.unpack(pickles.load_visible(record["visible"]), self._scoring)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View) and self._state.tobytes() == other._state.tobytes()

    def __hash__(self) -> int:
        return hash(self._state.tobytes())

    def __str__(self) -> str:
        return text.rows(to_record(self._state))

    def __repr__(self) -> str:
        return f"<View\n{self}>"


class Replay(Watchable):
    """A first position and the moves played from it. It holds every card, and shows as a player in a notebook.

    Time `t` counts moves: 0 is the first position and `len(replay.moves)` the last. A negative time counts from the
    end. These attributes may be set:

    - `agent`: who played, or None.
    - `ending`: how the game ended, or None.
    - `explained_by`: whose values and probabilities the annotations hold, if not the agent's own.
    - `assists`: words for the help that the player had, such as `"undo"` or `"hint"`.
    - `illegal`: `(t, action)` for each masked action that an environment was sent.
    """

    explained_by: str | None = None
    _cursor: Game | None = None  # where `_seek` left off

    def __init__(self, game: Game, *, agent: str | None = None, ending: str | None = None) -> None:
        if not isinstance(game, Game):
            raise UsageError(f"a Replay is made from a Game, not {checks.show(game)}")
        self._final = game.copy()
        self._annotations: dict[int, Annotation] = {}
        self.agent = replay.checked_text("agent", agent)
        self.ending = replay.checked_text("ending", ending)
        self.assists: list[str] = []
        self.illegal: list[tuple[int, int]] = []

    @property
    def moves(self) -> list[AnyMove]:
        """The moves played, undos included."""
        return self._final.moves

    @property
    def deal(self) -> int | None:
        """The deal's number; None for a game that began from a record."""
        return self._final.deal

    @property
    def annotations(self) -> dict[int, Annotation]:
        """`{t: {"value": ..., "text": ...}}`, in order of time. `"moves"` and `"advice"` are there where given."""
        notes = sorted(self._annotations.items())
        return {t: {key: copy.copy(note[key]) for key in replay.FIELDS if key in note} for t, note in notes}

    def at(self, t: int) -> Game:
        """The game after `t` moves, as a copy."""
        game = self.final()
        for _ in range(game.move_count - self._time(t)):
            game.pop()
        return game

    def final(self) -> Game:
        """The game after the last move, as a copy."""
        return self._final.copy()

    def _time(self, t: Any) -> int:
        last = self._final.move_count
        return checks.integer("t", t, -last - 1, last) % (last + 1)

    def _positions(self) -> Iterator[Game]:
        """One game object, at each time in turn."""
        game = self.at(0)
        yield game
        for move in self.moves:
            game.play(move)
            yield game

    def _seek(self, t: int) -> Game:
        """The game at time `t`, not a copy. It goes on from the last call, so a pass in order takes linear time."""
        if self._cursor is None:
            self._cursor = self.final()
        while self._cursor.move_count > t:
            self._cursor.pop()
        for entry in self._final._log[self._cursor.move_count : t]:
            self._cursor.play(decode(entry))
        return self._cursor

    def annotate(
        self,
        t: int,
        *,
        value: float | None = None,
        text: str | None = None,
        moves: Sequence[tuple[AnyMove, float]] | None = None,
        advice: AnyMove | None = None,
    ) -> None:
        """Annotate the position after `t` moves. A field that is not given stays as it was.

        `value` is a number, such as a win probability, and `text` a remark. `moves` holds a policy's likeliest moves as
        (move, probability) pairs, and `advice` is the planner's choice. Those moves must be legal in that position.
        """
        t, given = self._time(t), {"value": value, "text": text, "moves": moves, "advice": advice}
        checked = replay.checked_annotation(given, partial(self._legal_move, t))
        self._annotations.setdefault(t, {"value": None, "text": None}).update(checked)

    def _legal_move(self, t: int, field: str, move: Any) -> AnyMove:
        game = self._seek(t)
        try:
            game.play(move)
        except IllegalMove as error:
            raise UsageError(f"an annotation's {field} must be legal at t={t}: {error}") from None
        played = decode(game._log[-1])
        game.pop()
        return played

    def to_dict(self) -> dict[str, Any]:
        """The document that `save` writes as JSON."""
        explained_by = replay.checked_text("explained_by", self.explained_by)
        return {
            "format": replay.FORMAT,
            "version": replay.VERSION if explained_by else 1,
            "agent": replay.checked_text("agent", self.agent),
            "ending": replay.checked_text("ending", self.ending),
            **({"explained_by": explained_by} if explained_by else {}),
            **({"assists": replay.checked_assists(self.assists)} if self.assists else {}),
            "deal": self.deal,
            "scoring": dataclasses.asdict(self._final.scoring),
            "start": self.at(0).to_dict(),
            "moves": [replay.json_move(move) for move in self.moves],
            "illegal": [list(note) for note in self.illegal],
            "annotations": [{"t": t, **replay.json_annotation(note)} for t, note in self.annotations.items()],
        }

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        """The replay that `to_dict` gave. Every move is played, so a replay that loads is a legal game."""
        files.check_format(document, replay.FORMAT, replay.VERSION)
        loaded = cls(_played_game(document), agent=document.get("agent"), ending=document.get("ending"))
        loaded.explained_by = replay.checked_text("explained_by", document.get("explained_by"))
        loaded.assists = replay.checked_assists(document.get("assists", []))
        for note in replay.checked_list(document, "illegal", []):
            if not isinstance(note, list) or len(note) != 2:
                raise UsageError(f'each entry of "illegal" must be [t, action], not {checks.show(note)}')
            loaded.illegal.append((loaded._time(note[0]), checks.integer("an action", note[1], 0)))
        notes = replay.checked_list(document, "annotations", [])
        for note in notes:
            if not isinstance(note, dict):
                raise UsageError(f'each annotation must be a dict of "t", "value" and "text", not {checks.show(note)}')
        for note in sorted(notes, key=lambda note: loaded._time(note.get("t"))):
            loaded.annotate(note["t"], **{key: note.get(key) for key in replay.FIELDS})
        return loaded

    def save(self, path: FilePath) -> None:
        """Write the replay as JSON, in one step, making its folder. One too large for `load` is refused."""
        check_suffix(path, "JSON")
        document = self.to_dict()
        content = json.dumps(document, separators=(",", ":")).encode() + b"\n"
        entries = max(len(document[key]) for key in ("moves", "illegal", "annotations"))
        if entries > replay.MAX_MOVES or len(content) > files.MAX_BYTES:
            raise UsageError(
                f"a replay file holds at most {replay.MAX_MOVES:,} moves and {files.MAX_BYTES // 2**20} MB:"
                " save the start of the game with replay.at(t).replay()"
            )
        files.write_atomically(path, content)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read what `save` wrote. For any other content, a `ValueError` gives the path and the cause."""
        try:
            return cls.from_dict(files.parse_json(files.read_bytes(path)))
        except UsageError as error:
            raise UsageError(f"cannot load the replay {path}: {error}") from None

    def save_gif(self, path: FilePath, *, fps: float = 6, open_cards: bool = False, four_colour: bool = False) -> None:
        """Write an animation with a frame for each position."""
        from spider_gym.render.frames import MAX_FRAMES, save_gif  # Pillow is slow to import.

        if self._final.move_count >= MAX_FRAMES:
            raise UsageError(f"a GIF holds at most {MAX_FRAMES:,} frames: use save_html, or replay.at(t).replay()")
        records = (game.to_dict() for game in self._positions())
        save_gif(path, records, fps=fps, open_cards=open_cards, four_colour=four_colour)

    def beside(self, other: "Replay") -> SideBySide:
        """This replay and another of the same deal, in one player."""
        if not isinstance(other, Replay):
            raise UsageError(f"beside needs another Replay, not {checks.show(other)}")
        ours, theirs = self.at(0).to_dict(), other.at(0).to_dict()
        if (ours["columns"], ours["stock"]) != (theirs["columns"], theirs["stock"]):
            raise UsageError("these replays start from different positions: play both on the same deal and suit count")
        return SideBySide(self, other)

    def _playbacks(self) -> list[player.Playback]:
        positions, final = self._positions(), self._final
        start = next(positions).to_dict()
        return [
            {
                "agent": self.agent,
                "explained_by": self.explained_by,
                "deal": self.deal,
                "ending": self.ending or ("won" if final.won else None if final.legal_moves() else "no moves"),
                "start": start,
                "steps": [latest_step(game) for game in positions],
                "annotations": self.annotations,  # type: ignore[typeddict-item]
            }
        ]

    def __getstate__(self) -> Record:
        record = pickles.versioned(game=self._final, annotations=self._annotations)
        return pickles.attributes(self, ("_final", "_annotations", "_cursor")) | record

    def __setstate__(self, state: Record) -> None:
        record = pickles.restore_attributes(self, state)
        self._final, self._annotations = record["game"], record["annotations"]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Replay) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        game = self._final
        return (
            f"<Replay suits={game.suits} deal={game.deal} moves={game.move_count} runs={game.completed}"
            f" score={game.score}>"
        )


class Games:
    """A batch of B whole games, for a search to step and play out in native code.

    It keeps no history, and its actions are the 211 compact ones. A batch has at most 4,194,304 rows, which share one
    `Scoring`. `len(games)` is B, and `games[i]` is a copy of one `Game`.
    """

    _states: StateBytes  # [B, STATE]
    _scoring: Scoring

    def __init__(self) -> None:
        raise TypeError("Games come from view.sample_batch(count, rng), views.sample(rng) or Games.of([game, ...])")

    @classmethod
    def of(cls, games: Iterable[Game]) -> Self:
        """Copies of these games' positions."""
        return cls._of(*_stack(games, Game))

    @classmethod
    def _of(cls, states: StateBytes, scoring: Scoring) -> Self:
        games = cls.__new__(cls)
        games._states, games._scoring = states, scoring
        return games

    def __len__(self) -> int:
        return len(self._states)

    def __getitem__(self, index: int | np.integer) -> Game:
        if not checks.is_integer(index):
            raise TypeError(f"games[i] takes one whole number, not {checks.show(index)}: games.take(rows) takes many")
        return Game._of(self._states[_check_row(index, len(self))].copy(), self._scoring)

    def __iter__(self) -> Iterator[Game]:
        return (self[row] for row in range(len(self)))

    def take(self, rows: ArrayLike | slice) -> Self:
        """A copy of some rows: a list of indices, which may repeat, a slice, or a bool for each row."""
        return self._of(self._states.take(_check_rows(rows, len(self)), 0), self._scoring)

    def views(self) -> "Views":
        """What a player sees of each game now."""
        return Views._of(self._states, self._scoring)

    def action_masks(self) -> NDArray[np.bool_]:
        """The legal actions, bool `[B, 211]`. A finished game has none."""
        return _action_masks(self._states)

    @property
    def won(self) -> NDArray[np.bool_]:
        """Which games are won, bool `[B]`."""
        won: NDArray[np.bool_] = self._states.view(STATE)["completed"][:, 0] == RUNS
        return won

    def step(self, actions: ArrayLike, where: ArrayLike | None = None) -> None:
        """Play `actions`, `[B]`, in every game or in the rows that `where` names. A finished game ignores its action.

        A masked action raises `IllegalMove`, and no game changes.
        """
        used = np.full(len(self), where is None)
        if where is not None:
            used[_check_rows(where, len(self))] = True
        chosen = checks.actions(actions, len(self), ACTION_SETS["compact"], used)
        if (row := batch_calls.step(self._states, np.flatnonzero(used), chosen)) >= 0:
            raise IllegalMove(f"game {row}: {refuse_action(self._states[row], int(chosen[row]))}")

    def playout(
        self, depth: int, rng: np.random.Generator, policy: Literal["random", "greedy"] = "random"
    ) -> NDArray[np.int64]:
        """Play up to `depth` moves in each game, at most 100,000, and return how many were played, `[B]`.

        `"random"` draws uniformly from the legal actions. `"greedy"` plays as that agent does, until it would give up.
        """
        depth, rng = checks.integer("depth", depth, 0, _MAX_PLAYOUT_DEPTH), checks.generator("playout", rng)
        greedy = checks.one_of("policy", policy, ("random", "greedy")) == "greedy"
        steps = np.empty(len(self), np.int64)
        batch_calls.playout(self._states, depth, greedy, rng.integers(2**64, size=len(self), dtype=np.uint64), steps)
        return steps

    def __deepcopy__(self, memo: object = None) -> Self:
        return self._of(self._states.copy(), self._scoring)

    __copy__ = __deepcopy__

    def __getstate__(self) -> Record:
        return pickles.versioned(scoring=self._scoring, positions=pickles.dump_positions(self._states))

    def __setstate__(self, state: Record) -> None:
        record = pickles.fields_of(state)
        self._scoring, self._states = record["scoring"], pickles.load_positions(record["positions"], record["scoring"])

    def __repr__(self) -> str:
        return f"<Games: {len(self):,}>"


class Views:
    """What a player sees of B games, as arrays. It holds no hidden card and never changes.

    Each array is read-only, is made on first use, and has integers wide enough for ordinary arithmetic. `len(views)` is
    B, `views[i]` is one `View`, and a slice, a list of rows or a bool for each row gives those `Views`.
    """

    _packed: pickles.Packed
    _scoring: Scoring

    def __init__(self) -> None:
        raise TypeError("Views come from Views.of([view, ...]), games.views() or an environment")

    @classmethod
    def of(cls, views: Iterable[View]) -> Self:
        """A batch of these views, which share one `Scoring`."""
        return cls._of(*_stack(views, View))

    @classmethod
    def _of(cls, states: StateBytes, scoring: Scoring) -> Self:
        return cls._from_packed(pickles.pack(states), scoring)

    @classmethod
    def _from_packed(cls, packed: pickles.Packed, scoring: Scoring) -> Self:
        views = cls.__new__(cls)
        views._packed, views._scoring = packed, scoring
        return views

    def _states(self) -> StateBytes:
        return pickles.unpack(self._packed, self._scoring)

    def __len__(self) -> int:
        return len(self._packed)

    @overload
    def __getitem__(self, index: int | np.integer) -> View: ...
    @overload
    def __getitem__(self, index: slice | list[int] | NDArray[Any]) -> "Views": ...
    def __getitem__(self, index: Any) -> "View | Views":
        if checks.is_integer(index):
            row = _check_row(index, len(self))
            return View._of(pickles.unpack(self._packed[row : row + 1], self._scoring)[0], self._scoring)
        return self._from_packed(self._packed.take(_check_rows(index, len(self)), 0), self._scoring)

    def __iter__(self) -> Iterator[View]:
        return (self[row] for row in range(len(self)))

    def _field(self, name: str) -> NDArray[np.int64]:
        # In column-major order, a sum over each game's ten columns is four times quicker.
        return _read_only(self._packed.view(VISIBLE)[name][:, 0].astype(np.int64, order="F"))

    @cached_property
    def cards(self) -> NDArray[np.int32]:
        """int32 `[B, 10, 104]`, each column bottom first: 0 for nothing, -1 for face down, or else `16 * suit + rank`.

        Suits count from 0 in the order `SHDC`, and ranks from 1.
        """
        cards: NDArray[Any] = np.zeros((len(self), COLUMNS, PACK), np.int32)
        batch_calls.write_columns(self._packed, cards)
        return _read_only(cards)

    @cached_property
    def height(self) -> NDArray[np.int64]:
        """int64 `[B, 10]`: how many cards each column has."""
        return self._field("height")

    @cached_property
    def hidden(self) -> NDArray[np.int64]:
        """int64 `[B, 10]`: how many of them are face down."""
        return self._field("hidden")

    @cached_property
    def top(self) -> NDArray[np.int64]:
        """int64 `[B, 10]`: each column's top card, as in `cards`; 0 for an empty column."""
        return self._field("top")

    @cached_property
    def movable(self) -> NDArray[np.int64]:
        """int64 `[B, 10]`: how many cards at the top of each column can move as one piece."""
        return self._field("movable")

    @cached_property
    def unseen(self) -> NDArray[np.int64]:
        """int64 `[B, 4, 13]`: the copies of each card that are face down or in the stock, by suit and from the ace."""
        return _read_only(_count_unseen(self._states()).astype(np.int64))

    @cached_property
    def deals_left(self) -> NDArray[np.int64]:
        """int64 `[B]`: how many deals each stock still holds."""
        return self._field("deals_left")

    @cached_property
    def suits(self) -> NDArray[np.int64]:
        """int64 `[B]`: 1, 2 or 4."""
        return self._field("suits")

    @cached_property
    def completed(self) -> NDArray[np.int64]:
        """int64 `[B]`: how many runs are on the foundations."""
        return self._field("completed")

    @cached_property
    def score(self) -> NDArray[np.int64]:
        """int64 `[B]`: the scores."""
        return self._field("score")

    @cached_property
    def won(self) -> NDArray[np.bool_]:
        """bool `[B]`: which games are won."""
        return _read_only(self.completed == RUNS)

    @cached_property
    def progress(self) -> NDArray[np.float64]:
        """float64 `[B]`: the potential of the `"shaped"` reward, the win included. A move earns the change in it."""
        progress = np.empty(len(self))
        batch_calls.write_progress(self._states(), progress)
        return _read_only(progress)

    def key(self) -> NDArray[np.uint64]:
        """uint64 `[B]`: a hash of each position, whatever the order of the columns and the score.

        `avoid_repeats` masks the actions that lead to a key that the game has had.
        """
        keys = np.empty(len(self), np.uint64)
        batch_calls.write_keys(self._states(), keys)
        return keys

    def sample(self, rng: np.random.Generator) -> Games:
        """A determinization of each row: `Games` that fit these views, each with a uniform shuffle of its own."""
        rng, states = checks.generator("sample", rng), self._states()
        batch_calls.determinize(states, rng.random((len(self), PACK)))
        return Games._of(states, self._scoring)

    def observe(self, observation: str | Observation = "cards") -> Any:
        """These positions as a vector environment with that `observation` shows them."""
        return observations.as_batch(Observer(observation)(self))

    def action_masks(self) -> NDArray[np.bool_]:
        """The compact actions that the rules allow, bool `[B, 211]`. An environment's `avoid_repeats` may mask more."""
        return _action_masks(self._states())

    def __deepcopy__(self, memo: object = None) -> Self:
        return self

    __copy__ = __deepcopy__

    def __getstate__(self) -> Record:
        return pickles.versioned(scoring=self._scoring, visible=pickles.dump_visible(self._packed))

    def __setstate__(self, state: Record) -> None:
        record = pickles.fields_of(state)
        self._scoring, self._packed = record["scoring"], pickles.load_visible(record["visible"])

    def __repr__(self) -> str:
        return f"<Views of {len(self):,} games>"


def state_of(position: View | Game) -> StateBytes:
    """A copy of the state, for compiled code to work on. A View's is concealed: each unseen card is 0."""
    return position._state.copy()


def states_of(views: Views) -> StateBytes:
    """The concealed states, [B, STATE]."""
    return views._states()


def latest_step(game: Game) -> player.Step:
    """The last move and what followed from it, as a card table shows it. It names no card."""
    entry = game._log[-1]
    undone, lifts = bool(entry & rules.UNDO_CODE), entry >> rules.LIFTS_SHIFT & 15
    first = game.completed if undone else game.completed - lifts  # An undo leaves the runs' columns on the table.
    return {
        "move": replay.json_move(MOVES[entry & rules.MOVE_BITS]),
        "lifted": fields(game._state)["lifted_from"][first : first + lifts].tolist(),
        "revealed": _flipped_columns(entry),
        "undo": undone,
        "score": game.score,
    }


def _flipped_columns(change: int) -> list[int]:
    flips = change >> rules.FLIPS_SHIFT
    return [column for column in range(COLUMNS) if flips >> column & 1]


def _read_record(record: Any, scoring: Scoring, *, unknown: bool) -> StateBytes:
    state = from_record(record, start_points=scoring.start, run_points=scoring.run, unknown=unknown)
    set_points(fields(state), scoring)
    return state


def _played_game(document: Mapping[str, Any]) -> Game:
    """The game in a replay's document, after its last move."""
    moves, scoring = replay.checked_list(document, "moves"), as_scoring(document.get("scoring"))
    try:
        state = _read_record(document.get("start"), scoring, unknown=False)
    except UsageError as error:
        raise UsageError(f'its "start" is not a position: {error}') from None
    game = Game._of(state, scoring, None if document.get("deal") is None else checks.deal_number(document["deal"]))
    for number, move in enumerate(moves, 1):
        try:
            game.play(move)
        except IllegalMove as error:
            raise UsageError(f"move {number} is not legal: {error}") from None
    return game


def _action_count(actions: str) -> int:
    return ACTION_SETS[checks.one_of("actions", actions, ACTION_SETS)]


def _action_masks(states: StateBytes) -> NDArray[np.bool_]:
    masks = np.empty((len(states), ACTION_SETS["compact"]), np.int8)
    batch_calls.write_masks(states, masks)
    return masks.view(np.bool_)


def _count_unseen(states: StateBytes) -> NDArray[np.int8]:
    counts = np.empty((len(states), 4, RUN), np.int8)
    batch_calls.count_unseen(states, counts)
    return counts


def _read_only(values: NDArray[Any]) -> NDArray[Any]:
    values.flags.writeable = False
    return values


def _stack(positions: Any, kind: type[Position]) -> tuple[StateBytes, Scoring]:
    """Copies of the states of some Games or Views, and the scoring that they share."""
    name = kind.__name__
    if not isinstance(positions, Iterable):
        raise UsageError(f"{name}s.of needs a list of {name}s, not {checks.show(positions)}")
    listed = list(islice(positions, MAX_BATCH + 1))
    if len(listed) > MAX_BATCH:
        raise UsageError(f"a batch holds at most {MAX_BATCH:,} {name}s: split the list")
    states = np.empty((len(listed), STATE.itemsize), np.uint8)
    for row, position in enumerate(listed):
        if not isinstance(position, kind):
            way_out = ": game.view() and view.sample(rng) convert" * isinstance(position, Position)
            raise UsageError(f"{name}s.of needs {name}s, and item {row} is a {type(position).__name__}{way_out}")
        if position.scoring != listed[0].scoring:
            raise UsageError(f"a batch has one scoring, and item {row} has another than item 0: make two batches")
        states[row] = position._state
    return states, listed[0].scoring if listed else DEFAULT_SCORING


def _check_row(index: Any, size: int) -> int:
    if not -size <= index < size:
        raise IndexError(f"there is no row {index} in a batch of {size:,}")
    return int(index) % size


def _check_rows(rows: Any, size: int) -> NDArray[np.int64]:
    """Indices, from a list of them, a slice, or a bool for each row."""
    if isinstance(rows, slice):
        return np.arange(*rows.indices(size))
    given = checks.array("rows", rows)
    if given.dtype == np.bool_ and given.shape == (size,):
        return np.flatnonzero(given)
    if given.ndim != 1 or len(given) > MAX_BATCH or (len(given) and given.dtype.kind not in "iu"):
        raise UsageError(
            f"rows must be a list of at most {MAX_BATCH:,} whole numbers, or {size:,} bools,"
            f" not {given.dtype} of shape {given.shape}"
        )
    for extreme in (given.min(), given.max()) if len(given) else ():
        _check_row(int(extreme), size)
    return given.astype(np.int64)
