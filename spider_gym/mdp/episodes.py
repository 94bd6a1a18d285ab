"""The memory of a batch of episodes, and the checked way in to the kernel that steps it.

The single environment, the vector environment and the Stable-Baselines3 adapter are thin layers over this.
"""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from spider_gym import checks
from spider_gym.core import batch, calls
from spider_gym.core.actions import Mask
from spider_gym.core.state import STATE
from spider_gym.formats.record import to_record
from spider_gym.game.actions import action_to_move
from spider_gym.game.errors import refuse_move
from spider_gym.game.game import Game
from spider_gym.game.moves import UNDO, IllegalMove
from spider_gym.game.replay import Replay
from spider_gym.game.scoring import set_points
from spider_gym.mdp.options import Options
from spider_gym.mdp.rewards import REWARDS
from spider_gym.render import text

MAX_GAMES = 2**22
MAX_THREADS = 256
_FIRST_ROOM = 128
_RESET_OPTIONS = ("deal", "game", "minari_autoseed")


class Outputs(NamedTuple):
    """What the kernel writes for N games."""

    observations: NDArray[Any]  # [N, D]
    masks: Mask  # [N, A]
    rewards: NDArray[np.float64]  # [N]
    numbers: NDArray[np.int64]  # [3, N]: score, completed, suits
    flags: NDArray[np.bool_]  # [4, N]: terminated, truncated, success, illegal

    def infos(self) -> dict[str, NDArray[Any]]:
        numbers, flags = self.numbers, self.flags
        return {
            "action_mask": self.masks,
            "score": numbers[batch.SCORE],
            "completed": numbers[batch.COMPLETED],
            "suits": numbers[batch.SUITS],
            "is_success": flags[batch.SUCCESS],
            "illegal": flags[batch.ILLEGAL],
        }


class Episodes:
    def __init__(
        self,
        size: int,
        options: Options,
        *,
        record: bool,
        max_steps: int | None = None,
        restart: bool = False,
        pad_mask: bool = True,
        threads: int = 1,
    ) -> None:
        self.size = checks.integer("the number of games", size, 1, MAX_GAMES)
        self.options, self.record = options, checks.flag("record", record)
        self.started = False
        self._threads = checks.integer("threads", threads, 1, MAX_THREADS)
        self._rows = np.arange(self.size)
        self._deals = np.array(options.deals or [], np.int64)
        self._settings = np.zeros(batch.SETTINGS.itemsize, np.uint8)
        settings = self._settings.view(batch.SETTINGS)[0]
        unlimited = max_steps is None or (checks.is_integer(max_steps) and max_steps == -1)
        settings["max_steps"] = batch.NEVER if unlimited else checks.integer("max_episode_steps", max_steps, 1, 2**62)
        settings["patience"] = options.patience or batch.NEVER
        settings["start_score"], settings["move_actions"] = options.scoring.start, options.move_actions
        settings["suits"][: len(options.suits)], settings["suit_choices"] = options.suits, len(options.suits)
        settings["deal_count"], settings["restart"], settings["pad_mask"] = len(self._deals), restart, pad_mask
        settings["undo"], settings["avoid_repeats"] = options.undo, options.avoid_repeats
        settings["logging"] = logging = self.record or options.undo

        self.states = np.zeros((self.size, STATE.itemsize), np.uint8)
        set_points(self.states.view(STATE), options.scoring)
        self._episodes = np.zeros((self.size, batch.EPISODE.itemsize), np.uint8)
        self._logs = np.zeros((self.size, _FIRST_ROOM * logging), np.int64)
        self._seen = np.zeros((self.size, _FIRST_ROOM * options.avoid_repeats), np.uint64)
        self._room = 0  # steps that are sure to fit in `_logs` and `_seen`
        self._illegal: dict[int, list[tuple[int, int]]] = {}
        self._replays: dict[int, Replay] = {}
        self._connect()
        self._seed(self._rows, np.random.default_rng().integers(2**64, size=self.size, dtype=np.uint64))

    def _connect(self) -> None:
        """Make what does not survive a pickle or a fork."""
        self.episodes = self._episodes.view(batch.EPISODE)[:, 0]
        self._advance = batch.stepper(self.options.observation, self.options.open_cards, REWARDS[self.options.reward])
        self._shares = np.array_split(self._rows, min(self._threads, self.size))
        self._pool = ThreadPoolExecutor(len(self._shares) - 1) if len(self._shares) > 1 else None
        self._process = os.getpid()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("episodes", "_advance", "_pool")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Some pickles, such as Ray's, come back as read-only arrays.
        vars(self).update({name: item.copy() if isinstance(item, np.ndarray) else item for name, item in state.items()})
        self._connect()

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown()
            self._pool, self._shares = None, [self._rows]

    def new_outputs(self) -> Outputs:
        high = self.options.observed.high
        return Outputs(
            np.empty((self.size, high.size), high.dtype),
            np.empty((self.size, self.options.action_count), np.int8),
            np.empty(self.size),
            np.empty((3, self.size), np.int64),
            np.empty((4, self.size), np.bool_),
        )

    def _run(self, order: int, rows: NDArray[np.int64], actions: NDArray[np.int64], out: Outputs) -> int:
        return self._advance(
            order, rows, actions, self._settings, self._deals,
            self.states, self._episodes, self._logs, self._seen, *out,
        )  # fmt: skip

    def _seed(self, rows: NDArray[np.int64], seeds: Any) -> None:
        self.episodes["random"][rows] = seeds
        self.episodes["next_listed"][rows] = rows % max(len(self._deals), 1)

    def reset(
        self,
        out: Outputs,
        seeds: Any = None,
        starts: list[int | Game | None] | None = None,
        chosen: NDArray[np.bool_] | None = None,
    ) -> None:
        """Begin an episode in the `chosen` rows, or in all, and write every row. `starts` is from `check_starts`."""
        seeds = self.check_seeds(seeds)
        if chosen is not None and not chosen.all():
            self.require_reset()
        orders = np.full(self.size, batch.DRAW) if chosen is None else np.where(chosen, batch.DRAW, batch.SHOW)
        rows = np.flatnonzero(orders == batch.DRAW).tolist()
        if seeds is not None:
            seeded = [row for row in rows if seeds[row] is not None]
            self._seed(np.array(seeded, np.int64), np.array([seeds[row] % 2**64 for row in seeded], np.uint64))
        for row in rows if starts is not None else ():
            start = starts[row] if starts else None
            if isinstance(start, Game):
                self.states[row] = start._state
                set_points(self.states[row].view(STATE), self.options.scoring)
                orders[row], self.episodes["deal"][row] = batch.LOADED, -1 if start.deal is None else start.deal
            elif start is not None:
                orders[row], self.episodes["deal"][row] = batch.NUMBERED, start
        for order in set(orders.tolist()):
            self._run(order, np.flatnonzero(orders == order), self._rows, out)
        for row in rows if self._illegal else ():
            self._illegal.pop(row, None)
        self.started = True

    def restart(self, rows: NDArray[np.int64], out: Outputs) -> None:
        """Begin a new episode in finished rows, and write those rows alone."""
        self._run(batch.DRAW, rows, self._rows, out)

    def check_seeds(self, seed: Any) -> list[int | None] | None:
        if seed is None:
            return None
        if not checks.is_list(seed):
            first = checks.integer("a seed", seed, 0)
            return list(range(first, first + self.size))
        if len(seed) != self.size:
            raise ValueError(f"a list of seeds must have one for each of the {self.size} games, not {len(seed)}")
        return [None if item is None else checks.integer("a seed", item, 0) for item in seed]

    def check_starts(self, options: Mapping[str, Any] | None, size: int) -> list[int | Game | None] | None:
        """Where each of `size` rows starts, by reset's options: a deal number, a game, or None to draw."""
        if options is None:
            return None
        if not isinstance(options, Mapping) or any(name not in _RESET_OPTIONS for name in options):
            raise ValueError(
                f'reset\'s options must be {{"deal": number}} or {{"game": game}}, not {checks.show(options)}'
            )
        deal, game = options.get("deal"), options.get("game")
        if deal is not None and game is not None:
            raise ValueError('reset takes the option "deal" or "game", not both')
        given, check = (deal, checks.deal_number) if game is None else (game, self._check_game)
        if given is None:
            return None
        if not checks.is_list(given):
            return [check(given)] * size
        if len(given) != size:
            raise ValueError(f"reset needs one deal or game, or a list of {size}, not a list of {len(given)}")
        return [None if item is None else check(item) for item in given]

    def _check_game(self, game: Any) -> Game:
        if not isinstance(game, Game):
            raise ValueError(f'the option "game" must be a Game, as from Game.from_dict, not {checks.show(game)}')
        mask = np.empty(self.options.move_actions, np.int8)
        if not calls.write_mask(game._state, mask) or (
            self.options.avoid_repeats and not calls.mask_repeats(game._state, np.empty(1, np.uint64), mask)
        ):
            raise ValueError(f"cannot start from a finished game: {'it is won' if game.won else 'no action is legal'}")
        return game

    def require_reset(self) -> None:
        if not self.started:
            raise ResetNeeded("no game has begun: call reset() first")

    def check_actions(self, actions: Any) -> NDArray[np.int64]:
        self.require_reset()
        given = np.asarray(actions)
        if given.shape != (self.size,) or given.dtype.kind not in "iu":
            raise ValueError(
                f"actions must be whole numbers of shape ({self.size},), not {given.dtype} of shape {given.shape}"
            )
        checked = np.array(given, np.int64)  # a copy, which no other thread can change after the check
        count = self.options.action_count
        if np.maximum.reduce(checked.view(np.uint64)) >= count:
            row = int(np.argmax(checked.view(np.uint64) >= count))
            raise ValueError(f"game {row}: an action must be from 0 to {count - 1:,}, not {given[row]}")
        return checked

    def step(self, actions: NDArray[np.int64], out: Outputs) -> int:
        """Step every row with checked actions, and return how many episodes ended."""
        if self.options.strict:
            self._refuse_masked(actions)
        if self._room == 0:
            self._make_room()
        self._room -= 1
        if self._pool is None:
            return self._run(batch.STEP, self._shares[0], actions, out)
        if self._process != os.getpid():
            self._connect()
        jobs = [self._pool.submit(self._run, batch.STEP, rows, actions, out) for rows in self._shares[1:]]
        return self._run(batch.STEP, self._shares[0], actions, out) + sum(job.result() for job in jobs)

    def narrow(self, rows: NDArray[np.int64]) -> None:
        """From now on step only these rows; the others' outputs are not written."""
        self._shares = np.array_split(rows, len(self._shares))

    def _make_room(self) -> None:
        self._room = batch.NEVER
        for name, used in (("_logs", "logged"), ("_seen", "seen")):
            store = getattr(self, name)
            if store.shape[1]:
                most = max(int(self.episodes[used].max()), 1)  # A reset puts one position in `_seen`.
                if store.shape[1] - most < _FIRST_ROOM // 4:
                    store = np.concatenate([store, np.zeros_like(store)], axis=1)
                    setattr(self, name, store)
                self._room = min(self._room, store.shape[1] - most)

    def _refuse_masked(self, actions: NDArray[np.int64]) -> None:
        live = ~(self.episodes["terminated"] | self.episodes["truncated"])
        for row in np.flatnonzero(live & ~self.masks()[self._rows, actions])[:1].tolist():
            state, options = self.states[row], self.options
            try:
                move = action_to_move(state, actions[row], options.move_actions, options.undo)
                if move == UNDO:
                    raise refuse_move(state, move)
                raise IllegalMove(
                    f"action {actions[row]} is masked: {move} repeats a position, and avoid_repeats is on"
                )
            except IllegalMove as error:
                raise IllegalMove(f"game {row}: {error}" if self.size > 1 else str(error)) from None

    def masks(self) -> NDArray[np.bool_]:
        self.require_reset()
        masks = np.empty((self.size, self.options.action_count), np.int8)
        batch.write_masks(self._settings, self.states, self._episodes, self._logs, self._seen, masks)
        return masks.view(np.bool_)

    def note_illegal(self, row: int, action: int) -> None:
        self._illegal.setdefault(row, []).append((int(self.episodes["logged"][row]), action))

    def finish_replays(self, actions: NDArray[np.int64], out: Outputs) -> None:
        """After a step with `record`: note its masked actions, and keep the games that it ended."""
        for row in np.flatnonzero(out.flags[batch.ILLEGAL]).tolist():
            self.note_illegal(row, int(actions[row]))
        episodes = self.episodes
        for row in np.flatnonzero((episodes["terminated"] | episodes["truncated"]) & ~episodes["kept"]).tolist():
            self._replays[row] = self.replay(row)
            episodes["kept"][row] = True
            self._illegal.pop(row, None)

    def check_row(self, row: Any) -> int:
        self.require_reset()
        return checks.integer("a game's index", row, -self.size, self.size - 1) % self.size

    def game(self, row: int) -> Game:
        episode = self.episodes[self.check_row(row)]
        deal, log = int(episode["deal"]), self._logs[row, : episode["logged"]].tobytes()
        return Game._of(self.states[row].copy(), self.options.scoring, None if deal < 0 else deal, log)

    def replay(self, row: int) -> Replay:
        game, episode = self.game(row), self.episodes[row]
        ending = None
        if episode["terminated"]:
            ending = "won" if game.won else "no moves"
        elif episode["truncated"]:
            ending = "patience" if episode["idle"] >= (self.options.patience or batch.NEVER) else "step limit"
        replay = Replay(game, ending=ending)
        replay.illegal = list(self._illegal.get(row, ()))
        return replay

    def last_replay(self, index: int) -> Replay:
        row = self.check_row(index)
        if not self.record:
            raise ValueError("the moves were not kept: make the environment with record=True")
        if row not in self._replays:
            raise ValueError(f"row {row} has finished no game yet; game({row}).replay() gives the one in progress")
        return self._replays[row]

    def render(self, row: int, mode: str | None) -> Any:
        if mode is None:
            return None
        options, record = self.options, to_record(self.states[self.check_row(row)])
        if mode == "ansi":
            return text.ansi(record, open_cards=options.open_cards)
        from spider_gym.render.frame import draw

        return draw(record, open_cards=options.open_cards, four_colour=options.four_colour)
