"""`train planner`: the planner plays, and its value network learns from those games by TD(lambda)."""

import functools
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from spider_agents import planner, tensors
from spider_agents.planning.learn import RETURNS, add_gradient, first_weights, set_targets
from spider_agents.planning.search import Room
from spider_agents.planning.selfplay import GAME, MOST_SAMPLES, SAMPLE, is_sound, play_games
from spider_agents.planning.value import Floats
from spider_agents.tensors import Tensors
from spider_agents.training.run import Report, Run, adam_state, checkpoint_in, restore_adam
from spider_agents.training.settings import PlannerSettings
from spider_gym.core.deals import FIRST_RANDOM_DEAL, LAST_DEAL
from spider_gym.formats.files import FilePath

_DOCUMENT = {"format": planner.FORMAT, "version": planner.VERSION}
_AVERAGING = 0.003  # of each update, into the weights that play
_WARM_UP = 300  # updates; starting at the full rate undoes what `start_from` has learned
_ROUNDS_A_POINT = 16
# Until values have spread back to the opening, dealing looks like a short cut to better ones, so self-play resists it.
_MOVE_COST, _DEAL_COST = 0.002, 0.3
_GIVE_UP_AFTER = 3000  # positions; with fewer, open tables are given up, and the network learns to shun them


def train_planner(
    folder: FilePath, *, resume: bool = False, report: Report | None = None, **settings: Any
) -> dict[str, Any]:
    """Train in a run folder and return what its run.json holds. A step is one position learned from."""
    weights, stored, document = planner.read(checkpoint_in(folder)) if resume else (None, {}, None)
    run = Run(folder, "planner", PlannerSettings, settings, document, report)
    if weights is None:
        weights = first_weights(np.random.default_rng(run.seed()))
        if (start := run.settings.start_from) is not None:
            weights = planner.read(tensors.locate(None if start == "planner" else start, "planner.safetensors"))[0]
    trainer = _Trainer(run, weights, stored)
    with ThreadPoolExecutor(run.settings.workers) as trainer.pool:
        run.train(trainer)
    return run.record


def _play(weights: Floats, settings: PlannerSettings, games: NDArray[np.void]) -> NDArray[np.void]:
    samples, room = np.zeros(len(games) * MOST_SAMPLES, SAMPLE), Room.of(settings.budget, _GIVE_UP_AFTER)
    terms = planner.search_terms(settings.budget, _MOVE_COST, _DEAL_COST)
    return samples[: play_games(weights, terms, room, games, samples)]


class _Trainer:
    pool: ThreadPoolExecutor

    def __init__(self, run: Run[PlannerSettings], weights: Floats, stored: Tensors) -> None:
        self._run, self._rng, self._playing = run, np.random.default_rng(run.seed()), weights
        self._learning = planner.flattened(stored, "learning.") if stored else weights.copy()
        self._gradient = np.zeros_like(weights)
        self._parameter = torch.from_numpy(self._learning)
        self._parameter.grad = torch.from_numpy(self._gradient)
        # The large eps keeps a row that a batch seldom uses from taking a full step each time it does.
        self._adam = torch.optim.AdamW([self._parameter], betas=(0.9, 0.995), eps=1e-4, weight_decay=0.05, fused=True)
        restore_adam(self._adam, stored)
        # The latest samples, in a ring: sample n of the run is at n modulo its length.
        self._window = np.zeros(run.settings.window, SAMPLE)
        if stored:
            kept = stored.get("window", np.zeros(0))
            if kept.shape != (min(run.record["steps"], len(self._window)) * SAMPLE.itemsize,) or not is_sound(
                kept.astype(np.uint8).view(SAMPLE)
            ):
                raise ValueError(f"cannot resume {run.folder}: its stored positions are damaged. Use --start-from")
            self._window.view(np.uint8)[: len(kept)] = kept
        # Compile now, so that the run's minutes all go to learning.
        self._set_targets(0)
        add_gradient(weights, _play(weights, run.settings, self._draw(1)), np.zeros(1, np.int64), self._gradient)

    @property
    def _in_use(self) -> int:
        """How many of the latest samples are learned from: most of the run so far, as far as the window holds them."""
        return int(min(self._run.record["steps"] * 3 // 4 + 1, len(self._window)))

    def _set_targets(self, count: int) -> None:
        """Playing costs far more than learning, so old positions are kept, and given fresh targets."""
        settings = self._run.settings
        returns = np.array([(settings.gamma, settings.td_lambda, settings.win_bonus)], RETURNS)
        set_targets(self._playing, self._window, self._run.record["steps"], count, returns)

    def _draw(self, count: int) -> NDArray[np.void]:
        games = np.zeros(count, GAME)
        games["suits"] = self._rng.choice(self._run.settings.suits, count)
        games["deal"] = self._rng.integers(FIRST_RANDOM_DEAL, LAST_DEAL, count)
        return games

    def update(self) -> None:
        run, losses = self._run, []
        rounds: list[NDArray[np.void]] = []
        while len(rounds) < _ROUNDS_A_POINT and (not rounds or run.progress < 1):
            began, games = time.perf_counter(), self._draw(run.settings.games)
            play = functools.partial(_play, self._playing, run.settings)
            samples = np.concatenate(
                list(self.pool.map(play, np.array_split(games, min(len(games), 4 * run.settings.workers))))
            )
            self._window[np.arange(run.record["steps"], run.record["steps"] + len(samples)) % len(self._window)] = (
                samples
            )
            run.record["steps"] += len(samples)
            played = time.perf_counter()
            self._set_targets(len(samples) if rounds else self._in_use)
            losses += [
                self._learn() for _ in range(-(-int(len(samples) * run.settings.reuse + 1) // run.settings.batch))
            ]
            run.spend("playing", played - began)
            run.spend("learning", time.perf_counter() - played)
            rounds.append(games)
        games = np.concatenate(rounds)
        run.record["games"] = run.record.get("games", 0) + len(games)
        rates = {
            f"win_rate_{suits}_suit": games["won"][games["suits"] == suits].mean() for suits in set(games["suits"])
        }
        run.log(loss=float(np.mean(losses)), win_rate=games["won"].mean(), moves=games["moves"].mean(), **rates)

    def _learn(self) -> float:
        settings, steps = self._run.settings, self._run.record["steps"]
        picks = (steps - 1 - self._rng.integers(self._in_use, size=settings.batch)) % len(self._window)
        self._gradient[:] = 0
        loss = add_gradient(self._learning, self._window, picks, self._gradient)
        updates = float(self._adam.state[self._parameter].get("step", 0)) + 1
        falling = max(0.05, 1 - self._run.progress)
        self._adam.param_groups[0]["lr"] = settings.learning_rate * min(1, updates / _WARM_UP) * falling
        self._adam.step()
        torch.from_numpy(self._playing).lerp_(self._parameter, _AVERAGING)
        return loss

    def validate(self) -> None:
        agent = planner.Planner(self._playing, planner.search_terms(self._run.settings.validation_budget))
        self._run.validate(agent, planner.named(self._playing), _DOCUMENT)

    def checkpoint(self) -> None:
        stored = planner.named(self._playing) | planner.named(self._learning, "learning.") | adam_state(self._adam)
        self._run.checkpoint(stored | {"window": self._window[: self._run.record["steps"]].view(np.uint8)}, _DOCUMENT)
