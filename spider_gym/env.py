"""The Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from spider_gym import checks
from spider_gym.game.actions import action_to_move, move_to_action
from spider_gym.game.game import Game
from spider_gym.game.moves import AnyMove
from spider_gym.game.replay import Replay
from spider_gym.mdp.episodes import Episodes
from spider_gym.mdp.options import RENDER_MODES, Options

METADATA: dict[str, Any] = {"render_modes": list(RENDER_MODES), "render_fps": 8}  # MoviePy drops last frames at 6.


class SpiderEnv(gymnasium.Env[NDArray[Any], Any]):
    """Spider Solitaire: `gymnasium.make("spider_gym:SpiderSolitaire-v0", suits=2)`.

    ## Actions
    `Discrete(211)`. `10 * src + dst` moves from src to dst: the ranks fix the count, and an empty dst takes the whole
    movable run. 100 deals. `101 + 11 * src + (count - 1)` moves less than the whole run to the leftmost empty column.
    `info["action_mask"]` marks the legal ones.

    ## Observations
    An int8 Box of 130 with all that a player sees; `spider_gym.split_observation` names its parts.

    ## Rewards
    The change in score: -1 a move and +100 a run.

    ## Episode end
    Terminated on a win or when no action is legal. Truncated by `patience`, or after 1,000 steps.

    ## Arguments
    - `suits`: 1, 2 or 4, or a list to draw from at each reset.
    - `reward`: "score"; "win", 1 on a win; or "shaped", "win" plus the change in progress.
    - `observation`: "cards", or "features", float32 made for a stock MLP.
    - `actions`: "compact", or "full", 1,091 that split a run to any empty column.
    - `patience`: truncate after this many steps in a row with no reveal, run or deal (100), or None.
    - `deals`: deal numbers to cycle through. A seed starts the cycle again.
    - `avoid_repeats`: mask moves back to a position met since the last reveal or deal.
    - `undo`: append an undo action. It lets an agent peek at hidden cards.
    - `open_cards`: show every card.
    - `strict`: raise IllegalMove on a masked action. Otherwise that step changes nothing and earns `scoring.move`.
    - `scoring`: a `Scoring`.
    - `render_mode`: "ansi", "rgb_array" or "human". `four_colour` gives each suit a colour of its own.

    `reset` takes `options={"deal": 7}` or `options={"game": game}`.
    """

    metadata = METADATA

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self._options = Options.of(options | {"render_mode": render_mode})
        self.metadata = METADATA | {"render_modes": list(RENDER_MODES)}
        self.render_mode = render_mode
        self.observation_space = self._options.observation_space()
        self.action_space = self._options.action_space()
        self._action_count = self._options.action_count
        self._episodes = Episodes(1, self._options, record=True, pad_mask=False)
        self._live = False
        self._make_buffers()

    def _make_buffers(self) -> None:
        self._action, self._out = np.zeros(1, np.int64), self._episodes.new_outputs()
        self._flat: list[Any] = [array.ravel() for array in self._out]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._make_buffers()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[Any], dict[str, Any]]:
        seed = None if seed is None else checks.integer("a seed", seed, 0)
        self._episodes.reset(self._out, seed, self._episodes.check_starts(options, 1))
        super().reset(seed=seed)
        self._live = True
        observation, _, _, _, info = self._result()
        return observation, info

    def step(self, action: Any) -> tuple[NDArray[Any], float, bool, bool, dict[str, Any]]:
        if not self._live:
            self._episodes.require_reset()
            raise ResetNeeded("the episode is over: call reset() before the next step")
        if type(action) not in (int, np.int64) or not 0 <= action < self._action_count:
            action = checks.action(action, self._action_count)
        self._action[0] = action
        self._live = not self._episodes.step(self._action, self._out)
        result = self._result()
        if result[-1]["illegal"]:
            self._episodes.note_illegal(0, int(action))
        return result

    def _result(self) -> tuple[NDArray[Any], float, bool, bool, dict[str, Any]]:
        observation, mask, rewards, numbers, flags = self._flat
        score, completed, suits = numbers.tolist()
        terminated, truncated, success, illegal = flags.tolist()
        info = {
            "action_mask": mask.copy(),
            "score": score,
            "completed": completed,
            "suits": suits,
            "is_success": success,
            "illegal": illegal,
        }
        return observation.copy(), rewards.item(), terminated, truncated, info

    def render(self) -> Any:
        return self._episodes.render(0, self.render_mode)

    def action_masks(self) -> NDArray[np.bool_]:
        """The legal actions, as sb3-contrib asks for them."""
        return self._episodes.masks().ravel()

    @property
    def game(self) -> Game:
        """A copy of the game now, hidden cards included. Playing on it leaves the environment as it is."""
        return self._episodes.game(0)

    def replay(self) -> Replay:
        """The episode so far."""
        return self._episodes.replay(0)

    def to_move(self, action: int) -> AnyMove:
        """The move that a legal action stands for now."""
        self._episodes.require_reset()
        return action_to_move(self._episodes.states[0], action, self._options.move_actions, self._options.undo)

    def to_action(self, move: AnyMove) -> int:
        """The action for a move that is legal now."""
        self._episodes.require_reset()
        return move_to_action(self._episodes.states[0], move, self._options.move_actions, self._options.undo)
