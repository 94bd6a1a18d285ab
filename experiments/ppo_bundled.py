"""The bundled policy, from nothing, in stages. Each begins with weights from the one before.

Run it again, and it goes on from the folders in runs/. To train further, add a stage and give `--missing`, which skips
the stages that are stored and so begins with the bundled weights.
"""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import store
from spider_agents import tensors
from spider_agents.policy import weights
from spider_agents.training.record import provenance


class Stage(NamedTuple):
    options: str
    threads: int = 1
    processes: int = 1
    hands_on: str = tensors.BEST  # the file in its folder that the next stage begins with

    def steps_kept(self, run: dict[str, Any]) -> int:
        """How far the weights that it hands on had trained."""
        return int((run["best"] if self.hands_on == tensors.BEST else run)["steps"])


STAGES = [
    Stage(
        "--size medium --layers 1 --suits 1 1 2 2 2 4 4 --steps 120000000"
        " --validation-games 1000 --validate-steps 10000000",
        threads=2,
    ),
    Stage(
        "--layers 4 --suits 1 2 2 2 4 4 4 4 --steps 20000000 --learning-rate 0.001 --ent-coef 0.005 --stall 50"
        " --validation-games 1000 --validate-steps 10000000"
    ),
    Stage(
        "--suits 1 2 2 2 4 4 4 4 --steps 20000000 --learning-rate 0.0007 --gamma 0.998 --ent-coef 0.005 --stall 50"
        " --validation-games 1000 --validate-steps 10000000"
    ),
    Stage(
        "--suits 1 2 2 2 4 4 4 --steps 16000000 --seed 1 --learning-rate 0.0007 --gamma 0.999 --ent-coef 0.005"
        " --stall 50 --validation-games 1000 --validate-steps 30000000",
        processes=2,
        hands_on=tensors.CHECKPOINT,
    ),
    Stage(
        "--suits 1 2 2 2 4 4 4 4 --steps 92000000 --seed 2 --learning-rate 0.0004 --gamma 0.998 --ent-coef 0.003"
        " --stall 50 --validation-games 2000 --validate-steps 40000000",
        processes=2,
    ),
    Stage(
        "--suits 1 1 2 2 2 4 4 4 --steps 150000000 --seed 3 --learning-rate 0.0003 --gamma 0.998 --ent-coef 0.002"
        " --stall 50 --validation-games 2000 --validate-steps 50000000",
        processes=2,
        hands_on=tensors.CHECKPOINT,
    ),
]


def stored_stages() -> list[tuple[Stage, dict[str, Any]]]:
    """Each stage that has been trained, with its record."""
    return list(zip(STAGES, store.load("ppo_bundled")["stages"], strict=False))


def folder_of(number: int) -> str:
    """The weights' file records it, so it is relative."""
    return f"runs/bundled-{number}"


def weights_of(number: int) -> str:
    return f"{folder_of(number)}/{STAGES[number - 1].hands_on}"


def command(number: int, start: str | None = None) -> str:
    """What trains a stage, counted from 1, without its `--out`."""
    stage = STAGES[number - 1]
    launcher = f"torchrun --nproc-per-node {stage.processes} --no-python " if stage.processes > 1 else ""
    begin = f"--start-from {start or weights_of(number - 1)} " if number > 1 else ""
    return f"{launcher}spider-gym train ppo {begin}{stage.options} --threads {stage.threads}"


def bundle(file: Path) -> None:
    """Make these weights `ppo`. A checkpoint's optimizers and curves are left out."""
    stored, metadata = weights.read(file)
    if (run := metadata.pop("run", None)) is not None:
        metadata["training"] = provenance(run)
        metadata["validation"] = run["validation"][-1]
    network = tensors.select(stored, weights.architecture_of(metadata).weight_shapes())
    tensors.save(tensors.BUNDLED / weights.BUNDLED, network, metadata)


def main(missing: bool) -> None:
    stages = store.load("ppo_bundled")["stages"] if missing else []
    start, numbers = "ppo" if stages else None, range(len(stages) + 1, len(STAGES) + 1)
    for number in numbers:
        run = store.train(command(number, start), store.ROOT / folder_of(number))
        kept = {part: run[part] for part in ("settings", "steps", "seconds", "validation", "best")}
        stages.append(kept | {"machine": store.hardware()})
        start = None
    if numbers:
        bundle(store.ROOT / weights_of(numbers[-1]))
    store.save("ppo_bundled", {"stages": stages})


if __name__ == "__main__":
    main("--missing" in sys.argv[1:])
