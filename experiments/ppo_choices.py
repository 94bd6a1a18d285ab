"""Which of `train ppo`'s choices matter: each is changed alone, for the same number of steps. About a minute each."""

import sys
import tempfile
import warnings
from typing import Any

import spider_agents
import store
from spider_agents.evaluation.evaluate import VALIDATION_DEALS
from spider_agents.training import train_ppo

STEPS = 400_000
CHOICES: dict[str, dict[str, Any]] = {
    "the defaults": {},
    "--no-avoid-repeats": {"avoid_repeats": False},
    "--reward score": {"reward": "score"},
    "--reward score --avoid-repeats": {"reward": "score", "avoid_repeats": True},
    "--reward win": {"reward": "win"},
    "--gamma 0.998": {"gamma": 0.998},
    "--gae-lambda 0.95": {"gae_lambda": 0.95},
    "--width 32": {"width": 32},
}


def main(names: list[str]) -> None:
    warnings.filterwarnings("ignore", "with the score reward")
    for name in names or CHOICES:
        with tempfile.TemporaryDirectory() as folder:
            settings: dict[str, Any] = {"suits": [1, 2], "steps": STEPS, "validation_games": 1, "threads": 1}
            record = train_ppo(folder, **settings | CHOICES[name])
            result = {"settings": record["settings"], "steps": record["steps"]}
            for style, suit_counts in (("likeliest", (1, 2)), ("sampled", (1,))):
                agent = spider_agents.make("ppo", path=folder, deterministic=style == "likeliest")
                result[style] = store.measure(agent, suit_counts, VALIDATION_DEALS[:500])
        store.add("ppo_choices", name, result)


if __name__ == "__main__":
    main(sys.argv[1:])
