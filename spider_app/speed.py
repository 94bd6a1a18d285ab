"""Measures how fast the environments and the search calls run."""

import gc
import math
import os
import platform
import statistics
import time
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from numpy.typing import NDArray

import spider_gym
from spider_gym import Game, Observation, View, potential
from spider_gym.checks import MissingExtra
from spider_gym.core._numba.jit import int64, jit_entry
from spider_gym.core.deals import FIRST_RANDOM_DEAL

ID = "SpiderSolitaire-v0"
SUITS = 2
CURVE = (1, 4, 16, 64, 256, 1024, 4096, 16384, 65536)
ROUNDS = 5
_SHORT_ROUND = 0.02  # seconds
_MAX_RECORDED_ACTIONS = 2**24
POOL = 100_000
_WARM_STEPS = 150  # By then episodes have begun to end, so the games of a batch are at mixed stages.

Timer: TypeAlias = Callable[[], float]  # one round's steps a second


@jit_entry
def _pick(masks: NDArray[np.int8], uniform: NDArray[np.float64], actions: NDArray[np.int64]) -> None:
    for row in range(len(masks)):
        mask, legal = masks[row], 0
        for action in range(len(mask)):
            legal += mask[action]
        left, action = int64(uniform[row] * legal), 0
        while left >= mask[action]:
            left -= mask[action]
            action += 1
        actions[row] = action


def random_legal(masks: Any, rng: np.random.Generator) -> NDArray[np.int64]:
    actions = np.empty(len(masks), np.int64)
    _pick(np.ascontiguousarray(masks, np.int8), rng.random(len(masks)), actions)
    return actions


def _timer(reset: Callable[[], Any], step: Callable[[Any], Any], choose: Callable[[], Any], seconds: float) -> Timer:
    """Record a seeded run's actions, and time the same run again without choosing them."""
    reset()
    actions: list[Any] = []
    spent, steps = 0.0, 0
    while len(actions) < _WARM_STEPS + 3 or (spent < seconds and steps < _MAX_RECORDED_ACTIONS):
        actions.append(choose())
        began = time.perf_counter()
        step(actions[-1])
        if len(actions) > _WARM_STEPS:
            spent, steps = spent + time.perf_counter() - began, steps + np.size(actions[-1])
    warm, timed = actions[:_WARM_STEPS], actions[_WARM_STEPS:]

    def run() -> float:
        reset()
        for action in warm:
            step(action)
        began = time.perf_counter()
        for action in timed:
            step(action)
        return steps / (time.perf_counter() - began)

    return run


def _single(name: str, seconds: float, **options: Any) -> Timer:
    env, rng = gymnasium.make(name, **options), np.random.default_rng(0)
    masks = getattr(env.unwrapped, "action_masks", lambda: np.ones(2))

    def step(action: int) -> None:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()

    return _timer(lambda: env.reset(seed=0), step, lambda: int(random_legal(masks()[None], rng)[0]), seconds)


def _vector(games: int, seconds: float, starts: list[Game] | list[View] | None = None, **options: Any) -> Timer:
    envs: Any = gymnasium.make_vec(ID, games, suits=SUITS, **options)
    envs.set_starts(starts)
    rng = np.random.default_rng(0)
    return _timer(lambda: envs.reset(seed=0), envs.step, lambda: random_legal(envs.action_masks(), rng), seconds)


def _sb3(venv: Any, seconds: float) -> Timer:
    rng = np.random.default_rng(0)
    return _timer(
        lambda: (venv.seed(0), venv.reset()),
        venv.step,
        lambda: random_legal(np.stack(venv.env_method("action_masks")), rng),
        seconds,
    )


def _medians(timers: dict[Any, Timer], count: int = ROUNDS) -> dict[Any, float]:
    """The timers take turns, so that a machine's changes of pace fall on all alike."""
    gc.collect()
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(count)]
    return {name: statistics.median(rates[name] for rates in rounds) for name in timers}


def paths(seconds: float) -> list[dict[str, Any]]:
    """Steps a second of each way to run the environment, beside CartPole-v1. The SB3 rows need the `train` extra."""
    timers = {
        ("CartPole-v1", 1): _single("CartPole-v1", seconds),
        ("gymnasium.make", 1): _single(ID, seconds, suits=SUITS),
        ("make_vec", 1024): _vector(1024, seconds),
        ("make_vec, features", 1024): _vector(1024, seconds, observation="features"),
    }
    try:
        timers["SB3 adapter", 256] = _sb3(spider_gym.sb3.make_vec_env(256, suits=SUITS), seconds)
    except MissingExtra:
        pass
    else:
        from stable_baselines3.common.vec_env import DummyVecEnv

        timers["SB3 DummyVecEnv", 256] = _sb3(DummyVecEnv([lambda: gymnasium.make(ID, suits=SUITS)] * 256), seconds)
    rates = _medians(timers)
    return [
        {"path": path, "games": games, "steps_per_second": rate, "times_cartpole": rate / rates["CartPole-v1", 1]}
        for (path, games), rate in rates.items()
    ]


def custom(seconds: float) -> list[dict[str, Any]]:
    """Steps a second of 1,024 games with a user's reward, observation or starts, beside the built-in ones."""
    pool = [Game(SUITS, FIRST_RANDOM_DEAL + index) for index in range(POOL)]  # These play as long as fresh deals do.
    tops = Observation(lambda views: views.top, gymnasium.spaces.Box(0, 127, (10,), np.int8))
    cases: dict[str, dict[str, Any]] = {
        "built in": {},
        "reward from the action": {"reward": lambda t: t.won - 0.1 * (t.action == 100)},
        "potential over hidden": {"reward": potential(lambda views: -views.hidden.sum(1))},
        "observation of the tops": {"observation": tops},
        f"{POOL:,} Games as starts": {"starts": pool},
        f"{POOL:,} Views as starts": {"starts": [game.view() for game in pool]},
    }
    parts = math.ceil(seconds / _SHORT_ROUND)  # The shares are close to 1, so a machine's drift must cancel well.
    timers = {name: _vector(1024, seconds / parts, **options) for name, options in cases.items()}
    rates = _medians(timers, ROUNDS * parts)
    return [{"case": name, "steps_per_second": rate, "share": rate / rates["built in"]} for name, rate in rates.items()]


def curve(seconds: float, threads: int) -> Iterator[dict[str, Any]]:
    """Steps a second of `make_vec` at each batch size, on one thread and on `threads`."""
    for games in CURVE:
        rates = _medians({count: _vector(games, seconds, threads=count) for count in (1, threads)})
        yield {"games": games, "one_thread": rates[1], "threads": threads, "threaded": rates[threads]}


def _positions(count: int) -> list[Game]:
    """Games after 60 random moves, each with a move left."""
    rng = np.random.default_rng(0)
    games: list[Game] = []
    while len(games) < count:
        game = Game(SUITS, int(rng.integers(2**32, 2**63)))
        for _ in range(60):
            if moves := game.legal_moves():
                game.play(moves[rng.integers(len(moves))])
        games += [game] * bool(game.legal_moves())
    return games


def calls(seconds: float) -> list[dict[str, Any]]:
    """Microseconds a call, for what search agents live on, and for a frame."""
    from spider_gym.render.frames import draw

    games, rng = _positions(200), np.random.default_rng(0)
    views, records = [game.view() for game in games], [game.to_dict() for game in games[:10]]
    plays = [(game, moves[rng.integers(len(moves))]) for game in games for moves in [game.legal_moves()]]
    work: dict[str, Callable[[], list[Any]]] = {
        "game.copy": lambda: [game.copy() for game in games],
        "game.play": lambda: [game.play(move) for game, move in plays],
        "game.pop": lambda: list(map(Game.pop, games)),
        "game.legal_moves": lambda: [game.legal_moves() for game in games],
        "game.view": lambda: [game.view() for game in games],
        "view.sample": lambda: [view.sample(rng) for view in views],
        "view.key": lambda: [view.key() for view in views],
        "rgb_array frame": lambda: [draw(record).shape for record in records],
    }
    times: dict[str, list[float]] = {name: [] for name in work}
    while len(times["game.copy"]) < ROUNDS or sum(map(sum, times.values())) < seconds * 1e4:
        for name, job in work.items():
            began, done = time.perf_counter(), len(job())
            times[name].append((time.perf_counter() - began) / done * 1e6)
    return [{"call": name, "microseconds": statistics.median(values)} for name, values in times.items()]


def machine() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    models = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return {
        "processor": models[0].partition(":")[2].strip() if models else platform.processor() or platform.machine(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        **{name: version(name) for name in ("gymnasium", "numba", "numpy")},
    }
