"""The README's ten lines as they stand, with three seeds: about two minutes each."""

import contextlib
import re
import tempfile
import time
from typing import Any

import store


def ten_lines() -> str:
    blocks: list[str] = re.findall(r"```python\n(.*?)```", (store.ROOT / "README.md").read_text(), re.DOTALL)
    return blocks[0]


def main() -> None:
    for seed in range(3):
        names: dict[str, Any] = {}
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            began = time.perf_counter()
            exec(ten_lines().replace("seed=0", f"seed={seed}"), names)
            seconds = time.perf_counter() - began
        result = {"steps": names["model"].num_timesteps, "seconds": seconds}
        store.add("readme_mlp", str(seed), result | {"benchmark": {"1": store.figures(names["result"])}})


if __name__ == "__main__":
    main()
