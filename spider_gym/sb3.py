"""The batch as a Stable-Baselines3 VecEnv. Importing this imports torch."""

import time
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from spider_gym import checks
from spider_gym.core.batch import ILLEGAL, SCORE, SUITS, TERMINATED, TRUNCATED
from spider_gym.core.state import RUNS
from spider_gym.env import METADATA
from spider_gym.extras import extra
from spider_gym.game.game import Game
from spider_gym.game.replay import Replay
from spider_gym.mdp.episodes import Episodes, Outputs
from spider_gym.mdp.options import STEP_LIMIT, Options

with extra("train"):
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

__all__ = ["make_vec_env"]


def make_vec_env(n_envs: int = 1, *, seed: int | None = None, **options: Any) -> "SpiderVecEnv":
    """`n_envs` games on the native kernel, for MaskablePPO or any other SB3 algorithm.

    It takes the arguments of `SpiderEnv`, and `max_episode_steps`, `threads` and `record` as the vector environment
    does. It reports episodes as a Monitor would, so it needs no VecMonitor.
    """
    venv = SpiderVecEnv(n_envs, **options)
    if seed is not None:
        venv.seed(seed)
    return venv


# SB3 wants a dict for each game, which costs more than its step. Copying one is quicker than building one.
_PLAIN_INFOS = [
    {
        "action_mask": None,
        "score": None,
        "completed": completed,
        "suits": suits,
        "is_success": completed == RUNS,
        "illegal": False,
        "TimeLimit.truncated": False,
    }
    for suits in range(5)
    for completed in range(RUNS + 1)
]


def _infos(out: Outputs) -> list[dict[str, Any]]:
    scores, completed, suits = out.numbers
    infos: list[dict[str, Any]] = [_PLAIN_INFOS[kind].copy() for kind in (suits * (RUNS + 1) + completed).tolist()]
    for info, mask, score in zip(infos, out.masks, scores.tolist(), strict=False):
        info["action_mask"] = mask
        info["score"] = score
    for row in out.flags[ILLEGAL].nonzero()[0].tolist():
        infos[row]["illegal"] = True
    for row in (out.flags[TRUNCATED] > out.flags[TERMINATED]).nonzero()[0].tolist():
        infos[row]["TimeLimit.truncated"] = True
    return infos


def _new_game_info(out: Outputs, row: int) -> dict[str, Any]:
    plain = _PLAIN_INFOS[out.numbers.item(SUITS, row) * (RUNS + 1)]
    # The mask is copied, since a view would keep the whole batch's masks alive for as long as the game lasts.
    return plain | {"action_mask": out.masks[row].copy(), "score": out.numbers.item(SCORE, row)}


class SpiderVecEnv(VecEnv):
    def __init__(
        self,
        n_envs: int,
        *,
        max_episode_steps: int | None = STEP_LIMIT,
        threads: int = 1,
        record: bool = False,
        **options: Any,
    ) -> None:
        checked = Options.of(options)
        self._episodes = Episodes(n_envs, checked, record=record, max_steps=max_episode_steps, threads=threads)
        self._actions: NDArray[np.int64] | None = None
        self._returns = np.zeros(n_envs)
        self._masks = np.empty(0, np.bool_)
        self._started_at = time.time()
        self.render_mode = checked.render_mode
        super().__init__(self._episodes.size, checked.observation_space(), checked.action_space())
        self.metadata = self.metadata | {"render_fps": METADATA["render_fps"]}

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        return super().seed(None if seed is None else checks.integer("a seed", seed, 0))

    def reset(self) -> NDArray[Any]:
        if len(self._options) != self.num_envs:
            raise ValueError(f"set_options needs one dict, or one for each of the {self.num_envs} games")
        starts = [(self._episodes.check_starts(options, 1) or [None])[0] for options in self._options]
        out = self._episodes.new_outputs()
        self._episodes.reset(out, self._seeds, starts)
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = 0
        self._masks = out.masks.astype(np.bool_)
        self.reset_infos = _infos(out)
        return out.observations

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = self._episodes.check_actions(actions)

    def step_wait(self) -> VecEnvStepReturn:
        actions, self._actions = self._actions, None
        if actions is None:
            raise ValueError("step_wait needs a step_async before it")
        episodes = self._episodes
        out = episodes.new_outputs()
        ended = episodes.step(actions, out)
        if episodes.record:
            episodes.finish_replays(actions, out)
        self._returns += out.rewards
        rewards, dones, infos = (
            out.rewards.astype(np.float32),
            out.flags[TERMINATED] | out.flags[TRUNCATED],
            self._step_infos(out),
        )
        if ended:
            rows = dones.nonzero()[0]
            seconds, lengths = round(time.time() - self._started_at, 6), episodes.episodes["steps"]
            for row in rows.tolist():
                infos[row]["terminal_observation"] = out.observations[row].copy()
                infos[row]["episode"] = {"r": self._returns.item(row), "l": lengths.item(row), "t": seconds}
            self._returns[rows] = 0
            episodes.restart(rows, out)  # The infos' masks are views, so they become those of the new games.
            for row in rows.tolist():
                self.reset_infos[row] = _new_game_info(out, row)
        self._masks = out.masks.astype(np.bool_)
        return out.observations, rewards, dones, infos

    def _step_infos(self, out: Outputs) -> list[dict[str, Any]]:
        return _infos(out)

    def action_masks(self) -> NDArray[np.bool_]:
        """The legal actions, [N, A]."""
        self._episodes.require_reset()
        return self._masks.copy()

    def game(self, index: int) -> Game:
        """A copy of a row's game now."""
        return self._episodes.game(index)

    def replay(self, index: int) -> Replay:
        """A row's last finished game, with `record=True`."""
        return self._episodes.last_replay(index)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        rows = self._get_indices(indices)
        if method_name == "action_masks":
            masks = list(self.action_masks())
            return masks if indices is None else [masks[row] for row in rows]
        if method_name == "render":
            return [self._episodes.render(row, self.render_mode) for row in rows]
        if method_name == "replay":
            return [self.replay(row) for row in rows]
        raise AttributeError(f"the games have no method {method_name!r}; they have action_masks, render and replay")

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        rows = self._get_indices(indices)
        if attr_name == "game":
            return [self.game(row) for row in rows]
        if attr_name == "action_masks":
            return [lambda row=row: self.action_masks()[row] for row in rows]
        if attr_name in ("render_mode", "metadata", "observation_space", "action_space"):
            return [getattr(self, attr_name) for _ in rows]
        raise AttributeError(f"the games have no attribute {attr_name!r}")

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError(f"cannot set {attr_name!r}: the games' options are fixed by make_vec_env")

    def env_is_wrapped(self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[NDArray[np.uint8] | None]:
        return [self._episodes.render(row, "rgb_array") for row in range(self.num_envs)]

    def close(self) -> None:
        self._episodes.close()
