"""The single environment, and what it shares with the vector environment and the Stable-Baselines3 adapter."""

import dataclasses
import enum
import inspect
import json
from collections.abc import Mapping
from typing import Any, Unpack

import gymnasium
import numpy as np
from gymnasium.envs import registration
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from numpy.typing import ArrayLike, NDArray

from spider_gym import checks, custom, observations, pickles
from spider_gym.core.episodes import LIVE
from spider_gym.custom_episodes import episodes_for
from spider_gym.episodes import Episodes
from spider_gym.formats.record import Record
from spider_gym.game import Game, Games, Replay, View, Views
from spider_gym.moves import AnyMove, action_to_move, move_to_action
from spider_gym.observations import Observation
from spider_gym.options import RENDER_MODES, Keywords, Options, Suits, shows_options
from spider_gym.starts import StartList

METADATA: dict[str, Any] = {"render_modes": list(RENDER_MODES), "render_fps": 8}  # MoviePy drops last frames at 6.


class EnvSpec(registration.EnvSpec):
    """A Gymnasium spec whose `to_json` writes each argument in a plain form that the environment takes too."""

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


class Adapter:
    """What all three forms of the environment have: a batch of episodes, curricula, and pickling."""

    _episodes: Episodes
    _INTERNAL: tuple[str, ...]  # the attributes that a pickle leaves out, since `_load` rebuilds them

    def views(self) -> Views:
        """What a player sees of each game now: the positions that the next actions are for."""
        return self._episodes.views()

    def set_starts(self, starts: StartList | None, weights: ArrayLike | None = None) -> None:
        """Make later episodes draw their start from a list, in proportion to `weights`. None goes back to fresh deals.

        A start is a deal number, a `Game`, a record, or a `View`, whose unseen cards are shuffled anew each time.
        """
        self._episodes.set_starts(starts, weights)

    def set_suits(self, suits: Suits) -> None:
        """Give later deals this suit count, or one drawn from this list. A given position keeps its own."""
        self._episodes.set_suits(suits)

    def __getstate__(self) -> Record:
        return pickles.attributes(self, self._INTERNAL) | pickles.versioned(episodes=self._episodes, **self._dump())

    def __setstate__(self, state: Record) -> None:
        record = pickles.restore_attributes(self, state)
        stored = record["episodes"]
        if isinstance(stored, Episodes):  # from `copy`, which takes a quicker way than records
            self._episodes = stored
        else:
            options = Options.of(stored["options"])
            self._episodes = episodes_for(options)(options=options, **stored["arguments"])
            self._episodes.restore(stored)
        self._load(record)

    def _dump(self) -> Record:
        """What this form adds to the record in its pickle."""
        return {}

    def _load(self, record: Record) -> None:
        raise NotImplementedError


class GymnasiumAdapter(Adapter):
    """Gymnasium's seeding and spec. Each row draws from its own generator in compiled code, which these seed."""

    _np_random: np.random.Generator | None
    _np_random_seed: int | None

    @property
    def np_random(self) -> np.random.Generator:
        """Gymnasium's generator. Assigning one seeds the later deals from it, once; they do not advance it."""
        if self._np_random is None:
            self._np_random, self._np_random_seed = seeding.np_random(self._episodes.random_seed())
        return self._np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        bits = checks.generator("np_random", generator).bytes(8 * self._episodes.size)
        self._episodes.seed(np.frombuffer(bits, "<u8").tolist())
        self._np_random, self._np_random_seed = generator, -1

    @property
    def np_random_seed(self) -> int:
        """The seed that repeats this run, even if it was given none; -1 once a generator has been assigned."""
        _ = self.np_random
        assert self._np_random_seed is not None
        return self._np_random_seed

    def _seed_if_unseeded(self) -> None:
        """Called by `reset`, and no earlier, so that copies of a new environment deal different games."""
        if not self._episodes.seeded:
            self._episodes.seed(self.np_random_seed)

    @property
    def spec(self) -> registration.EnvSpec | None:
        """How `make` or `make_vec` made this environment."""
        return vars(self).get("spec")

    @spec.setter
    def spec(self, spec: registration.EnvSpec | None) -> None:
        vars(self)["spec"] = EnvSpec.of(spec)
        self._adopt_spec()

    def _adopt_spec(self) -> None:
        """Called when `make` or `make_vec` has set the spec."""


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
    - `reward`: "score"; "win", 1 on a win; "shaped", "win" plus the change in progress; or a custom function of a
      `Transition`, or its name as in "my_module:reward".
    - `observation`: "cards"; "pieces", a list of same-suit runs; "features", float32 made for a stock MLP; "grid",
      planes for a CNN; "text"; or a custom `Observation`, or its name.
    - `actions`: "compact", or "full", 1,091 that split a run to any empty column.
    - `patience`: truncate after this many steps in a row with no reveal, run or deal (100), or None.
    - `deals`: deal numbers, Games, Views or records to cycle through. A seed picks the entry to begin at.
    - `avoid_repeats`: mask moves back to a position met since the last reveal or deal.
    - `undo`: append an undo action. It lets an agent peek at hidden cards.
    - `open_cards`: show every card.
    - `strict`: raise IllegalMove on a masked action. Otherwise that step changes nothing and earns `scoring.move`.
    - `scoring`: a `Scoring`.
    - `render_mode`: "ansi", "rgb_array" or "human". `four_colour` gives each suit a colour of its own.
    """

    metadata = METADATA
    _INTERNAL: tuple[str, ...] = (
        "_episodes",
        "_action_count",
        "_action",
        "_out",
        "_flat",
        "_native_observation",
        "_live",
    )

    @shows_options
    def __init__(self, render_mode: str | None = None, **options: Unpack[Keywords]) -> None:
        checked = Options.of({**options, "render_mode": render_mode})
        self.metadata = METADATA | {"render_modes": list(RENDER_MODES)}
        self.render_mode = render_mode
        self.observation_space = checked.observation_space()
        self.action_space = checked.action_space()
        self._episodes = episodes_for(checked)(1, checked, record=True, pad_mask=False)
        self._load({})

    def _load(self, record: Record) -> None:
        episodes = self._episodes
        self._action_count = episodes.options.action_count
        self._action, self._out = np.zeros(1, np.int64), episodes.new_outputs()
        self._flat: list[Any] = [array.ravel() for array in self._out[1:]]
        self._native_observation = None if episodes.options.observer.from_views else self._out.observations[0]
        self._live = episodes.started and episodes.records["ending"].item() == LIVE

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Begin an episode, and return its observation and info.

        `options` may be `{"deal": 7}` or `{"game": game}`, where a record or its JSON may stand for the game.
        """
        seed = None if seed is None else checks.integer("a seed", seed, 0)
        starts = self._episodes.reader.of_reset(options, 1)
        self._seed_if_unseeded()
        self._episodes.reset(self._out, seed, starts)
        if (limit := _time_limit(self)) != self._episodes.max_steps:
            self._episodes.set_step_limit(limit)
        super().reset(seed=seed)
        self._live = True
        observation, _, _, _, info = self._result()
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Play an action, and return the observation, the reward, `terminated`, `truncated` and the info."""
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

    _counted_step: Any = step  # known to take exactly one step of the episode, which a user's override may not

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
        """The game now: text under `render_mode="ansi"`, or a uint8 `[height, width, 3]` frame under `"rgb_array"`."""
        return self._episodes.render(0, self.render_mode)

    def action_masks(self) -> NDArray[np.bool_]:
        """The legal actions as bools. Through wrappers, call `env.get_wrapper_attr("action_masks")()`."""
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
        options = self._episodes.options
        return action_to_move(self._episodes.batch.states[0], action, options.move_actions, options.undo)

    def to_action(self, move: AnyMove) -> int:
        """The action for a move that is legal now."""
        self._episodes.require_reset()
        options = self._episodes.options
        return move_to_action(self._episodes.batch.states[0], move, options.move_actions, options.undo)


def _time_limit(env: SpiderEnv) -> int | None:
    """The step limit of the TimeLimit wrappers that are resetting `env` now.

    `gymnasium.make` gives `max_episode_steps` to such a wrapper and tells the environment nothing, but rewards and
    replays must know which step is the last. So we look for the wrapper among our callers. It counts only if each of
    its steps is sure to be one of ours, which an unknown wrapper in between, or a subclass's `step`, leaves open.
    """
    limits, frame = [], inspect.currentframe() if type(env).step is type(env)._counted_step else None
    while frame := frame and frame.f_back:
        if frame.f_code is TimeLimit.reset.__code__:
            inner = wrapper = frame.f_locals["self"]
            while type(inner) in (TimeLimit, OrderEnforcing, PassiveEnvChecker):
                inner = inner.env
            if inner is env:
                limits.append(int(min(wrapper._max_episode_steps, 2**62)))
    return min(limits, default=None)
