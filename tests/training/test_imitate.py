"""Learning from the planner's games, and the label that says so."""

import json
import shutil

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import spider_agents
from positions import position
from spider_agents import planner, tensors
from spider_agents.planner import checkpoints as planner_checkpoints
from spider_agents.policy import weights as checkpoints
from spider_agents.training import demonstrations, train_imitate, train_ppo
from spider_agents.training.settings import ImitateSettings
from spider_app.cli import main
from spider_gym import DEAL, Move
from spider_gym.env import SpiderEnv

TINY = {"games": 1, "budget": 20, "width": 8, "window": 1000, "validation_games": 2, "threads": 1}
FLAGS = [word for name, value in TINY.items() for word in (f"--{name.replace('_', '-')}", str(value))]
ONE_PPO_UPDATE = {"steps": 1, "games": 64, "rollout": 16, "threads": 1}


@pytest.fixture(scope="module")
def student(tmp_path_factory):
    folder = tmp_path_factory.mktemp("student")
    settings = TINY | {"games": 4, "width": 24, "window": 5000, "validation_games": 50}
    return folder, train_imitate(folder, steps=15_000, batch=128, learning_rate=0.005, **settings)


def environment():
    return SpiderEnv(**ImitateSettings().env_options)


def label(folder):
    return spider_agents.make("ppo", path=folder).learned_from


@pytest.mark.slow
def test_a_short_run_learns_to_win(student):
    folder, record = student
    assert record["best"]["win_rate"]["1"] > 0.4
    assert record["curve"][-1]["move_loss"] < record["curve"][0]["move_loss"]
    assert record["curve"][-1]["value_loss"] < record["curve"][0]["value_loss"] / 2
    assert json.loads((folder / "run.json").read_text()) == record
    assert "train/agreement" in EventAccumulator(str(folder)).Reload().Tags()["scalars"]


@pytest.mark.slow
def test_ppo_goes_on_from_the_moves_the_values_and_the_label(student, tmp_path):
    record = train_ppo(tmp_path, start_from=student[0], validation_games=50, **ONE_PPO_UPDATE)
    assert record["best"]["win_rate"]["1"] > 0.4
    assert record["curve"][0]["value_loss"] < 0.02
    assert label(student[0]) == label(tmp_path) == record["learned_from"] == "planner"
    assert train_ppo(tmp_path, resume=True)["learned_from"] == "planner"


def test_the_bundled_policy_learned_from_rewards_until_the_planner_teaches_it(tmp_path):
    assert label(None) == "rewards"
    train_ppo(tmp_path / "a", start_from="ppo", validation_games=1, **ONE_PPO_UPDATE)
    train_imitate(tmp_path / "b", start_from=tmp_path / "a", steps=1, **TINY | {"width": 96})
    assert (label(tmp_path / "a"), label(tmp_path / "b")) == ("rewards", "planner")


@pytest.mark.slow
def test_no_label_means_rewards_and_an_unknown_one_is_refused(student, tmp_path):
    weights, _, metadata = checkpoints.read(student[0] / "best.safetensors")
    del metadata["learned_from"]
    tensors.save(tmp_path / "old.safetensors", weights, metadata)
    assert label(tmp_path / "old.safetensors") == "rewards"
    tensors.save(tmp_path / "odd.safetensors", weights, metadata | {"learned_from": "books"})
    with pytest.raises(ValueError, match='"learned_from" must be one of'):
        label(tmp_path / "odd.safetensors")


def test_each_move_that_could_come_first_is_right():
    view = position("5S", "6S", "9H", "TH", "7S", "2S 4H 3H", "", "").view()
    line = [Move(0, 1, 1), Move(1, 4, 2), Move(2, 3, 1), Move(5, 7, 1), DEAL]
    ready = [view.to_move(action) for action in demonstrations.ready_actions(view, line)]
    assert ready == [Move(0, 1, 1), Move(2, 3, 1), Move(5, 6, 1)]


def test_demonstrations_come_from_training_deals_and_hold_the_returns():
    env, rng, teacher = environment(), np.random.default_rng(0), planner.load(budget=200)
    taught, won = next(game for game in (demonstrations.play(teacher, env, 1.0, rng) for _ in range(20)) if game[1])
    assert won == env.game.won
    assert env.game.deal >= 2**32
    assert taught["return"][0] == pytest.approx(2, abs=1e-3)  # the shaped reward's progress, and the win
    first = env.replay().at(0).view()
    assert np.allclose(taught["features"][0], first.observe("features"), atol=1e-3)
    assert taught["marks"][0][first.to_action(env.replay().moves[0])] == demonstrations.TAUGHT


def test_a_move_that_repeats_a_position_is_neither_taught_nor_played():
    class Undoer:
        """Would take back each move, if the rules let it."""

        def advise(self, view):
            legal, last = view.legal_moves(), [move for move in env.replay().moves[-1:] if move != DEAL]
            back = [Move(move.dst, move.src, move.count) for move in last]
            return planner.Advice([move for move in back if move in legal] or legal[:1], 0.5)

    env = environment()
    taught, _ = demonstrations.play(Undoer(), env, 1.0, np.random.default_rng(0))
    assert 0 < len(taught) < len(env.replay().moves)
    assert not env.replay().illegal


def test_a_run_by_steps_is_repeatable_and_the_seed_and_the_teacher_matter(tmp_path):
    _, stored, metadata = planner_checkpoints.read(tensors.BUNDLED / "planner.safetensors")
    other = tmp_path / "other.safetensors"
    tensors.save(other, {name: array * 0.5 for name, array in stored.items()}, metadata)
    changes = {"a": {}, "b": {}, "seed": {"seed": 1}, "teacher": {"teacher": other}, "budget": {"budget": 200}}
    moves = {}
    for name, change in changes.items():
        train_imitate(tmp_path / name, steps=1, **TINY | change)
        moves[name] = checkpoints.read(tmp_path / name / "best.safetensors")[0]["move.weight"].tobytes()
    assert moves["a"] == moves["b"]
    assert len(set(moves.values())) == 4


def test_the_command_trains_and_resumes(tmp_path, capsys):
    assert main(["train", "imitate", "--out", str(tmp_path), "--steps", "1", *FLAGS]) == 0
    assert "Learned from the planner." in capsys.readouterr().out
    before = checkpoints.read(tmp_path / "checkpoint.safetensors")[1]["adam.0.step"]
    assert main(["train", "imitate", "--resume", str(tmp_path), "--steps", "1500", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["steps"] >= 1500
    assert record["settings"]["budget"] == 20
    assert checkpoints.read(tmp_path / "checkpoint.safetensors")[1]["adam.0.step"] > before
    assert main(["train", "ppo", "--resume", str(tmp_path)]) == 2
    assert "it is a run of train imitate" in capsys.readouterr().err


def test_a_version_1_run_resumes(tmp_path, pytestconfig):
    shutil.copytree(pytestconfig.rootpath / "tests/fixtures/imitate-run-v1", tmp_path / "run")
    record = train_imitate(tmp_path / "run", resume=True, steps=500)
    assert len(record["validation"]) == 2
    assert record["steps"] >= 500


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--budget", "huge"], "budget must be fast"),
        (["--budget", "0"], "budget must be"),
        (["--window", "1000000000"], "buffer_size (window) must be a whole number from 1,000 to 5,000,000"),
        (["--teacher", "nowhere.safetensors"], "nowhere.safetensors"),
        (["--teacher", str(tensors.BUNDLED / "ppo.safetensors")], "cannot load the planner's weights"),
        (["--start-from", str(tensors.BUNDLED / "planner.safetensors")], "cannot load the policy"),
    ],
)
def test_a_mistake_gives_one_line_and_makes_no_folder(tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "imitate", *flags]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())
