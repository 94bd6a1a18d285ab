"""The planner as a teacher. `speed`: labels a second. `labels`: games that follow them. `dagger`: the example's run.

The first takes under a minute and needs a quiet machine. The others do not depend on time, and take some minutes.
"""

import runpy
import sys
import time
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import store
from spider_agents import evaluate, planner
from spider_agents.evaluation import VALIDATION_DEALS
from spider_gym.vector import SpiderVectorEnv

BUDGET, GAMES = 200, 200
ENVS, STEPS, MISTAKES = 128, 300, 0.3


def random_of(choices: NDArray[Any], rng: np.random.Generator) -> Any:
    """One of each row's marked actions."""
    return (choices * (1 + rng.random(choices.shape))).argmax(1)


def labels_a_second(suits: int) -> float:
    teacher, rng = planner.load(budget=BUDGET), np.random.default_rng(0)
    envs = SpiderVectorEnv(ENVS, suits=suits, avoid_repeats=True, autoreset_mode="SameStep")
    (_, infos), seconds = envs.reset(seed=0), 0.0
    teacher.label(envs.views())  # compiles
    for _ in range(STEPS):
        began = time.perf_counter()
        good, _ = teacher.label(envs.views(), infos["action_mask"])
        seconds += time.perf_counter() - began
        *_, infos = envs.step(random_of(np.where(rng.random((ENVS, 1)) < MISTAKES, infos["action_mask"], good), rng))
    return ENVS * STEPS / seconds


def wins_by_labels(suits: int) -> int:
    teacher, rng, deals = planner.load(budget=BUDGET), np.random.default_rng(0), VALIDATION_DEALS[:GAMES]
    envs = SpiderVectorEnv(GAMES, suits=suits, avoid_repeats=True, deals=deals, autoreset_mode="Disabled")
    (_, infos), live = envs.reset(seed=0), np.ones(GAMES, np.bool_)
    while live.any():
        good, _ = teacher.label(envs.views(), infos["action_mask"] * live[:, None])
        _, _, terminated, truncated, infos = envs.step(random_of(good, rng))
        live &= ~(terminated | truncated)
    return int(envs.views().won.sum())


def speed() -> None:
    rates = {str(suits): labels_a_second(suits) for suits in (1, 2, 4)}
    store.add("planner_teacher", "speed", {"budget": BUDGET, "labels": ENVS * STEPS, "labels_a_second": rates})


def labels() -> None:
    runs = {
        str(suits): {
            "labels": wins_by_labels(suits),
            "planner": evaluate(planner.load(budget=BUDGET), suits, VALIDATION_DEALS[:GAMES]).wins,
        }
        for suits in (1, 2, 4)
    }
    store.add("planner_teacher", "labels", {"budget": BUDGET, "games": GAMES, "suits": runs})


def dagger() -> None:
    torch.set_num_threads(1)
    sys.path.insert(0, str(store.ROOT / "examples"))
    example = runpy.run_path(str(store.ROOT / "examples" / "dagger.py"))
    result = example["common"].validate(example["train"](), "DAgger")
    store.add("planner_teacher", "dagger", {"labels": example["STEPS"], "result": store.figures(result)})


if __name__ == "__main__":
    for name in sys.argv[1:] or ("speed", "labels", "dagger"):
        {"speed": speed, "labels": labels, "dagger": dagger}[name]()
