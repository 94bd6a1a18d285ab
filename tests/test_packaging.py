"""The wheel holds all that the packages need, and works outside the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGES = {"spider_gym": ROOT, "spider_agents": ROOT / "agents", "spider_app": ROOT}


def test_the_wheel_holds_every_file_and_runs_elsewhere(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
        wheel.extractall(tmp_path / "site")
    sources = [path.relative_to(root) for name, root in PACKAGES.items() for path in (root / name).rglob("*.*")]
    assert packed == {path.as_posix() for path in sources if "__pycache__" not in path.parts}
    code = "import spider_gym, spider_agents as a; a.make('ppo'); print(a.__file__, spider_gym.Game(1, 0))"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
    assert printed.startswith(str(tmp_path / "site"))
    assert "deals left 5" in printed
