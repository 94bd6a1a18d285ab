"""The native vector environment."""

from typing import Any, Unpack

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.core.episodes import COMPLETED, ILLEGAL, SCORE, SUCCESS, SUITS, TERMINATED, TRUNCATED, Outputs
from spider_gym.custom_episodes import episodes_for
from spider_gym.env import METADATA, GymnasiumAdapter
from spider_gym.formats.record import Record
from spider_gym.game import Game, Replay
from spider_gym.observations import as_batch, one
from spider_gym.options import STEP_LIMIT, Keywords, Options, shows_options

Array = NDArray[Any]

_INFO_KEYS = ("action_mask", "score", "completed", "suits", "is_success", "illegal")
_ALL_KEYS = (*_INFO_KEYS, *(f"_{key}" for key in _INFO_KEYS))


def _infos(out: Outputs, present: NDArray[np.bool_]) -> dict[str, Any]:
    """The infos of `out`, and Gymnasium's `_key` arrays, which mark the rows that have each key: those `present`."""
    numbers, flags = out.numbers, out.flags
    values = out.masks, numbers[SCORE], numbers[COMPLETED], numbers[SUITS], flags[SUCCESS], flags[ILLEGAL]
    masks = np.empty((len(_INFO_KEYS), len(present)), np.bool_)
    masks[:] = present
    return dict(zip(_ALL_KEYS, (*values, *masks), strict=True))


class SpiderVectorEnv(GymnasiumAdapter, VectorEnv):
    """Many games stepped in one native call: `gymnasium.make_vec("spider_gym:SpiderSolitaire-v0", num_envs=1024)`.

    It takes the arguments of `SpiderEnv`, and:

    - `autoreset_mode`: any of Gymnasium's three. With it disabled, a finished row stays as it is until it is reset.
    - `max_episode_steps`: -1 or None for no limit.
    - `threads`: how many threads share the rows. Results do not depend on it.
    - `record`: keep the moves, for `replay(i)`.
    - `copy`: False returns the same arrays from every call, overwritten.

    A finished row has the deal set in its mask, and its action is ignored.
    """

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}
    _INTERNAL = ("_episodes", "_same_step", "_reused", "_every_row")

    @shows_options
    def __init__(
        self,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = STEP_LIMIT,
        threads: int = 1,
        record: bool = False,
        copy: bool = True,
        render_mode: str | None = None,
        **options: Unpack[Keywords],
    ) -> None:
        checked = Options.of({**options, "render_mode": render_mode})
        if not isinstance(autoreset_mode, AutoresetMode):
            names = [mode.value for mode in AutoresetMode]
            autoreset_mode = AutoresetMode(checks.one_of("autoreset_mode", autoreset_mode, names))
        next_step = autoreset_mode is AutoresetMode.NEXT_STEP
        self._episodes = episodes_for(checked)(
            num_envs, checked, record=record, max_steps=max_episode_steps, autoreset=next_step, threads=threads
        )
        self.num_envs = self._episodes.size
        self.autoreset_mode = autoreset_mode  # As on Gymnasium's own vector environments. TorchRL reads it.
        self.metadata = self.metadata | {"autoreset_mode": autoreset_mode}
        self.render_mode = checked.render_mode
        self.single_observation_space = checked.observation_space()
        self.single_action_space = checked.action_space()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._load({"copy": checks.flag("copy", copy)})

    def _dump(self) -> Record:
        return {"copy": self._reused is None}

    def _load(self, record: Record) -> None:
        self._same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
        self._reused = None if record["copy"] else self._episodes.new_outputs()
        self._every_row = np.ones(self.num_envs, np.bool_)

    def _adopt_spec(self) -> None:
        # For a spec with no step limit, `make_vec` passes no `max_episode_steps`, and the default would set one.
        if self.spec and self.spec.max_episode_steps is None and "max_episode_steps" not in self.spec.kwargs:
            self._episodes.set_step_limit(None)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Begin an episode in each row, and return the observations, `[N, ...]`, and the infos.

        `seed` is an int, from which every row gets a stream of deals that no other int gives, or a list with a seed or
        None for each row. The options `"deal"` and `"game"` take one value, or a list in which None draws a deal.
        `"reset_mask"`, bool `[N]`, resets some rows; observations and masks are still filled for all.
        """
        chosen = None
        if isinstance(options, dict) and "reset_mask" in options:
            options = dict(options)
            chosen = checks.array("reset_mask", options.pop("reset_mask"))
            if chosen.shape != (self.num_envs,) or chosen.dtype != np.bool_:
                raise UsageError(
                    f"reset_mask must be bools of shape ({self.num_envs},), not {chosen.dtype} of shape {chosen.shape}"
                )
        starts = self._episodes.reader.of_reset(options, self.num_envs)
        out = self._reused or self._episodes.new_outputs()
        self._seed_if_unseeded()
        self._episodes.reset(out, seed, starts, chosen)
        if checks.is_integer(seed):
            super().reset(seed=int(seed))
        return as_batch(out.observations), _infos(out, self._every_row)

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        """Play `actions`, `[N]`, and return the observations, rewards, `terminated`, `truncated` and infos."""
        episodes = self._episodes
        actions = episodes.check_actions(actions)
        out = self._reused or episodes.new_outputs()
        ended = episodes.step(actions, out)
        if episodes.record:
            episodes.recorder.after_step(episodes.batch, actions, out)
        rewards, terminated, truncated = out.rewards, out.flags[TERMINATED], out.flags[TRUNCATED]
        infos = _infos(out, self._every_row)
        if ended and self._same_step:
            rewards, terminated, truncated = rewards.copy(), terminated.copy(), truncated.copy()
            infos |= self._restart(terminated | truncated, out)
        return as_batch(out.observations), rewards, terminated, truncated, infos

    def _restart(self, finished: NDArray[np.bool_], out: Outputs) -> dict[str, Any]:
        """Deal new games in the finished rows, and return the infos that tell how the old ones ended."""
        rows = np.flatnonzero(finished)
        observations = np.empty(self.num_envs, object)
        for row in rows.tolist():
            observations[row] = one(out.observations, row)
        masks = np.zeros(out.masks.shape, np.int8)
        masks[rows] = out.masks[rows]
        last = _infos(out._replace(masks=masks, numbers=out.numbers * finished, flags=out.flags & finished), finished)
        self._episodes.restart(rows, out)
        return {"final_obs": observations, "final_info": last, "_final_obs": finished, "_final_info": finished.copy()}

    def render(self) -> Any:
        """A tuple with each row's text or frame, as `SpiderEnv.render` gives it."""
        if self.render_mode is None:
            return None
        return tuple(self._episodes.render(row, self.render_mode) for row in range(self.num_envs))

    def close_extras(self, **kwargs: Any) -> None:
        """Stop the threads."""
        if hasattr(self, "_episodes"):  # Gymnasium 1.2 also closes a batch whose arguments were refused.
            self._episodes.close()

    def action_masks(self) -> NDArray[np.bool_]:
        """The legal actions, bool `[N, A]`."""
        return self._episodes.masks()

    def game(self, index: int) -> Game:
        """A copy of a row's game now. It has its moves only with `record=True`."""
        return self._episodes.game(index)

    def replay(self, index: int) -> Replay:
        """A row's last finished game, with `record=True`."""
        return self._episodes.last_replay(index)
