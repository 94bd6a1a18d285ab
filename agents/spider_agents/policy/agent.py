"""Agents that choose actions from observations: a user's function, or a trained network."""

import copy
import inspect
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from spider_agents.agent import name_of
from spider_gym import UNDO, Game, IllegalMove, Replay, View, Views, checks
from spider_gym.checks import UsageError
from spider_gym.core import calls
from spider_gym.core.actions import ACTION_SETS, BLOCK, FIRST_SPLIT
from spider_gym.episodes import LiveEpisodes
from spider_gym.game import state_of
from spider_gym.moves import AnyMove
from spider_gym.observations import as_batch
from spider_gym.options import Options
from spider_gym.replay import MAX_LIKELY_MOVES

Masks: TypeAlias = NDArray[np.bool_]  # [B, A]
GameIndices: TypeAlias = NDArray[np.int64]  # [B]: which game each row is
Policy: TypeAlias = Callable[..., ArrayLike]  # of observations and masks, and perhaps games
_MOVES_SHOWN = 3


def compact_action(view: View, move: AnyMove) -> int:
    """A legal move's compact action. Empty columns are alike, so part of a run goes to the leftmost."""
    action = view.to_action(move, "full")
    return action if action < ACTION_SETS["compact"] else FIRST_SPLIT + (action - FIRST_SPLIT) % BLOCK


class Viewer:
    """What a policy would be shown along one game, with no environment stepping it.

    Call `mask` once at each position, and `played` after each move.
    """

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


class PolicyAgent:
    """What `from_policy` returns. `evaluate` calls `choose` on batches; `act` serves one View at a time.

    Attributes:
        takes_views: Whether the policy gets `Views` in place of the environment's observations.
        batch_size: The most games that `evaluate` plays at once.
    """

    takes_views: bool = False
    batch_size: int = 250

    def __init__(self, policy: Policy, env_options: dict[str, Any], *, takes_views: bool = False) -> None:
        if not callable(policy):
            raise UsageError(f"from_policy needs a function of (observations, masks), not {checks.show(policy)}")
        self._policy, self._env_options, self._options = policy, env_options, Options.of(env_options)
        if takes_views and self._options.open_cards:
            raise UsageError(
                'open_cards cannot go with observation="views", since Views hold no hidden card: leave one out'
            )
        self.name, self.takes_views = name_of(policy), takes_views
        self.patience = self._options.patience
        self._takes_games, self._viewer = _takes_games(policy), Viewer(self._options)
        self._resets = 0  # `act` numbers its games by this

    @property
    def env_options(self) -> dict[str, Any]:
        """The options of the environment that the policy plays in."""
        return dict(self._env_options)

    def reset(self, seed: int) -> None:
        self._viewer, self._resets = Viewer(self._options), self._resets + 1
        if hasattr(self._policy, "reset"):
            self._policy.reset(seed)

    def choose(self, observations: Any, masks: Masks, games: GameIndices | None = None) -> NDArray[np.integer]:
        """The policy's actions, [B], checked to be in the action space. They may still be masked."""
        rows, count = masks.shape
        told = {"games": np.arange(rows) if games is None else games} if self._takes_games else {}
        answer = self._policy(observations, masks, **told)
        if isinstance(answer, tuple) and not all(map(checks.is_integer, answer)):
            raise UsageError(f"{self.name} must return one whole number a game, not a tuple: from predict(), take [0]")
        actions = np.asarray(answer)
        if actions.shape != (rows,) or actions.dtype.kind not in "iu":
            found = f"{actions.dtype} of shape {actions.shape}" if actions.ndim else checks.show(answer)
            raise UsageError(f"{self.name} must return one whole number a game, of shape ({rows},), not {found}")
        if actions.min() < 0 or actions.max() >= count:
            wrong = actions[(actions < 0) | (actions >= count)][0]
            raise UsageError(
                f"{self.name} chose action {wrong}, and the actions run from 0 to {count - 1:,}:"
                " give from_policy the options of the environment that the policy was trained in"
            )
        return actions

    def act(self, view: View) -> AnyMove | None:
        if self._options.open_cards:
            raise UsageError(
                f"{self.name} sees every card (open_cards=True), and a View does not hold them:"
                " use spider_agents.evaluate, or step an environment"
            )
        viewer, game = self._viewer, np.array([max(self._resets - 1, 0)])
        legal = viewer.mask(view)
        if not legal.any():
            return None
        shown = Views.of([view]) if self.takes_views else viewer.observations(view)
        action = int(self.choose(shown, legal[None].copy(), game)[0])
        move = viewer.to_move(view, action)
        if not legal[action]:
            reason = "there is no move to undo" if move == UNDO else f"{move} repeats a position"
            raise IllegalMove(f"action {action} is masked: {reason}")
        viewer.played(move)
        return move


def _takes_games(policy: Policy) -> bool:
    try:
        return "games" in inspect.signature(policy).parameters
    except ValueError:  # a compiled function with no signature
        return False


def from_policy(fn: Policy, /, **env_options: Any) -> PolicyAgent:
    """An agent from `fn(observations[B, D], masks[B, A]) -> actions[B]`, which `evaluate` runs in batches.

    `env_options` are those of the environment that `fn` was trained in. The masks are bool. If `fn` has a
    `reset(seed)` method, it is called before each batch, so that a sampling policy can be reproduced.

    Finished games leave the batch, so a row is not always the same game. A policy with memory takes a third parameter,
    named `games`, which says which game each row is: its index in the evaluation's deals, [B].

    With `observation="views"`, `fn` gets the games' `Views` in place of observations, as a batched search needs.
    """
    takes_views = isinstance(observation := env_options.get("observation"), str) and observation == "views"
    if takes_views:
        del env_options["observation"]  # No environment has it.
    return PolicyAgent(fn, env_options, takes_views=takes_views)


class Network(Protocol):
    """From observations to logits [B, A] and values [B]. It may remember each game's earlier observations."""

    def __call__(self, observations: Any, masks: Masks, games: GameIndices, /) -> tuple[NDArray[Any], NDArray[Any]]:
        """`games` is sorted. The first call has every game, and later ones leave out the finished."""

    def played(self, games: GameIndices, actions: NDArray[np.integer], /) -> None:
        """The actions that followed the last call."""

    def fresh(self) -> "Network":
        """The same network, with nothing remembered."""


class Chooser:
    """Takes the legal action with the highest logit, or samples one."""

    def __init__(self, network: Network, deterministic: bool) -> None:
        self._network, self._deterministic = network, deterministic
        self.reset(0)

    def reset(self, seed: int) -> None:
        self._network, self._rng = self._network.fresh(), np.random.default_rng(seed)

    def __call__(self, observations: Any, masks: Masks, games: GameIndices) -> NDArray[np.intp]:
        keys = self._network(observations, masks, games)[0]
        if not self._deterministic:
            keys = keys + self._rng.gumbel(size=keys.shape)
        actions: NDArray[np.intp] = np.where(masks, keys, -np.inf).argmax(1)
        self._network.played(games, actions)
        return actions


class TrainedPolicy(PolicyAgent):
    """A trained network as an agent: what `make("ppo", ...)` returns.

    Attributes:
        learned_from: "rewards", "planner", or None where the file does not say.
        gamma: The discount that its values use, or None where the file does not say.
    """

    learned_from: str | None = None
    gamma: float | None = None

    def __init__(self, network: Network, env_options: dict[str, Any], deterministic: bool = True) -> None:
        super().__init__(Chooser(network, deterministic), env_options)
        self._network = network

    def predict(self, observations: Any, masks: ArrayLike) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Each action's probability, [B, A], and each position's value, [B], for a batch from the environment.

        A masked action has probability 0, and a position with no action has the value 0.
        A policy with memory takes each row for the first position of a game.
        """
        masks, count = np.asarray(masks), self._options.action_count
        if masks.ndim != 2 or masks.shape[1] != count or masks.dtype.kind not in "biuf":
            raise UsageError(
                f"predict takes a batch, with masks of shape (B, {count}), not {masks.shape}."
                " For one position, give observation[None] and mask[None]"
            )
        batch = _checked_batch(self._options.observation_space(), observations, len(masks))
        if not len(masks):  # as when a search has no position to ask about
            return np.empty((0, count), np.float32), np.empty(0, np.float32)
        logits, values = self._network.fresh()(batch, masks != 0, np.arange(len(masks)))
        return _probabilities(logits, masks != 0), np.where(masks.any(1), values, np.float32(0))

    def explain(self, replay: Replay, *, moves: int = _MOVES_SHOWN) -> Replay:
        """A copy of anyone's replay, with the policy's value and its likeliest `moves` at each position.

        The policy gets the masks that it would have had in play, which with `avoid_repeats` depend on the game so far.
        The value is the return that it expects, in the units of the reward that it learned from.
        """
        if not isinstance(replay, Replay):
            raise UsageError(f"explain takes a Replay, as from result.games[0].replay, not {checks.show(replay)}")
        shown = checks.integer("moves", moves, 1, MAX_LIKELY_MOVES)
        explained, network, viewer = copy.deepcopy(replay), self._network.fresh(), Viewer(self._options)
        explained.explained_by = None if self.name == replay.agent else self.name
        game, only_game = replay.at(0), np.zeros(1, np.int64)
        for t, move in enumerate([*replay.moves, None]):
            view = game.view()
            mask = viewer.mask(view)
            if view.legal_moves():
                logits, values = network(viewer.observations(game), mask[None], only_game)
                shares = _probabilities(logits, mask[None])[0]
                likeliest = sorted(np.flatnonzero(mask).tolist(), key=lambda action: -logits[0, action])[:shown]
                listed = [(viewer.to_move(view, action), float(shares[action])) for action in likeliest]
                explained.annotate(t, value=float(values[0]), moves=listed)
            if move is not None:
                network.played(only_game, np.array([viewer.nearest_action(view, move)]))
                viewer.played(move)
                game.play(move)
        return explained


def _checked_batch(space: spaces.Space[Any], observations: Any, size: int) -> Any:
    if isinstance(space, spaces.Dict):
        if not isinstance(observations, dict) or observations.keys() != space.keys():
            raise UsageError(f"the policy takes a dict of observations with the keys {list(space)}")
        return {key: _checked_batch(part, observations[key], size) for key, part in space.items()}
    array, shape = np.asarray(observations), (size, *(space.shape or ()))
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise UsageError(
            f"the policy takes observations of shape {shape}, a row for each mask, not {array.shape}:"
            " make the environment with the policy's env_options"
        )
    return array


def _probabilities(logits: NDArray[Any], masks: Masks) -> NDArray[np.float32]:
    """A softmax over each row's legal actions. A row with none is all zeros."""
    highest = logits.max(1, keepdims=True, where=masks, initial=-np.inf)
    shifted = np.subtract(logits, highest, where=masks, out=np.full(masks.shape, -np.inf, np.float32))
    weights = np.exp(shifted)
    probabilities: NDArray[np.float32] = weights / weights.sum(1, keepdims=True).clip(min=1)
    return probabilities
