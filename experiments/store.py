"""Where the experiments keep their results and their training runs, and how they measure an agent."""

import json
import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spider_agents import Evaluation
from spider_agents.training.record import RECORD, Record, read_record
from spider_app.speed import machine
from spider_gym.formats.files import write_atomically

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "experiments" / "results"
RUNS = ROOT / "runs"


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def hardware() -> dict[str, Any]:
    return machine() | {"cores_used": cores()}


def load(name: str) -> dict[str, Any]:
    path = RESULTS / f"{name}.json"
    document: dict[str, Any] = json.loads(path.read_bytes()) if path.exists() else {}
    return document


def save(name: str, document: dict[str, Any]) -> None:
    write_atomically(RESULTS / f"{name}.json", json.dumps(document, indent=1).encode() + b"\n")


def add(name: str, key: str, result: dict[str, Any]) -> None:
    """Store one of an experiment's results, with the hardware that gave it."""
    save(name, load(name) | {key: result | {"machine": hardware()}})


def train(line: str, folder: Path) -> Record:
    """Run a training command with `--out folder`, or resume it, unless it has finished."""
    begun_by, out = folder.with_name(f"{folder.name}.txt"), str(folder.relative_to(ROOT))
    if folder.exists() and begun_by.exists() and begun_by.read_text() != line:
        sys.exit(f"{folder} was trained by another command: delete it")
    write_atomically(begun_by, line.encode())
    begun = (folder / RECORD).exists()
    if not begun or not read_record(folder)["finished"]:
        program, *words = shlex.split(line)
        resume = [] if not begun else ["--resume"] if program == "python" else ["--resume", out]
        path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
        command = [sys.executable if program == "python" else program, *words, "--out", out, *resume]
        subprocess.run(command, cwd=ROOT, env=os.environ | {"PATH": path}, check=True)
    return read_record(folder)


def figures(result: Evaluation) -> dict[str, Any]:
    """The summary without the agent's name, which can be a path on this machine."""
    return {key: value for key, value in result.summary().items() if key != "agent"}


def wins(result: Evaluation) -> str:
    """A digit for each deal, so that stored results can be compared deal by deal."""
    return "".join(str(int(game.won)) for game in result.games)


def estimates(result: Evaluation) -> NDArray[np.float64]:
    """Three rows: each win probability that an agent noted in its replays, whether it won that game, and which game."""
    noted = [
        (note["value"], game.won, index)
        for index, game in enumerate(result.games)
        for note in game.replay.annotations.values()
    ]
    return np.array(noted).T
