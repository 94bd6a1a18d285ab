"""A trained network as an agent, and a look inside it."""

import copy
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from spider_agents.policy.agent import GameIndices, Masks, PolicyAgent
from spider_agents.policy.viewer import Viewer
from spider_gym import Replay, checks
from spider_gym.game.annotations import MAX_LIKELY_MOVES

_MOVES_SHOWN = 3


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
    """What `make("ppo", ...)` returns."""

    learned_from: str | None = None  # "rewards" or "planner"; None where the file does not say

    def __init__(self, network: Network, env_options: dict[str, Any], deterministic: bool = True) -> None:
        super().__init__(Chooser(network, deterministic), env_options)
        self._network = network

    def predict(self, observations: Any, masks: ArrayLike) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Each action's probability, [B, A], and each position's value, [B], for a batch from the environment.

        A masked action has probability 0. A policy with memory takes each row for the first position of a game.
        """
        masks, count = np.asarray(masks), self._options.action_count
        if masks.ndim != 2 or masks.shape[1] != count or not len(masks) or masks.dtype.kind not in "biuf":
            raise ValueError(
                f"predict takes a batch, with masks of shape (B, {count}), not {masks.shape}."
                " For one position, give observation[None] and mask[None]"
            )
        batch = _checked_batch(self._options.observation_space(), observations, len(masks))
        logits, values = self._network.fresh()(batch, masks != 0, np.arange(len(masks)))
        return _probabilities(logits, masks != 0), values

    def explain(self, replay: Replay, *, moves: int = _MOVES_SHOWN) -> Replay:
        """A copy of anyone's replay, with the policy's value and its likeliest `moves` at each position.

        The policy gets the masks that it would have had in play, which with `avoid_repeats` depend on the game so far.
        The value is the return that it expects, in the units of the reward that it learned from.
        """
        if not isinstance(replay, Replay):
            raise ValueError(f"explain takes a Replay, as from result.games[0].replay, not {checks.show(replay)}")
        shown = checks.integer("moves", moves, 1, MAX_LIKELY_MOVES)
        explained, network, viewer = copy.deepcopy(replay), self._network.fresh(), Viewer(self._options)
        game, only_game = replay.at(0), np.zeros(1, np.int64)
        for t, move in enumerate([*replay.moves, None]):
            view = game.view()
            mask = viewer.mask(view)
            if view.legal_moves():
                logits, values = network(viewer.observations(game), mask[None], only_game)
                shares = _probabilities(logits, mask[None])[0]
                likeliest = sorted(np.flatnonzero(mask).tolist(), key=lambda action: -logits[0, action])[:shown]
                listed = [(viewer.to_move(view, action), round(float(shares[action]), 4)) for action in likeliest]
                explained.annotate(t, value=float(f"{values[0]:.4g}"), moves=listed)
            if move is not None:
                network.played(only_game, np.array([viewer.nearest_action(view, move)]))
                viewer.played(move)
                game.play(move)
        return explained


def _checked_batch(space: spaces.Space[Any], observations: Any, size: int) -> Any:
    if isinstance(space, spaces.Dict):
        if not isinstance(observations, dict) or observations.keys() != space.keys():
            raise ValueError(f"the policy takes a dict of observations with the keys {list(space)}")
        return {key: _checked_batch(part, observations[key], size) for key, part in space.items()}
    array, shape = np.asarray(observations), (size, *(space.shape or ()))
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise ValueError(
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
