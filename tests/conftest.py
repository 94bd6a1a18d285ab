import json
import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def recorded():
    """Reads a JSON Lines file of other programs' games. They are not ours to ship, so they live outside the project."""
    folder = os.environ.get("SPIDER_GYM_GAMES")
    if not folder:
        pytest.skip("set SPIDER_GYM_GAMES to a folder of recorded games")
    return lambda name: [json.loads(line) for line in (Path(folder) / name).read_bytes().splitlines()]
