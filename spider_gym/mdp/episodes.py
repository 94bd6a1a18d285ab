"""A batch of episodes. The single environment, the vector environment and the SB3 adapter are thin layers over it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike, NDArray

from spider_gym import checks
from spider_gym.core._numba.jit import specialize
from spider_gym.core.actions import Mask
from spider_gym.core.batch import Step, stepper, write_masks
from spider_gym.core.endings import LIVE
from spider_gym.core.episode import Batch, Outputs, Rows
from spider_gym.core.starts import DRAWN, LOADED, NUMBERED, Starts, begin, load_positions
from spider_gym.core.state import MAX_BATCH, STATE
from spider_gym.game.game import Game
from spider_gym.game.moves import IllegalMove
from spider_gym.game.replay import Replay
from spider_gym.game.scoring import set_points
from spider_gym.game.views import Views
from spider_gym.mdp import buffers, inputs, rendering
from spider_gym.mdp.options import Options, Suits, suit_choices
from spider_gym.mdp.replays import Recorder
from spider_gym.mdp.rewards import payer
from spider_gym.mdp.starts import RowStarts, StartList, StartReader
from spider_gym.mdp.threads import MAX_THREADS, Threads

_NO_ACTIONS = np.empty(0, np.int64)
_MAX_UPKEEP_INTERVAL = 1024


class Episodes:
    """N episodes under the built-in rewards and native observations. `OwnEpisodes` adds the others.

    With `record` the moves are logged. With `autoreset` a finished row's next step begins a new episode. With
    `pad_mask` a finished row has the deal set in its mask.
    """

    def __init__(
        self,
        size: int,
        options: Options,
        *,
        record: bool,
        max_steps: int | None = None,
        autoreset: bool = False,
        pad_mask: bool = True,
        threads: int = 1,
    ) -> None:
        self.size = checks.integer("the number of games", size, 1, MAX_BATCH)
        self.options, self.record = options, checks.flag("record", record)
        self.batch = buffers.new_batch(self.size, options, logging=self.record or options.undo, pad_mask=pad_mask)
        buffers.set_step_limit(self.batch, max_steps)
        self.rows = np.arange(self.size)
        self.reader = StartReader(options.scoring, options.actions, options.avoid_repeats)
        self.starts = self.reader.cycled(options.deals)
        self.recorder = Recorder(options.scoring)
        self.seeded = self.started = False
        self._autoreset = autoreset
        self._to_autoreset: Rows | None = None  # the rows that begin anew at the next step
        threads = min(checks.integer("threads", threads, 1, MAX_THREADS), self.size)
        self._threads = Threads(self.size, threads) if threads > 1 else None
        self._steps_to_upkeep = self._steps_at_upkeep = 0
        self._upkeep_interval, self._warned = 8, False  # The interval doubles, so that a warning comes early.
        self._action_count = options.action_count
        self.records = buffers.records_of(self.batch)  # [N] of EPISODE
        self._rewind(self.rows)

    # The machine code, which is compiled or loaded on first use and is left out of a pickle.

    @functools.cached_property
    def _native_begin(self) -> Callable[[Batch, Starts, Rows, int], None]:
        return specialize(begin, self.batch, self.starts, self.rows, DRAWN)

    @functools.cached_property
    def _native_load(self) -> Callable[[Batch, Starts, Rows], None]:
        return specialize(load_positions, self.batch, self.starts, self.rows)

    @functools.cached_property
    def _native_step(self) -> Step:
        options = self.options
        built_in = options.reward_name if options.own_reward is None else "score"
        step = stepper(options.observer.encoding.write, payer(built_in))
        return specialize(step, self.batch, self.rows, _NO_ACTIONS, Episodes.new_outputs(self))

    @functools.cached_property
    def _native_masks(self) -> Callable[[Batch, Mask], None]:
        return specialize(write_masks, self.batch, np.empty((self.size, 2), np.int8))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith(("_native_", "records"))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # Some pickles, such as Ray's, come back as read-only arrays.
        self.batch, self.rows = Batch._make(map(np.array, self.batch)), self.rows.copy()
        self.starts, self.records = Starts._make(map(np.array, self.starts)), buffers.records_of(self.batch)
        self.reader = StartReader(self.options.scoring, self.options.actions, self.options.avoid_repeats)
        self._find_ended()

    def close(self) -> None:
        if self._threads is not None:
            self._threads.close()
            self._threads = None

    def new_outputs(self) -> Outputs:
        high = self.options.observer.encoding.high
        return buffers.new_outputs(self.size, self._action_count, np.empty((self.size, high.size), high.dtype))

    # Where episodes begin.

    def seed(self, seeds: Sequence[int], rows: Rows | None = None) -> None:
        """Seed these rows, or all. Each goes back to the start of the list of deals."""
        self.seeded |= rows is None
        rows = self.rows if rows is None else rows
        self.records["random"][rows] = np.array([seed % 2**64 for seed in seeds], np.uint64)
        self._rewind(rows)

    def _rewind(self, rows: Rows) -> None:
        self.records["next_listed"][rows] = rows % max(len(self.starts.deals), 1)

    def set_starts(self, starts: StartList | None, weights: ArrayLike | None) -> None:
        self.starts = self.reader.weighted(starts, weights)

    def set_suits(self, suits: Suits) -> None:
        buffers.set_suits(self.batch, suit_choices(suits))

    def reset(
        self,
        out: Outputs,
        seeds: inputs.Seeds | None = None,
        starts: RowStarts | None = None,
        chosen: NDArray[np.bool_] | None = None,
    ) -> None:
        """Begin an episode in the `chosen` rows, or in all, and write every row of `out`."""
        if chosen is not None and not chosen.all():
            self.require_reset()
        rows = self.rows if chosen is None else np.flatnonzero(chosen)
        if seeds is not None:
            given = {row: seed for row in rows.tolist() if (seed := seeds[row]) is not None}
            self.seed(list(given.values()), np.array(list(given), np.int64))
        if starts is None:
            self._begin(rows, DRAWN)
        else:
            sources = np.array([self._place(row, starts[row]) for row in rows.tolist()])
            for source in set(sources.tolist()):
                self._begin(rows[sources == source], source)
        self._native_step(self.batch, self.rows, _NO_ACTIONS, out)
        self.recorder.forget(rows.tolist())
        self._find_ended()
        self.started = True

    def _find_ended(self) -> None:
        if self._autoreset:
            self._to_autoreset = np.flatnonzero(self.records["ending"] != LIVE)

    def _place(self, row: int, start: int | Game | None) -> int:
        """Put a given start in its row, and return the source to begin it from."""
        if start is None:
            return DRAWN
        if not isinstance(start, Game):
            self.records["deal"][row] = start
            return NUMBERED
        self.batch.states[row] = start._state
        set_points(self.batch.states[row].view(STATE), self.options.scoring)
        self.records["deal"][row] = -1 if start.deal is None else start.deal
        return LOADED

    def _begin(self, rows: Rows, source: int) -> None:
        self._native_begin(self.batch, self.starts, rows, source)
        if len(self.starts.positions):
            self._native_load(self.batch, self.starts, rows)

    def restart(self, rows: Rows, out: Outputs) -> None:
        """Right after a step, begin a new episode in rows that it finished, and write those rows alone."""
        self._begin(rows, DRAWN)
        self._native_step(self.batch, rows, _NO_ACTIONS, out)

    # Stepping.

    def require_reset(self) -> None:
        if not self.started:
            raise ResetNeeded("no game has begun: call reset() first")

    def check_actions(self, actions: Any) -> NDArray[np.int64]:
        self.require_reset()
        return checks.actions(actions, self.size, self._action_count)

    def step(self, actions: NDArray[np.int64], out: Outputs, rows: Rows | None = None) -> int:
        """Play checked actions, [N], and return how many episodes ended.

        A batch with neither threads nor autoreset can be told to step some `rows` alone, in ascending order.
        """
        if self.options.strict:
            self._refuse_masked(actions)
        if self._steps_to_upkeep == 0:
            self._upkeep()
        self._steps_to_upkeep -= 1
        if self._to_autoreset is not None:
            self._begin(self._to_autoreset, DRAWN)
        if self._threads is None:
            ended = self._native_step(self.batch, self.rows if rows is None else rows, actions, out)
            if self._autoreset:
                self._to_autoreset = self.batch.ended[:ended].copy() if ended else None
            return ended
        counts = self._threads.map(lambda share: self._native_step(self.batch, share, actions, out))
        if self._autoreset:
            self._to_autoreset = np.concatenate([self.batch.ended[first:][:count] for first, count in counts.items()])
        return sum(counts.values())

    def _upkeep(self) -> None:
        """What need not be done at every step: grow the logs, and look at the share of masked actions."""
        if not self._warned:
            actions, masked = self._steps_at_upkeep * self.size, int(self.records["masked"].sum())
            self._warned = inputs.warn_if_mostly_masked(actions, masked)
        self.batch, steps_that_fit = buffers.grown(self.batch)
        self._steps_to_upkeep = min(steps_that_fit, self._upkeep_interval)
        self._steps_at_upkeep += self._steps_to_upkeep
        self._upkeep_interval = min(2 * self._upkeep_interval, _MAX_UPKEEP_INTERVAL)

    def _refuse_masked(self, actions: NDArray[np.int64]) -> None:
        refused = (self.records["ending"] == LIVE) & ~self.masks()[self.rows, actions]
        if refused.any():
            row = int(refused.argmax())
            refusal = inputs.why_masked(self.batch.states[row], int(actions[row]), self.options)
            raise IllegalMove(f"game {row}: {refusal}" if self.size > 1 else str(refusal))

    # Reading the rows.

    def masks(self) -> NDArray[np.bool_]:
        self.require_reset()
        masks = np.empty((self.size, self._action_count), np.int8)
        self._native_masks(self.batch, masks)
        return masks.view(np.bool_)

    def views(self) -> Views:
        self.require_reset()
        return Views._of(self.batch.states, self.options.scoring)

    def _row(self, index: Any) -> int:
        self.require_reset()
        return checks.integer("a game's index", index, -self.size, self.size - 1) % self.size

    def game(self, index: int) -> Game:
        return self.recorder.game(self.batch, self._row(index))

    def replay(self, index: int) -> Replay:
        """A row's episode so far."""
        return self.recorder.replay(self.batch, self._row(index))

    def last_replay(self, index: int) -> Replay:
        row = self._row(index)
        if not self.record:
            raise ValueError("the moves were not kept: make the environment with record=True")
        if row not in self.recorder.finished:
            raise ValueError(f"row {row} has finished no game yet; game({row}).replay() gives the one in progress")
        return self.recorder.finished[row]

    def render(self, index: int, mode: str | None) -> Any:
        return None if mode is None else rendering.render(self.batch.states[self._row(index)], self.options, mode)
