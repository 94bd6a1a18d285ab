"""The experiments' training runs go on after an interruption, and never pass for those of another command."""

import json
import subprocess
from pathlib import Path

import pytest

import store
from spider_agents.training.record import new_record


def test_a_run_is_resumed_until_it_has_finished_and_only_by_its_own_command(tmp_path, monkeypatch):
    line, folder, commands = "spider-gym train ppo", tmp_path / "runs/one", []

    def interrupted_once(command, **_):
        commands.append(command)
        folder.mkdir(exist_ok=True)
        (folder / "run.json").write_text(
            json.dumps(new_record("ppo") | {"settings": {}, "finished": len(commands) > 1})
        )
        if len(commands) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(store, "ROOT", tmp_path)
    monkeypatch.setattr(subprocess, "run", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        store.train(line, folder)
    assert store.train(line, folder) == store.train(line, folder)
    out = str(Path("runs/one"))
    assert commands == [[*line.split(), "--out", out], [*line.split(), "--out", out, "--resume", out]]
    with pytest.raises(SystemExit, match="trained by another command"):
        store.train(f"{line} --seed 1", folder)
