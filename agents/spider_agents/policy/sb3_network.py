"""A Stable-Baselines3 policy as a `Network`: MaskablePPO's, PPO's, RecurrentPPO's, A2C's or DQN's."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.dqn.policies import DQNPolicy

from spider_agents.policy.agent import GameIndices, Masks
from spider_agents.policy.sb3_wrappers import WrappedGames, Wrappers

POLICY_CLASSES = (MaskableActorCriticPolicy, ActorCriticPolicy, DQNPolicy)


class Sb3Network:
    """Its memory of each game is the state of its wrappers, such as a frame stack, and that of an LSTM."""

    def __init__(self, policy: Any, wrappers: Wrappers) -> None:
        self._policy, self._wrappers = policy, wrappers
        self._games: GameIndices | None = None  # those of the first call, which give the rows of the memory
        self._wrapped: WrappedGames | None = None
        self._lstm = torch.empty(0)  # [actor's h and c, then the critic's; layers; games; units]

    def __reduce__(self) -> tuple[Any, ...]:
        return Sb3Network, (self._policy, self._wrappers)

    def fresh(self) -> "Sb3Network":
        self._policy.set_training_mode(False)
        return Sb3Network(self._policy, self._wrappers)

    def _rows(self, games: GameIndices) -> NDArray[np.intp]:
        if self._games is None:
            self._games = games.copy()
            if self._wrappers.wrap is not None:
                self._wrapped = WrappedGames(self._wrappers, len(games))
            if isinstance(self._policy, RecurrentActorCriticPolicy):
                layers, _, units = self._policy.lstm_hidden_state_shape
                self._lstm = torch.zeros(4, layers, len(games), units)
        return self._games.searchsorted(games)

    def played(self, games: GameIndices, actions: NDArray[np.integer]) -> None:
        if self._wrapped is not None:
            self._wrapped.feed.actions[self._rows(games)] = actions

    def __call__(self, observations: Any, masks: Masks, games: GameIndices) -> tuple[NDArray[Any], NDArray[Any]]:
        policy, rows = self._policy, self._rows(games)
        if self._wrapped is not None:
            observations = self._wrapped.observe(observations, masks, rows)
        inputs = policy.obs_to_tensor(observations)[0]
        allowed = masks | ~masks.any(1, keepdims=True)  # A row with no action still has a value.
        with torch.no_grad():
            if isinstance(policy, DQNPolicy):
                logits = policy.q_net(inputs)
                values = logits.masked_fill(torch.as_tensor(~allowed), -torch.inf).amax(1)
            elif isinstance(policy, RecurrentActorCriticPolicy):
                logits, values = self._recur(inputs, rows)
            else:
                given = [allowed] if isinstance(policy, MaskableActorCriticPolicy) else []
                logits = policy.get_distribution(inputs, *given).distribution.logits
                values = policy.predict_values(inputs)
        return logits.numpy(force=True), values.reshape(-1).numpy(force=True)

    def _recur(self, inputs: Any, rows: NDArray[np.intp]) -> tuple[torch.Tensor, torch.Tensor]:
        state, starts = self._lstm[:, :, rows], torch.zeros(len(rows))
        before = RNNStates(tuple(state[:2]), tuple(state[2:]))
        logits = self._policy.get_distribution(inputs, before.pi, starts)[0].distribution.logits
        _, values, _, after = self._policy(inputs, before, starts, deterministic=True)
        self._lstm[:, :, rows] = torch.stack([*after.pi, *after.vf])
        return logits, values
