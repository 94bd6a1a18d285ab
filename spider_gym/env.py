"""The Gymnasium environment."""

import warnings
from typing import Any, Unpack

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from spider_gym import checks
from spider_gym.game.actions import action_to_move, move_to_action
from spider_gym.game.game import Game
from spider_gym.game.moves import AnyMove
from spider_gym.game.replay import Replay
from spider_gym.mdp import observations
from spider_gym.mdp.adapter import GymnasiumAdapter
from spider_gym.mdp.options import RENDER_MODES, Keywords, Options, shows_options
from spider_gym.mdp.own import episodes_for

METADATA: dict[str, Any] = {"render_modes": list(RENDER_MODES), "render_fps": 8}  # MoviePy drops last frames at 6.


class SpiderEnv(GymnasiumAdapter, gymnasium.Env[Any, Any]):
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
    - `reward`: "score"; "win", 1 on a win; "shaped", "win" plus the change in progress; or your own function of a
      `Transition`, or its name as in "my_module:reward".
    - `observation`: "cards"; "pieces", a list of same-suit runs; "features", float32 made for a stock MLP; "grid",
      planes for a CNN; "text"; or your own `Observation`, or its name.
    - `actions`: "compact", or "full", 1,091 that split a run to any empty column.
    - `patience`: truncate after this many steps in a row with no reveal, run or deal (100), or None.
    - `deals`: deal numbers, Games, Views or records to cycle through. A seed starts the cycle again.
    - `avoid_repeats`: mask moves back to a position met since the last reveal or deal.
    - `undo`: append an undo action. It lets an agent peek at hidden cards.
    - `open_cards`: show every card.
    - `strict`: raise IllegalMove on a masked action. Otherwise that step changes nothing and earns `scoring.move`.
    - `scoring`: a `Scoring`.
    - `render_mode`: "ansi", "rgb_array" or "human". `four_colour` gives each suit a colour of its own.

    `reset` takes `options={"deal": 7}` or `options={"game": game}`, where a record or its JSON may stand for the game.
    """

    metadata = METADATA
    _latest_seed: int | None = None  # of the latest reset, if that went back to the first of `deals`
    _warned_of_seeds = False

    @shows_options
    def __init__(self, render_mode: str | None = None, **options: Unpack[Keywords]) -> None:
        self._options = Options.of({**options, "render_mode": render_mode})
        self.metadata = METADATA | {"render_modes": list(RENDER_MODES)}
        self.render_mode = render_mode
        self.observation_space = self._options.observation_space()
        self.action_space = self._options.action_space()
        self._action_count = self._options.action_count
        self._episodes = episodes_for(self._options)(1, self._options, record=True, pad_mask=False)
        self._live = False
        self._make_buffers()

    def _make_buffers(self) -> None:
        self._action, self._out = np.zeros(1, np.int64), self._episodes.new_outputs()
        self._flat: list[Any] = [array.ravel() for array in self._out[1:]]
        self._native_observation = None if self._options.observer.own else self._out.observations[0]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._make_buffers()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        seed = None if seed is None else checks.integer("a seed", seed, 0)
        starts = self._episodes.reader.of_reset(options, 1)
        if starts is None:
            self._warn_if_deals_never_advance(seed)
        self._seed_if_unseeded()
        self._episodes.reset(self._out, None if seed is None else [seed], starts)
        super().reset(seed=seed)
        self._live = True
        observation, _, _, _, info = self._result()
        return observation, info

    def _warn_if_deals_never_advance(self, seed: int | None) -> None:
        """A new seed at each reset means that the caller wants a new game each time."""
        starts, previous, self._latest_seed = self._episodes.starts, self._latest_seed, seed
        if None in (seed, previous) or seed == previous or self._warned_of_seeds:
            return
        if len(starts.deals) > 1 and not len(starts.cumulative):
            self._warned_of_seeds = True
            warnings.warn(
                "a seed starts the list of deals again, so these resets all play its first deal. Seed the first reset"
                ' alone. Minari\'s DataCollector seeds every reset: give it options={"minari_autoseed": False}',
                stacklevel=2,
            )

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        episodes = self._episodes
        if not self._live:
            episodes.require_reset()
            raise ResetNeeded("the episode is over: call reset() before the next step")
        if type(action) not in (int, np.int64) or not 0 <= action < self._action_count:
            action = checks.action(action, self._action_count)
        self._action[0] = action
        self._live = not episodes.step(self._action, self._out)
        result = self._result()
        if result[-1]["illegal"]:
            episodes.recorder.note_masked(episodes.batch, 0, int(action))
        return result

    def _result(self) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        mask, rewards, numbers, flags = self._flat
        native = self._native_observation
        observation = observations.one(self._out.observations, 0) if native is None else native.copy()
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
        return observation, rewards.item(), terminated, truncated, info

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
        return action_to_move(self._episodes.batch.states[0], action, self._options.move_actions, self._options.undo)

    def to_action(self, move: AnyMove) -> int:
        """The action for a move that is legal now."""
        self._episodes.require_reset()
        return move_to_action(self._episodes.batch.states[0], move, self._options.move_actions, self._options.undo)
