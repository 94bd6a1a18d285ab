"""Run folders: training, stopping, resuming and failing."""

import errno
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from filelock import FileLock
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import spider_agents
from spider_agents.policy import weights as checkpoints
from spider_agents.training import train_ppo
from spider_agents.training.maskable.env import TrainingEnv
from spider_app.cli import main
from spider_gym.vector import SpiderVectorEnv

TINY = {"games": 16, "rollout": 8, "batch": 64, "width": 8, "validation_games": 4, "threads": 1}
FLAGS = [word for name, value in TINY.items() for word in (f"--{name.replace('_', '-')}", str(value))]
UPDATE = 16 * 8


def checkpoint(folder):
    _, stored, metadata = checkpoints.read(folder / "checkpoint.safetensors")
    return stored, metadata["run"]


@pytest.mark.slow
def test_a_short_run_learns_to_win(tmp_path):
    record = train_ppo(tmp_path, steps=100_000, width=24, learning_rate=0.004, validation_games=100, threads=1)
    assert record["best"]["win_rate"]["1"] > 0.4
    assert (
        spider_agents.evaluate(spider_agents.make("ppo", path=tmp_path), 1, range(10_000, 10_100)).win_rate
        == (record["best"]["win_rate"]["1"])
    )
    assert json.loads((tmp_path / "run.json").read_text()) == record
    assert record["versions"]["sb3-contrib"]
    scalars = EventAccumulator(str(tmp_path)).Reload().Tags()["scalars"]
    assert {"train/win_rate", "validation/win_rate_1_suit"} <= set(scalars)


def test_a_run_by_steps_is_repeatable_and_seeds_differ(tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        train_ppo(tmp_path / name, steps=3 * UPDATE, seed=seed, **TINY)
    a, b, c = (checkpoint(tmp_path / name)[0]["move.weight"] for name in "abc")
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)


@pytest.mark.parametrize(("kind", "policy"), [(SpiderVectorEnv, None), (TrainingEnv, "SpiderPolicy")])
def test_a_curriculum_adds_suit_counts_and_never_deals_a_benchmark_game(tmp_path, monkeypatch, kind, policy):
    seen, step = [], kind.step

    def spy(env, actions):
        if env.num_envs == TINY["games"]:  # and so not validation's
            seen.append([env.game(row) for row in range(env.num_envs)])
        return step(env, actions)

    monkeypatch.setattr(kind, "step", spy)
    train_ppo(tmp_path, policy=policy, suits=[1, 2, 4], curriculum=True, steps=3 * UPDATE, **TINY)
    assert [{game.suits for game in games} for games in seen[::8]] == [{1}, {1, 2}, {1, 2, 4}]
    assert min(game.deal for games in seen for game in games) >= 2**32


@pytest.mark.parametrize("stall", [None, 2])
def test_stall_ends_training_games_for_good_and_leaves_the_policys_patience(tmp_path, monkeypatch, stall):
    ended, step = [], TrainingEnv.step

    def spy(env, actions):
        result = step(env, actions)
        ended.extend(info["TimeLimit.truncated"] for info in result[-1] if "episode" in info)
        return result

    monkeypatch.setattr(TrainingEnv, "step", spy)
    train_ppo(tmp_path, steps=4 * UPDATE, patience=3, stall=stall, policy="SpiderPolicy", **TINY)
    assert ended
    assert any(ended) == (stall is None)
    assert spider_agents.make("ppo", path=tmp_path).patience == 3


def test_ctrl_c_keeps_the_work_and_resume_goes_on(tmp_path):
    def interrupt(news):
        if news["steps"] == 2 * UPDATE:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_ppo(tmp_path, steps=5 * UPDATE, report=interrupt, **TINY)
    assert checkpoint(tmp_path)[1]["steps"] == 2 * UPDATE
    record = train_ppo(tmp_path, resume=True)
    assert [point["steps"] for point in record["curve"]] == [UPDATE * n for n in range(1, 6)]
    assert checkpoint(tmp_path)[0]["muon_adam.0.step"] == 5 * UPDATE / 2 / TINY["batch"]


@pytest.mark.slow
def test_a_killed_run_resumes_from_its_last_checkpoint(tmp_path, capsys):
    command = ["train", "ppo", "--out", str(tmp_path), "--minutes", "60", "--validate-every", "0.01", *FLAGS]
    with subprocess.Popen(
        [sys.executable, "-m", "spider_app.cli", *command], stderr=subprocess.PIPE, text=True
    ) as child:
        validations = (line for line in child.stderr if line.startswith("validation"))
        next(validations), next(validations)
        child.kill()
    steps = checkpoint(tmp_path)[1]["steps"]
    assert steps > 0
    assert main(["train", "ppo", "--resume", str(tmp_path), "--steps", str(steps + UPDATE), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["steps"] == steps + UPDATE


def test_a_full_disk_is_named_and_the_last_checkpoint_stays(tmp_path, monkeypatch, capsys):
    train_ppo(tmp_path, steps=UPDATE, **TINY)
    before = (tmp_path / "checkpoint.safetensors").read_bytes()

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    assert main(["train", "ppo", "--resume", str(tmp_path), "--steps", "1000"]) == 2
    assert "No space left on device. Its last checkpoint is intact" in capsys.readouterr().err
    assert (tmp_path / "checkpoint.safetensors").read_bytes() == before
    assert not list(tmp_path.glob("*.partial"))


def test_a_version_1_run_resumes(tmp_path, pytestconfig):
    shutil.copytree(pytestconfig.rootpath / "tests/fixtures/ppo-run-v1", tmp_path / "run")
    steps = checkpoint(tmp_path / "run")[1]["steps"]
    record = train_ppo(tmp_path / "run", resume=True, steps=steps + UPDATE)
    assert [point["steps"] for point in record["validation"]] == [steps, steps + UPDATE]


@pytest.mark.parametrize("more_steps", [0, UPDATE])
def test_a_run_resumed_from_its_checkpoint_alone_gets_best_weights_again(tmp_path, more_steps):
    train_ppo(tmp_path, steps=UPDATE, **TINY)
    (tmp_path / "best.safetensors").unlink()
    assert main(["train", "ppo", "--resume", str(tmp_path), "--steps", str(UPDATE + more_steps)]) == 0
    assert checkpoints.read(tmp_path / "best.safetensors")[2]["validation"]["steps"] == UPDATE + more_steps


def test_a_run_can_start_from_the_bundled_weights(tmp_path):
    settings = TINY | {"validation_games": 20, "learning_rate": 1e-5}
    del settings["width"]
    assert train_ppo(tmp_path, start_from="ppo", steps=UPDATE, **settings)["best"]["win_rate"]["1"] > 0.5


def test_a_run_is_never_overwritten_changed_or_shared(tmp_path):
    train_ppo(tmp_path, steps=UPDATE, **TINY)
    before = (tmp_path / "checkpoint.safetensors").read_bytes()
    with pytest.raises(ValueError, match="--resume"):
        train_ppo(tmp_path, steps=UPDATE, **TINY)
    with pytest.raises(ValueError, match=r"gamma=0\.99, which a resumed run keeps"):
        train_ppo(tmp_path, resume=True, gamma=0.5)
    with FileLock(tmp_path / ".lock"), pytest.raises(ValueError, match="another trainer"):
        train_ppo(tmp_path, resume=True)
    assert (tmp_path / "checkpoint.safetensors").read_bytes() == before


def test_the_score_reward_turns_avoid_repeats_off_and_warns_if_it_is_forced_on(tmp_path):
    assert not train_ppo(tmp_path / "a", steps=UPDATE, reward="score", **TINY)["settings"]["avoid_repeats"]
    with pytest.warns(UserWarning, match="running out of moves"):
        train_ppo(tmp_path / "b", steps=UPDATE, reward="score", avoid_repeats=True, **TINY)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--suits", "3"], "suits must be 1, 2 or 4"),
        (["--minutes", "0"], "minutes must be a number above 0"),
        (["--minutes", "nan"], "minutes must be a number"),
        (["--reward", "fun"], "reward must be one of"),
        (["--batch", "500"], "must divide num_envs * n_steps"),
        (["--device", "abacus"], "cannot use the device 'abacus'"),
        (["--start-from", "nowhere.safetensors"], "nowhere.safetensors"),
        (["--resume", "nowhere"], "has no checkpoint.safetensors"),
    ],
)
def test_a_mistake_gives_one_line_and_makes_no_folder(tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "ppo", *flags]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_missing_extra_is_named(tmp_path):
    code = "import sys; sys.modules['torch'] = None; from spider_app.cli import main; sys.exit(main(['train', 'ppo']))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 2
    assert 'pip install ".[train]"' in done.stderr
