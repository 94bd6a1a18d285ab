"""The environment as pure functions over `rules`: rewards, masks and the end of an episode."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.game import Game
from spider_gym.jax import deals, repeats, rules
from spider_gym.jax.observations import OBSERVATIONS
from spider_gym.jax.row import COLUMNS, PACK, unpack
from spider_gym.jax.rules import DEAL, RUN, RUNS, Table
from spider_gym.moves import ACTIONS
from spider_gym.scoring import Scoring, as_scoring

MAX_REMEMBERED = 10_000  # positions, for `avoid_repeats`
MAX_SCORE = 2**30
_NEVER = 2**31 - 1
_FACE_DOWN_AT_START = 44
T = TypeVar("T")


class State(NamedTuple):
    """One game. A policy may read every field but `table`, which holds the hidden cards too."""

    observation: Array  # int8 [130] for "cards", or [960] for "pieces"
    legal_action_mask: Array  # bool [211]. A finished game has the deal set, so that a softmax stays finite.
    reward: Array  # float32
    terminated: Array
    truncated: Array
    won: Array
    score: Array
    steps: Array
    # What the latest step led to. These differ from the fields above only where `auto_reset` then dealt a new game.
    final_observation: Array
    final_score: Array
    final_steps: Array
    restarted: Array  # whether it did
    idle: Array  # steps since the last reveal, run or deal
    seen: Array | None  # with `avoid_repeats`, a Bloom filter of the positions since then
    table: Table


def _select(condition: Array, chosen: T, other: T) -> T:
    selected: T = jax.tree.map(lambda first, second: jnp.where(condition, first, second), chosen, other)
    return selected


def _varying_with(value: Array, tree: T) -> T:
    """A copy in which even the constants are batched and sharded as `value` is. Each leaf has a buffer to donate."""
    varying: T = jax.tree.map(lambda leaf: leaf + (0 * value).astype(leaf.dtype), tree)
    return varying


def _completed(table: Table) -> Array:
    return table.foundations.sum(dtype=jnp.int32)


def _progress(table: Table) -> Array:
    """The shaped reward's potential, without the win, in cards."""
    _, runs = unpack(table.row)
    links = (runs > 1) & (runs % RUN != 1)
    return RUN * _completed(table) + links.sum(dtype=jnp.int8) - table.face_down.sum(dtype=jnp.int8)


def _limit(name: str, value: int | None) -> int:
    return _NEVER if value is None else checks.integer(f"{name}, unless None,", value, 1, _NEVER)


class Spider:
    """`SpiderSolitaire-v0` with the compact actions, observed as "cards" or "pieces". Its arguments mean the same.

    A masked action, or one outside the action space, changes nothing and earns `scoring.move`.
    """

    num_actions = len(ACTIONS)

    def __init__(
        self,
        suits: int | Sequence[int] = 1,
        *,
        observation: str = "cards",
        reward: str = "score",
        patience: int | None = 100,
        avoid_repeats: bool = False,
        max_episode_steps: int | None = 1000,
        scoring: Scoring | None = None,
    ) -> None:
        choices: Any = suits if checks.is_list(suits) else [suits]
        checks.integer("the length of the list of suits", len(choices), 1, 256)
        self._suits = np.array([checks.suit_count(choice) for choice in choices], np.int8)
        self._observe, size = OBSERVATIONS[checks.one_of("observation", observation, OBSERVATIONS)]
        self.observation_shape = (size,)
        self._reward, self._scoring = checks.one_of("reward", reward, ("score", "win", "shaped")), as_scoring(scoring)
        if checks.is_integer(max_episode_steps) and max_episode_steps == -1:
            max_episode_steps = None
        self._patience, self._max_steps = _limit("patience", patience), _limit("max_episode_steps", max_episode_steps)
        self._remembered = checks.flag("avoid_repeats", avoid_repeats) * (min(self._patience, self._max_steps) + 1)
        if self._remembered > MAX_REMEMBERED + 1:
            raise UsageError(
                f"avoid_repeats keeps positions in an array of fixed size: set patience to at most {MAX_REMEMBERED:,}"
            )

    @functools.partial(jax.jit, static_argnums=0, inline=True)
    def init(self, key: Array) -> State:
        """A uniformly random deal. It has no deal number."""
        table = deals.deal(key, self._suits)
        table = _varying_with(table.row[0], table)
        # Every first move shows a card, so none can repeat a position, and the game cannot be over.
        return _varying_with(table.row[0], self._start(table, jnp.int32(self._scoring.start)))

    def from_game(self, game: Game) -> State:
        """An episode that starts from a game's position. Call it outside `jit`."""
        if not isinstance(game, Game):
            raise UsageError(f"from_game needs a Game, as from Game(2, 7) or view.sample(rng), not {checks.show(game)}")
        score = checks.integer("the game's score", game.score, -MAX_SCORE, MAX_SCORE)
        state: State = _load(self, deals.table_of(game), np.int32(score))
        return state

    def to_game(self, state: State) -> Game:
        """One state's position, with no history. Call it outside `jit`."""
        if np.ndim(state.score):
            raise UsageError("to_game takes one game: pick a row with jax.tree.map(lambda x: x[row], state)")
        return Game.from_dict(deals.record_of(state.table) | {"score": int(state.score)}, scoring=self._scoring)

    def _start(self, table: Table, score: Array) -> State:
        """The first state of a new deal. For any other position, `_settle` must follow."""
        observation, mask = self._observe(table._replace(row=table.row[:COLUMNS])), rules.legal_actions(table)
        seen = repeats.empty_filter(self._remembered) if self._remembered else None
        zero, no = jnp.int32(0), jnp.bool_(False)
        so_far = jnp.float32(0), no, no, no, score, zero
        return State(observation, mask, *so_far, observation, score, zero, no, zero, seen, table)

    def _settle(self, state: State) -> State:
        """Work out the observation, the mask and the ending. A game that has ended stays so."""
        table, seen = state.table, state.seen
        observation, mask = self._observe(table), rules.legal_actions(table)
        if seen is not None:
            seen, repeating = repeats.remember(table, seen)
            mask &= ~repeating
        terminated = state.terminated | ~mask.any()
        truncated = state.truncated | (state.steps >= self._max_steps) | ~terminated & (state.idle >= self._patience)
        return state._replace(
            observation=observation,
            legal_action_mask=mask | (np.arange(len(mask)) == DEAL) & (terminated | truncated),
            terminated=terminated,
            truncated=truncated,
            won=_completed(table) == RUNS,
            final_observation=observation,
            final_score=state.score,
            final_steps=state.steps,
            seen=seen,
        )

    def step(self, state: State, action: ArrayLike) -> State:
        """The next state. A finished one stays as it is, with a reward of 0."""
        action, before, points = jnp.asarray(action), state.table, self._scoring
        if action.ndim or state.score.ndim or not jnp.issubdtype(action.dtype, jnp.integer):
            raise UsageError("step takes one game and one whole number: for a batch, use jax.vmap(env.step)")
        action = action.astype(jnp.int32)
        terminated, truncated = state.terminated & ~state.restarted, state.truncated & ~state.restarted
        live = ~(terminated | truncated)
        legal = live & (action >= 0) & (action < self.num_actions) & state.legal_action_mask[action]
        table = rules.play(before, action, legal)
        runs = _completed(table) - _completed(before)
        scored = legal * (points.run * runs + jnp.where(action == DEAL, points.deal, points.move))
        reward = (scored if self._reward == "score" else _completed(table) // RUNS).astype(jnp.float32)
        if self._reward == "shaped":
            reward += (_progress(table) - _progress(before)).astype(jnp.float32) / (PACK + _FACE_DOWN_AT_START)
        progressed = (table.deals_left < before.deals_left) | (runs > 0) | (table.face_down < before.face_down).any()
        after = state._replace(
            reward=jnp.where(live, jnp.where(legal, reward, points.move), 0),
            terminated=terminated,
            truncated=truncated,
            score=state.score + scored,
            steps=state.steps + live,
            restarted=jnp.zeros_like(live),
            idle=jnp.where(progressed, 0, state.idle + live),
            seen=None if state.seen is None else jnp.where(progressed | state.restarted, 0, state.seen),
            table=table,
        )
        return self._settle(after)

    def resample(self, state: State, key: Array) -> State:
        """A determinization: the same visible position, with the unseen cards shuffled uniformly."""
        return state._replace(table=deals.determinize(state.table, key))

    def auto_reset(self, step: Callable[[State, ArrayLike], State]) -> Callable[[State, ArrayLike, Array], State]:
        """`step(state, action, key)`, which deals a new game as one ends.

        The state that it then returns is the new game's. Only `reward`, `terminated`, `truncated`, `won`,
        `final_observation`, `final_score` and `final_steps` tell of the game that ended.
        """

        def step_or_reset(state: State, action: ArrayLike, key: Array) -> State:
            state = step(state, action)
            ended = state.terminated | state.truncated
            return _select(ended, self.init(key), state)._replace(
                reward=state.reward,
                terminated=state.terminated,
                truncated=state.truncated,
                won=state.won,
                final_observation=state.observation,
                final_score=state.score,
                final_steps=state.steps,
                restarted=ended,
                seen=state.seen,  # The next step clears it.
            )

        return step_or_reset


_load = jax.jit(lambda env, table, score: env._settle(env._start(table, score)), static_argnums=0)
