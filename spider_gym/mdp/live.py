"""A fixed set of games played to their ends together, as an evaluation plays a policy."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spider_gym import checks
from spider_gym.core.episode import ILLEGAL, TERMINATED, TRUNCATED, Rows
from spider_gym.game.game import Game
from spider_gym.game.replay import Replay
from spider_gym.game.views import Views
from spider_gym.mdp.episodes import Episodes
from spider_gym.mdp.observations import as_batch
from spider_gym.mdp.options import Options


class LiveEpisodes:
    """One episode from each start. Only the live ones are stepped and observed, and a user's reward is not called."""

    def __init__(self, starts: Sequence[int | Game], options: Options, max_steps: int | None) -> None:
        options = dataclasses.replace(options, deals=None, strict=False)
        self._episodes = episodes = Episodes(len(starts), options, record=True, max_steps=max_steps)
        self._out, self._actions = episodes.new_outputs(), np.zeros(len(starts), np.int64)
        # A start with no action is over before it begins. Its row holds some deal, which is never played.
        has_action = episodes.reader.has_action
        self._over = {row: s for row, s in enumerate(starts) if isinstance(s, Game) and not has_action(s)}
        self.rows: Rows = np.delete(episodes.rows, list(self._over))  # of the games that are still live
        checked = [s if isinstance(s, Game) else checks.deal_number(s) for s in starts]
        episodes.reset(self._out, None, [0 if row in self._over else start for row, start in enumerate(checked)])

    def views(self) -> Views:
        return Views._of(self._episodes.batch.states[self.rows], self._episodes.options.scoring)

    def observations(self) -> Any:
        observer = self._episodes.options.observer
        return as_batch(observer(self.views())) if observer.own else self._out.observations[self.rows]

    def masks(self) -> NDArray[np.bool_]:
        return self._out.masks[self.rows].view(np.bool_)

    def step(self, actions: ArrayLike) -> Rows:
        """Play an action in each live game. Returns the rows whose action was masked, which are live no longer."""
        rows, episodes = self.rows, self._episodes
        self._actions[rows] = checks.actions(actions, len(rows), episodes.options.action_count)
        episodes.step(self._actions, self._out, rows)
        flags = self._out.flags[:, rows]
        masked: Rows = rows[flags[ILLEGAL]]
        self.rows = rows[~(flags[TERMINATED] | flags[TRUNCATED] | flags[ILLEGAL])]
        return masked

    def game(self, row: int) -> Game:
        return self._episodes.game(row)

    def replay(self, row: int) -> Replay:
        if (game := self._over.get(row)) is not None:
            return Replay(game, ending="won" if game.won else "no moves")
        return self._episodes.replay(row)
