"""Write every published table and plot from experiments/results/. With `--check`, list what is out of date instead."""

import hashlib
import io
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from PIL import Image

import store
from spider_gym.formats.files import write_atomically
from tables import SUITS, TABLES

PAGES = [store.ROOT / "README.md", *sorted((store.ROOT / "docs").glob("*.md"))]
IMAGES = store.ROOT / "docs" / "images"
_BLOCK = re.compile(r"(<!-- begin (\w+) -->\n).*?(<!-- end \2 -->)", re.DOTALL)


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


# Each picture's name, the results that it is drawn from, and how.
PLOTS: dict[str, tuple[str, Callable[[Figure, dict[str, Any]], None]]] = {
    "speed.png": ("env_speed", _speed),
    "ppo.png": ("ppo_bundled", _validation),
}


def _is_current(picture: Path, stamp: str) -> bool:
    if not picture.exists():
        return False
    with Image.open(picture) as image:
        return bool(image.info.get("Results") == stamp)


def outdated() -> dict[Path, bytes]:
    """The files that differ from the stored results, with what they should hold."""
    files = {}
    for page in PAGES:
        text = page.read_text("utf-8")
        fresh = _BLOCK.sub(lambda match: f"{match[1]}\n{TABLES[match[2]]()}\n\n{match[3]}", text)
        if fresh != text:
            files[page] = fresh.encode()
    for name, (source, draw) in PLOTS.items():
        results = store.load(source)
        stamp = hashlib.sha256(json.dumps(results).encode()).hexdigest()  # Pixels differ between machines.
        if not _is_current(IMAGES / name, stamp):
            figure, picture = Figure(figsize=(7, 3.8), layout="constrained"), io.BytesIO()
            draw(figure, results)
            figure.savefig(picture, format="png", metadata={"Results": stamp})
            files[IMAGES / name] = picture.getvalue()
    return files


def main(check: bool) -> None:
    files = outdated()
    if check and files:
        sys.exit(f"out of date, so run make docs: {', '.join(path.name for path in files)}")
    for path, content in files.items():
        write_atomically(path, content)


if __name__ == "__main__":
    main("--check" in sys.argv[1:])
