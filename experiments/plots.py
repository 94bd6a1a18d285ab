"""The published plots, each drawn from stored results."""

from collections.abc import Callable
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from tables import SUITS

_POINTS_A_MEAN = 15


def _finish(axes: Any, **settings: Any) -> None:
    axes.set(**settings)
    axes.grid(alpha=0.3)
    axes.legend()


def _speed(figure: Figure, results: dict[str, Any]) -> None:
    axes, games = figure.subplots(), [row["games"] for row in results["curve"]]
    axes.plot(games, [row["one_thread"] for row in results["curve"]], "o-", label="make_vec, one thread")
    axes.plot(games, [row["threaded"] for row in results["curve"]], "s-", label="make_vec, two threads")
    axes.axhline(results["paths"][0]["steps_per_second"], color="grey", linestyle="--", label="CartPole-v1")
    _finish(axes, xscale="log", yscale="log", xlabel="games in the batch", ylabel="steps a second")


def _validation(figure: Figure, run: dict[str, Any]) -> None:
    axes, points = figure.subplots(), run["validation"]
    for suits, label in SUITS.items():
        axes.plot([p["steps"] / 1e6 for p in points], [100 * p["win_rate"][suits] for p in points], ".-", label=label)
    _finish(axes, xlabel="million steps", ylabel="% of validation games won", xlim=(0, None), ylim=(0, 100))


def _self_play(figure: Figure, run: dict[str, Any]) -> None:
    """Self-play has far more games than validation, so its curve shows smaller gains."""
    _validation(figure, run)
    (axes,), starts = figure.axes, range(0, len(run["curve"]), _POINTS_A_MEAN)
    groups = [run["curve"][start : start + _POINTS_A_MEAN] for start in starts]
    steps = [fmean(point["steps"] for point in group) / 1e6 for group in groups]
    for index, suits in enumerate(SUITS):
        rates = [100 * fmean(point[f"win_rate_{suits}_suit"] for point in group) for group in groups]
        axes.plot(steps, rates, "--", color=f"C{index}")
    axes.set(ylabel="% of games won", title="solid: validation; dashed: self-play")


def _planner(figure: Figure, variants: dict[str, Any], agents: dict[str, Any]) -> None:
    figure.set_figwidth(10)
    presets = {name: agents[f"planner@{name}"]["benchmark"] for name in ("fast", "default", "strong")}
    panels: Any = figure.subplots(1, len(SUITS), sharex=True, sharey=True)
    for axes, (suits, title) in zip(panels, SUITS.items(), strict=True):
        for (name, variant), marker in zip(variants.items(), "os^", strict=True):
            points = variant["budgets"] | (presets if name == "the planner" else {})
            results = {budget: point[suits] for budget, point in points.items()}
            times = [each["seconds_per_game"] for each in results.values()]
            rates = [100 * each["win_rate"] for each in results.values()]
            errors = [
                [100 * abs(each["interval"][end] - each["win_rate"]) for each in results.values()] for end in (0, 1)
            ]
            axes.errorbar(times, rates, errors, marker=marker, markersize=4, capsize=2, label=name)
            for budget, time, rate in zip(results, times, rates, strict=True):
                if budget in presets:
                    axes.annotate(budget, (time, rate), (0, -17), textcoords="offset points", ha="center", size=8)
        axes.set(title=title, xscale="log", xlabel="seconds a game")
        axes.margins(x=0.1)
        axes.grid(alpha=0.3)
    _finish(panels[0], ylabel="% of games won", ylim=(0, 102))


# Each picture's name, the results that it is drawn from, and how.
PLOTS: dict[str, tuple[tuple[str, ...], Callable[..., None]]] = {
    "speed.png": (("env_speed",), _speed),
    "ppo.png": (("ppo_bundled",), _validation),
    "planner_training.png": (("planner_bundled",), _self_play),
    "planner.png": (("planner_budgets", "agents"), _planner),
}
