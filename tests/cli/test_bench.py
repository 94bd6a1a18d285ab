import json

import numpy as np

from spider_agents.training.policy_runs import SIZE_DEFAULTS
from spider_app import speed, training_speed
from spider_app.cli import main


def test_bench_reports_every_path_beside_cartpole(monkeypatch, capsys):
    for name, value in (("CURVE", (1, 8)), ("ROUNDS", 1), ("POOL", 10), ("_WARM_STEPS", 2)):
        monkeypatch.setattr(speed, name, value)
    assert main(["bench", "--seconds", "0.001", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    cartpole, *others = report["paths"]
    assert {"gymnasium.make", "make_vec", "SB3 adapter", "SB3 DummyVecEnv"} <= {row["path"] for row in others}
    assert all(row["times_cartpole"] == row["steps_per_second"] / cartpole["steps_per_second"] for row in others)
    assert [row["case"] for row in report["own"]][2:5:2] == ["potential over hidden", "10 Games as starts"]
    assert [row["games"] for row in report["curve"]] == [1, 8]
    assert main(["bench", "--seconds", "0.001"]) == 0
    assert "view.sample" in capsys.readouterr().out


def test_bench_sets_the_trainer_beside_maskable_ppo(monkeypatch, capsys):
    monkeypatch.setattr(speed, "ROUNDS", 1)
    monkeypatch.setitem(SIZE_DEFAULTS, "small", {"num_envs": 8, "n_steps": 4, "batch_size": 16})
    monkeypatch.setattr(training_speed, "HOST_GAMES", 1024)
    assert main(["bench", "--train", "--seconds", "0.001", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    sb3, *ours = report["trainers"]
    assert [row["threads"] for row in report["host"]] == [1, 2]
    assert all(1000 < row["bytes"] < 3000 for row in report["host"])
    assert (sb3["trainer"], len(ours)) == ("MaskablePPO", 2)
    assert all(row["times_maskable_ppo"] == row["steps_per_second"] / sb3["steps_per_second"] for row in ours)
    assert main(["bench", "--size", "small"]) == 2
    assert "add --train" in capsys.readouterr().err


def test_the_benchmarks_actions_are_legal_and_uniform():
    masks = np.zeros((3000, 211), np.int8)
    masks[:, [0, 100, 210]] = 1
    actions, counts = np.unique(speed.random_legal(masks, np.random.default_rng(0)), return_counts=True)
    assert actions.tolist() == [0, 100, 210]
    assert counts.min() > 900
