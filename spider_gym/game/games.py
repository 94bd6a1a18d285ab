"""Many whole games, for a search to step and play out together."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spider_gym import checks
from spider_gym.core import batch_calls
from spider_gym.core.actions import ACTION_SETS
from spider_gym.core.state import RUNS, STATE, StateBytes
from spider_gym.game import batches
from spider_gym.game.errors import refuse_action
from spider_gym.game.game import Game
from spider_gym.game.moves import IllegalMove
from spider_gym.game.position import Classes
from spider_gym.game.scoring import Scoring
from spider_gym.game.views import Views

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
        return cls._of(*batches.stack(games, Game))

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
        return Game._of(self._states[batches.check_row(index, len(self))].copy(), self._scoring)

    def __iter__(self) -> Iterator[Game]:
        return (self[row] for row in range(len(self)))

    def take(self, rows: ArrayLike | slice) -> Self:
        """A copy of some rows: a list of indices, which may repeat, a slice, or a bool for each row."""
        return self._of(self._states.take(batches.check_rows(rows, len(self)), 0), self._scoring)

    def views(self) -> Views:
        """What a player sees of each game now."""
        return Views._of(self._states, self._scoring)

    def action_masks(self) -> NDArray[np.bool_]:
        """The legal actions, [B, 211]. A finished game has none."""
        return batches.action_masks(self._states)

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
            used[batches.check_rows(where, len(self))] = True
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
