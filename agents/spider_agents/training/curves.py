"""Learning curves from runs' records, and their mean over seeds. This module loads without torch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spider_agents.evaluation.statistics import mean_interval
from spider_agents.training.record import MAX_CURVE_POINTS, Record

Floats = NDArray[np.float64]
VALIDATION = "validation/"  # how the names of the validation's curves begin


class Curve(NamedTuple):
    x: Floats
    y: Floats


class Band(NamedTuple):
    """A mean over runs, and its 95% interval."""

    x: Floats
    mean: Floats
    low: Floats
    high: Floats


def curves_of(record: Record, x: str = "steps") -> dict[str, Curve]:
    """A run's curves against "steps" or "seconds", by name: "value_loss", say, or "validation/win_rate_2_suit"."""
    found: dict[str, list[tuple[float, float]]] = {}
    try:
        for point in [*map(_flattened, record["validation"]), *record["curve"]]:
            for name in point.keys() - {"steps", "seconds"}:
                found.setdefault(name, []).append((float(point[x]), float(point[name])))
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise ValueError("its curves are damaged") from None
    return {name: Curve(*np.array(sorted(points)).T) for name, points in sorted(found.items())}


def _flattened(validation: dict[str, Any]) -> dict[str, Any]:
    measures = ((name, *entry) for name in ("win_rate", "mean_runs") for entry in validation[name].items())
    values = {f"{VALIDATION}{name}_{suits}_suit": value for name, suits, value in measures}
    return values | {"steps": validation["steps"], "seconds": validation["seconds"]}


def band(curves: Sequence[Curve]) -> Band | None:
    """Over the span that two or more curves all cover; None if there is none. Between its points a curve is a line."""
    first, last = max(curve.x[0] for curve in curves), min(curve.x[-1] for curve in curves)
    if len(curves) < 2 or first > last:
        return None
    x = np.unique(np.concatenate([curve.x for curve in curves]))
    x = x[(first <= x) & (x <= last)]
    if len(x) > MAX_CURVE_POINTS:
        x = np.linspace(first, last, MAX_CURVE_POINTS)
    values = np.array([np.interp(x, *curve) for curve in curves])
    return Band(x, values.mean(0), *np.array([mean_interval(column) for column in values.T]).T)
