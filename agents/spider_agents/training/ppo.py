"""`train ppo`, from top to bottom: its settings, the actor, the learner, and the loop that runs the two at once."""

import collections
import contextlib
import copy
import functools
import itertools
import math
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from spider_agents import planner
from spider_agents.evaluation import VALIDATION_DEALS, evaluate
from spider_agents.policy.agent import TrainedPolicy
from spider_agents.policy.network import OBSERVATIONS, Architecture
from spider_agents.policy.relational import MAX_POSITIONS
from spider_agents.training import devices
from spider_agents.training.checkpoints import TrainingState
from spider_agents.training.devices import Processes, Threads
from spider_agents.training.network import PolicyNetwork
from spider_agents.training.policy_runs import PolicySettings, RecentEpisodes, open_run, read_starts
from spider_agents.training.run import Report
from spider_agents.training.transfer import PackedInputs, staged, upload
from spider_agents.training.weights import load_weights
from spider_gym import checks
from spider_gym.checks import UsageError
from spider_gym.core.actions import ACTION_SETS
from spider_gym.formats.files import FilePath
from spider_gym.options import Options
from spider_gym.vector import SpiderVectorEnv

_CLIP_RANGE, _MAX_GRADIENT_NORM = 0.2, 0.5  # as in MaskablePPO
_LEAST_SCORE = 0.1  # Even a step with no advantage teaches the value.
_GAMES_A_THREAD = 512  # Waking a thread costs as much as stepping hundreds of games.
# On a CPU, larger tensors come fresh from the system at every pass, and their page faults can halve the speed.
CPU_MICRO_BATCH, DEVICE_MICRO_BATCH = 512, 2048
_LOSSES = ("value_loss", "entropy_loss", "approx_kl", "clip_fraction")


@dataclass
class PpoSettings(PolicySettings):
    TRAINER = "ppo"
    ADJUSTABLE = PolicySettings.ADJUSTABLE | {"precision", "micro_batch_size"}
    MEMORY_FLAG = "--micro-batch-size"

    keep: Annotated[float, "The share of a rollout to learn from. Steps with large advantages are preferred."] = 0.5
    optimizer: Annotated[str, "`muon` for the hidden layers with Adam for the rest, or `adam` for all."] = "muon"
    precision: Annotated[str, "`float32`, `bfloat16`, or `auto` for bfloat16 where the hardware has it."] = "auto"
    micro_batch_size: Annotated[int | None, "Most positions in one pass: 512 on a CPU, 2,048 on a GPU."] = None
    teacher: Annotated[str | None, "Also learn a planner's moves: `planner`, or a run of `train planner`."] = None
    budget: Annotated[int | str, "The teacher's budget: a number, `fast`, `default` or `strong`."] = 200
    teach: Annotated[float, "The share of the run over which the teacher's weight falls from 1 to 0."] = 0.5

    def __post_init__(self) -> None:
        if self.observation not in OBSERVATIONS.values():
            raise UsageError('train ppo reads the observation "pieces" or "features": for another, use train sb3')
        super().__post_init__()
        self.check(checks.number, "keep", "teach", low=0, high=1, above=True)
        self.check(checks.one_of, "optimizer", choices=("muon", "adam"))
        self.check(checks.one_of, "precision", choices=devices.PRECISIONS)
        self.check(checks.integer, "micro_batch_size", low=1, high=MAX_POSITIONS, optional=True)
        self.teacher = self.teacher and os.fspath(self.teacher)
        if not isinstance(self.budget, str) or self.budget.isdecimal():
            self.budget = checks.integer("budget", int(self.budget) if isinstance(self.budget, str) else self.budget, 1)

    @property
    def architecture(self) -> Architecture:
        return Architecture.reading(str(self.observation), self.width, self.layers)

    def passes(self, positions: int, device: torch.device) -> int:
        """How many micro-batches these positions make."""
        usual = CPU_MICRO_BATCH if device.type == "cpu" else DEVICE_MICRO_BATCH
        return -(-positions // (self.micro_batch_size or usual))


@dataclass
class Rollout:
    """`steps` has a row for each step and a column for each game. Its memory is used again and again."""

    steps: NDArray[np.void]
    teaching: float = 0.0  # the weight of the teacher's actions in the loss; at 0 there are none
    seconds: dict[str, float] = field(default_factory=dict)
    curves: dict[str, float] = field(default_factory=dict)

    @classmethod
    def blank(cls, settings: PpoSettings) -> "Rollout":
        space, actions = Options.of(settings.env_options).observation_space(), ACTION_SETS["compact"]
        position = [("observation", space.dtype, space.shape), ("mask", "?", actions), ("suits", "i1")]
        labels = [("good", "?", actions * (settings.teacher is not None))]
        acted = [("action", "i8"), ("log_prob", "f4"), ("value", "f4")]
        # The step after a game's end deals the next game. It is not `live`, and teaches nothing.
        outcome = [
            ("live", "?"),
            ("reward", "f4"),
            ("is_final", "?"),
            ("advantage", "f4"),
            ("return", "f4"),
            ("weight", "f4"),
        ]
        step = np.dtype(position + labels + acted + outcome, align=True)
        return cls(np.zeros((settings.n_steps, settings.num_envs), step))


class Actor:
    """Plays many games with a copy of the network, and turns their rewards into advantages."""

    def __init__(
        self, network: PolicyNetwork, settings: PpoSettings, seed: int, threads: Threads, is_trained: bool = False
    ) -> None:
        self.network, self._settings, self._threads = copy.deepcopy(network).requires_grad_(False), settings, threads
        self._seeds, size = np.random.default_rng(seed), settings.num_envs
        self._noise = torch.Generator().manual_seed(seed) if network.device.type == "cpu" else None
        self._passes = settings.passes(size, network.device)
        stepping = max(min(threads.host, size // _GAMES_A_THREAD), 1)
        self._envs = SpiderVectorEnv(size, copy=False, threads=stepping, **settings.training_env_options)
        self._envs.set_starts(read_starts(settings.starts))
        if settings.teacher is not None:
            weights = None if settings.teacher == "planner" else settings.teacher
            self._teacher = planner.load(weights, budget=settings.budget)
        self._deal(settings.suits_at(0), is_trained)
        network.inputs(self._observations[:1], self._infos["action_mask"][:1])  # Compile before the clock starts.

    def _deal(self, suits: list[int], is_trained: bool) -> None:
        self._suits, size = suits, self._envs.num_envs
        self._envs.set_suits(suits)
        self._observations, self._infos = self._envs.reset(seed=int(self._seeds.integers(2**62)))
        self._live, self._returns, self._lengths = np.ones(size, np.bool_), np.zeros(size), np.zeros(size, np.int64)
        self._recent = RecentEpisodes(size, is_trained)

    @torch.no_grad()
    def collect(self, rollout: Rollout, progress: float) -> Rollout:
        """Fill the rollout. Games go on from the last one, unless the suit counts have changed."""
        if (suits := self._settings.suits_at(progress)) != self._suits:
            self._deal(suits, is_trained=True)
        rollout.teaching = 0 if self._settings.teacher is None else max(1 - progress / self._settings.teach, 0)
        rollout.seconds = collections.defaultdict(float)
        for step in rollout.steps:
            began = time.perf_counter()
            step["action"], step["log_prob"], step["value"] = self._act(self.observe(step))
            acted = time.perf_counter()
            if rollout.teaching:
                step["good"] = self._teacher.label(self._envs.views(), step["mask"])[0]
                rollout.seconds["teaching"] += time.perf_counter() - acted
            labelled = time.perf_counter()
            step["reward"], step["is_final"] = self.step(step["action"])
            rollout.seconds["acting"] += acted - began
            rollout.seconds["environment"] += time.perf_counter() - labelled
        last_values = self._act(self.observe(rollout.steps[-1].copy()))[2]
        estimate_advantages(rollout.steps, last_values, self._settings.gamma, self._settings.gae_lambda)
        rollout.curves = self._recent.curves()
        return rollout

    def observe(self, step: NDArray[np.void]) -> Iterator[PackedInputs]:
        """Write the positions into a rollout's step, and make the network's inputs, a micro-batch at a time."""

        @torch.no_grad()  # Each thread has its own setting.
        def inputs(rows: slice) -> PackedInputs:
            observations, masks = self._observations[rows], self._infos["action_mask"][rows]
            step["observation"][rows], step["mask"][rows] = observations, masks
            return self.network.inputs(observations, masks)

        step["suits"], step["live"] = self._infos["suits"], self._live
        ends = (len(step) * share // self._passes for share in range(self._passes + 1))
        return self._threads.map(inputs, itertools.starmap(slice, itertools.pairwise(ends)))

    def _act(self, shares: Iterable[PackedInputs]) -> NDArray[np.float32]:
        """The actions, their log-probabilities and the values, in one copy from the device."""
        chosen = []
        for policy, values in map(self.network.policy_and_values, shares):
            actions = policy.sample(self._noise)
            chosen.append(torch.stack([actions.float(), policy.log_prob(actions), values]))
        return torch.cat(chosen, 1).numpy(force=True)

    def step(self, actions: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """The rewards, and which games have nothing more to earn."""
        self._observations, rewards, terminated, truncated, self._infos = self._envs.step(actions)
        self._returns += rewards
        self._lengths += self._live
        ended = terminated | truncated
        if len(rows := np.flatnonzero(ended)):
            facts = self._infos["suits"], self._infos["is_success"], self._returns, self._lengths
            self._recent.add(rows, *(fact[rows].tolist() for fact in facts))
            self._returns[rows] = self._lengths[rows] = 0
        self._live = ~ended
        rewards = self._settings.learned_rewards(rewards, self._infos["is_success"])
        return rewards, terminated if self._settings.stall is None else ended


def estimate_advantages(steps: NDArray[np.void], last_values: NDArray[np.float32], gamma: float, lam: float) -> None:
    """GAE. Advantages are then normalized for each suit count apart, since four suits earn far less than one."""
    next_values, advantages = last_values, np.zeros_like(last_values)
    for step in steps[::-1]:
        errors = step["reward"] + gamma * next_values * ~step["is_final"] - step["value"]
        step["advantage"] = advantages = (errors + gamma * lam * advantages) * step["live"]
        next_values = step["value"]
    steps["return"] = steps["value"] + steps["advantage"]
    for suits in np.unique(steps["suits"][steps["live"]]):
        chosen = steps["live"] & (steps["suits"] == suits)
        own = steps["advantage"][chosen]
        steps["advantage"][chosen] = (own - own.mean()) / (own.std() + 1e-8)


class MicroBatch(NamedTuple):
    """The part of a minibatch that goes through the network at once, on the host."""

    inputs: PackedInputs
    actions: Tensor
    numbers: Tensor  # four rows: log-probabilities, advantages, returns, and each step's weight in the minibatch's mean
    good: Tensor | None  # the teacher's actions


class Learner:
    """Minimizes PPO's clipped loss over minibatches of a rollout."""

    def __init__(self, network: PolicyNetwork, settings: PpoSettings, seed: int, processes: Processes) -> None:
        self._network, self._settings, self._processes = network, settings, processes
        self._parameters, self._rng = list(network.parameters()), np.random.default_rng(seed)
        self.optimizers = network.optimizers(settings.learning_rate, settings.optimizer)

    def learn(self, rollout: Rollout, progress: float, threads: Threads) -> dict[str, float]:
        """Update the weights, and return the curves."""
        settings, steps, began = self._settings, rollout.steps.reshape(-1), time.perf_counter()
        rate = settings.learning_rate_at(progress)
        for optimizer in self.optimizers.values():
            optimizer.param_groups[0]["lr"] = rate
        count = max(round(settings.keep * len(steps) / settings.batch_size), 1) * settings.batch_size
        kept = subsample(steps, count, self._rng)
        orders = (self._rng.permutation(kept) for _ in range(settings.n_epochs))
        minibatches = [rows for order in orders for rows in np.split(order, count // settings.batch_size)]
        passes = settings.passes(settings.batch_size, self._network.device)
        parts = ((part, steps["weight"][rows].sum()) for rows in minibatches for part in np.array_split(rows, passes))
        batches = threads.map(lambda part: self._micro_batch(steps.take(part[0]), part[1], rollout.teaching > 0), parts)
        updates = [self._update(itertools.islice(batches, passes), rollout.teaching) for _ in minibatches]
        losses = torch.stack(updates).mean(0).tolist()
        returns, values = (steps[name][steps["live"]] for name in ("return", "value"))
        explained = 1 - np.var(returns - values) / (np.var(returns) + 1e-12)
        rollout.seconds["learning"] = time.perf_counter() - began
        return dict(zip(_LOSSES, losses, strict=True)) | {"explained_variance": explained, "learning_rate": rate}

    def _micro_batch(self, steps: NDArray[np.void], total_weight: float, is_taught: bool) -> MicroBatch:
        device, weights = self._network.device, steps["weight"] / np.float32(max(total_weight, 1))
        numbers = staged(np.stack([steps["log_prob"], steps["advantage"], steps["return"], weights]), device)
        good = staged(steps["good"].copy(), device) if is_taught else None
        inputs = self._network.inputs(steps["observation"], steps["mask"])
        return MicroBatch(inputs, staged(steps["action"].copy(), device), numbers, good)

    def _update(self, minibatch: Iterable[MicroBatch], teaching: float) -> Tensor:
        self._network.zero_grad()
        curves = functools.reduce(torch.add, (self._add_gradients(batch, teaching) for batch in minibatch))
        self._processes.average([each.grad for each in self._parameters if each.grad is not None])
        torch.nn.utils.clip_grad_norm_(self._parameters, _MAX_GRADIENT_NORM)
        for optimizer in self.optimizers.values():
            optimizer.step()
        return curves

    def _add_gradients(self, batch: MicroBatch, teaching: float) -> Tensor:
        device = self._network.device
        log_probs, advantages, returns, weights = upload(batch.numbers, device)
        policy, values = self._network.policy_and_values(batch.inputs)
        log_ratios = policy.log_prob(upload(batch.actions, device)) - log_probs
        ratios = log_ratios.exp()
        clipped = ratios.clamp(1 - _CLIP_RANGE, 1 + _CLIP_RANGE)
        gains = torch.minimum(ratios * advantages, clipped * advantages)
        errors, entropies = (values - returns).square(), policy.entropy()
        losses = self._settings.vf_coef * errors - gains - self._settings.ent_coef * entropies
        if batch.good is not None:
            losses = losses - teaching * (policy.probability_of(upload(batch.good, device)) + 1e-6).log()
        torch.autograd.backward(losses @ weights)
        with torch.no_grad():
            curves = torch.stack([errors, -entropies, ratios - 1 - log_ratios, (ratios != clipped).float()])
            return torch.mv(curves, weights)


def subsample(steps: NDArray[np.void], count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Priority sampling: a step with a small advantage is seldom kept, and its "weight" makes up for that."""
    scores = np.abs(steps["advantage"]) + _LEAST_SCORE
    priorities = steps["live"] * scores / (1 - rng.random(len(steps)))
    order = np.argsort(-priorities)
    threshold = priorities[order[count]] if count < len(steps) else 0
    steps["weight"] = steps["live"] * np.maximum(threshold / scores, 1)
    return order[:count]


class Trainer:
    """One process's network, actor and learner."""

    def __init__(self, settings: PpoSettings, seed: int, is_trained: bool, processes: Processes) -> None:
        self._settings, self._processes, seed = settings, processes, (seed + processes.rank) % 2**63
        torch.manual_seed(seed)
        device = devices.choose_device(settings.device)
        precision = devices.choose_precision(settings.precision, device)
        self.network = PolicyNetwork(settings.architecture, precision).to(device)
        self._threads = Threads(device, devices.thread_count(settings.threads, device))
        self.actor = Actor(self.network, settings, seed, self._threads, is_trained)
        self.learner = Learner(self.network, settings, seed, processes)
        self.steps_per_update = settings.rollout_size * processes.count

    def agent(self) -> TrainedPolicy:
        return self.network.agent(**self._settings.env_options)

    def updates(self, progress_after: Callable[[int], float]) -> Generator[Rollout, None, None]:
        """Play the next rollout in one thread while another learns from the last. Yields each once it is learned from.

        `progress_after(steps)` is how far the run will be after that many more steps. The first process's answer holds
        for all, so that they stop together, and so do its weights.
        """
        processes, state = self._processes, TrainingState(self.network, self.learner.optimizers)
        state.restore(processes.broadcast(state.tensors()))
        rollouts = itertools.cycle([Rollout.blank(self._settings) for _ in range(2)])

        def play(progress: float) -> Callable[[], Rollout] | None:
            if progress >= 1:
                return None
            self.actor.network.load_state_dict(self.network.state_dict())
            return self._threads.act(functools.partial(self.actor.collect, next(rollouts), progress))

        with self._threads:
            playing = play(processes.broadcast(progress_after(0)))
            while playing is not None:
                began, rollout = time.perf_counter(), playing()
                now, then = processes.broadcast((progress_after(0), progress_after(self.steps_per_update)))
                playing = play(then)
                rollout.curves |= self.learner.learn(rollout, now, self._threads)
                rollout.curves["steps_per_second"] = self.steps_per_update / (time.perf_counter() - began)
                yield rollout


def train_ppo(
    folder: FilePath, *, resume: bool = False, report: Report | None = None, **settings: Any
) -> dict[str, Any]:
    """Train a policy with PPO in a run folder, and return what its run.json holds.

    `settings` are the options of `spider-gym train ppo`. `reward` may be your function, and `starts` a list.
    `report` is called with a dict after each update and each validation.
    """
    with Processes() as processes:
        if processes.rank > 0:
            return _train_beside_rank_0(settings, processes)
        run = open_run(folder, PpoSettings, settings, resume, report)
        if (count := run.record.setdefault("processes", processes.count)) != processes.count:
            launcher = "without torchrun" if count == 1 else f"under torchrun --nproc-per-node {count}"
            raise UsageError(
                f"cannot resume {folder} with {processes.count} processes: it trained with {count}."
                f" Resume it {launcher}, or begin a new run with --start-from {folder}"
            )
        starts_from_weights = not resume and run.settings.start_from is not None
        is_trained = resume or starts_from_weights
        processes.broadcast((run.settings.stored(), run.seed(), is_trained))
        trainer = Trainer(run.settings, run.seed(), is_trained, processes)
        if starts_from_weights:
            load_weights(trainer.network, str(run.settings.start_from))
        if run.settings.teacher is not None:
            run.record["learned_from"] = "planner"
        trainer.network.learned_from = run.record["learned_from"]

        def progress_after(steps: int) -> float:
            return max(run.progress, (run.steps + steps) / (run.settings.steps or math.inf))

        evaluate(trainer.agent(), deals=VALIDATION_DEALS[:1], max_steps=3)  # Compile before the clock starts.
        with run.training(trainer.network, trainer.agent, metadata=None, **trainer.learner.optimizers):
            if starts_from_weights:
                run.validate()
            with contextlib.closing(trainer.updates(progress_after)) as updates:
                for rollout in updates:
                    for part, seconds in rollout.seconds.items():
                        run.spend(part, seconds)
                    run.advance(trainer.steps_per_update, **rollout.curves)
        processes.broadcast(run.record)
        return run.record


def _train_beside_rank_0(given: dict[str, Any], processes: Processes) -> dict[str, Any]:
    """Under `torchrun`, the other processes play and learn. They have no `Run`, and never touch the folder."""
    stored, seed, is_trained = processes.broadcast()
    objects = {name: given[name] for name in ("reward", "starts") if name in given}
    settings = PpoSettings(**stored | objects)
    with devices.out_of_memory_names(settings.MEMORY_FLAG):
        for _ in Trainer(settings, seed, is_trained, processes).updates(lambda steps: math.nan):
            pass
    record: dict[str, Any] = processes.broadcast()
    return record
