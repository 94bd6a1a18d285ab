"""The environment as pure functions over `rules`: rewards, masks, `avoid_repeats` and the end of an episode."""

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
from spider_gym.jax import rules
from spider_gym.jax.rules import COLUMNS, DEAL, PACK, RUN, RUNS, STOCK, Moves, Table, top
from spider_gym.moves import ACTIONS
from spider_gym.scoring import Scoring, as_scoring

MAX_REMEMBERED = 10_000  # positions, for `avoid_repeats`
MAX_SCORE = 2**30
_NEVER = 2**31 - 1
_FACE_DOWN_AT_START = 44
T = TypeVar("T")

# For the hashes of positions.
_BASES = 0x9E3779B1, 0x85EBCA6B  # odd, so each has an inverse
_FACE_DOWN = 0
_KEYS = np.random.default_rng(0).integers(2**32, size=(64 + RUN, 2), dtype=np.uint32)  # by card
_POWERS, _INVERSES = (
    np.array([[pow(base, sign * n, 2**32) for base in _BASES] for n in range(PACK)], np.uint32) for sign in (1, -1)
)
# By top card and count: the hash of a run.
_RUNS = np.array(
    [[(_KEYS[card : card + count] * _POWERS[:count]).sum(0, np.uint32) for count in range(RUN)] for card in range(64)]
)

_SUITS = "SHDC"
_CODES = {rank + suit: 16 * s + r for s, suit in enumerate(_SUITS) for r, rank in enumerate("A23456789TJQK", 1)}
_NAMES = {code: name for name, code in _CODES.items()}


class State(NamedTuple):
    """One game. A policy may read every field but `table`, which holds the hidden cards too."""

    observation: Array  # int8 [130]: "cards"
    legal_action_mask: Array  # bool [211]. A finished game has the deal set, so that a softmax stays finite.
    reward: Array  # float32
    terminated: Array
    truncated: Array
    won: Array
    score: Array
    steps: Array
    idle: Array  # steps since the last reveal, run or deal
    seen: Array  # uint32 [N, 2]: with `avoid_repeats`, hashes of the positions since then
    table: Table


def _select(condition: Array, chosen: T, other: T) -> T:
    selected: T = jax.tree.map(lambda first, second: jnp.where(condition, first, second), chosen, other)
    return selected


def _progress(table: Table) -> Array:
    """The shaped reward's potential, without the win, in cards."""
    return RUN * table.foundations.sum() + rules.links(table).sum() - table.hidden.sum()


def _limit(name: str, value: int | None) -> int:
    return _NEVER if value is None else checks.integer(f"{name}, unless None,", value, 1, _NEVER)


class Spider:
    """`SpiderSolitaire-v0` with the "cards" observation and the compact actions. Its arguments mean the same.

    A masked action, or one outside the action space, changes nothing and earns `scoring.move`.
    """

    num_actions = len(ACTIONS)
    observation_shape = (130,)

    def __init__(
        self,
        suits: int | Sequence[int] = 1,
        *,
        reward: str = "score",
        patience: int | None = 100,
        avoid_repeats: bool = False,
        max_episode_steps: int | None = 1000,
        scoring: Scoring | None = None,
    ) -> None:
        choices: Any = suits if checks.is_list(suits) else [suits]
        checks.integer("the length of the list of suits", len(choices), 1, 256)
        self._suits = np.array([checks.suit_count(choice) for choice in choices], np.int32)
        self._reward, self._scoring = checks.one_of("reward", reward, ("score", "win", "shaped")), as_scoring(scoring)
        self._patience, self._max_steps = _limit("patience", patience), _limit("max_episode_steps", max_episode_steps)
        self._remembered = checks.flag("avoid_repeats", avoid_repeats) * (min(self._patience, self._max_steps) + 1)
        if self._remembered > MAX_REMEMBERED + 1:
            raise UsageError(
                f"avoid_repeats keeps positions in an array of fixed size: set patience to at most {MAX_REMEMBERED:,}"
            )

    def init(self, key: Array) -> State:
        """A uniformly random deal. It has no deal number."""
        deal_key, suits_key = jax.random.split(key)
        return self._begin(rules.lay_out(deal_key, jax.random.choice(suits_key, self._suits)), self._scoring.start)

    def from_game(self, game: Game) -> State:
        """An episode that starts from a game's position. Call it outside `jit`."""
        if not isinstance(game, Game):
            raise UsageError(f"from_game needs a Game, as from Game(2, 7) or view.sample(rng), not {checks.show(game)}")
        score = checks.integer("the game's score", game.score, -MAX_SCORE, MAX_SCORE)
        state: State = _begin_compiled(self, _table_of(game), score)
        return state

    def to_game(self, state: State) -> Game:
        """One state's position, with no history. Call it outside `jit`."""
        if np.ndim(state.score):
            raise UsageError("to_game takes one game: pick a row with jax.tree.map(lambda x: x[row], state)")
        return Game.from_dict(_record_of(state.table) | {"score": int(state.score)}, scoring=self._scoring)

    def _begin(self, table: Table, score: int) -> State:
        zero = jnp.int32(0)
        return self._state(table, jnp.int32(score), zero, zero, jnp.zeros((self._remembered, 2), jnp.uint32), zero)

    def _state(self, table: Table, score: Array, steps: Array, idle: Array, seen: Array, reward: Array) -> State:
        """Work out the mask and the ending."""
        moves = rules.moves(table)
        mask = moves.legal
        if self._remembered:
            now, after = _hashes(table, moves)
            seen = jnp.where(idle == 0, now, seen.at[idle].set(now))
            mask &= (moves.cards == 0) | ~(after[:, None] == seen).all(2).any(1)
        terminated = ~mask.any()
        truncated = (steps >= self._max_steps) | (~terminated & (idle >= self._patience))
        mask = mask.at[DEAL].set(mask[DEAL] | terminated | truncated)
        won, reward = table.foundations.sum() == RUNS, reward.astype(jnp.float32)
        return State(rules.observe(table), mask, reward, terminated, truncated, won, score, steps, idle, seen, table)

    def step(self, state: State, action: ArrayLike) -> State:
        """The next state. A finished one stays as it is, with a reward of 0."""
        action, before, points = jnp.asarray(action), state.table, self._scoring
        if action.ndim or state.score.ndim or not jnp.issubdtype(action.dtype, jnp.integer):
            raise UsageError("step takes one game and one whole number: for a batch, use jax.vmap(env.step)")
        action = action.astype(jnp.int32)
        legal = (action >= 0) & (action < self.num_actions) & state.legal_action_mask[action]
        table = _select(legal, rules.play(before, action), before)
        runs = (table.foundations - before.foundations).sum()
        scored = legal * (jnp.where(action == DEAL, points.deal, points.move) + points.run * runs)
        progressed = (legal & (action == DEAL)) | (runs > 0) | (table.hidden != before.hidden).any()
        reward = scored if self._reward == "score" else table.foundations.sum() // RUNS
        if self._reward == "shaped":
            reward += (_progress(table) - _progress(before)) / (PACK + _FACE_DOWN_AT_START)
        idle, reward = jnp.where(progressed, 0, state.idle + 1), jnp.where(legal, reward, points.move)
        after = self._state(table, state.score + scored, state.steps + 1, idle, state.seen, reward)
        return _select(state.terminated | state.truncated, state._replace(reward=jnp.float32(0)), after)

    def resample(self, state: State, key: Array) -> State:
        """A determinization: the same visible position, with the unseen cards shuffled uniformly."""
        return state._replace(table=rules.determinize(state.table, key))

    def auto_reset(self, step: Callable[[State, ArrayLike], State]) -> Callable[[State, ArrayLike, Array], State]:
        """`step(state, action, key)`, which deals a new game as one ends.

        The state that it then returns is the new game's, but for `reward`, `terminated`, `truncated` and `won`.
        """

        def step_or_reset(state: State, action: ArrayLike, key: Array) -> State:
            state = step(state._replace(terminated=jnp.bool_(False), truncated=jnp.bool_(False)), action)
            ending = {name: getattr(state, name) for name in ("reward", "terminated", "truncated", "won")}
            return _select(state.terminated | state.truncated, self.init(key)._replace(**ending), state)

        return step_or_reset


def _mix(value: Array) -> Array:
    for multiplier in _BASES:
        value = (value ^ value >> 16 ^ value[..., ::-1] >> 13) * np.uint32(multiplier)
    return value


def _hashes(table: Table, moves: Moves) -> tuple[Array, Array]:
    """Of the visible position [2], and of each action's [211, 2] once its cards have moved, before any flip or lift.

    A hash is two uint32, as JAX has no 64-bit integers by default. A column's hash is a polynomial of its cards, so a
    move updates it without reading the column. A position's is the sum of its columns' mixed hashes, in any order.
    """
    slot = np.arange(PACK)
    depth = (table.height[:, None] - 1 - slot)[:, :, None]
    keys = jnp.asarray(_KEYS)[jnp.where(table.hidden[:, None] > slot, _FACE_DOWN, table.cards)]
    columns = jnp.where(depth >= 0, keys * jnp.asarray(_POWERS)[depth[:, :, 0]], 0).sum(1, jnp.uint32)
    now, count = _mix(columns).sum(0, jnp.uint32), jnp.clip(moves.cards, 0, RUN - 1)
    source, target, run = columns[moves.src], columns[moves.dst], jnp.asarray(_RUNS)[top(table)[moves.src], count]
    left, grown = (source - run) * jnp.asarray(_INVERSES)[count], target * jnp.asarray(_POWERS)[count] + run
    return now, now - _mix(source) - _mix(target) + _mix(left) + _mix(grown)


def _table_of(game: Game) -> Table:
    record, view = game.to_dict(), game.view()
    cards, stock, letters = np.zeros((COLUMNS, PACK), np.int8), np.zeros(STOCK, np.int8), view.to_dict()["letters"]
    for column, names in enumerate(record["columns"]):
        cards[column, : len(names)] = [_CODES[name.upper()] for name in names]
    stock[STOCK - len(record["stock"]) :] = [_CODES[name] for name in record["stock"]]
    return Table(
        cards=jnp.asarray(cards),
        height=jnp.array([len(names) for names in record["columns"]], jnp.int32),
        hidden=jnp.array(view.hidden, jnp.int32),
        stock=jnp.asarray(stock),
        deals_left=jnp.int32(game.deals_left),
        copies=jnp.array([RUNS // game.suits * (suit in letters) for suit in _SUITS], jnp.int32),
        foundations=jnp.array([view.foundations.count(suit) for suit in _SUITS], jnp.int32),
    )


def _record_of(table: Table) -> dict[str, Any]:
    """The completed runs come out in the order of the suits."""
    cards, height, hidden, stock, deals_left, copies, foundations = (part.tolist() for part in jax.device_get(table))
    return {
        "suits": np.count_nonzero(copies),
        "letters": [suit for suit, count in zip(_SUITS, copies, strict=True) if count],
        "columns": [
            [_NAMES[card].lower() if index < down else _NAMES[card] for index, card in enumerate(column[:size])]
            for column, size, down in zip(cards, height, hidden, strict=True)
        ],
        "stock": [_NAMES[card] for card in stock[STOCK - COLUMNS * deals_left :]],
        "foundations": [suit for suit, count in zip(_SUITS, foundations, strict=True) for _ in range(count)],
    }


_begin_compiled = jax.jit(Spider._begin, static_argnums=0)
