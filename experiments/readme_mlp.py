"""The README's ten lines as they stand, with three seeds: about two minutes each."""

import contextlib
import re
import tempfile
from typing import Any

import torch

import store


def ten_lines() -> str:
    blocks: list[str] = re.findall(r"```python\n(.*?)```", (store.ROOT / "README.md").read_text(), re.DOTALL)
    return blocks[0]


def main() -> None:
    torch.set_num_threads(1)  # With one thread a run repeats exactly.
    results = {}
    for seed in store.SEEDS:
        names: dict[str, Any] = {}
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            exec(ten_lines().replace("seed=0", f"seed={seed}"), names)
        result = {"steps": names["model"].num_timesteps}
        results[str(seed)] = result | {"benchmark": {"1": store.figures(names["result"])}, "machine": store.hardware()}
    store.save("readme_mlp", results)


if __name__ == "__main__":
    main()
