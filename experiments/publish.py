"""Write every published table and plot from experiments/results/. With `--check`, list what is out of date instead."""

import hashlib
import io
import json
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import ppo_bundled
import store
from spider_agents import scoreboard
from spider_agents.policy.network import SIZES
from spider_agents.protocol import BUDGETS
from spider_app.cli.scoreboard import draw as draw_curves
from spider_gym.formats.files import write_atomically
from tables import SUITS, TABLES

PAGES = [store.ROOT / "README.md", *sorted((store.ROOT / "docs").glob("*.md"))]
IMAGES = store.ROOT / "docs" / "images"
_BLOCK = re.compile(r"(<!-- begin (\w+) -->\n).*?(<!-- end \2 -->)", re.DOTALL)


def _speed(results: dict[str, Any]) -> Any:
    figure, games = Figure(figsize=(7, 3.8), layout="constrained"), [row["games"] for row in results["curve"]]
    axes = figure.subplots()
    axes.plot(games, [row["one_thread"] for row in results["curve"]], "o-", label="make_vec, one thread")
    axes.plot(games, [row["threaded"] for row in results["curve"]], "s-", label="make_vec, two threads")
    axes.axhline(results["paths"][0]["steps_per_second"], color="grey", linestyle="--", label="CartPole-v1")
    axes.set(xscale="log", yscale="log", xlabel="games in the batch", ylabel="steps a second")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def _size_curves() -> dict[str, dict[str, Any]]:
    """For each suit count and network, steps and validation win rates. A stage counts on from its start's steps."""
    curves: dict[str, dict[str, Any]] = {suits: {} for suits in SUITS}
    for row in scoreboard.shipped_rows():
        if (row.agent, row.budget) == ("ppo", BUDGETS[-1]):
            curves[str(row.suits)]["width 64, 1 layer (small)"] = np.mean(row.curves, 0).round(4).tolist()
    before = 0
    for stage, run in ppo_bundled.stored_stages():
        width, layers = run["settings"]["width"], run["settings"]["layers"]
        label = f"width {width}, {layers} layer{'s' * (layers > 1)}" + " (medium)" * (layers == SIZES["medium"].layers)
        for suits in SUITS:
            steps, rates = curves[suits].setdefault(label, ([], []))
            steps += [before + point["steps"] for point in run["validation"]]
            rates += [point["win_rate"][suits] for point in run["validation"]]
        before += stage.steps_kept(run)
    return curves


def _sizes(curves: dict[str, dict[str, Any]]) -> Any:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for axes, (suits, title) in zip(figure.subplots(1, len(SUITS)), SUITS.items(), strict=True):
        for label, (steps, rates) in curves[suits].items():
            axes.plot(np.divide(steps, 1e6), np.multiply(rates, 100), ".-", label=label)
        axes.set(title=title, xlabel="million steps", xlim=(0, None))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("% of validation games won")
    figure.axes[-1].legend()
    return figure


# Each picture's name, the results that it is drawn from, and how.
PLOTS: dict[str, tuple[Callable[[], Any], Callable[[Any], Figure]]] = {
    "speed.png": (lambda: store.load("env_speed"), _speed),
    "ppo.png": (_size_curves, _sizes),
    "baselines.png": (
        lambda: [row.summary()["curves"] for row in scoreboard.shipped_rows()],
        lambda _: draw_curves(scoreboard.shipped_rows()),
    ),
}


def _is_current(picture: Path, stamp: str) -> bool:
    if not picture.exists():
        return False
    with Image.open(picture) as image:
        return bool(image.info.get("Results") == stamp)


def _bundled_rows() -> bytes:
    """The bundled agents' rows of the scoreboard, which ship in the package."""
    rows = []
    for name, result in store.load("agents").items():
        for suits, each in result["benchmark"].items():
            won, lost = each["wins"], each["games"] - each["wins"]
            score = (won * (each["mean_score_won"] or 0) + lost * (each["mean_score_lost"] or 0)) / each["games"]
            row = {"agent": name, "suits": int(suits), "track": "shaped" if name == "ppo" else "open"}
            rows.append(row | {"mean_runs": each["mean_runs"], "mean_score": score, "wins": result["wins"][suits]})
    return json.dumps(rows, indent=1).encode() + b"\n"


def outdated() -> Iterator[tuple[Path, bytes]]:
    """The files that differ from the stored results, with what they should hold. The later ones read the first."""
    if not scoreboard.BUNDLED.exists() or scoreboard.BUNDLED.read_bytes() != _bundled_rows():
        yield scoreboard.BUNDLED, _bundled_rows()
    for page in PAGES:
        text = page.read_text("utf-8")
        fresh = _BLOCK.sub(lambda match: f"{match[1]}\n{TABLES[match[2]]()}\n\n{match[3]}", text)
        if fresh != text:
            yield page, fresh.encode()
    for name, (load, draw) in PLOTS.items():
        results = load()
        stamp = hashlib.sha256(json.dumps(results).encode()).hexdigest()  # Pixels differ between machines.
        if not _is_current(IMAGES / name, stamp):
            picture = io.BytesIO()
            draw(results).savefig(picture, format="png", dpi=100, metadata={"Results": stamp})
            yield IMAGES / name, picture.getvalue()


def main(check: bool) -> None:
    if not check:
        for path, content in outdated():
            write_atomically(path, content)
    elif names := [path.name for path, _ in outdated()]:
        sys.exit(f"out of date, so run make docs: {', '.join(names)}")


if __name__ == "__main__":
    main("--check" in sys.argv[1:])
