"""Run the notebooks, and save them with their outputs: about ten minutes. Arguments pick notebooks by number."""

import hashlib
import json
import sys
import tempfile
from typing import Any

import nbformat
from nbclient import NotebookClient

import store
from spider_agents import tensors
from spider_agents.training.ppo import PpoSettings

NOTEBOOKS = sorted((store.ROOT / "notebooks").glob("*.ipynb"))


def stamp(notebook: Any) -> str:
    """A digest of what a notebook's figures come from: its code, the bundled weights and the trainer's defaults."""
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    digest = hashlib.sha256(json.dumps([code, PpoSettings.new({}).stored()]).encode())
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
