"""Train and evaluate the scoreboard's baselines: about five core-hours in all. Run it again, and it goes on.

python experiments/baselines.py ppo --steps 1000000 --suits 2     # one row
python experiments/baselines.py --tune                            # the choice of each learning rate
"""

import argparse
import itertools

import spider_agents
import store
from spider_agents import protocol, scoreboard
from spider_agents.protocol import FinishedRun
from spider_gym.checks import SUIT_COUNTS

COMMANDS = {
    "ppo": "spider-gym train ppo",
    "pqn": "python examples/pqn.py",
    "ppo-score": "spider-gym train ppo --reward score",
    "sb3-mlp": "spider-gym train sb3 --policy MlpPolicy --learning-rate 0.004",
}
# Each trainer's own learning rate, with half and twice that.
RATES = {"ppo": 0.003, "pqn": 0.002, "ppo-score": 0.003, "sb3-mlp": 0.002}
TUNING = "--suits 2 --steps 1000000 --seed 100 --threads 1 --validation-games 1000"


def training_suits(steps: int, suits: int) -> list[int]:
    """At the larger budget, one run learns all three tasks."""
    return [suits] if steps == protocol.BUDGETS[0] else list(SUIT_COUNTS)


def command(name: str, steps: int, suits: int) -> str:
    """What trains a row's runs, without their `--seed` and `--out`."""
    listed, points = " ".join(map(str, training_suits(steps, suits))), 5 if steps == protocol.BUDGETS[0] else 10
    validation = f"--validate-steps {steps // points} --validation-games 200"
    return f"{COMMANDS[name]} --suits {listed} --steps {steps} --threads 1 {validation}"


def remake(name: str, steps: int, suits: int, seed: int, ray: str | None) -> None:
    line = f"{command(name, steps, suits)} --seed {seed}"
    folder = store.RUNS / "baselines" / f"{name}-{steps}-{''.join(map(str, training_suits(steps, suits)))}-{seed}"
    store.train(line, folder)
    run = FinishedRun.read(folder)
    result = spider_agents.evaluate(spider_agents.make("ppo", path=run.weights), suits, protocol.DEALS, ray=ray)
    scoreboard.store(
        name, steps, run, result, command=line, precision=run.record["precision"], machine=store.hardware()
    )
    print(f"{line}: won {result.win_rate:.1%}", flush=True)


def tune(name: str) -> None:
    tried = {}
    for rate in (RATES[name] / 2, RATES[name], RATES[name] * 2):
        run = store.train(f"{COMMANDS[name]} {TUNING} --learning-rate {rate}", store.RUNS / "tuning" / f"{name}-{rate}")
        tried[str(rate)] = {key: run["validation"][-1][key]["2"] for key in ("win_rate", "mean_runs")}
    store.add("tuning", name, {"rates": tried})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(COMMANDS), help=f"of {', '.join(COMMANDS)}; by default all")
    parser.add_argument("--steps", type=int, nargs="+", choices=protocol.BUDGETS, default=protocol.BUDGETS)
    parser.add_argument("--suits", type=int, nargs="+", choices=SUIT_COUNTS, default=SUIT_COUNTS)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(protocol.SEEDS))
    parser.add_argument("--missing", action="store_true", help="leave the seeds that are stored as they are")
    parser.add_argument("--ray", metavar="ADDRESS", help="evaluate on a Ray cluster")
    parser.add_argument("--tune", action="store_true")
    args = parser.parse_args()
    if unknown := set(args.names) - COMMANDS.keys():
        parser.error(f"there is no baseline {min(unknown)}: give some of {', '.join(COMMANDS)}")
    for name in args.names:
        if args.tune:
            tune(name)
            continue
        for steps in (steps for steps in args.steps if steps in scoreboard.BASELINES[name]):
            for seed, suits in itertools.product(args.seeds, args.suits):
                if not args.missing or seed not in scoreboard.stored_seeds(name, steps, suits):
                    remake(name, steps, suits, seed, args.ray)


if __name__ == "__main__":
    main()
