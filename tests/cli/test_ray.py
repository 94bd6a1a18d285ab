"""A real Ray of two workers, on loopback. The tests share it, as it takes seconds to start."""

import contextlib
import functools
import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time

import minari
import numpy as np
import pytest
import ray

import ray_cluster
import spider_gym
from spider_agents import evaluate, make, workers
from spider_agents.planner import checkpoints
from spider_agents.tensors import BUNDLED
from spider_gym import IllegalMove

pytestmark = pytest.mark.slow
DEALS = range(10_000, 10_012)
CUSTOM_AGENT = """
import os
from pathlib import Path
import sibling

class Agent:
    def reset(self, seed):
        from late import PICK
        self.pick = PICK + sibling.PICK + int(Path(__file__).with_name("weights.txt").read_text())
        self.annotation = {"text": f"{os.getpid()} {__file__}"}
        print("thinking")

    def act(self, view):
        moves = view.legal_moves()
        return moves[self.pick % len(moves)]
"""


@pytest.fixture(scope="module")
def home():
    """Ray's token and logs go here. Its sockets need a shorter path than pytest's."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", folder)
        patch.setenv("RAY_TMPDIR", folder)
        patch.delenv("RAY_ADDRESS", raising=False)
        yield folder


@pytest.fixture(scope="module")
def pool(home):
    with ray_cluster.started(2), workers.make_pool(None, "auto") as pool:
        yield pool


@pytest.fixture
def elsewhere(pool, tmp_path):
    """Runs `spider-gym` in a new process, in a folder with a user's agent that the cluster knows nothing of."""
    files = {"own.py": CUSTOM_AGENT, "sibling.py": "PICK = 1", "late.py": "PICK = 2", "weights.txt": "4"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)

    def run(words, **variables):
        command = [sys.executable, "-P", "-m", "spider_app.cli", *words.split()]
        loopback = os.environ | ray_cluster.LOOPBACK | variables
        return subprocess.run(command, cwd=tmp_path, env=loopback, capture_output=True, text=True, timeout=600)

    return run


def test_the_tests_own_ray_keeps_to_loopback_and_has_no_process_for_dashboard_or_usage(pool):
    import psutil  # Ray brings it.

    pool.map(abs, range(4))
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening, peers, commands = [], [], []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            commands.append(" ".join(process.cmdline()))
            listening += [link.laddr.ip for link in process.net_connections() if link.status == "LISTEN"]
            peers += [link.raddr.ip for link in process.net_connections() if link.raddr]
    assert len(listening) >= 4  # the head, the node and two workers
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening + peers)
    assert any("gcs_server" in command for command in commands)
    assert not any("dashboard.py" in command or "UsageStatsHead" in command for command in commands)


def test_joining_a_cluster_leaves_sigterm_to_the_program(pool, tmp_path):
    script = """
import signal, sys
from spider_agents import workers

signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
with workers.make_pool(None, "auto"):
    signal.raise_signal(signal.SIGTERM)
"""
    loopback = os.environ | ray_cluster.LOOPBACK
    assert subprocess.run([sys.executable, "-P", "-c", script], cwd=tmp_path, env=loopback, timeout=120).returncode == 7


def test_map_keeps_the_order_and_loads_what_is_shared_once_a_worker(pool):
    def task(weights, number):
        time.sleep(0.05 * (number == 0))
        weights[1] += 1  # counts the tasks that this copy has served
        return weights[0] + number, weights[1]

    assert pool.size == 2
    for round_ in (100, 200):
        weights = np.zeros(250_000, np.float32)
        weights[0] = round_
        sums, served = zip(*pool.map(functools.partial(task, weights), range(30)), strict=True)
        assert list(sums) == list(range(round_, round_ + 30))
        assert 1 <= served.count(1) <= 2


def test_a_killed_worker_loses_no_game_and_repeats_none(pool, tmp_path):
    class Stalling:
        name = "random"

        def __init__(self):
            self.inner = make("random")
            self.act = self.inner.act

        def reset(self, seed):
            self.inner.reset(seed)
            if (tmp_path / "stall").exists():
                with contextlib.suppress(FileExistsError):
                    (tmp_path / "victim").symlink_to(str(os.getpid()))
                    time.sleep(600)

    def on_game(game):
        finished.append(game.deal)
        if len(finished) == 40:
            (tmp_path / "stall").touch()

    def kill():
        while not (tmp_path / "victim").is_symlink():
            time.sleep(0.05)
        os.kill(int((tmp_path / "victim").readlink().name), signal.SIGKILL)

    finished, deals, killer = [], range(10_000, 10_100), threading.Thread(target=kill, daemon=True)
    killer.start()
    result = evaluate(Stalling(), 2, deals, max_steps=10, ray="auto", on_game=on_game)
    assert not killer.is_alive()
    assert sorted(finished) == list(deals)
    assert result == evaluate(make("random"), 2, deals, max_steps=10)


def test_quick_games_share_tasks(pool, monkeypatch):
    monkeypatch.setattr(workers.RayPool, "task_seconds", 1000)

    class Marking:
        def reset(self, seed):
            self.annotation = {"text": ray.get_runtime_context().get_task_id()}

        def act(self, view):
            return None

    games = evaluate(Marking(), deals=range(10_000, 10_500), ray="auto").games
    assert [game.deal for game in games] == list(range(10_000, 10_500))
    assert 8 < len({game.replay.annotations[0]["text"] for game in games}) < 100


@pytest.mark.parametrize("name", ["planner", "ppo"])
def test_results_equal_the_local_ones(pool, name):
    agent = make(name, **{"budget": 50} if name == "planner" else {"deterministic": False})
    deals = DEALS[:3] if name == "planner" else range(10_000, 10_260)
    there = evaluate(agent, 1, deals, seed=3, max_steps=30, ray="auto")
    assert there == evaluate(agent, 1, deals, seed=3, max_steps=30)


def test_self_play_learns_the_same_weights(pool, cli, tmp_path):
    tiny = [
        "--steps",
        500,
        "--suits",
        2,
        "--games",
        4,
        "--budget",
        20,
        "--validation-games",
        1,
        "--validation-budget",
        9,
    ]
    for name, where in {"here": [], "there": ["--ray", "auto"]}.items():
        assert cli(["train", "planner", "--out", tmp_path / name, *tiny, *where]).status == 0
    here, there = (checkpoints.read(tmp_path / name / "checkpoint.safetensors")[1] for name in ("here", "there"))
    assert here["output"].any()
    assert all(np.array_equal(here[name], there[name]) for name in here)


def test_a_dataset_equals_the_local_one(pool, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    for words in ("--id here", "--id there --ray auto"):
        assert cli(f"dataset random --suits 1 2 --games 6 {words}").status == 0
    here, there = ([vars(episode) for episode in minari.load_dataset(f"{name}-v0")] for name in ("here", "there"))
    assert len(here) == 12
    np.testing.assert_equal(here, there)


def test_an_agents_error_reaches_the_caller_as_itself(pool):
    with pytest.raises(IllegalMove, match=r"^<lambda> made an illegal move .* deal 1:"):
        evaluate(lambda view: "pass", deals=[1], ray="auto")
    with pytest.raises(ZeroDivisionError) as caught:
        evaluate(lambda view: 1 / 0, deals=[1], ray="auto")
    assert "deal 1" in caught.value.__notes__[0]
    assert ", in <lambda>\n" in str(caught.value.__cause__)
    with pytest.raises(ModuleNotFoundError, match="Install that module on every node"):
        evaluate(lambda view: __import__("absent_module"), deals=[1], ray="auto")
    lock = threading.Lock()
    with pytest.raises(ValueError, match="cannot be sent to workers"):
        evaluate(lambda view: lock and None, deals=[1], ray="auto")
    with pytest.raises(RuntimeError, match="SystemExit: 0") as caught:
        evaluate(lambda view: sys.exit(0), deals=[1], ray="auto")
    assert "deal 1" in caught.value.__notes__[0]
    with pytest.raises(ValueError, match='give the address "auto"'):
        evaluate(make("random"), deals=[1], ray=ray.get_runtime_context().gcs_address)


def test_another_version_on_a_worker_is_refused(pool, monkeypatch):
    theirs = spider_gym.__version__
    monkeypatch.setattr(spider_gym, "__version__", "99")
    with pytest.raises(ValueError, match=f"has spider-gym {theirs}: install spider-gym 99 on every node"):
        evaluate(make("random"), deals=[1], ray="auto")


def test_a_task_that_kills_every_worker_ends_the_run(pool, monkeypatch):
    monkeypatch.setattr(workers, "RAY_RETRIES", 0)
    with pytest.raises(ChildProcessError, match="kept dying"):
        evaluate(lambda view: os._exit(1), deals=[1], ray="auto")


def test_a_users_folder_and_checkpoint_reach_a_cluster(elsewhere, tmp_path):
    (tmp_path / ".rayignore").write_text("copy.safetensors\n")
    (tmp_path / "copy.safetensors").write_bytes((BUNDLED / "ppo.safetensors").read_bytes())
    words = "eval own:Agent copy.safetensors --suits 2 --validation --games 3 --max-steps 20 --json --save-replays"
    there = elsewhere(f"{words} there --workers 1 --ray {ray.get_runtime_context().gcs_address}")
    assert there.returncode == 0, there.stderr
    assert len(json.loads(there.stdout)["results"]) == 2
    assert elsewhere(f"{words} here").returncode == 0
    ours, theirs = (
        [spider_gym.Replay.load(path) for path in sorted((tmp_path / name).rglob("*.json"))]
        for name in ("here", "there")
    )
    assert len(ours) == 6
    assert [replay.moves for replay in ours] == [replay.moves for replay in theirs]
    assert "runtime_resources" in theirs[-1].annotations[0]["text"]  # an uploaded copy played


def test_a_submitted_jobs_own_folder_and_variables_stand(elsewhere, tmp_path):
    # What Ray's job supervisor gives the command of `ray job submit --working-dir .`, whose server the tests lack.
    job = {"runtime_env": {"working_dir": str(tmp_path), "env_vars": {"OMP_NUM_THREADS": "2"}}}
    address = ray.get_runtime_context().gcs_address
    words = "eval own:Agent --games 1 --validation --max-steps 3 --ray auto"
    done = elsewhere(words, RAY_JOB_CONFIG_JSON_ENV_VAR=json.dumps(job), RAY_ADDRESS=address)
    assert done.returncode == 0, done.stderr


def test_a_worker_without_spider_gym_is_named(elsewhere, tmp_path):
    # The upload hides the installed package on the worker. The driver has imported it before it looks in this folder.
    (tmp_path / "spider_gym.py").write_text("import no_spider_gym")
    done = elsewhere(f"eval own:Agent --games 1 --validation --ray {ray.get_runtime_context().gcs_address}")
    assert done.returncode == 2
    assert "cannot import spider-gym" in done.stderr.splitlines()[-1]


def test_a_closed_port_is_reported_without_ray_being_tried(refused, monkeypatch):
    monkeypatch.delattr(ray, "init")
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        assert f"cannot reach a Ray cluster at {address} (Connection refused)" in refused(
            f"eval random --ray {address}"
        )
        monkeypatch.setattr(ray, "is_initialized", lambda: False)
        monkeypatch.setenv("RAY_ADDRESS", address)
        assert f"cannot reach a Ray cluster at {address}" in refused("eval random --ray auto")


@pytest.mark.parametrize("address", ["6379", "127.0.0.1", "127.0.0.1:99999", "ray://127.0.0.1:1"])
def test_a_malformed_address_is_refused(refused, address):
    assert "HOST:PORT" in refused(f"eval random --ray {address}")


def test_no_address_makes_us_start_a_ray(refused, monkeypatch):
    def init(address, **settings):
        assert address == "auto"  # With no RAY_ADDRESS, Ray then joins a cluster or raises.
        raise ConnectionError("Could not find any running Ray instance.")

    monkeypatch.setattr(ray, "init", init)
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "shutdown", lambda: None)  # The other tests' Ray stays up.
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    assert "no Ray cluster runs here" in refused("eval random --ray auto")
    monkeypatch.setenv("RAY_ADDRESS", "local")
    assert "HOST:PORT, not 'local'" in refused("eval random --ray auto")
    assert "HOST:PORT, not 'local'" in refused("eval random --ray local")


def test_a_missing_extra_is_named(refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert 'pip install ".[ray]"' in refused("eval random --ray auto")
