"""The compile cache: what makes an entry stale, what does not, and what a bad disk can do."""

import importlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import grimp
import numba
import numpy as np
import pytest

import spider_gym
from spider_gym.core._numba import cache
from spider_gym.core._numba.jit import jit_entry

SOURCES = {
    "low/constants": "STEP = 1\n",
    "low/callees": """
from probe.low.constants import STEP
from spider_gym.core._numba.jit import jit_entry, kernel

@kernel
def callee(x):
    return x + STEP

def calling(function, factor=1):
    def entry(x):
        return factor * function(x)
    return jit_entry(entry)
""",
    "main": """
from probe.low.callees import callee, calling
from spider_gym.core._numba.jit import jit_entry, kernel

@jit_entry
def entry(x):
    return callee(x)

@kernel
def other(x):
    return x + 5
""",
    "app/command": "WIDTH = 80\n",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return cache.folders()[0]


@pytest.fixture
def checkout(tmp_path, monkeypatch, folder):
    """Imports `probe.main` from a new checkout, with `old` replaced by `new`, as a new process would."""

    def forget():
        cache._first_settings.cache_clear()
        for name in [name for name in sys.modules if name.partition(".")[0] == "probe"]:
            del sys.modules[name]

    def checkout(old="", new=""):
        root = tmp_path / f"checkout{len(list(tmp_path.iterdir()))}"
        for name, source in (SOURCES | {"__init__": ""}).items():
            (root / "probe" / name).parent.mkdir(parents=True, exist_ok=True)
            (root / "probe" / f"{name}.py").write_text(source.replace(old, new))
        forget()
        monkeypatch.syspath_prepend(root)
        monkeypatch.setattr(cache, "sources", cache.Sources(["probe.low", "probe", "probe.app"]))
        return importlib.import_module("probe.main")

    yield checkout
    forget()


@pytest.fixture
def load(checkout):
    return lambda *edit: checkout(*edit).entry


def run(entry):
    """The result, and whether the code came from the cache."""
    return entry(0), bool(entry.stats.cache_hits)


def test_versions_share_a_folder_and_each_runs_its_own_code(load):
    edits = [(), ("STEP = 1", "STEP = 2"), ("x + STEP", "x - STEP"), ("callee(x)\n", "3 * callee(x)\n")]
    for cached in (False, True):
        assert [run(load(*edit)) for edit in edits] == [(result, cached) for result in (1, 2, -1, 3)]


def test_an_edit_in_a_later_layer_recompiles_only_what_captured_it(checkout):
    def results(*edit):
        main = checkout(*edit)
        return [run(entry) for entry in (main.calling(main.callee), main.calling(main.other), main.entry)]

    results()
    assert results("WIDTH = 80", "WIDTH = 100") == [(1, True), (5, True), (1, True)]
    assert results("x + 5", "x + 6") == [(1, True), (6, False), (1, False)]


def test_no_compiled_code_imports_a_later_layer():
    graph = grimp.build_graph("spider_gym", "spider_agents", "spider_app", cache_dir=None)
    compiled = graph.find_modules_that_directly_import("spider_gym.core._numba.jit")
    assert {"spider_gym.core.rules", "spider_agents.planner.search"} < compiled
    for module in compiled:
        layer = cache.sources.layer_of(module)
        assert [used for used in graph.find_upstream_modules(module) if cache.sources.layer_of(used) > layer] == []


def test_closures_are_told_apart_by_what_they_captured(checkout):
    for cached in (False, True):
        main = checkout()
        results = [run(main.calling(main.callee, factor)) for factor in (2, 3, 2.0)]
        assert repr(results) == repr([(2, cached), (3, cached), (2.0, cached)])


def test_signatures_settings_cpus_and_versions_have_entries_of_their_own(load, monkeypatch):
    assert [load()(number) for number in (1, 1.5)] == [2, 2.5]
    assert run(load()) == (1, True)
    codegen = type(load().targetctx.codegen())
    for owner, name, value in [
        (numba.config, "BOUNDSCHECK", not numba.config.BOUNDSCHECK),
        (codegen, "magic_tuple", lambda _: "another CPU"),
        (cache, "_VERSIONS", "others"),
    ]:
        monkeypatch.setattr(owner, name, value)
        assert [run(load()), run(load())] == [(1, False), (1, True)], name


def test_a_process_that_outlives_an_edit_leaves_the_cache_alone(checkout, folder):
    main = checkout()
    constants = Path(main.__file__).parent / "low" / "constants.py"
    constants.write_text("STEP = 20\n")
    assert run(main.entry) == (1, False)
    assert not folder.exists()

    main = checkout()  # Here the sources were hashed before the edit, and the module is imported after it.
    run(main.entry)
    Path(main.__file__).write_text(SOURCES["main"].replace("callee(x)\n", "10 * callee(x)\n"))
    assert run(importlib.reload(main).entry) == (10, False)
    assert len(list(folder.iterdir())) == 1


def test_what_the_key_cannot_hold_is_not_cached(checkout, folder, monkeypatch):
    def outsider(x):
        return x + 7

    main = checkout()
    assert run(jit_entry(outsider)) == run(main.calling(numba.njit(outsider))) == (7, False)
    assert main.calling(main.callee, np.int8(2))(0) == 2
    assert not folder.exists()
    run(main.entry)
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", not numba.config.BOUNDSCHECK)
    run(main.calling(main.callee))  # The callee is already compiled, with the other setting.
    assert len(list(folder.iterdir())) == 1


def test_a_failed_write_never_brings_back_old_code(load, folder):
    resource = pytest.importorskip("resource")
    edited = "STEP = 1", "STEP = 2"
    assert run(load()) == (1, False)
    entry, limits = load(*edited), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        result = run(entry)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result == (2, False)
    assert len(list(folder.iterdir())) == 1
    assert run(load(*edited)) == (2, False)


def test_a_damaged_entry_is_a_miss_and_is_mended(load, folder):
    run(load())
    [path] = folder.iterdir()
    whole = path.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:]):
        path.write_bytes(damaged)
        assert run(load()) == (1, False)
    assert run(load()) == (1, True)
    path.unlink()
    path.mkdir()  # It can be neither read nor replaced.
    assert run(load()) == (1, False)


def test_a_read_only_folder_is_read(load, monkeypatch):
    def refuse(*_, **__):  # Permissions would not stop root.
        raise PermissionError("Read-only file system")

    run(load())
    entry = load()
    for name in ("open", "mkdir", "utime", "replace"):
        monkeypatch.setattr(os, name, refuse)
    monkeypatch.setattr(Path, "write_bytes", refuse)
    assert run(entry) == (1, True)


def test_a_full_folder_loses_idle_entries_and_keeps_those_in_use(load, folder, monkeypatch):
    run(load())
    [used] = folder.iterdir()
    idle = Path(shutil.copy(used, folder / "idle.jit"))
    stranger = Path(shutil.copy(used, folder / "module.pyc"))
    for path in (used, idle, stranger):
        os.utime(path, (time.time() - 2 * cache.MIN_IDLE_SECONDS,) * 2)
    assert run(load()) == (1, True)
    run(load("STEP = 1", "STEP = 2"))
    assert idle.exists()
    monkeypatch.setattr(cache, "MAX_BYTES", 1)
    run(load("STEP = 1", "STEP = 3"))
    assert [path.exists() for path in (used, idle, stranger)] == [True, False, True]


@pytest.mark.slow
def test_closures_cached_by_different_processes_do_not_run_in_each_others_place(checkout, folder):
    root = Path(checkout().__file__).parents[1]
    code = """if True:
        import sys
        from spider_gym.core._numba import cache
        cache.sources = cache.Sources(["probe"])
        from probe.main import callee, calling
        print(*[calling(callee, int(word))(0) for word in sys.argv[1:]])"""
    variables = os.environ | {"NUMBA_CACHE_DIR": str(folder.parent)}
    for words in (["1"], ["2"], ["1", "2"]):
        command = [sys.executable, "-c", code, *words]
        assert subprocess.check_output(command, cwd=root, env=variables, text=True).split() == words
    assert len(list(folder.iterdir())) == 2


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
