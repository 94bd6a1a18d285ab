"""Write every published table and plot from experiments/results/. With `--check`, list what is out of date instead."""

import hashlib
import io
import json
import re
import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from PIL import Image

import environment_tables  # noqa: F401 (It adds its tables.)
import first_use_tables  # noqa: F401
import planner_tables  # noqa: F401
import scale_tables  # noqa: F401
import search_tables  # noqa: F401
import seed_tables  # noqa: F401
import store
import teacher_tables  # noqa: F401
import training_tables  # noqa: F401
from plots import PLOTS
from spider_gym.formats.files import write_atomically
from tables import TABLES

PAGES = [store.ROOT / "README.md", *sorted((store.ROOT / "docs").glob("*.md"))]
IMAGES = store.ROOT / "docs" / "images"
_BLOCK = re.compile(r"(<!-- begin (\w+) -->\n).*?(<!-- end \2 -->)", re.DOTALL)


def _stamp(results: list[dict[str, Any]]) -> str:
    """Pixels differ between machines, so a picture carries a hash of its results."""
    return hashlib.sha256(json.dumps(results).encode()).hexdigest()


def _is_current(picture: Path, stamp: str) -> bool:
    if not picture.exists():
        return False
    with Image.open(picture) as image:
        return bool(image.info.get("Results") == stamp)


def outdated(redraw: bool = False) -> dict[Path, bytes]:
    """The files that differ from the stored results, with what they should hold."""
    files = {}
    for page in PAGES:
        text = page.read_text("utf-8")
        fresh = _BLOCK.sub(lambda match: f"{match[1]}{TABLES[match[2]]()}\n{match[3]}", text)
        if fresh != text:
            files[page] = fresh.encode()
    for name, (sources, draw) in PLOTS.items():
        results = [store.load(source) for source in sources]
        if redraw or not _is_current(IMAGES / name, _stamp(results)):
            figure, picture = Figure(figsize=(7, 3.8), layout="constrained"), io.BytesIO()
            draw(figure, *results)
            figure.savefig(picture, format="png", metadata={"Results": _stamp(results)})
            files[IMAGES / name] = picture.getvalue()
    return files


def main(check: bool) -> None:
    files = outdated(redraw=not check)
    if check and files:
        sys.exit(f"out of date, so run make docs: {', '.join(path.name for path in files)}")
    for path, content in files.items():
        write_atomically(path, content)


if __name__ == "__main__":
    main("--check" in sys.argv[1:])
