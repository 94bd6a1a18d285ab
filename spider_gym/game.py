"""A whole game, hidden cards and history included."""

import dataclasses
import secrets
import struct
from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spider_gym import checks, replies
from spider_gym.checks import UsageError
from spider_gym.core import batch_calls, calls, rules
from spider_gym.core.actions import ACTION_SETS, MAX_MOVES, Mask
from spider_gym.core.deals import FIRST_RANDOM_DEAL, LAST_DEAL
from spider_gym.core.hashing import STUCK_LIMIT
from spider_gym.core.information_set import VISIBLE
from spider_gym.core.observations import ENCODINGS
from spider_gym.core.rules import FLIPS_SHIFT, LIFTS_SHIFT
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
from spider_gym.render import text

# How a game is scored.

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
    raise UsageError(f"scoring must be a Scoring or a dict of {', '.join(names)}, not {checks.show(value)}")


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


# What a Game and a View have in common: a state, and the questions that need none of its hidden cards.

if TYPE_CHECKING:
    pass
    pass
    from spider_gym.replay import Replay

    pass
    pass

# Search agents read these at every node, and NumPy's field access is ten times slower than an offset.
OFFSETS: dict[str, int] = {name: field[1] for name, field in (STATE.fields or {}).items()}
_SCORE, _COMPLETED, _SUITS, _DEALS_LEFT = (OFFSETS[name] for name in ("score", "completed", "suits", "deals_left"))
_MOVABLE = slice(OFFSETS["movable"], OFFSETS["movable"] + COLUMNS)
_read_int64 = struct.Struct("q").unpack_from


class Classes:
    """`view.sample()` returns a Game, and so on upward. Each class enters itself here, so that imports run one way."""

    game: "type[Game]"
    games: "type[Games]"
    replay: "type[Replay]"
    observe: "Callable[[View, Any], Any]"
    observe_batch: "Callable[[Views, Any], Any]"


class Position:
    __slots__ = ("_scoring", "_state")
    _state: StateBytes
    _scoring: Scoring

    def __setstate__(self, pickled: tuple[None, dict[str, Any]]) -> None:
        for name, value in pickled[1].items():
            setattr(self, "_state" if name == "_memory" else name, value)  # as version 0.1 named it
        self._state = self._state.copy()  # Some pickles, such as Ray's, come back as read-only arrays.

    @property
    def score(self) -> int:
        score: int = _read_int64(self._state.data, _SCORE)[0]
        return score

    @property
    def scoring(self) -> Scoring:
        return self._scoring

    @property
    def completed(self) -> int:
        """How many runs are on the foundations."""
        return self._state.item(_COMPLETED)

    @property
    def won(self) -> bool:
        return self._state.item(_COMPLETED) == RUNS

    @property
    def suits(self) -> int:
        return self._state.item(_SUITS)

    @property
    def deals_left(self) -> int:
        return self._state.item(_DEALS_LEFT)

    @property
    def movable(self) -> tuple[int, ...]:
        """How many cards at the top of each column can move as one piece."""
        return tuple(self._state[_MOVABLE].tolist())

    def legal_moves(self) -> list[AnyMove]:
        """Every legal Move, by source, target and count, and then DEAL if it is allowed. Never UNDO."""
        codes = np.empty(MAX_MOVES, np.int16)
        return [MOVES[code] for code in codes[: calls.list_moves(self._state, codes)].tolist()]


# What a player sees.

if TYPE_CHECKING:
    pass
    pass
    from spider_gym.observations import Observation

_COLUMN_STARTS = range(OFFSETS["cards"], STATE.itemsize, STATE["cards"].shape[1])[:COLUMNS]


def _action_set(actions: str) -> int:
    return ACTION_SETS[checks.one_of("actions", actions, ACTION_SETS)]


class View(Position):
    """A position without its face-down cards, its stock's order or its deal number. It never changes."""

    __slots__ = ()

    def __init__(self) -> None:
        raise TypeError("a View comes from game.view() or View.from_dict(record)")

    @classmethod
    def _of(cls, state_bytes: StateBytes, scoring: Scoring) -> Self:
        calls.conceal(state_bytes)
        view = cls.__new__(cls)
        view._state, view._scoring = state_bytes, scoring
        return view

    @classmethod
    def from_dict(cls, record: Mapping[str, Any], *, scoring: Scoring | None = None) -> Self:
        """The view of a record, in which "??" may stand for any face-down or stock card."""
        scoring = as_scoring(scoring)
        return cls._of(scored_record(record, scoring, unknown=True), scoring)

    def to_dict(self) -> Record:
        """A record with "??" for every unseen card. `"letters"` lists the pack's suits, which may not all show."""
        copies = fields(self._state)["copies"]
        return to_record(self._state) | {"letters": [suit for suit, n in zip(SUITS, copies, strict=True) if n]}

    def _piles(self) -> list[bytes]:
        """Each column's cards, with zeros for those face down."""
        state = self._state.tobytes()
        heights = state[OFFSETS["height"] : OFFSETS["height"] + COLUMNS]
        return [state[start : start + height] for start, height in zip(_COLUMN_STARTS, heights, strict=True)]

    @property
    def columns(self) -> tuple[tuple[str, ...], ...]:
        """Each column's face-up cards, bottom first."""
        return tuple(tuple([NAMES[card] for card in pile if card]) for pile in self._piles())

    @property
    def hidden(self) -> tuple[int, ...]:
        """How many cards lie face down in each column."""
        return tuple(self._state[OFFSETS["hidden"] : OFFSETS["hidden"] + COLUMNS].tolist())

    @property
    def foundations(self) -> tuple[str, ...]:
        """The suit letter of each completed run."""
        return tuple(foundations_of(fields(self._state)))

    @property
    def unseen(self) -> dict[str, int]:
        """How many copies of each card are face down or in the stock. Cards with none are left out."""
        counts = np.zeros((1, 4, RUN), np.int8)
        batch_calls.count_unseen(self._state[None], counts)
        return {name: count for name, count in zip(CODES, counts.ravel().tolist(), strict=True) if count}

    def key(self) -> Hashable:
        """Equal for equal visible positions, whatever the order of the columns and the score."""
        start = OFFSETS["foundations"]
        lifted = bytes(sorted(self._state[start : start + self.completed].tolist()))
        return (self.suits, self.deals_left, lifted, *sorted(self._piles()))

    def sample(self, rng: np.random.Generator) -> "Game":
        """A Game that fits this view, with the unseen cards shuffled uniformly."""
        state_bytes = self._state.copy()
        calls.fill_unseen(state_bytes, checks.generator("sample", rng).random(PACK))
        return Classes.game._of(state_bytes, self._scoring)

    def sample_batch(self, count: int, rng: np.random.Generator) -> "Games":
        """`count` samples as one batch of Games: the determinizations of a search."""
        count, rng = checks.integer("count", count, 1, MAX_BATCH), checks.generator("sample_batch", rng)
        states = np.empty((count, STATE.itemsize), np.uint8)
        batch_calls.determinize(self._state, rng.random((count, PACK)), states)
        return Classes.games._of(states, self._scoring)

    def after(self, move: AnyMove) -> "View | None":
        """The view after a legal move, or None if the move shows a card, since no player could know that view."""
        state_bytes, code = self._state.copy(), encode(move)
        change = rules.NO_MOVE if code == rules.UNDO_CODE else calls.play(state_bytes, code)
        if change == rules.NO_MOVE:
            raise refuse_move(self._state, move)
        return None if change & rules.SHOWS_CARDS else View._of(state_bytes, self._scoring)

    def observe(self, observation: "str | Observation" = "cards") -> Any:
        """This position as an environment with that `observation` shows it."""
        if not isinstance(observation, str) or observation not in ENCODINGS:
            return Classes.observe(self, observation)
        out = np.empty_like(ENCODINGS[observation][False].high)
        calls.observer(observation)(self._state, out)
        return out

    def action_mask(self, actions: str = "compact") -> Mask:
        """1 for each legal action, as int8."""
        mask = np.empty(_action_set(actions), np.int8)
        calls.write_mask(self._state, mask)
        return mask

    def to_move(self, action: int, actions: str = "full") -> AnyMove:
        """The move that a legal action stands for. The compact actions are the first 211 of the full ones."""
        return action_to_move(self._state, action, _action_set(actions))

    def to_action(self, move: AnyMove, actions: str = "compact") -> int:
        """The action for a legal move."""
        return move_to_action(self._state, move, _action_set(actions))

    def parse_move(self, text: str) -> AnyMove:
        """The legal move that a text names: "deal", "2->7", "2 7 3", "2->7 x3" or "move 3 cards from 2 to 7".

        Without a count the ranks fix it, or the whole run goes to an empty column. The text may be a language model's
        whole reply: its reasoning is skipped, and its last marked answer counts. Other text raises `IllegalMove`.
        """
        return replies.parse_move(self._state, text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View) and self._state.tobytes() == other._state.tobytes()

    def __hash__(self) -> int:
        return hash(self._state.tobytes())

    def __str__(self) -> str:
        return text.rows(to_record(self._state))

    def __repr__(self) -> str:
        return f"<View\n{self}>"


# A whole game, hidden cards and history included.

if TYPE_CHECKING:
    from spider_gym.replay import Replay


class Outcome(NamedTuple):
    """What followed from a move."""

    revealed: tuple[str, ...] = ()  # the cards newly seen: the ten of a deal, then those that flipped, left to right
    completed: tuple[str, ...] = ()  # the suit letter of each run that lifted


_NOTHING = Outcome()
_COLUMN_CAPACITY = STATE["cards"].shape[1]


def flipped_columns(change: int) -> list[int]:
    return [column for column in range(COLUMNS) if change >> FLIPS_SHIFT + column & 1]


class Game(Position):
    """A game of Spider: `Game(suits=2, deal=7)`. Without `deal`, a random one from 2**32 upward."""

    __slots__ = ("_deal", "_log")
    _deal: int | None
    _log: "array[int]"

    def __init__(self, suits: int = 1, deal: int | None = None, *, scoring: Scoring | None = None) -> None:
        if deal is None:
            deal = FIRST_RANDOM_DEAL + secrets.randbelow(LAST_DEAL + 1 - FIRST_RANDOM_DEAL)
        self._deal, self._scoring, self._log = checks.deal_number(deal), as_scoring(scoring), array("q")
        self._state = scored_state(self._scoring)
        calls.lay_out(self._state, checks.suit_count(suits), self._deal, self._scoring.start)

    @classmethod
    def _of(
        cls, state_bytes: StateBytes, scoring: Scoring, deal: int | None = None, log: "array[int] | bytes" = b""
    ) -> Self:
        game = cls.__new__(cls)
        game._state, game._scoring, game._deal, game._log = state_bytes, scoring, deal, array("q", log)
        return game

    @classmethod
    def from_dict(cls, record: Mapping[str, Any], *, scoring: Scoring | None = None) -> Self:
        """A game that starts from any position. ValueError names what makes a position impossible."""
        scoring = as_scoring(scoring)
        return cls._of(scored_record(record, scoring), scoring)

    @classmethod
    def from_pysol(cls, number: int, suits: int, *, scoring: Scoring | None = None) -> Self:
        """PySolFC's game of that number, from 1 to 10**20, in its Spider of 1, 2 or 4 suits."""
        return cls.from_dict(pysol_record(number, suits), scoring=scoring)

    def to_dict(self) -> Record:
        """The position now, with every card and the score."""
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
        return len(self._log)

    def play(self, move: AnyMove) -> Outcome:
        """Play a Move, DEAL or UNDO. If it is not legal, IllegalMove names the rule and nothing changes."""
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
            row = OFFSETS["stock"] + COLUMNS * (DEALS - 1 - self.deals_left)
            cards = state[row : row + COLUMNS]
        for column in flipped_columns(change):
            top = OFFSETS["cards"] + _COLUMN_CAPACITY * column + state[OFFSETS["hidden"] + column]
            cards += state[top : top + 1]
        end = OFFSETS["foundations"] + self.completed
        lifted = state[end - (change >> LIFTS_SHIFT) : end]
        return Outcome(tuple([NAMES[card] for card in cards]), tuple([SUITS[suit] for suit in lifted]))

    def undo(self) -> Outcome:
        """A player's undo, the same as `play(UNDO)`: it counts as a move, and takes back a run's points."""
        return self.play(UNDO)

    def pop(self) -> None:
        """A search's undo: forget the latest `play` or `undo`, and restore everything, score too."""
        if not self._log:
            raise IllegalMove("cannot pop: no move has been played")
        calls.pop(self._state, self._log.pop())

    def copy(self) -> Self:
        """An independent game with the same position and history."""
        return self._of(self._state.copy(), self._scoring, self._deal, self._log)

    __copy__ = copy

    def view(self) -> View:
        """What a player sees now."""
        return View._of(self._state.copy(), self._scoring)

    def replay(self) -> "Replay":
        """The game so far, from its first position."""
        return Classes.replay(self)

    def is_stuck(self) -> bool:
        """Whether no series of moves reveals a card, completes a run or allows a deal.

        False once the game is won, and when 100,000 positions do not settle the question.
        """
        transpositions = np.zeros(1 << (2 * STUCK_LIMIT).bit_length(), np.uint64)
        path, moves = np.empty((STUCK_LIMIT + 1, 2), np.int16), np.empty(MAX_MOVES, np.int16)
        return not self.won and calls.is_stuck(self._state.copy(), transpositions, path, moves)

    def __str__(self) -> str:
        return str(self.view())

    def __repr__(self) -> str:
        return f"<Game suits={self.suits} deal={self.deal} moves={len(self._log)} score={self.score}>"


Classes.game = Game


# What Games and Views have in common: how a batch is gathered, and how its rows are named.


def stack(positions: Any, kind: type[Position]) -> tuple[StateBytes, Scoring]:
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


def check_row(index: Any, size: int) -> int:
    if not -size <= index < size:
        raise IndexError(f"there is no row {index} in a batch of {size:,}")
    return int(index) % size


def check_rows(rows: Any, size: int) -> NDArray[np.int64]:
    """Indices, from a list of them, a slice, or a bool for each row."""
    if isinstance(rows, slice):
        return np.arange(*rows.indices(size))
    given = np.asarray(rows)
    if given.dtype == np.bool_ and given.shape == (size,):
        return np.flatnonzero(given)
    if given.ndim != 1 or len(given) > MAX_BATCH or (len(given) and given.dtype.kind not in "iu"):
        raise UsageError(
            f"rows must be a list of at most {MAX_BATCH:,} whole numbers, or {size:,} bools,"
            f" not {given.dtype} of shape {given.shape}"
        )
    for extreme in (given.min(), given.max()) if len(given) else ():
        check_row(int(extreme), size)
    return given.astype(np.int64)


def action_masks(states: StateBytes) -> NDArray[np.bool_]:
    masks = np.empty((len(states), ACTION_SETS["compact"]), np.int8)
    batch_calls.write_masks(states, masks)
    return masks.view(np.bool_)


# What a player sees of many games, as arrays.

if TYPE_CHECKING:
    from spider_gym.observations import Observation


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


class Views:
    """A batch of B Views. It holds no hidden card and never changes. Each array is read-only, and made on first use."""

    _packed: NDArray[np.uint8]  # [B, VISIBLE]
    _scoring: Scoring

    def __init__(self) -> None:
        raise TypeError("Views come from Views.of([view, ...]), games.views() or an environment")

    @classmethod
    def of(cls, views: Iterable[View]) -> Self:
        return cls._of(*stack(views, View))

    @classmethod
    def _of(cls, states: StateBytes, scoring: Scoring) -> Self:
        """A snapshot of what shows in these states, [B, STATE]."""
        packed = np.zeros((len(states), VISIBLE.itemsize), np.uint8)
        batch_calls.pack(states, packed)
        return cls._from_packed(packed, scoring)

    @classmethod
    def _from_packed(cls, packed: NDArray[np.uint8], scoring: Scoring) -> Self:
        views = cls.__new__(cls)
        views._packed, views._scoring = packed, scoring
        return views

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_packed, (self._packed, self._scoring)

    def _states(self) -> StateBytes:
        """New concealed states, [B, STATE]."""
        states = np.zeros((len(self), STATE.itemsize), np.uint8)
        batch_calls.unpack(self._packed, states)
        set_points(states.view(STATE), self._scoring)
        return states

    def __len__(self) -> int:
        return len(self._packed)

    @overload
    def __getitem__(self, index: int | np.integer) -> View: ...
    @overload
    def __getitem__(self, index: slice | list[int] | NDArray[Any]) -> "Views": ...
    def __getitem__(self, index: Any) -> "View | Views":
        """One View; or for a slice, a list of rows or a bool for each row, those Views."""
        if checks.is_integer(index):
            row = check_row(index, len(self))
            return View._of(self._from_packed(self._packed[row : row + 1], self._scoring)._states()[0], self._scoring)
        return self._from_packed(self._packed.take(check_rows(index, len(self)), 0), self._scoring)

    def __iter__(self) -> Iterator[View]:
        return (self[row] for row in range(len(self)))

    def _field(self, name: str, dtype: type) -> NDArray[Any]:
        # In column-major order, a sum over each game's ten columns is four times quicker.
        return _read_only(self._packed.view(VISIBLE)[name][:, 0].astype(dtype, order="F"))

    @cached_property
    def cards(self) -> NDArray[np.int8]:
        """[B, 10, 104], each column bottom first: 0 for nothing, -1 for face down, or else `16 * suit + rank`."""
        cards = np.zeros((len(self), COLUMNS, PACK), np.int8)
        batch_calls.write_columns(self._packed, cards)
        return _read_only(cards)

    @cached_property
    def height(self) -> NDArray[np.int8]:
        """[B, 10]: the cards in each column."""
        return self._field("height", np.int8)

    @cached_property
    def hidden(self) -> NDArray[np.int8]:
        """[B, 10]: the face-down cards in each column."""
        return self._field("hidden", np.int8)

    @cached_property
    def top(self) -> NDArray[np.int8]:
        """[B, 10]: each column's top card, as in `cards`; 0 for an empty column."""
        return self._field("top", np.int8)

    @cached_property
    def movable(self) -> NDArray[np.int8]:
        """[B, 10]: how many cards at the top of each column can move as one piece."""
        return self._field("movable", np.int8)

    @cached_property
    def unseen(self) -> NDArray[np.int8]:
        """[B, 4, 13]: the copies of each card that are face down or in the stock, by suit (SHDC) and from the ace."""
        counts = np.empty((len(self), 4, RUN), np.int8)
        batch_calls.count_unseen(self._states(), counts)
        return _read_only(counts)

    @cached_property
    def deals_left(self) -> NDArray[np.int64]:
        return self._field("deals_left", np.int64)

    @cached_property
    def suits(self) -> NDArray[np.int64]:
        return self._field("suits", np.int64)

    @cached_property
    def completed(self) -> NDArray[np.int64]:
        return self._field("completed", np.int64)

    @cached_property
    def score(self) -> NDArray[np.int64]:
        return self._field("score", np.int64)

    @cached_property
    def won(self) -> NDArray[np.bool_]:
        return _read_only(self.completed == RUNS)

    def observe(self, observation: "str | Observation" = "cards") -> Any:
        """These positions as a vector environment with that `observation` shows them."""
        return Classes.observe_batch(self, observation)

    def action_masks(self) -> NDArray[np.bool_]:
        """The compact actions that the rules allow, [B, 211]. An environment's `avoid_repeats` may mask more."""
        return action_masks(self._states())

    def __repr__(self) -> str:
        return f"<Views of {len(self):,} games>"


# Many whole games, for a search to step and play out together.

MAX_DEPTH = 100_000


class Games:
    """A batch of B games, hidden cards included. It keeps no history, and its actions are the 211 compact ones."""

    _states: StateBytes  # [B, STATE]
    _scoring: Scoring

    def __init__(self) -> None:
        raise TypeError("Games come from view.sample_batch(count, rng) or Games.of([game, ...])")

    @classmethod
    def of(cls, games: Iterable[Game]) -> Self:
        """Copies of these games' positions."""
        return cls._of(*stack(games, Game))

    @classmethod
    def _of(cls, states: StateBytes, scoring: Scoring) -> Self:
        games = cls.__new__(cls)
        games._states, games._scoring = states, scoring
        return games

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        # A copy, even by `copy.copy`, has states of its own; and some pickles come back as read-only arrays.
        vars(self).update(pickled, _states=pickled["_states"].copy())

    def __len__(self) -> int:
        return len(self._states)

    def __getitem__(self, index: int | np.integer) -> Game:
        """A copy of one row's game, which starts from its position now."""
        if not checks.is_integer(index):
            raise TypeError(f"games[i] takes one whole number, not {checks.show(index)}: games.take(rows) takes many")
        return Game._of(self._states[check_row(index, len(self))].copy(), self._scoring)

    def __iter__(self) -> Iterator[Game]:
        return (self[row] for row in range(len(self)))

    def take(self, rows: ArrayLike | slice) -> Self:
        """A copy of some rows: a list of indices, which may repeat, a slice, or a bool for each row."""
        return self._of(self._states.take(check_rows(rows, len(self)), 0), self._scoring)

    def views(self) -> Views:
        """What a player sees of each game now."""
        return Views._of(self._states, self._scoring)

    def action_masks(self) -> NDArray[np.bool_]:
        """The legal actions, [B, 211]. A finished game has none."""
        return action_masks(self._states)

    @property
    def won(self) -> NDArray[np.bool_]:
        won: NDArray[np.bool_] = self._states.view(STATE)["completed"][:, 0] == RUNS
        return won

    def step(self, actions: ArrayLike, where: ArrayLike | None = None) -> None:
        """Play an action [B] in each game, or in the rows that `where` names. A finished game ignores its action.

        A masked action raises IllegalMove, and no game changes.
        """
        used = np.full(len(self), where is None)
        if where is not None:
            used[check_rows(where, len(self))] = True
        chosen = checks.actions(actions, len(self), ACTION_SETS["compact"], used)
        if (row := batch_calls.step(self._states, np.flatnonzero(used), chosen)) >= 0:
            raise IllegalMove(f"game {row}: {refuse_action(self._states[row], int(chosen[row]))}")

    def playout(
        self, depth: int, rng: np.random.Generator, policy: Literal["random", "greedy"] = "random"
    ) -> NDArray[np.int64]:
        """Play up to `depth` moves in each game, and return how many [B] were played.

        "random" draws uniformly from the legal actions. "greedy" plays as that agent does, and stops where it gives up.
        """
        depth, rng = checks.integer("depth", depth, 0, MAX_DEPTH), checks.generator("playout", rng)
        greedy = checks.one_of("policy", policy, ("random", "greedy")) == "greedy"
        steps = np.empty(len(self), np.int64)
        batch_calls.playout(self._states, depth, greedy, rng.integers(2**64, size=len(self), dtype=np.uint64), steps)
        return steps

    def __repr__(self) -> str:
        return f"<Games: {len(self):,}>"


Classes.games = Games


def state_of(position: View | Game) -> StateBytes:
    """A copy of the state, for compiled code to work on. A View's is concealed: each unseen card is 0."""
    return position._state.copy()


def states_of(views: Views) -> StateBytes:
    """The concealed states, [B, STATE]."""
    return views._states()
