"""Write every published table and plot from experiments/results/. With `--check`, list what is out of date instead."""

import hashlib
import io
import json
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from PIL import Image

import store
from spider_agents import scoreboard
from spider_app.cli.scoreboard import draw as draw_curves
from spider_gym.formats.files import write_atomically
from tables import SUITS, TABLES

PAGES = [store.ROOT / "README.md", *sorted((store.ROOT / "docs").glob("*.md"))]
IMAGES = store.ROOT / "docs" / "images"
_BLOCK = re.compile(r"(<!-- begin (\w+) -->\n).*?(<!-- end \2 -->)", re.DOTALL)


def _axes() -> Any:
    return Figure(figsize=(7, 3.8), layout="constrained").subplots()


def _finish(axes: Any, **settings: Any) -> Any:
    axes.set(**settings)
    axes.grid(alpha=0.3)
    axes.legend()
    return axes.figure


def _speed(results: dict[str, Any]) -> Any:
    axes, games = _axes(), [row["games"] for row in results["curve"]]
    axes.plot(games, [row["one_thread"] for row in results["curve"]], "o-", label="make_vec, one thread")
    axes.plot(games, [row["threaded"] for row in results["curve"]], "s-", label="make_vec, two threads")
    axes.axhline(results["paths"][0]["steps_per_second"], color="grey", linestyle="--", label="CartPole-v1")
    return _finish(axes, xscale="log", yscale="log", xlabel="games in the batch", ylabel="steps a second")


def _validation(run: dict[str, Any]) -> Any:
    axes, points = _axes(), run["validation"]
    for suits, label in SUITS.items():
        axes.plot([p["steps"] / 1e6 for p in points], [100 * p["win_rate"][suits] for p in points], ".-", label=label)
    return _finish(axes, xlabel="million steps", ylabel="% of validation games won", xlim=(0, None), ylim=(0, 100))


# Each picture's name, the results that it is drawn from, and how.
PLOTS: dict[str, tuple[Callable[[], Any], Callable[[Any], Figure]]] = {
    "speed.png": (lambda: store.load("env_speed"), _speed),
    "ppo.png": (lambda: store.load("ppo_bundled"), _validation),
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
