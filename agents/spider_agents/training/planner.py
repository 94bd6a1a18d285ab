"""`train planner`: the planner plays, and its value network learns from those games by TD(lambda)."""

import contextlib
import functools
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from spider_agents import planner, tensors
from spider_agents.planner import checkpoints
from spider_agents.planner.nnue.network import FlatWeights, NetworkBytes, quantize
from spider_agents.planner.selfplay import GAME, SAMPLE, TD_PARAMS, Records, is_sound, play_games, set_targets
from spider_agents.planner.workspace import WIN_WEIGHT, search_params
from spider_agents.tensors import Tensors
from spider_agents.training.planner_network import ValueNetwork, first_weights, make_batch
from spider_agents.training.record import win_rates
from spider_agents.training.run import Report, Run, RunSettings
from spider_agents.workers import MAX_WORKERS, Pool, make_pool
from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.core.deals import FIRST_RANDOM_DEAL, LAST_DEAL
from spider_gym.formats.files import FilePath

_METADATA = {"format": checkpoints.FORMAT, "version": checkpoints.VERSION}
_AVERAGING = 0.001  # of each update, into the weights that play
_WARM_UP_UPDATES = 1000  # Starting at the full rate undoes what `start_from` has learned.
_ROUNDS_A_POINT = 12
_REFRESHES = 8  # how often a kept position gets a fresh target
_MOVE_COST = 0.001
# A new network's values have yet to spread back to the opening: dealing looks like a short cut to better ones, and its
# win probability says little. So over these many steps the cost of a deal falls, and the win comes to count.
_WARM_UP_STEPS, _DEAL_COSTS = 3_000_000, (0.3, 0.12)
_SHARES_A_WORKER = 2
Played: TypeAlias = tuple[Records, Records]  # games, and their samples


@dataclass
class PlannerSettings(RunSettings):
    TRAINER = "planner"
    VALIDATE_EVERY = 600.0
    ADJUSTABLE = RunSettings.ADJUSTABLE | {"suits", "workers", "ray", "budget", "games", "replay_ratio", "batch_size"}
    ADJUSTABLE |= {"learning_rate", "td_lambda", "gamma", "win_bonus"}

    suits: Annotated[Sequence[int], "Suit counts to play. Repeat a count to weight it."] = (1, 2, 2, 2, 4, 4)
    validate_every: Annotated[float | None, "Seconds between validations; 600 unless `validate_steps` is given."] = None
    checkpoint_every: Annotated[float, "Seconds between checkpoints."] = 120.0
    start_from: Annotated[str | None, "Begin with these weights: a run folder, a file, or `planner`."] = None
    validation_budget: Annotated[int, "The planner's budget in validation."] = 1000
    workers: Annotated[int | None, "Threads that play: 1, or with `ray` one a CPU. Results do not depend on it."] = None
    ray: Annotated[str | None, "Play on a Ray cluster: `HOST:PORT` or `auto`."] = None
    budget: Annotated[int, "The planner's budget in self-play."] = 150
    games: Annotated[int, "Games in a round. The network learns from one round while the next is played."] = 128
    buffer_size: Annotated[int, "Positions in the replay buffer, up to 10,000,000."] = 2_000_000
    replay_ratio: Annotated[float, "How often a position is learned from, on average."] = 3.0
    batch_size: Annotated[int, "Positions in a minibatch."] = 1024
    learning_rate: Annotated[float, "Peak learning rate; decays linearly to 5%. Trained weights need a quarter."] = (
        0.001
    )
    td_lambda: Annotated[float, "The lambda of the TD targets."] = 0.4
    gamma: Annotated[float, "The discount at each deal."] = 0.85
    win_bonus: Annotated[float, "What a win adds to the value, as a share of a whole game's progress."] = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        self.start_from = self.start_from and os.fspath(self.start_from)
        self.check(checks.integer, "validation_budget", "budget", "batch_size", low=1, high=2**20)
        self.check(checks.integer, "workers", low=1, high=MAX_WORKERS, optional=True)
        self.check(checks.integer, "games", low=1, high=2**14)
        self.check(checks.integer, "buffer_size", low=1000, high=10**7)
        self.check(checks.number, "replay_ratio", low=0, high=100, above=True)
        self.check(checks.number, "learning_rate", low=0, high=1, above=True)
        self.check(checks.number, "td_lambda", "gamma", low=0, high=1)
        self.check(checks.number, "win_bonus", low=0, high=10)


def train_planner(
    folder: FilePath, *, resume: bool = False, report: Report | None = None, **settings: Any
) -> dict[str, Any]:
    """Train the planner's value network by self-play in a run folder, and return what its run.json holds.

    `settings` are the options of `spider-gym train planner`. A step is one position kept for learning.
    `report` is called with a dict after each update and each validation.
    """
    run = Run(folder, PlannerSettings, resume=resume, report=report, **settings)
    weights = first_weights(np.random.default_rng(run.seed()))
    if not resume and (source := run.settings.start_from) is not None:
        weights = checkpoints.read(tensors.locate(None if source == "planner" else source, "planner.safetensors"))[0]
    with make_pool(run.settings.workers, run.settings.ray, threads=True) as pool, ThreadPoolExecutor(1) as learner:
        trainer = _Trainer(run, weights, pool, learner)
        with trainer.training():
            if not resume and run.settings.start_from is not None:
                run.validate()
            while run.progress < 1:
                trainer.update()
    return run.record


class _Trainer:
    def __init__(
        self, run: Run[PlannerSettings], weights: FlatWeights, pool: Pool, learner: ThreadPoolExecutor
    ) -> None:
        self._pool, self._learner = pool, learner
        self._run, self._rng, self._playing = run, np.random.default_rng(run.seed()), weights.copy()
        self._network = ValueNetwork(weights).to(run.device)
        self._parameter = self._network.flat
        # The large eps keeps an embedding that a batch seldom uses from taking a full step each time it does.
        self._adam = torch.optim.AdamW([self._parameter], betas=(0.9, 0.995), eps=1e-4, weight_decay=0.03, fused=True)
        self._buffer = ReplayBuffer(run.settings.buffer_size, SAMPLE)
        self._buffer.added = run.steps  # A resumed run's checkpoint holds them.
        self._since_refresh = self._buffer.capacity
        # Compile now, so that the run's minutes all go to learning.
        self._set_targets(quantize(self._playing), 0)
        make_batch(self._play(quantize(self._playing), self._draw(1))[1])

    @property
    def _in_use(self) -> int:
        """How many of the latest samples are learned from: most of the run so far, as far as the buffer holds them."""
        return min(self._buffer.added * 3 // 4 + 1, self._buffer.capacity)

    def _set_targets(self, weights: NetworkBytes, count: int) -> None:
        """Playing costs far more than learning, so old positions are kept, and given fresh targets."""
        settings = self._run.settings
        returns = np.array([(settings.gamma, settings.td_lambda, settings.win_bonus)], TD_PARAMS)
        set_targets(weights, self._buffer.ring, self._buffer.added, count, returns)

    def _draw(self, count: int) -> Records:
        games = np.zeros(count, GAME)
        games["suits"] = self._rng.choice(self._run.settings.suits, count)
        games["deal"] = self._rng.integers(FIRST_RANDOM_DEAL, LAST_DEAL, count)
        return games

    def _play(self, weights: NetworkBytes, games: Records) -> Played:
        settings = self._run.settings
        age = 1 if settings.start_from else min(1, self._run.steps / _WARM_UP_STEPS)
        deal_cost = float(np.interp(age, (0, 1), _DEAL_COSTS))
        changes = {"move_cost": _MOVE_COST, "deal_cost": deal_cost, "win_weight": age * WIN_WEIGHT}
        params = search_params(settings.budget, candidates=1, **changes)
        shares = np.array_split(games, min(len(games), _SHARES_A_WORKER * self._pool.size))
        play = functools.partial(play_games, weights, params)
        played, samples = zip(*self._pool.map(play, shares, "self-play"), strict=True)
        return np.concatenate(played), np.concatenate(samples)

    def _learn_from(self, weights: NetworkBytes, count: int) -> list[float]:
        """The losses of the updates that the latest `count` samples pay for."""
        began, settings = time.perf_counter(), self._run.settings
        torch.set_num_threads(settings.threads or 1)  # The cores are the players'.
        self._since_refresh += count
        if self._since_refresh * _REFRESHES > self._in_use:
            self._since_refresh = 0
        self._set_targets(
            weights, count if self._since_refresh else max(self._in_use, min(count, self._buffer.capacity))
        )
        # Reading from a device waits for it, so that is done only around the round's updates.
        done = int(self._adam.state[self._parameter].get("step", 0))
        averaged, losses = torch.tensor(self._playing).to(self._run.device), []
        for update in range(-(-int(count * settings.replay_ratio) // settings.batch_size)):
            losses.append(self._learn(done + update + 1))
            averaged.lerp_(self._parameter.detach(), _AVERAGING)
        self._playing[:] = averaged.numpy(force=True)
        self._run.spend("learning", time.perf_counter() - began)
        return torch.stack(losses).tolist() if losses else []

    def update(self) -> None:
        """The network learns from each round of games while the next is played."""
        run, losses, count = self._run, [], 0
        rounds: list[Records] = []
        while len(rounds) < _ROUNDS_A_POINT and (not rounds or run.progress < 1):
            began, weights, games = time.perf_counter(), quantize(self._playing), self._draw(run.settings.games)
            learning = self._learner.submit(self._learn_from, weights, count) if count else None
            try:
                games, samples = self._play(weights, games)
                run.spend("playing", time.perf_counter() - began)
            finally:  # so that a checkpoint after Ctrl-C holds whole updates
                losses += learning.result() if learning else []
            count = len(samples)
            self._buffer.add(samples)
            run.record["steps"] += count  # at once, so that the run's steps are those of its buffer
            rounds.append(games)
        losses += self._learn_from(quantize(self._playing), count)
        games = np.concatenate(rounds)
        run.record["games"] = run.record.get("games", 0) + len(games)
        run.advance(0, loss=float(np.mean(losses)), **win_rates("win_rate", games["suits"], games["won"]))

    def _learn(self, updates: int) -> torch.Tensor:
        settings = self._run.settings
        batch = self._buffer.sample(self._rng, settings.batch_size, self._in_use)
        self._adam.zero_grad()
        loss = self._network.loss(make_batch(batch))
        loss.backward()  # type: ignore[no-untyped-call]
        falling = max(0.05, 1 - self._run.progress)
        self._adam.param_groups[0]["lr"] = settings.learning_rate * min(1, updates / _WARM_UP_UPDATES) * falling
        self._adam.step()
        return loss.detach()

    def training(self) -> contextlib.AbstractContextManager[None]:
        return self._run.training(
            _StoredWeights(torch.from_numpy(self._playing)),
            lambda: planner.Planner(self._playing, search_params(self._run.settings.validation_budget)),
            metadata=_METADATA,
            learning=_StoredWeights(self._parameter.detach()),
            adam=self._adam,
            window=_StoredSamples(self._buffer),
        )


class ReplayBuffer:
    """The latest records, in a ring: record n, counting all that were ever added, is at `n % capacity`."""

    def __init__(self, capacity: int, dtype: np.dtype[Any]) -> None:
        self.capacity = capacity
        self.ring: NDArray[np.void] = np.zeros(capacity, dtype)
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, records: NDArray[np.void]) -> None:
        self.ring[np.arange(self.added, self.added + len(records)) % self.capacity] = records
        self.added += len(records)

    def sample(self, rng: np.random.Generator, count: int, latest: int | None = None) -> NDArray[np.void]:
        """`count` records, drawn with replacement from all that are held or from the `latest` of them."""
        ages = rng.integers(len(self) if latest is None else latest, size=count)
        return self.ring.take((self.added - 1 - ages) % self.capacity)


class _StoredWeights(NamedTuple):
    """Flat weights, as a checkpoint holds them."""

    flat: torch.Tensor

    def state_dict(self) -> Tensors:
        return checkpoints.named(self.flat.numpy(force=True))

    def load_state_dict(self, state: Tensors) -> None:
        self.flat.copy_(torch.tensor(checkpoints.flattened(state)))


class _StoredSamples(NamedTuple):
    """The replay buffer, as a checkpoint holds it: one tensor of bytes."""

    buffer: ReplayBuffer

    def state_dict(self) -> Tensors:
        return {"": self.buffer.ring[: len(self.buffer)].view(np.uint8)}

    def load_state_dict(self, state: Tensors) -> None:
        kept, ours = np.asarray(state[""], np.uint8), self.state_dict()[""]
        if kept.shape != ours.shape or not is_sound(kept.view(SAMPLE)):
            raise UsageError("its stored positions are damaged. Use --start-from")
        ours[:] = kept
