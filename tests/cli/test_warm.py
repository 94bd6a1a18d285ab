import numba
import pytest

from spider_app.cli import warm
from spider_gym.core import batch_calls, calls
from spider_gym.core._numba import cache
from spider_gym.core._numba.jit import Entry, jit_entry
from spider_gym.core.state import blank_state


@pytest.fixture(autouse=True)
def no_earlier_failure(monkeypatch):
    monkeypatch.setattr(cache, "unsaved", {})


@pytest.mark.slow
def test_warm_calls_every_entry_of_the_rules(cli, monkeypatch):
    def watch(module, name, entry):
        monkeypatch.setattr(module, name, lambda *arguments: uncalled.discard(entry) or entry(*arguments))
        return entry

    uncalled = {
        watch(module, name, value)
        for module in (calls, batch_calls)
        for name, value in list(vars(module).items())
        if isinstance(value, Entry)
    }
    status, out, _ = cli("warm rules agents solver")
    assert (status, uncalled) == (0, set())
    assert [line.split(":")[0] for line in out.splitlines()[:3]] == ["rules", "agents", "solver"]


def test_warm_fails_if_the_code_is_not_kept(refused, monkeypatch, tmp_path):
    def full(*_):
        raise OSError(28, "No space left on device")

    assert "planner-training" in refused("warm plan")
    (tmp_path / "file").touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "file"))
    assert "set NUMBA_CACHE_DIR" in refused("warm")
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_write", full)
    monkeypatch.setitem(warm.PARTS, "rules", lambda: jit_entry(calls.conceal.py_func)(blank_state()))
    with pytest.raises(ValueError, match="No space left"):
        warm.warm(["rules"])
