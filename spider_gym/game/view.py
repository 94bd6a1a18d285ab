"""What a player sees."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from spider_gym import checks
from spider_gym.core import batch_calls, calls, move_codes
from spider_gym.core.actions import ACTION_SETS, Mask
from spider_gym.core.cards import CODES, NAMES, SUITS
from spider_gym.core.observations import ENCODINGS
from spider_gym.core.state import COLUMNS, MAX_BATCH, PACK, RUN, STATE, StateBytes, fields
from spider_gym.formats.record import Record, foundations_of, to_record
from spider_gym.game.actions import action_to_move, move_to_action
from spider_gym.game.errors import refuse_move
from spider_gym.game.move_text import read_move
from spider_gym.game.moves import DEAL, MOVES, AnyMove, Move, encode
from spider_gym.game.position import OFFSETS, Classes, Position
from spider_gym.game.scoring import Scoring, as_scoring, scored_record
from spider_gym.render import text

if TYPE_CHECKING:
    from spider_gym.game.game import Game
    from spider_gym.game.games import Games
    from spider_gym.mdp.observations import Observation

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
        change = move_codes.NO_MOVE if code == move_codes.UNDO else calls.play(state_bytes, code)
        if change == move_codes.NO_MOVE:
            raise refuse_move(self._state, move)
        return None if change & move_codes.SHOWS_CARDS else View._of(state_bytes, self._scoring)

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

        Without a count the ranks fix it, or the whole run goes to an empty column. In a longer reply, the last
        "Answer:" line, <answer> tag or \\boxed{} counts. Other text raises IllegalMove.
        """
        numbers = read_move(text)
        move: AnyMove = DEAL
        if numbers is not None:
            src, dst, count = numbers
            move = Move(src, dst, 1 if count is None else count)
            encode(move)  # Refuses columns that do not exist.
            if count is None:
                run = max(self.movable[src], 1)
                move = MOVES.get(calls.to_move(self._state, COLUMNS * src + dst), Move(src, dst, run))
        if not calls.is_legal(self._state, encode(move)):
            raise refuse_move(self._state, move)
        return move

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View) and self._state.tobytes() == other._state.tobytes()

    def __hash__(self) -> int:
        return hash(self._state.tobytes())

    def __str__(self) -> str:
        return text.rows(to_record(self._state))

    def __repr__(self) -> str:
        return f"<View\n{self}>"
