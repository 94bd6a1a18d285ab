"""Run folders: training, stopping, resuming and failing."""

import errno
import json
import os
import subprocess
import sys
from unittest.mock import Mock, patch

import numpy as np
import pytest
from filelock import FileLock

import spider_agents
from spider_agents import tensors
from spider_agents.training import train_ppo, train_sb3
from spider_agents.training.ppo import PpoSettings
from spider_agents.training.sb3 import TrainingEnv
from spider_app.cli import main
from spider_gym import Game, Games
from spider_gym.vector import SpiderVectorEnv

TINY = {"num_envs": 16, "n_steps": 8, "batch_size": 64, "width": 8, "validation_games": 4, "threads": 1}
FLAGS = [word for name, value in TINY.items() for word in (f"--{name.replace('_', '-')}", str(value))]
UPDATE = 16 * 8


def checkpoint(folder):
    stored, metadata = tensors.read(folder / "checkpoint.safetensors")
    return stored, metadata["run"]


def test_a_run_by_steps_is_repeatable_and_seeds_differ(tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        train_ppo(tmp_path / name, steps=3 * UPDATE, seed=seed, **TINY)
    a, b, c = (checkpoint(tmp_path / name)[0]["move.weight"] for name in "abc")
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)


@pytest.mark.parametrize(("kind", "train"), [(SpiderVectorEnv, train_ppo), (TrainingEnv, train_sb3)])
def test_a_curriculum_adds_suit_counts_and_never_deals_a_benchmark_game(tmp_path, monkeypatch, kind, train):
    seen, step = [], kind.step

    def spy(env, actions):
        if env.num_envs == TINY["num_envs"]:  # and so not validation's
            seen.append([env.game(row) for row in range(env.num_envs)])
        return step(env, actions)

    monkeypatch.setattr(kind, "step", spy)
    train(tmp_path, suits=[1, 2, 4], curriculum=True, steps=3 * UPDATE, **TINY)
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
    train_sb3(tmp_path, steps=4 * UPDATE, patience=3, stall=stall, **TINY)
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
    assert checkpoint(tmp_path)[0]["muon_adam.0.step"] == 5 * UPDATE / 2 / TINY["batch_size"]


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


@pytest.mark.parametrize("more_steps", [0, UPDATE])
def test_a_run_resumed_from_its_checkpoint_alone_gets_best_weights_again(tmp_path, more_steps):
    train_ppo(tmp_path, steps=UPDATE, **TINY)
    (tmp_path / "best.safetensors").unlink()
    assert main(["train", "ppo", "--resume", str(tmp_path), "--steps", str(UPDATE + more_steps)]) == 0
    assert tensors.read_metadata(tmp_path / "best.safetensors")["validation"]["steps"] == UPDATE + more_steps


def test_a_run_is_never_overwritten_changed_or_shared(tmp_path):
    train_ppo(tmp_path, steps=UPDATE, **TINY)
    before = (tmp_path / "checkpoint.safetensors").read_bytes()
    with pytest.raises(ValueError, match="--resume"):
        train_ppo(tmp_path, steps=UPDATE, **TINY)
    with pytest.raises(ValueError, match=r"gamma=0\.995, which a resumed run keeps"):
        train_ppo(tmp_path, resume=True, gamma=0.5)
    with FileLock(tmp_path / ".lock"), pytest.raises(ValueError, match="another trainer"):
        train_ppo(tmp_path, resume=True)
    assert (tmp_path / "checkpoint.safetensors").read_bytes() == before


def test_the_score_is_learned_as_if_a_lost_game_went_on_for_ever():
    settings = PpoSettings.new({"reward": "score", "gamma": 0.9})

    def worth(scores, won):
        wins = np.arange(len(scores)) == (len(scores) - 1 if won else -1)
        return settings.learned_rewards(np.array(scores, float), wins) @ 0.9 ** np.arange(len(scores))

    assert worth([-1], won=False) == worth([-1] * 50, won=False) == 0
    true_win, true_loss = -1 + 0.9 * 99, -1 / (1 - 0.9)
    assert worth([-1, 99], won=True) == pytest.approx((true_win - true_loss) / 400)


def test_the_score_reward_begins_with_fewer_suits():
    score, shaped = (PpoSettings.new({"reward": reward, "suits": 4}) for reward in ("score", "shaped"))
    assert (score.suits_at(0), score.suits_at(0.5), shaped.suits_at(0)) == ([1, 2, 4], [4], [4])


@pytest.mark.parametrize("lost", ["checkpoint.safetensors", "checkpoint.safetensors run.json"])
def test_what_is_left_of_a_run_is_not_written_over(tmp_path, lost):
    train_ppo(tmp_path, steps=UPDATE, **TINY)
    before = (tmp_path / "best.safetensors").read_bytes()
    for name in lost.split():
        (tmp_path / name).unlink()
    with pytest.raises(ValueError, match=r"holds the best\.safetensors"):
        train_ppo(tmp_path, steps=UPDATE, **TINY)
    with pytest.raises(ValueError, match="--start-from"):
        train_ppo(tmp_path, resume=True)
    assert (tmp_path / "best.safetensors").read_bytes() == before


def test_a_run_that_was_never_validated_plays_its_latest_weights(tmp_path):
    def interrupt(news):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_ppo(tmp_path, report=interrupt, **TINY)
    assert not (tmp_path / "best.safetensors").exists()
    assert main(["eval", str(tmp_path), "--games", "2"]) == 0


def test_the_command_says_where_it_trains_and_a_report_changes_nothing(tmp_path, capsys):
    assert main(["train", "ppo", "--out", str(tmp_path / "a"), "--steps", "1", "--precision", "float32", *FLAGS]) == 0
    assert "training on cpu in float32" in capsys.readouterr().err
    news = []
    record = train_ppo(tmp_path / "b", steps=1, precision="float32", report=news.append, **TINY)
    assert (record["device"], record["precision"]) == ("cpu", "float32")
    assert [each["steps"] for each in news] == [UPDATE, UPDATE]
    np.testing.assert_equal(checkpoint(tmp_path / "a")[0], checkpoint(tmp_path / "b")[0])


HELD_OUT = Game(2, 10_005)


@pytest.mark.parametrize(
    "start", [10_005, HELD_OUT, HELD_OUT.view(), HELD_OUT.to_dict(), "file", "batch"], ids=lambda s: type(s).__name__
)
def test_starts_from_held_out_deals_are_refused(tmp_path, start):
    (tmp_path / "starts.json").write_text(json.dumps([Game(2, 2**32).to_dict(), HELD_OUT.to_dict()]))
    whole = {"file": tmp_path / "starts.json", "batch": Games.of([Game(2, 2**32), HELD_OUT])}
    with pytest.raises(ValueError, match=r"starts\[1\] is from deal 10,005"):
        train_ppo(tmp_path / "run", starts=whole[start] if isinstance(start, str) else [2**32, start], **TINY)
    assert not (tmp_path / "run").exists()


def test_starts_choose_the_suits_and_cannot_change_on_a_resume(tmp_path):
    file = tmp_path / "starts.json"
    file.write_text(json.dumps(Game(4, 2**32).to_dict()))
    assert list(train_ppo(tmp_path / "run", starts=file, steps=1, **TINY)["best"]["win_rate"]) == ["4"]
    assert train_ppo(tmp_path / "run", resume=True, steps=2 * UPDATE)["settings"]["starts"] == str(file)
    file.write_text(json.dumps(Game(4, 2**32 + 1).to_dict()))
    with pytest.raises(ValueError, match="its starts have changed"):
        train_ppo(tmp_path / "run", resume=True, steps=3 * UPDATE)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--suits", "3"], "suits must be 1, 2 or 4"),
        (["--minutes", "0"], "minutes must be a number above 0"),
        (["--minutes", "nan"], "minutes must be a number"),
        (["--games", "8"], "No such option"),
        (["--reward", "fun"], "reward must be one of"),
        (["--batch-size", "500"], "must divide num_envs * n_steps"),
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


@pytest.mark.parametrize(
    ("launched", "launcher"),
    [
        ({}, ""),
        (
            {"TORCHELASTIC_RUN_ID": "a", "RANK": "0", "LOCAL_WORLD_SIZE": "3"},
            "torchrun --nproc-per-node 3 --no-python ",
        ),
    ],
)
def test_a_stopped_run_names_the_command_that_resumes_it(tmp_path, monkeypatch, capsys, launched, launcher):
    monkeypatch.chdir(tmp_path)
    train_ppo("run", steps=1, **TINY)
    monkeypatch.setattr("spider_agents.training.train_ppo", Mock(side_effect=KeyboardInterrupt))
    with patch.dict(os.environ, launched):
        assert main(["train", "ppo", "--resume", "run"]) == 130
    assert f"to go on: {launcher}spider-gym train ppo --resume run" in capsys.readouterr().err
