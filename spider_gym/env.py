"""The Gymnasium environment."""

import dataclasses
import enum
import json
import warnings
from collections.abc import Mapping
from typing import Any, Unpack

import gymnasium
import numpy as np
from gymnasium.envs import registration
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from numpy.typing import ArrayLike, NDArray

from spider_gym import checks, custom, observations
from spider_gym.episodes import Episodes, episodes_for
from spider_gym.game import Game, Games, Replay, View, Views
from spider_gym.moves import AnyMove, action_to_move, move_to_action
from spider_gym.observations import Observation
from spider_gym.options import RENDER_MODES, Keywords, Options, Suits, shows_options
from spider_gym.starts import StartList

# An environment's Gymnasium spec, whose arguments can be written as JSON.


class EnvSpec(registration.EnvSpec):
    """Keeps the arguments as they were given. `to_json` writes each in a plain form that the environment takes too."""

    @classmethod
    def of(cls, spec: registration.EnvSpec | None) -> "EnvSpec | None":
        if spec is None:
            return None
        return cls(**{field.name: getattr(spec, field.name) for field in dataclasses.fields(spec) if field.init})

    def to_json(self) -> str:
        kwargs = json.loads(json.dumps(self.kwargs, default=_plain))
        return registration.EnvSpec.to_json(dataclasses.replace(self, kwargs=kwargs))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, registration.EnvSpec) and vars(self) == vars(other)


def _plain(value: Any) -> object:
    if isinstance(value, Game | View):
        return value.to_dict()
    if isinstance(value, range | Games | Views):
        return list(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    # Minari and others expect a TypeError for what JSON cannot hold.
    if isinstance(value, Observation) or callable(value):
        name = custom.importable_name(value)
        if name is None or name.startswith("__main__:"):
            raise TypeError(
                f"{custom.name_of(value)} cannot be written as JSON: put it in a module, and give its name as in"
                ' "my_module:name"'
            )
        return name
    if dataclasses.is_dataclass(value):
        return vars(value)
    raise TypeError(f"{checks.show(value)} cannot be written as JSON")


# What the environments have in common: curricula, and for the two of Gymnasium, its seeding and its spec.


class Adapter:
    _episodes: Episodes

    def views(self) -> Views:
        """What a player sees of each game now: the positions that the next actions are for."""
        return self._episodes.views()

    def set_starts(self, starts: StartList | None, weights: ArrayLike | None = None) -> None:
        """Later episodes draw their start from these, in proportion to `weights`. None goes back to fresh deals.

        A start is a deal number, a Game, a record, or a View, whose unseen cards are shuffled anew each time.
        """
        self._episodes.set_starts(starts, weights)

    def set_suits(self, suits: Suits) -> None:
        """Later deals have this suit count, or one drawn from this list. A given position keeps its own."""
        self._episodes.set_suits(suits)


class GymnasiumAdapter(Adapter):
    """Each row draws from a generator of its own in compiled code, which `np_random` and its seed start."""

    _np_random: np.random.Generator | None
    _np_random_seed: int | None

    @property
    def np_random(self) -> np.random.Generator:
        if self._np_random is None:
            self._np_random, self._np_random_seed = seeding.np_random()
        return self._np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._episodes.seed(np.frombuffer(generator.bytes(8 * self._episodes.size), "<u8").tolist())
        self._np_random, self._np_random_seed = generator, -1

    def _seed_if_unseeded(self) -> None:
        """Called by `reset`, and no earlier, so that copies of a new environment deal different games."""
        if not self._episodes.seeded:
            _ = self.np_random
            first = self._np_random_seed or 0
            self._episodes.seed(range(first, first + self._episodes.size))

    @property
    def spec(self) -> registration.EnvSpec | None:
        return vars(self).get("spec")

    @spec.setter
    def spec(self, spec: registration.EnvSpec | None) -> None:
        vars(self)["spec"] = EnvSpec.of(spec)
        self._adopt_spec()

    def _adopt_spec(self) -> None:
        """Called when `make` or `make_vec` has set the spec."""


# The Gymnasium environment.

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
        self._native_observation = None if self._options.observer.from_views else self._out.observations[0]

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
