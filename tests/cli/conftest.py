import sys
import traceback
from pathlib import Path
from typing import NamedTuple

import pytest

from spider_app.cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs `spider-gym` in this process, in an empty folder. A string is split into words; a list is taken as it is."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(words):
        capsys.readouterr()
        status = main(words.split() if isinstance(words, str) else [str(word) for word in words])
        return Ran(status, *capsys.readouterr())

    return run


@pytest.fixture
def refused(cli):
    """The one line that a user's mistake gets."""

    def run(words):
        status, out, err = cli(words)
        assert (status, out, err.count("\n")) == (2, "", 1), err
        return err

    return run


@pytest.fixture
def crashed(cli):
    """The traceback that a bug gets."""

    def run(words):
        with pytest.raises(Exception) as caught:
            cli(words)
        return "".join(traceback.format_exception(caught.value))

    return run


@pytest.fixture
def mine(cli, monkeypatch):
    """Writes the user's own module, `mine.py`."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(source):
        sys.modules.pop("mine", None)
        sys.path_importer_cache.pop(str(Path.cwd()), None)
        Path("mine.py").write_bytes(source.encode())

    yield write
    sys.modules.pop("mine", None)
