"""What the trainers of the policy network share: how a run opens, and the optimizer's settings."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from spider_agents.training.run import Report, Run
from spider_agents.training.settings import PolicySettings
from spider_agents.training.weights import architecture_in, read_weights
from spider_gym.formats.files import FilePath

P = TypeVar("P", bound=PolicySettings)
ADAM = {"eps": 1e-5, "fused": True}


def open_run(
    folder: FilePath,
    kind: type[P],
    given: Mapping[str, Any],
    resume: bool,
    report: Report | None,
    run_class: type[Run[P]] = Run,
) -> Run[P]:
    """A new run takes its network and its "learned_from" from the weights that it begins with."""
    learned_from: str | None = "rewards"
    if not resume and (settings := kind.of(given)).start_from is not None:
        stored, metadata = read_weights(settings.start_from, settings.env_options["observation"])
        learned_from = metadata.get("learned_from")
        if (architecture := architecture_in(stored, metadata)) is not None:
            given = settings.fitted_to(architecture, given)
    run = run_class(folder, kind, resume=resume, report=report, **given)
    run.record.setdefault("learned_from", learned_from)
    return run


def learning_rate(settings: PolicySettings, progress: float) -> float:
    """Level for the first half of the run, and then falling to a fiftieth."""
    return settings.learning_rate * float(np.clip(2 * (1 - progress), 0.02, 1))
