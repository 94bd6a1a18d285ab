"""A batch of episodes over the native step. The three forms of the environment and the evaluator are built on it."""

import copy
import dataclasses
import functools
import os
import secrets
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike, NDArray

from spider_gym import checks, pickles
from spider_gym.checks import UsageError
from spider_gym.core._numba.jit import specialize
from spider_gym.core.actions import Mask
from spider_gym.core.episodes import (
    DRAWN,
    ENDINGS,
    EPISODE,
    ILLEGAL,
    LIVE,
    LOADED,
    NEVER,
    NUMBERED,
    SETTINGS,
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
from spider_gym.formats.record import Record, to_record
from spider_gym.game import Game, Outcome, Replay, Views
from spider_gym.moves import UNDO, IllegalMove, action_to_move, refuse_move
from spider_gym.observations import as_batch
from spider_gym.options import Options, Suits, suit_choices
from spider_gym.render import text
from spider_gym.rewards import payer
from spider_gym.scoring import Scoring, set_points
from spider_gym.starts import RowStarts, StartList, StartReader, dump_starts, load_starts

MAX_THREADS = 256
_NO_ACTIONS = np.empty(0, np.int64)
_FIRST_CAPACITY = 128  # of a row's log of moves, and of its hashes
_MAX_UPKEEP_INTERVAL = 1024
_ACTIONS_BEFORE_WARNING = 200  # Gymnasium's and Stable-Baselines3's checkers send fewer, and ignore the mask.
_PICKLED_FIELDS = ("random", "next_listed", "deal", "potential", "steps", "idle")  # of EPISODE


class Episodes:
    """N episodes under the built-in rewards and the native observations. `CustomEpisodes` adds the others.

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
        self.batch = _new_batch(self.size, options, logging=self.record or options.undo, pad_mask=pad_mask)
        self.set_suits(options.suits)
        self.set_step_limit(max_steps)
        self.rows = np.arange(self.size)
        self.reader = StartReader(options.scoring, options.actions, options.avoid_repeats)
        self.starts = self.reader.cycled(options.deals)
        self.recorder = Recorder(options.scoring)
        self.seeded = self.started = False
        self._autoreset = autoreset
        self._to_autoreset: Rows | None = None  # the rows that begin anew at the next step
        threads = min(checks.integer("threads", threads, 1, MAX_THREADS), self.size)
        self._threads = _Threads(self.size, threads) if threads > 1 else None
        self._steps_to_upkeep = self._steps_at_upkeep = 0
        self._upkeep_interval, self._warned = 8, False  # The interval doubles, so that a warning comes early.
        self._action_count = options.action_count
        self.records = records_of(self.batch)
        self.records["next_listed"] = self.rows % self._cycle_length()

    def new_outputs(self) -> Outputs:
        high = self.options.observer.encoding.high
        return new_outputs(self.size, self._action_count, np.empty((self.size, high.size), high.dtype))

    def close(self) -> None:
        if self._threads is not None:
            self._threads.close()
            self._threads = None

    # The machine code, which is compiled or loaded on first use.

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

    # Settings for later episodes.

    def set_starts(self, starts: StartList | None, weights: ArrayLike | None) -> None:
        self.starts = self.reader.weighted(starts, weights)

    def set_suits(self, suits: Suits) -> None:
        choices, settings = suit_choices(suits), _settings_of(self.batch)
        settings["suits"][: len(choices)], settings["suit_choices"] = choices, len(choices)

    def set_step_limit(self, max_steps: int | None) -> None:
        unlimited = max_steps is None or (checks.is_integer(max_steps) and max_steps == -1)
        self.max_steps = None if unlimited else checks.integer("max_episode_steps", max_steps, 1, 2**62)
        _settings_of(self.batch)["max_steps"] = self.max_steps or NEVER

    def seed(self, seed: Any, rows: Rows | None = None) -> None:
        """Seed these rows, or all, from one int or from a list with a seed or None for each row.

        An int also picks where the rows begin in the list of deals. With a list, they begin at its start.
        """
        if checks.is_list(seed):
            seeds, first = _checked_seeds(seed, self.size), 0
        else:
            first = checks.integer("a seed", seed, 0)
            seeds = [*row_seeds(first, self.size)]
        given = {row: one for row in (self.rows if rows is None else rows).tolist() if (one := seeds[row]) is not None}
        rows, length = np.array(list(given), np.int64), self._cycle_length()
        self.records["random"][rows] = [one % 2**64 for one in given.values()]
        self.records["next_listed"][rows] = (rows + first % length) % length
        self.seeded = True

    def random_seed(self) -> int:
        """A seed for a run that was given none. It begins at the start of the list of deals."""
        return secrets.randbits(96) * self._cycle_length()

    def _cycle_length(self) -> int:
        return max(len(self.starts.deals), 1)

    # Beginning episodes.

    def reset(
        self, out: Outputs, seed: Any = None, starts: RowStarts | None = None, chosen: NDArray[np.bool_] | None = None
    ) -> None:
        """Begin an episode in the `chosen` rows, or in all, and write every row of `out`."""
        if chosen is not None and not chosen.all():
            self.require_reset()
        rows = self.rows if chosen is None else np.flatnonzero(chosen)
        if seed is not None:
            self.seed(seed, rows)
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
        actions = self._steps_at_upkeep * self.size
        if not self._warned and actions >= _ACTIONS_BEFORE_WARNING and 2 * self.records["masked"].sum() > actions:
            _warn_of_masked_actions()
            self._warned = True
        logs, free_in_logs = _grown(self.batch.logs, self.records["logged"])
        seen, free_in_seen = _grown(self.batch.seen, self.records["seen"])
        self.batch = self.batch._replace(logs=logs, seen=seen)
        self._steps_to_upkeep = min(free_in_logs, free_in_seen, self._upkeep_interval)
        self._steps_at_upkeep += self._steps_to_upkeep
        self._upkeep_interval = min(2 * self._upkeep_interval, _MAX_UPKEEP_INTERVAL)

    def _refuse_masked(self, actions: NDArray[np.int64]) -> None:
        refused = (self.records["ending"] == LIVE) & ~self.masks()[self.rows, actions]
        if refused.any():
            row = int(refused.argmax())
            refusal = _why_masked(self.batch.states[row], int(actions[row]), self.options)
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
        if mode is None:
            return None
        record, options = to_record(self.batch.states[self._row(index)]), self.options
        if mode == "ansi":
            return text.ansi(record, open_cards=options.open_cards, four_colour=options.four_colour)
        from spider_gym.render.frames import draw  # Pillow is slow to import.

        return draw(record, open_cards=options.open_cards, four_colour=options.four_colour)

    # Copies and pickles.

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        copied = {name: value for name, value in vars(self).items() if name not in ("records", "_saved")}
        vars(twin).update(copy.deepcopy(copied, memo))
        twin.records = records_of(twin.batch)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds a plain dict and does not name this class. The environment that loads it calls `restore`."""
        return dict, (self.dump(),)

    def dump(self) -> Record:
        """The batch as a record for a pickle. Each row is stored as its first position and its moves."""
        settings, records, states = _settings_of(self.batch), self.records, self.batch.states.copy()
        logs = _used(self.batch.logs, records["logged"])
        moves = {row: pickles.rewind(states[row], log) for row, log in logs.items()}
        suits = settings["suits"][: settings["suit_choices"]].tolist()
        return {
            "options": self.options.arguments() | {"suits": suits, "deals": None},
            "arguments": {
                "size": self.size,
                "record": self.record,
                "max_steps": self.max_steps,
                "autoreset": self._autoreset,
                "pad_mask": bool(settings["pad_mask"]),
                "threads": self._threads.count if self._threads else 1,
            },
            "seeded": self.seeded,
            "started": self.started,
            "starts": dump_starts(self.starts),
            "first_positions": pickles.dump_positions(states),
            "moves": moves,
            "seen": _used(self.batch.seen, records["seen"]),
            "endings": [ENDINGS[ending] for ending in records["ending"].tolist()],
            **{name: records[name].copy() for name in _PICKLED_FIELDS},
            "masked": self.recorder.masked,
            "finished": self.recorder.finished,
        }

    def restore(self, record: Record) -> None:
        """Go on from a pickle's record. This batch was made from the record's options and arguments."""
        records, states = self.records, self.batch.states
        self.seeded, self.started, self.starts = record["seeded"], record["started"], load_starts(record["starts"])
        self.recorder.masked, self.recorder.finished = record["masked"], record["finished"]
        states[:] = pickles.load_positions(record["first_positions"], self.options.scoring)
        logs = {row: pickles.play_forward(states[row], moves) for row, moves in record["moves"].items()}
        self.batch = self.batch._replace(
            logs=_filled(self.batch.logs, records["logged"], logs),
            seen=_filled(self.batch.seen, records["seen"], record["seen"]),
        )
        for name in _PICKLED_FIELDS:
            records[name] = record[name]
        records["ending"] = [ENDINGS.index(ending) for ending in record["endings"]]
        records["kept"] = records["ending"] != LIVE
        self._find_ended()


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


class _Threads:
    """The calling thread and `count - 1` others, which share a batch's rows. The native step holds no lock.

    A copy, or a forked process, starts threads of its own.
    """

    def __init__(self, size: int, count: int) -> None:
        self._size, self.count = size, count
        self._shares = np.array_split(np.arange(size), count)
        self._pool, self._process = ThreadPoolExecutor(count - 1), os.getpid()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Threads, (self._size, self.count)

    def map(self, job: Callable[[Rows], int]) -> dict[int, int]:
        """`job(rows)` for each thread's share of the rows, by the share's first row."""
        if self._process != os.getpid():
            self._pool, self._process = ThreadPoolExecutor(self.count - 1), os.getpid()
        first_share, *others = self._shares
        futures = {rows.item(0): self._pool.submit(job, rows) for rows in others}
        return {0: job(first_share)} | {first: future.result() for first, future in futures.items()}

    def close(self) -> None:
        self._pool.shutdown()


class LiveEpisodes:
    """One episode from each start, played to its end, as an evaluation plays a policy.

    Only the live episodes are stepped and observed, and a custom reward is not called.
    """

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


class StepCounter:
    """Says when an episode would end, for a Game that is played outside an environment. None turns a limit off."""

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


def row_seeds(seed: int, size: int) -> list[int]:
    """A seed for each row, from one int. Row 0 plays as a single environment would, and other ints share no row."""
    if size == 1:
        return [seed]
    seeds: list[int] = np.random.SeedSequence(seed).generate_state(size, np.uint64).tolist()
    if seed < 2**64:  # A row's generator has 64 bits, so a larger seed would repeat a smaller one's deals.
        seeds[0] = seed
    return seeds


def _checked_seeds(seeds: Any, size: int) -> list[int | None]:
    if len(seeds) != size:
        raise UsageError(f"a list of seeds must have one for each of the {size} games, not {len(seeds)}")
    return [None if seed is None else checks.integer("a seed", seed, 0) for seed in seeds]


def _why_masked(state: StateBytes, action: int, options: Options) -> IllegalMove:
    try:
        move = action_to_move(state, action, options.move_actions, options.undo)
    except IllegalMove as refusal:
        return refusal
    if move == UNDO:
        return refuse_move(state, move)
    return IllegalMove(f"action {action} is masked: {move} repeats a position, and avoid_repeats is on")


def _warn_of_masked_actions() -> None:
    # The text holds no count, so that Python shows it once for many environments.
    warnings.warn(
        "most of the actions sent to this Spider environment were masked ones, which change nothing. Choose among"
        ' those that info["action_mask"] marks: in Stable-Baselines3 use sb3_contrib.MaskablePPO, since DQN, PPO and'
        " A2C ignore masks; for other libraries see spider_gym.wrappers.DictObservation",
        stacklevel=1,
    )


def _new_batch(size: int, options: Options, *, logging: bool, pad_mask: bool) -> Batch:
    batch = Batch(
        np.zeros(SETTINGS.itemsize, np.uint8),
        np.zeros((size, STATE.itemsize), np.uint8),
        np.zeros((size, EPISODE.itemsize), np.uint8),
        np.zeros((size, _FIRST_CAPACITY * logging), np.int64),
        np.zeros((size, _FIRST_CAPACITY * options.avoid_repeats), np.uint64),
        np.zeros(size, np.int64),
    )
    set_points(batch.states.view(STATE), options.scoring)
    settings = _settings_of(batch)
    settings["patience"] = options.patience or NEVER
    settings["start_score"], settings["move_actions"] = options.scoring.start, options.move_actions
    settings["undo"], settings["avoid_repeats"] = options.undo, options.avoid_repeats
    settings["logging"], settings["pad_mask"] = logging, pad_mask
    return batch


def _settings_of(batch: Batch) -> np.void:
    settings: np.void = batch.settings.view(SETTINGS)[0]
    return settings


def records_of(batch: Batch) -> NDArray[np.void]:
    """The EPISODE records, [N], sharing the batch's memory."""
    return batch.episodes.view(EPISODE)[:, 0]


def new_outputs(size: int, action_count: int, observations: Any) -> Outputs:
    masks, numbers = np.empty((size, action_count), np.int8), np.empty((3, size), np.int64)
    return Outputs(observations, masks, np.empty(size), numbers, np.empty((4, size), np.bool_))


def _grown(store: NDArray[Any], used: NDArray[Any]) -> tuple[NDArray[Any], int]:
    """The logs or the hashes, doubled if they are nearly full, and how many more steps are sure to fit."""
    if not store.shape[1]:
        return store, NEVER
    most = max(int(used.max()), 1)  # A reset puts one position in `seen`.
    if store.shape[1] - most < _FIRST_CAPACITY // 4:
        store = np.concatenate([store, np.zeros_like(store)], axis=1)
    return store, store.shape[1] - most


def _used(store: NDArray[Any], used: NDArray[Any]) -> dict[int, list[int]]:
    """The entries in use of the logs or the hashes, for each row that has any."""
    return {row: store[row, : used[row]].tolist() for row in np.flatnonzero(used).tolist()}


def _filled(store: NDArray[Any], used: NDArray[Any], entries: dict[int, Any]) -> NDArray[Any]:
    """The reverse of `_used`: a store with these entries and as much free room as `store` has. It sets `used`."""
    store = np.zeros((len(store), store.shape[1] + max(map(len, entries.values()), default=0)), store.dtype)
    for row, values in entries.items():
        store[row, : len(values)], used[row] = values, len(values)
    return store
