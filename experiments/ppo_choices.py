"""Which of `train ppo`'s choices matter: each is changed alone, with three seeds. About twenty minutes on one core.

The runs are kept in runs/, and one that was stopped starts again, so that every run is the same as an unbroken one.
"""

import hashlib
import shutil
import warnings
from pathlib import Path
from typing import Any

import spider_agents
import store
from spider_agents import Aggregate, tensors
from spider_agents.evaluation.evaluate import VALIDATION_DEALS
from spider_agents.training import train_ppo

# With no validation on the way, the weights that count are the last ones, however busy the machine is.
SHARED: dict[str, Any] = {
    "suits": [1, 2],
    "steps": 400_000,
    "validation_games": 1,
    "validate_every": 86_400,
    "threads": 1,
}
CHOICES: dict[str, dict[str, Any]] = {
    "the defaults": {},
    "--no-avoid-repeats": {"avoid_repeats": False},
    "--reward score": {"reward": "score"},
    "--reward score --avoid-repeats": {"reward": "score", "avoid_repeats": True},
    "--reward win": {"reward": "win"},
    "--optimizer adam": {"optimizer": "adam"},
    "--keep 1": {"keep": 1.0},
    "--size small": {"size": "small"},
    "--size small --teacher planner": {"size": "small", "teacher": "planner"},
}
# Each test's suit count, and whether the policy takes its likeliest action.
TESTS = {"1 suit": (1, True), "2 suits": (2, True), "1 suit, sampling": (1, False)}
DEALS = VALIDATION_DEALS[:500]


def trained(name: str, seed: int) -> Path:
    folder = store.RUNS / "ppo_choices" / f"{list(CHOICES).index(name)}-{seed}"
    if not (folder / tensors.BEST).exists():
        shutil.rmtree(folder, ignore_errors=True)
        train_ppo(folder, seed=seed, **SHARED | CHOICES[name])
    return folder


def digest(folder: Path) -> str:
    """Of the weights alone, since the file's metadata holds times."""
    weights = tensors.read(folder / tensors.BEST)[0]
    return hashlib.sha256(b"".join(weights[name].tobytes() for name in sorted(weights))).hexdigest()[:16]


def measured(name: str, folders: list[Path], suits: int, deterministic: bool) -> Aggregate:
    agents = [spider_agents.make("ppo", path=folder, deterministic=deterministic) for folder in folders]
    return spider_agents.aggregate([spider_agents.evaluate(agent, suits, DEALS) for agent in agents], name=name)


def main() -> None:
    warnings.filterwarnings("ignore", "with the score reward")
    results, defaults = {}, dict[str, Aggregate]()
    for name, change in CHOICES.items():
        folders = [trained(name, seed) for seed in store.SEEDS]
        won = {test: measured(name, folders, *terms) for test, terms in TESTS.items()}
        results[name] = {
            "settings": SHARED | change,
            "weights": dict(zip(map(str, store.SEEDS), map(digest, folders), strict=True)),
            "won": {test: each.summary() for test, each in won.items()},
            "less_the_defaults": {
                test: spider_agents.compare(won[test], defaults[test]).summary() for test in defaults
            },
            "machine": store.hardware(),
        }
        defaults = defaults or won
    store.save("ppo_choices", results)


if __name__ == "__main__":
    main()
