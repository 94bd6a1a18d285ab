"""Run the notebooks, and save them with their outputs: about ten minutes. Arguments pick notebooks by number."""

import hashlib
import json
import sys
import tempfile
from typing import Any

import nbformat
from nbclient import NotebookClient

import store
from spider_agents import scoreboard, tensors
from spider_agents.training.ppo import PpoSettings

NOTEBOOKS = sorted((store.ROOT / "notebooks").glob("*.ipynb"))


def stamp(notebook: Any) -> str:
    """A digest of what a notebook's figures come from: its code, the bundled weights and how the trainer learns."""
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    defaults = {name: each for name, each in PpoSettings.new({}).stored().items() if name not in PpoSettings.ADJUSTABLE}
    digest = hashlib.sha256(json.dumps([code, defaults]).encode())
    if any("scoreboard" in source for source in code):
        digest.update(json.dumps([row.summary()["win_rates"] for row in scoreboard.shipped_rows([1])]).encode())
    for file in sorted(tensors.BUNDLED.glob("*.safetensors")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def main(numbers: list[str]) -> None:
    for path in NOTEBOOKS:
        if not numbers or path.name[0] in numbers:
            notebook = nbformat.read(path, 4)
            with tempfile.TemporaryDirectory() as folder:
                NotebookClient(notebook, record_timing=False, resources={"metadata": {"path": folder}}).execute()
            notebook.metadata["spider_gym"] = {"stamp": stamp(notebook)}
            nbformat.write(notebook, path)


if __name__ == "__main__":
    main(sys.argv[1:])
