"""A batch of episodes. The single environment, the vector environment and the SB3 adapter are thin layers over it."""

import copy
import dataclasses
import functools
import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeAlias

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike, NDArray

from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.core import calls
from spider_gym.core._numba.jit import specialize
from spider_gym.core.actions import Mask
from spider_gym.core.episodes import (
    COMPLETED,
    DRAWN,
    ENDINGS,
    EPISODE,
    ILLEGAL,
    LIVE,
    LOADED,
    NEVER,
    NUMBERED,
    SCORE,
    SETTINGS,
    SUCCESS,
    SUITS,
    TERMINATED,
    TRUNCATED,
    Batch,
    Outputs,
    Rows,
    Starts,
    Step,
    begin,
    ending_of,
    load_positions,
    stepper,
    write_masks,
)
from spider_gym.core.state import MAX_BATCH, STATE, StateBytes
from spider_gym.formats.record import to_record
from spider_gym.game import Game, Outcome, Replay, Views
from spider_gym.moves import UNDO, IllegalMove, action_to_move, refuse_move
from spider_gym.observations import as_batch
from spider_gym.options import Options, Suits, suit_choices
from spider_gym.render import text
from spider_gym.rewards import Potential, Transition, pay_own, payer
from spider_gym.scoring import Scoring, set_points
from spider_gym.starts import RowStarts, StartList, StartReader

# The memory of a batch of episodes: made, grown, and read by field.

INFO_KEYS = ("action_mask", "score", "completed", "suits", "is_success", "illegal")
_FIRST_CAPACITY = 128


def new_batch(size: int, options: Options, *, logging: bool, pad_mask: bool) -> Batch:
    """A batch with no step limit, in which no episode has begun."""
    batch = Batch(
        np.zeros(SETTINGS.itemsize, np.uint8),
        np.zeros((size, STATE.itemsize), np.uint8),
        np.zeros((size, EPISODE.itemsize), np.uint8),
        np.zeros((size, _FIRST_CAPACITY * logging), np.int64),
        np.zeros((size, _FIRST_CAPACITY * options.avoid_repeats), np.uint64),
        np.zeros(size, np.int64),
    )
    set_points(batch.states.view(STATE), options.scoring)
    settings = settings_of(batch)
    settings["max_steps"], settings["patience"] = NEVER, options.patience or NEVER
    settings["start_score"], settings["move_actions"] = options.scoring.start, options.move_actions
    settings["undo"], settings["avoid_repeats"] = options.undo, options.avoid_repeats
    settings["logging"], settings["pad_mask"] = logging, pad_mask
    set_suits(batch, options.suits)
    return batch


def settings_of(batch: Batch) -> np.void:
    settings: np.void = batch.settings.view(SETTINGS)[0]
    return settings


def records_of(batch: Batch) -> NDArray[np.void]:
    """The EPISODE records, [N], sharing the batch's memory."""
    return batch.episodes.view(EPISODE)[:, 0]


def set_suits(batch: Batch, choices: list[int]) -> None:
    settings = settings_of(batch)
    settings["suits"][: len(choices)], settings["suit_choices"] = choices, len(choices)


def set_step_limit(batch: Batch, max_steps: int | None) -> None:
    unlimited = max_steps is None or (checks.is_integer(max_steps) and max_steps == -1)
    settings_of(batch)["max_steps"] = NEVER if unlimited else checks.integer("max_episode_steps", max_steps, 1, 2**62)


def grown(batch: Batch) -> tuple[Batch, int]:
    """The batch with longer logs and hashes if they are nearly full, and how many steps are sure to fit in them."""
    records = records_of(batch)
    logs, free_in_logs = _grown(batch.logs, records["logged"])
    seen, free_in_seen = _grown(batch.seen, records["seen"])
    return batch._replace(logs=logs, seen=seen), min(free_in_logs, free_in_seen)


def _grown(store: NDArray[Any], used: NDArray[Any]) -> tuple[NDArray[Any], int]:
    if not store.shape[1]:
        return store, NEVER
    most = max(int(used.max()), 1)  # A reset puts one position in `seen`.
    if store.shape[1] - most < _FIRST_CAPACITY // 4:
        store = np.concatenate([store, np.zeros_like(store)], axis=1)
    return store, store.shape[1] - most


def new_outputs(size: int, action_count: int, observations: Any) -> Outputs:
    masks, numbers = np.empty((size, action_count), np.int8), np.empty((3, size), np.int64)
    return Outputs(observations, masks, np.empty(size), numbers, np.empty((4, size), np.bool_))


def infos_of(out: Outputs) -> tuple[NDArray[Any], ...]:
    """The arrays for INFO_KEYS."""
    numbers, flags = out.numbers, out.flags
    return out.masks, numbers[SCORE], numbers[COMPLETED], numbers[SUITS], flags[SUCCESS], flags[ILLEGAL]


# Checks of the seeds that a batch is given, and what it says of masked actions.

Seeds: TypeAlias = list[int | None]  # for each row; None leaves its generator as it is
_ENOUGH_ACTIONS = 200  # Gymnasium's and Stable-Baselines3's checkers send fewer, and ignore the mask.


def check_seeds(seed: Any, size: int) -> Seeds | None:
    if seed is None:
        return None
    if not checks.is_list(seed):
        first = checks.integer("a seed", seed, 0)
        return list(range(first, first + size))
    if len(seed) != size:
        raise UsageError(f"a list of seeds must have one for each of the {size} games, not {len(seed)}")
    return [None if item is None else checks.integer("a seed", item, 0) for item in seed]


def why_masked(state: StateBytes, action: int, options: Options) -> IllegalMove:
    try:
        move = action_to_move(state, action, options.move_actions, options.undo)
    except IllegalMove as refusal:
        return refusal
    if move == UNDO:
        return refuse_move(state, move)
    return IllegalMove(f"action {action} is masked: {move} repeats a position, and avoid_repeats is on")


def warn_if_mostly_masked(actions: int, masked: int) -> bool:
    """Whether it warned."""
    if actions < _ENOUGH_ACTIONS or 2 * masked <= actions:
        return False
    # The text holds no count, so that Python shows it once for many environments.
    warnings.warn(
        "most of the actions sent to this Spider environment were masked ones, which change nothing. Choose among"
        ' those that info["action_mask"] marks: in Stable-Baselines3 use sb3_contrib.MaskablePPO, since DQN, PPO and'
        " A2C ignore masks; for other libraries see spider_gym.wrappers.DictObservation",
        stacklevel=1,
    )
    return True


# A row's state as `render()` returns it.


def frame(state: StateBytes, options: Options) -> NDArray[np.uint8]:
    from spider_gym.render.frames import draw

    return draw(to_record(state), open_cards=options.open_cards, four_colour=options.four_colour)


def render(state: StateBytes, options: Options, mode: str) -> str | NDArray[np.uint8]:
    return text.ansi(to_record(state), open_cards=options.open_cards) if mode == "ansi" else frame(state, options)


# A batch's rows as Games and Replays.


class Recorder:
    """Keeps what the batch's logs do not: the masked actions of episodes in play, and each row's last finished game."""

    def __init__(self, scoring: Scoring) -> None:
        self._scoring = scoring
        self.masked: dict[int, list[tuple[int, int]]] = {}  # by row: (t, action)
        self.finished: dict[int, Replay] = {}

    def copy(self) -> Self:
        other = copy.copy(self)
        other.masked, other.finished = {row: notes.copy() for row, notes in self.masked.items()}, self.finished.copy()
        return other

    def game(self, batch: Batch, row: int) -> Game:
        episode = records_of(batch)[row]
        deal, log = int(episode["deal"]), batch.logs[row, : episode["logged"]].tobytes()
        return Game._of(batch.states[row].copy(), self._scoring, None if deal < 0 else deal, log)

    def replay(self, batch: Batch, row: int) -> Replay:
        """A row's episode so far."""
        replay = Replay(self.game(batch, row), ending=ENDINGS[records_of(batch)["ending"][row]])
        replay.illegal = list(self.masked.get(row, ()))
        return replay

    def note_masked(self, batch: Batch, row: int, action: int) -> None:
        self.masked.setdefault(row, []).append((int(records_of(batch)["logged"][row]), action))

    def after_step(self, batch: Batch, actions: NDArray[np.int64], out: Outputs) -> None:
        """Note a step's masked actions, and keep the games that it ended."""
        for row in np.flatnonzero(out.flags[ILLEGAL]).tolist():
            self.note_masked(batch, row, int(actions[row]))
        records = records_of(batch)
        for row in np.flatnonzero((records["ending"] != LIVE) & ~records["kept"]).tolist():
            self.finished[row] = self.replay(batch, row)
            records["kept"][row] = True
            self.masked.pop(row, None)

    def forget(self, rows: list[int]) -> None:
        """These rows have been reset."""
        for row in rows if self.masked else ():
            self.masked.pop(row, None)


# Threads that share a batch's rows. The native step holds no lock, and no row depends on another.

MAX_THREADS = 256


class Threads:
    """The calling thread and `count - 1` others. A copy, or a forked process, starts others of its own."""

    def __init__(self, size: int, count: int) -> None:
        self._size, self._count = size, count
        self._shares = np.array_split(np.arange(size), count)
        self._pool, self._process = ThreadPoolExecutor(count - 1), os.getpid()

    def __reduce__(self) -> tuple[Any, ...]:
        return Threads, (self._size, self._count)

    def map(self, job: Callable[[Rows], int]) -> dict[int, int]:
        """`job(rows)` for each thread's share of the rows, by the share's first row."""
        if self._process != os.getpid():
            self._pool, self._process = ThreadPoolExecutor(self._count - 1), os.getpid()
        own, *others = self._shares
        futures = {rows.item(0): self._pool.submit(job, rows) for rows in others}
        return {0: job(own)} | {first: future.result() for first, future in futures.items()}

    def close(self) -> None:
        self._pool.shutdown()


# A batch of episodes. The single environment, the vector environment and the SB3 adapter are thin layers over it.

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
        self.batch = new_batch(self.size, options, logging=self.record or options.undo, pad_mask=pad_mask)
        set_step_limit(self.batch, max_steps)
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
        self.records = records_of(self.batch)  # [N] of EPISODE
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
        built_in = options.reward_name if options.custom_reward is None else "score"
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
        self.starts, self.records = Starts._make(map(np.array, self.starts)), records_of(self.batch)
        self.reader = StartReader(self.options.scoring, self.options.actions, self.options.avoid_repeats)
        self._find_ended()

    def close(self) -> None:
        if self._threads is not None:
            self._threads.close()
            self._threads = None

    def new_outputs(self) -> Outputs:
        high = self.options.observer.encoding.high
        return new_outputs(self.size, self._action_count, np.empty((self.size, high.size), high.dtype))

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
        set_suits(self.batch, suit_choices(suits))

    def reset(
        self,
        out: Outputs,
        seeds: Seeds | None = None,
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
            self._warned = warn_if_mostly_masked(actions, masked)
        self.batch, steps_that_fit = grown(self.batch)
        self._steps_to_upkeep = min(steps_that_fit, self._upkeep_interval)
        self._steps_at_upkeep += self._steps_to_upkeep
        self._upkeep_interval = min(2 * self._upkeep_interval, _MAX_UPKEEP_INTERVAL)

    def _refuse_masked(self, actions: NDArray[np.int64]) -> None:
        refused = (self.records["ending"] == LIVE) & ~self.masks()[self.rows, actions]
        if refused.any():
            row = int(refused.argmax())
            refusal = why_masked(self.batch.states[row], int(actions[row]), self.options)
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
            raise UsageError("the moves were not kept: make the environment with record=True")
        if row not in self.recorder.finished:
            raise UsageError(f"row {row} has finished no game yet; game({row}).replay() gives the one in progress")
        return self.recorder.finished[row]

    def render(self, index: int, mode: str | None) -> Any:
        return None if mode is None else render(self.batch.states[self._row(index)], self.options, mode)


# A way back from a reset or a step that could not be finished.


class Rollback:
    """Restores a batch after up to one step. Copying every state would cost more than the step, so it unmakes moves.

    A row must be kept before it begins a new episode.
    """

    def __init__(self, batch: Batch) -> None:
        self._batch, self._episodes = batch, batch.episodes.copy()
        self._first_seen = batch.seen[:, :1].copy()  # A step overwrites no other hash or log entry that is in use.
        self._kept: list[tuple[Rows, StateBytes, NDArray[np.uint8]]] = []

    def keep(self, rows: Rows) -> None:
        self._kept.append((rows, self._batch.states.take(rows, 0), self._batch.episodes.take(rows, 0)))

    def restore(self) -> None:
        batch, now, then = self._batch, records_of(self._batch), self._episodes.view(EPISODE)[:, 0]
        for rows, states, episodes in self._kept:
            batch.states[rows], batch.episodes[rows] = states, episodes
        for row in np.flatnonzero((now["steps"] > then["steps"]) & (now["masked"] == then["masked"])).tolist():
            calls.pop(batch.states[row], int(now["change"][row]))
        batch.episodes[:], batch.seen[:, :1] = self._episodes, self._first_seen


# Episodes whose reward or observation is a Python function of Views, which runs after the native step.


def episodes_for(options: Options) -> type[Episodes]:
    return Episodes if options.custom_reward is None and options.observer.from_views is None else OwnEpisodes


class OwnEpisodes(Episodes):
    """If a function fails, the reset or step is taken back whole, a restart after it included."""

    _views: Views  # of every row now
    _saved: tuple[Rollback, dict[str, Any]]  # the batch and this object's attributes before the latest reset or step

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_saved"}

    def new_outputs(self) -> Outputs:
        return new_outputs(self.size, self.options.action_count, self.options.observer.empty(self.size))

    def reset(
        self,
        out: Outputs,
        seeds: Seeds | None = None,
        starts: RowStarts | None = None,
        chosen: NDArray[np.bool_] | None = None,
    ) -> None:
        self._save().keep(self.rows if chosen is None else np.flatnonzero(chosen))
        try:
            super().reset(self._for_kernel(out), seeds, starts, chosen)
            self._views = Views._of(self.batch.states, self.options.scoring)
            if self.options.observer.from_views:
                self.options.observer.write(self._views, out.observations)
        except BaseException:
            self._take_back()
            raise

    def step(self, actions: NDArray[np.int64], out: Outputs, rows: Rows | None = None) -> int:
        rollback, options = self._save(), self.options
        if self._to_autoreset is None:
            idle = np.flatnonzero(self.records["ending"])  # LIVE is 0.
        else:
            rollback.keep(idle := self._to_autoreset)
        try:
            ended = super().step(actions, self._for_kernel(out), rows)
            before, self._views = self._views, Views._of(self.batch.states, options.scoring)
            reward, name = options.custom_reward, options.reward_name
            if isinstance(reward, Potential):  # It needs no Transition, and has read `before` already.
                pay_own(name, reward.change, before, self._views, to=out.rewards, idle=idle)
            elif reward is not None:
                pay_own(name, reward, _transition(before, self._views, actions, out, idle), to=out.rewards, idle=idle)
            if options.observer.from_views:
                options.observer.write(self._views, out.observations)
        except BaseException:
            self._take_back()
            raise
        return ended

    def restart(self, rows: Rows, out: Outputs) -> None:
        self._saved[0].keep(rows)
        try:
            super().restart(rows, self._for_kernel(out))
            new = Views._of(self.batch.states[rows], self.options.scoring)
            self._views = _replaced(self._views, rows, new._packed)
            if self.options.observer.from_views:
                self.options.observer.write(new, out.observations, rows)
        except BaseException:
            self._take_back()
            raise

    def _for_kernel(self, out: Outputs) -> Outputs:
        """`out`, with somewhere else for the native observation to go if it is not the one asked for."""
        observer = self.options.observer
        if not observer.from_views:
            return out
        return Outputs(np.empty((self.size, observer.encoding.high.size), np.int8), *out[1:])

    def _save(self) -> Rollback:
        attributes = vars(self) | {"_saved": None, "recorder": self.recorder.copy() if self.record else self.recorder}
        self._saved = Rollback(self.batch), attributes
        return self._saved[0]

    def _take_back(self) -> None:
        rollback, attributes = self._saved
        rollback.restore()
        vars(self).update(attributes)


def _replaced(views: Views, rows: Rows, packed: NDArray[np.uint8]) -> Views:
    whole = views._packed.copy()
    whole[rows] = packed
    return Views._from_packed(whole, views._scoring)


def _transition(before: Views, after: Views, actions: NDArray[np.int64], out: Outputs, idle: Rows) -> Transition:
    actions, flags, stepped = actions.copy(), out.flags.copy(), np.ones(len(actions), np.bool_)
    if len(idle):
        before = _replaced(before, idle, after._packed.take(idle, 0))
        flags[:, idle] = stepped[idle] = False
    actions.flags.writeable = flags.flags.writeable = stepped.flags.writeable = False
    terminated, truncated, won, illegal = flags
    return Transition(before, after, actions, won, illegal, terminated, truncated, stepped)


# A fixed set of games played to their ends together, as an evaluation plays a policy.


class LiveEpisodes:
    """One episode from each start. Only the live ones are stepped and observed, and a user's reward is not called."""

    def __init__(self, starts: Sequence[int | Game], options: Options, max_steps: int | None) -> None:
        options = dataclasses.replace(options, deals=None, strict=False)
        self._episodes = episodes = Episodes(len(starts), options, record=True, max_steps=max_steps)
        self._out, self._actions = episodes.new_outputs(), np.zeros(len(starts), np.int64)
        # A start with no action is over before it begins. Its row holds some deal, which is never played.
        has_action = episodes.reader.has_action
        self._over = {row: s for row, s in enumerate(starts) if isinstance(s, Game) and not has_action(s)}
        self.rows: Rows = np.delete(episodes.rows, list(self._over))  # of the games that are still live
        checked = [s if isinstance(s, Game) else checks.deal_number(s) for s in starts]
        episodes.reset(self._out, None, [0 if row in self._over else start for row, start in enumerate(checked)])

    def views(self) -> Views:
        return Views._of(self._episodes.batch.states[self.rows], self._episodes.options.scoring)

    def observations(self) -> Any:
        observer = self._episodes.options.observer
        return as_batch(observer(self.views())) if observer.from_views else self._out.observations[self.rows]

    def masks(self) -> NDArray[np.bool_]:
        return self._out.masks[self.rows].view(np.bool_)

    def step(self, actions: ArrayLike) -> Rows:
        """Play an action in each live game. Returns the rows whose action was masked, which are live no longer."""
        rows, episodes = self.rows, self._episodes
        self._actions[rows] = checks.actions(actions, len(rows), episodes.options.action_count)
        episodes.step(self._actions, self._out, rows)
        flags = self._out.flags[:, rows]
        masked: Rows = rows[flags[ILLEGAL]]
        self.rows = rows[~(flags[TERMINATED] | flags[TRUNCATED] | flags[ILLEGAL])]
        return masked

    def game(self, row: int) -> Game:
        return self._episodes.game(row)

    def replay(self, row: int) -> Replay:
        if (game := self._over.get(row)) is not None:
            return Replay(game, ending="won" if game.won else "no moves")
        return self._episodes.replay(row)


# When an episode ends, for a Game that is played outside an environment.


class StepCounter:
    """Counts a game's moves as an environment counts steps. None turns a limit off."""

    def __init__(self, patience: int | None, max_steps: int | None) -> None:
        self._patience, self._max_steps = patience or NEVER, max_steps or NEVER
        self.steps = 0
        self.idle = 0  # steps since the last reveal, run or deal

    def count(self, outcome: Outcome) -> None:
        """Count the move that `game.play` answered with `outcome`."""
        self.steps += 1
        self.idle = 0 if any(outcome) else self.idle + 1

    def ending(self, game: Game) -> str | None:
        """One of "won", "no moves", "patience" and "step limit"; None while the episode goes on."""
        any_legal = bool(game.legal_moves())
        return ENDINGS[ending_of(game.won, any_legal, self.steps, self.idle, self._max_steps, self._patience)]
