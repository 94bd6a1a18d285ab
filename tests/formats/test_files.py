"""Replacing a file, as Windows allows it."""

from pathlib import Path

import pytest

from spider_gym.formats import files


def refusing(monkeypatch, times, winerror):
    """Make the next replacements fail as they do on Windows while another process reads the file."""
    replace, calls = Path.replace, []

    def attempt(source, target):
        calls.append(target)
        if len(calls) > times:
            return replace(source, target)
        error = PermissionError(13, "Access is denied")
        error.winerror = winerror
        raise error

    monkeypatch.setattr(Path, "replace", attempt)
    return calls


def test_a_write_waits_for_a_reader_to_close_the_file(tmp_path, monkeypatch):
    refusing(monkeypatch, 2, 5)
    files.write_atomically(tmp_path / "best", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]


@pytest.mark.parametrize(("winerror", "waits"), [(32, True), (None, False)])
def test_a_lasting_refusal_is_reported_and_keeps_the_old_file(tmp_path, monkeypatch, winerror, waits):
    (tmp_path / "best").write_bytes(b"old")
    monkeypatch.setattr(files, "_SECONDS_TO_WAIT", 0.3)
    calls = refusing(monkeypatch, 10**6, winerror)
    with pytest.raises(PermissionError, match="best"):
        files.write_atomically(tmp_path / "best", b"new")
    assert ([path.read_bytes() for path in tmp_path.iterdir()], len(calls) > 1) == ([b"old"], waits)
