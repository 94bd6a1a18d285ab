"""The trainers' settings, in each of their spellings."""

import json
import shutil

import pytest

from spider_agents.training import train_ppo
from spider_agents.training.settings import ImitateSettings, PlannerSettings, PpoSettings
from spider_app.cli import main


@pytest.mark.parametrize(
    ("kind", "released", "usual"),
    [
        (
            PpoSettings,
            {"games": 6, "rollout": 5, "batch": 3, "epochs": 2, "entropy": 0.5},
            {"num_envs": 6, "n_steps": 5, "batch_size": 3, "n_epochs": 2, "ent_coef": 0.5},
        ),
        (ImitateSettings, {"window": 2000, "reuse": 7}, {"buffer_size": 2000, "replay_ratio": 7}),
        (PlannerSettings, {"window": 2000, "batch": 7}, {"replay_buffer": 2000, "batch_size": 7}),
    ],
)
def test_both_spellings_are_stored_under_the_released_one(kind, released, usual):
    assert kind.of(released) == kind.of(usual)
    assert released.items() <= kind.of(usual).stored().items()


def test_two_spellings_of_one_setting_are_refused():
    with pytest.raises(ValueError, match="games and num_envs are two names of one setting"):
        PpoSettings.of({"games": 8, "num_envs": 16})


def test_the_flags_take_both_spellings_and_resuming_compares_them(tmp_path, capsys):
    flags = "--num-envs 4 --n-steps 4 --batch-size 8 --ent-coef 0.5 --no-avoid-repeats --width 8 --validation-games 1"
    assert main(["train", "ppo", "--out", str(tmp_path), "--steps", "1", "--json", *flags.split()]) == 0
    stored = json.loads(capsys.readouterr().out)["settings"]
    assert {"games": 4, "rollout": 4, "batch": 8, "entropy": 0.5, "avoid_repeats": False}.items() <= stored.items()
    assert main(["train", "ppo", "--resume", str(tmp_path), "--games", "4"]) == 0
    assert main(["train", "ppo", "--resume", str(tmp_path), "--entropy", "0.1"]) == 2
    assert "ent_coef (entropy)=0.5, which a resumed run keeps" in capsys.readouterr().err


def test_a_released_run_keeps_every_stored_setting(tmp_path, pytestconfig):
    shutil.copytree(pytestconfig.rootpath / "tests/fixtures/ppo-run-v1", tmp_path / "run")
    before = json.loads((tmp_path / "run/run.json").read_text())["settings"]
    assert before.items() <= train_ppo(tmp_path / "run", resume=True)["settings"].items()
