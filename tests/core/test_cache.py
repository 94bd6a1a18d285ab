"""The compile cache: what makes an entry stale, what does not, and what a bad disk can do."""

import importlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numba
import pytest

import spider_gym
from spider_gym.core._numba import cache
from spider_gym.core._numba.fingerprint import fingerprint

CALLEES = '''
import numpy as np
from numba import types
from numba.extending import intrinsic
from spider_gym.core._numba.jit import kernel, noinline
from spider_gym.core._numba.records import local_record

STEP = 1
TABLE = np.array([10, 20])
new_record = local_record(np.dtype([("small", "u1")]))

class Helper:
    def amount(self):
        return 100

@intrinsic
def raised(_, x):
    return types.int64(x), lambda context, builder, _, args: builder.add(args[0], args[0].type(Helper().amount()))

def scaler(factor):
    @kernel
    def scale(x):
        return x * factor
    return scale

scaled = scaler(2)

@kernel
def callee(x, extra=1000):
    """A docstring."""
    record = new_record()
    record.small = 256
    return raised(scaled(x + STEP)) + TABLE[1] + record.small + extra

@kernel
def unrelated(x):
    return x - 5
'''
ENTRY = """
import probe_callees
from spider_gym.core._numba.jit import jit_entry

@jit_entry
def entry(x):
    return probe_callees.callee(x)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return cache.folders()[0]


@pytest.fixture
def load(tmp_path, monkeypatch, folder):
    """Imports the entry from a new checkout, as a new process would."""

    def load(callees=CALLEES, entry=ENTRY):
        checkout = tmp_path / f"checkout{len(list(tmp_path.iterdir()))}"
        checkout.mkdir()
        for name, source in {"probe_callees": callees, "probe_entry": entry}.items():
            (checkout / f"{name}.py").write_text(source)
            sys.modules.pop(name, None)
        monkeypatch.syspath_prepend(checkout)
        return importlib.import_module("probe_entry").entry

    yield load
    for name in ("probe_callees", "probe_entry"):
        sys.modules.pop(name, None)


def run(entry):
    """The result, and whether the code came from the cache."""
    return entry(0), bool(entry.stats.cache_hits)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x + STEP", "x - STEP"),
        ("STEP = 1", "STEP = 2"),
        ("STEP = 1", "STEP = 1.0"),
        ("[10, 20]", "[10, 21]"),
        ("[10, 20]", "[10, 20], np.int8"),
        ('"u1"', '"u2"'),
        ("return 100", "return 101"),
        ("builder.add", "builder.sub"),
        ("scaler(2)", "scaler(3)"),
        ("extra=1000", "extra=1001"),
        ("@kernel\ndef callee", "@noinline\ndef callee"),
    ],
)
def test_the_key_follows_all_that_is_compiled(load, old, new):
    assert fingerprint(load()) != fingerprint(load(CALLEES.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new"),
    [("import numpy", "# A remark.\n\nimport numpy"), ("A docstring.", "Other\n    words."), ("x - 5", "x - 6")],
)
def test_the_key_ignores_paths_lines_docstrings_and_other_functions(load, old, new):
    assert fingerprint(load()) == fingerprint(load(CALLEES.replace(old, new)))


def test_two_versions_share_a_folder_and_each_runs_its_own_code(load):
    edited = CALLEES.replace("return 100", "return 101")
    results = [run(load(callees)) for callees in (CALLEES, edited, CALLEES, edited)]
    assert results == [(1122, False), (1123, False), (1122, True), (1123, True)]


def test_signatures_and_bounds_checks_have_entries_of_their_own(load, monkeypatch):
    source = "def callee(x):\n    return x\nimport numba\ncallee = numba.njit(callee)"
    assert load(source)(1) == 1
    assert load(source)(1.5) == 1.5
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", not numba.config.BOUNDSCHECK)
    assert run(load(source)) == (0, False)


def test_a_failed_write_never_brings_back_old_code(load, folder):
    resource = pytest.importorskip("resource")
    edited = CALLEES.replace("STEP = 1", "STEP = 2")
    assert run(load()) == (1122, False)
    entry, limits = load(edited), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        result = run(entry)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result == (1124, False)
    assert len(list(folder.iterdir())) == 1
    assert run(load(edited)) == (1124, False)


def test_a_damaged_entry_is_a_miss_and_is_mended(load, folder):
    run(load())
    [path] = folder.iterdir()
    whole = path.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:]):
        path.write_bytes(damaged)
        assert run(load()) == (1122, False)
    assert run(load()) == (1122, True)
    path.unlink()
    path.mkdir()  # It can be neither read nor replaced.
    assert run(load()) == (1122, False)


def test_a_read_only_folder_is_read(load, monkeypatch):
    def refuse(*_, **__):  # Permissions would not stop root.
        raise PermissionError("Read-only file system")

    run(load())
    entry = load()
    for name in ("open", "mkdir", "utime", "replace"):
        monkeypatch.setattr(os, name, refuse)
    monkeypatch.setattr(Path, "write_bytes", refuse)
    assert run(entry) == (1122, True)


def test_a_full_folder_loses_idle_entries_and_keeps_those_in_use(load, folder, monkeypatch):
    run(load())
    [used] = folder.iterdir()
    idle = Path(shutil.copy(used, folder / "idle.jit"))
    stranger = Path(shutil.copy(used, folder / "module.pyc"))
    for path in (used, idle, stranger):
        os.utime(path, (time.time() - 2 * cache.MIN_IDLE_SECONDS,) * 2)
    assert run(load()) == (1122, True)
    run(load(CALLEES.replace("STEP = 1", "STEP = 2")))
    assert idle.exists()
    monkeypatch.setattr(cache, "MAX_BYTES", 1)
    run(load(CALLEES.replace("STEP = 1", "STEP = 3")))
    assert [path.exists() for path in (used, idle, stranger)] == [True, False, True]


def test_a_constant_changed_after_compiling_does_not_poison_the_cache(load, folder):
    entry = load(entry=ENTRY + "\n@jit_entry\ndef later(x):\n    return probe_callees.callee(x)\n")
    entry(0)
    sys.modules["probe_callees"].STEP = 2
    with pytest.warns(UserWarning, match="a value or setting that callee uses changed"):
        sys.modules["probe_entry"].later(0)
    assert len(list(folder.iterdir())) == 1


def test_what_cannot_be_hashed_is_not_cached(load, folder):
    source = "from numba.extending import register_jitable\n@register_jitable\ndef callee(x):\n    return x + 1"
    with pytest.warns(UserWarning, match="entry is compiled anew in every process: entry calls callee"):
        assert run(load(source)) == (1, False)
    assert not folder.exists()


@pytest.mark.slow
def test_closures_cached_by_different_processes_do_not_run_in_each_others_place(tmp_path):
    (tmp_path / "closures.py").write_text(
        "import sys\nfrom spider_gym.core._numba.jit import jit_entry\n"
        "print(*[jit_entry((lambda n: lambda: n)(int(word)))() for word in sys.argv[1:]])"
    )
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for words in (["1"], ["2"], ["1", "2"]):
        command = [sys.executable, tmp_path / "closures.py", *words]
        assert subprocess.check_output(command, env=variables, text=True).split() == words


@pytest.mark.slow
def test_an_install_is_warmed_in_place_and_then_moved_where_nothing_is_writable(tmp_path):
    def probe(root):
        code = "from spider_gym.core import calls, state; calls.conceal(state.blank_state())"
        code += "; print(bool(calls.conceal.stats.cache_hits))"
        variables = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        variables |= dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "home"))
        return subprocess.check_output([sys.executable, "-W", "error", "-c", code], cwd=root, env=variables).strip()

    (tmp_path / "home").touch()  # A file in a folder's place stops even root.
    source, built = Path(spider_gym.__file__).parent, tmp_path / "built"
    shutil.copytree(source, built / "spider_gym", ignore=shutil.ignore_patterns("__pycache__"))
    assert probe(built) == b"False"
    moved = built.rename(tmp_path / "moved")
    (moved / "spider_gym/core/_numba/__pycache__").chmod(0o555)
    assert probe(moved) == b"True"
