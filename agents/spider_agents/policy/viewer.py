"""What a policy would be shown along one game, worked out from the positions, with no environment stepping it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_gym import UNDO, Game, View, Views
from spider_gym.game.moves import AnyMove
from spider_gym.kernel import ACTION_SETS, BLOCK, FIRST_SPLIT, calls, state_of
from spider_gym.mdp.live import LiveEpisodes
from spider_gym.mdp.observations import as_batch
from spider_gym.mdp.options import Options


def compact_action(view: View, move: AnyMove) -> int:
    """A legal move's compact action. Empty columns are alike, so part of a run goes to the leftmost."""
    action = view.to_action(move, "full")
    return action if action < ACTION_SETS["compact"] else FIRST_SPLIT + (action - FIRST_SPLIT) % BLOCK


class Viewer:
    """Follows one game from its start: call `mask` once at each position, and `played` after each move."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._stage: tuple[int, int, int] | None = None  # changes with each reveal, run or deal
        self._seen = np.empty(0, np.uint64)  # hashes of this stage's positions
        self._undoable = 0

    def observations(self, position: Game | View) -> Any:
        """A batch of one. Only a Game can show open cards."""
        if self._options.open_cards:
            assert isinstance(position, Game)
            return LiveEpisodes([position], self._options, None).observations()
        view = position if isinstance(position, View) else position.view()
        return as_batch(self._options.observer(Views.of([view])))

    def mask(self, view: View) -> NDArray[np.bool_]:
        mask = view.action_mask(self._options.actions)
        if self._options.avoid_repeats:
            stage = view.deals_left, view.completed, sum(view.hidden)
            earlier = self._seen if stage == self._stage else self._seen[:0]
            self._stage, self._seen = stage, np.append(earlier, np.uint64(0))
            calls.mask_repeats(state_of(view), self._seen, mask)
        legal: NDArray[np.bool_] = mask != 0
        return np.append(legal, self._undoable > 0 and not view.won) if self._options.undo else legal

    def played(self, move: AnyMove) -> None:
        self._undoable += -1 if move == UNDO else 1

    def to_move(self, view: View, action: int) -> AnyMove:
        return UNDO if action == self._options.move_actions else view.to_move(action, self._options.actions)

    def nearest_action(self, view: View, move: AnyMove) -> int:
        """The action for a move that someone else may have played."""
        if move == UNDO:
            return self._options.move_actions
        return compact_action(view, move) if self._options.actions == "compact" else view.to_action(move, "full")
