"""What the trainers of the policy network share: how a run opens, and the optimizer's settings."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from spider_agents.training.run import Report, Run
from spider_agents.training.settings import PolicySettings
from spider_agents.training.weights import read_weights
from spider_gym.formats.files import FilePath

P = TypeVar("P", bound=PolicySettings)
ADAM = {"eps": 1e-5, "fused": True}
_ZIP_FIRST_BIAS = "layers.column.bias"  # A .zip has no metadata, but this tensor's length is a SpiderPolicy's width.


def open_run(folder: FilePath, kind: type[P], given: Mapping[str, Any], resume: bool, report: Report | None) -> Run[P]:
    """A new run takes its width and its "learned_from" from the weights that it begins with."""
    run = Run(folder, kind, resume=resume, report=report, **given)
    run.record.setdefault("learned_from", "rewards")
    if not resume and (source := run.settings.start_from) is not None:
        stored, metadata = read_weights(source)
        width = metadata.get("width") or len(stored.get(_ZIP_FIRST_BIAS, ())) or run.settings.width
        if given.get("width", width) != width:
            raise ValueError(f"{source} has width {width}: leave out the width to start from it")
        run.settings.width = run.record["settings"]["width"] = width
        run.record["learned_from"] = metadata.get("learned_from")
    return run


def learning_rate(run: Run[P]) -> float:
    """Level for the first half of the run, and then falling to a fiftieth."""
    return run.settings.learning_rate * float(np.clip(2 * (1 - run.progress), 0.02, 1))
