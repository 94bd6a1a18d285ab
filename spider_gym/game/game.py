"""A whole game, hidden cards and history included."""

import secrets
from array import array
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from spider_gym import checks
from spider_gym.core import calls, move_codes
from spider_gym.core.actions import MAX_MOVES
from spider_gym.core.cards import NAMES, SUITS
from spider_gym.core.deals import FIRST_RANDOM_DEAL, LAST_DEAL
from spider_gym.core.hashing import STUCK_LIMIT
from spider_gym.core.move_codes import FLIPS_SHIFT, LIFTS_SHIFT
from spider_gym.core.state import COLUMNS, DEALS, STATE, StateBytes
from spider_gym.formats.pysol import pysol_record
from spider_gym.formats.record import Record, to_record
from spider_gym.game.errors import refuse_move
from spider_gym.game.moves import UNDO, AnyMove, IllegalMove, decode, encode
from spider_gym.game.position import OFFSETS, Classes, Position
from spider_gym.game.scoring import Scoring, as_scoring, scored_record, scored_state
from spider_gym.game.view import View

if TYPE_CHECKING:
    from spider_gym.game.replay import Replay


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
        if code == move_codes.UNDO:
            change = calls.undo(self._state, np.frombuffer(self._log, np.int64))
        else:
            change = calls.play(self._state, code)
        if change == move_codes.NO_MOVE:
            raise refuse_move(self._state, move)
        self._log.append(change)
        return _NOTHING if change < move_codes.DEAL or code == move_codes.UNDO else self._outcome(change)

    def _outcome(self, change: int) -> Outcome:
        state, cards = self._state.tobytes(), b""
        if change & move_codes.DEAL:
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
