"""The batch as a Stable-Baselines3 VecEnv. Importing this imports torch."""

import time
from collections.abc import Sequence
from typing import Any, Unpack

import gymnasium
import numpy as np
from numpy.typing import NDArray

from spider_gym import checks
from spider_gym.checks import UsageError, extra
from spider_gym.core.episodes import COMPLETED, ILLEGAL, SCORE, SUITS, TERMINATED, TRUNCATED, Outputs, Rows
from spider_gym.core.state import RUNS
from spider_gym.custom_episodes import episodes_for
from spider_gym.env import METADATA, Adapter
from spider_gym.episodes import row_seeds
from spider_gym.formats.record import Record
from spider_gym.game import Game, Replay
from spider_gym.observations import one
from spider_gym.options import STEP_LIMIT, Keywords, Options, shows_options
from spider_gym.starts import for_each_row

with extra("train"):
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

__all__ = ["SpiderVecEnv", "make_vec_env"]

_WHOLE_BATCH_METHODS = ("set_starts", "set_suits")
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


@shows_options
def make_vec_env(
    n_envs: int = 1,
    *,
    seed: int | None = None,
    max_episode_steps: int | None = STEP_LIMIT,
    threads: int = 1,
    record: bool = False,
    render_mode: str | None = None,
    **options: Unpack[Keywords],
) -> "SpiderVecEnv":
    """`n_envs` games on the native kernel, for MaskablePPO or any other SB3 algorithm.

    It takes the arguments of `SpiderEnv`, and `max_episode_steps`, `threads` and `record` as the vector environment
    does. It reports episodes as a Monitor would, so it needs no VecMonitor.
    """
    venv = SpiderVecEnv(
        n_envs, max_episode_steps=max_episode_steps, threads=threads, record=record, render_mode=render_mode, **options
    )
    if seed is not None:
        venv.seed(seed)
    return venv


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
    plain = _PLAIN_INFOS[out.numbers.item(SUITS, row) * (RUNS + 1) + out.numbers.item(COMPLETED, row)]
    # The mask is copied, since a view would keep the whole batch's masks alive for as long as the game lasts.
    return plain | {"action_mask": out.masks[row].copy(), "score": out.numbers.item(SCORE, row)}


class SpiderVecEnv(Adapter, VecEnv):
    """What `make_vec_env` returns: an SB3 `VecEnv` with action masks, curricula and replays.

    When an episode ends, its info has `terminal_observation`, `TimeLimit.truncated` and a Monitor's `episode`. That
    info's `action_mask` belongs to the new game, like the observation. Its other keys describe the game that ended, and
    `reset_infos` has the new game's.
    """

    _INTERNAL = ("_episodes", "_seed", "_actions", "_returns", "_masks", "_started_at")

    @shows_options
    def __init__(
        self,
        n_envs: int,
        *,
        max_episode_steps: int | None = STEP_LIMIT,
        threads: int = 1,
        record: bool = False,
        render_mode: str | None = None,
        **options: Unpack[Keywords],
    ) -> None:
        checked = Options.of({**options, "render_mode": render_mode})
        self._episodes = episodes_for(checked)(
            n_envs, checked, record=record, max_steps=max_episode_steps, threads=threads
        )
        self._load({"seed": None, "actions": None, "returns": np.zeros(n_envs), "started_at": time.time()})
        self.render_mode = checked.render_mode
        super().__init__(self._episodes.size, checked.observation_space(), checked.action_space())
        self.metadata = self.metadata | {"render_fps": METADATA["render_fps"]}

    def _dump(self) -> Record:
        return {"seed": self._seed, "actions": self._actions, "returns": self._returns, "started_at": self._started_at}

    def _load(self, record: Record) -> None:
        self._seed: int | None = record["seed"]  # for the next reset
        self._actions: NDArray[np.int64] | None = None  # between `step_async` and `step_wait`
        self._returns, self._started_at = np.array(record["returns"]), record["started_at"]
        self._masks = self._episodes.masks() if self._episodes.started else np.empty(0, np.bool_)
        if record["actions"] is not None:
            self.step_async(record["actions"])

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seed the next reset, and return each game's own seed. Different seeds share no stream of deals."""
        if seed is None:
            seed = super().seed()[0]
        self._seed = checks.integer("a seed", seed, 0)
        self._seeds = [*row_seeds(self._seed, self.num_envs)]
        return self._seeds

    def reset(self) -> Any:
        """Begin an episode in each game. `set_options` may have given each a `"deal"` or a `"game"`."""
        if len(self._options) != self.num_envs:
            raise UsageError(f"set_options needs one dict, or one for each of the {self.num_envs} games")
        episodes = self._episodes
        starts = for_each_row(lambda options: (episodes.reader.of_reset(options, 1) or [None])[0], self._options)
        if not episodes.seeded:  # no earlier, so that copies of a new environment deal different games
            episodes.seed(episodes.random_seed())
        out = episodes.new_outputs()
        episodes.reset(out, self._seeds if self._seed is None else self._seed, starts)
        self._seed = None
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = 0
        self._masks = out.masks.astype(np.bool_)
        self.reset_infos = _infos(out)
        return out.observations

    def step_async(self, actions: NDArray[Any]) -> None:
        """Check `actions`, `[N]`, and keep them for `step_wait`."""
        self._actions = self._episodes.check_actions(actions)

    def step_wait(self) -> VecEnvStepReturn:
        """Play those actions, restart the games that end, and return observations, rewards, dones and infos."""
        actions, self._actions = self._actions, None
        if actions is None:
            raise UsageError("step_wait needs a step_async before it")
        episodes = self._episodes
        out = episodes.new_outputs()
        ended = episodes.step(actions, out)
        if episodes.record:
            episodes.recorder.after_step(episodes.batch, actions, out)
        returns, rewards = self._returns + out.rewards, out.rewards.astype(np.float32)
        dones, infos = out.flags[TERMINATED] | out.flags[TRUNCATED], _infos(out)
        if ended:
            self._restart(dones.nonzero()[0], out, infos, returns)
        self._returns, self._masks = returns, out.masks.astype(np.bool_)
        return out.observations, rewards, dones, infos

    def _restart(self, rows: Rows, out: Outputs, infos: list[dict[str, Any]], returns: NDArray[np.float64]) -> None:
        """Tell in the infos how these rows' episodes ended, and begin new ones."""
        seconds, lengths = round(time.time() - self._started_at, 6), self._episodes.records["steps"]
        for row in rows.tolist():
            infos[row]["terminal_observation"] = one(out.observations, row)
            infos[row]["episode"] = {"r": returns.item(row), "l": lengths.item(row), "t": seconds}
        returns[rows] = 0
        self._episodes.restart(rows, out)  # The infos' masks are views, so they become those of the new games.
        for row in rows.tolist():
            self.reset_infos[row] = _new_game_info(out, row)

    def action_masks(self) -> NDArray[np.bool_]:
        """The legal actions, bool `[N, A]`."""
        self._episodes.require_reset()
        return self._masks.copy()

    def game(self, index: int) -> Game:
        """A copy of a row's game now."""
        return self._episodes.game(index)

    def replay(self, index: int) -> Replay:
        """A row's last finished game, with `record=True`."""
        return self._episodes.last_replay(index)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        """Call `action_masks`, `render`, `replay`, `set_starts` or `set_suits`, as if on each game's environment."""
        rows = self._get_indices(indices)
        if method_name == "action_masks":
            masks = list(self.action_masks())
            return masks if indices is None else [masks[row] for row in rows]
        if method_name == "render":
            return [self._episodes.render(row, self.render_mode) for row in rows]
        if method_name in _WHOLE_BATCH_METHODS:
            if {row % self.num_envs for row in rows} != set(range(self.num_envs)):
                raise UsageError(f"{method_name} applies to all the games at once: leave out indices")
            return [getattr(self, method_name)(*args, **kwargs)] * self.num_envs
        if method_name == "replay":
            return [self.replay(row) for row in rows]
        raise AttributeError(
            f"the games have no method {method_name!r};"
            " they have action_masks, render, replay, set_starts and set_suits"
        )

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Each game's `game`, spaces, `render_mode` or `metadata`, or one of its methods."""
        rows = self._get_indices(indices)
        if attr_name == "game":
            return [self.game(row) for row in rows]
        if attr_name == "action_masks":
            return [lambda row=row: self.action_masks()[row] for row in rows]
        if attr_name in ("render_mode", "metadata", "observation_space", "action_space", *_WHOLE_BATCH_METHODS):
            return [getattr(self, attr_name) for _ in rows]
        raise AttributeError(f"the games have no attribute {attr_name!r}")

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Always raises `AttributeError`, since the games' options are fixed."""
        raise AttributeError(f"cannot set {attr_name!r}: the games' options are fixed by make_vec_env")

    def env_is_wrapped(self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        """True for `Monitor`, whose work this class does."""
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[NDArray[np.uint8] | None]:
        """Each game's frame."""
        return [self._episodes.render(row, "rgb_array") for row in range(self.num_envs)]

    def close(self) -> None:
        """Stop the threads."""
        self._episodes.close()
