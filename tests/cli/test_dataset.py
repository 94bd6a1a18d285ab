import json
import os
import runpy
import shutil
import sys
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest

import spider_agents
from spider_agents import datasets
from spider_gym import DEAL, UNDO, Game, Scoring

ROOT = Path(__file__).parents[2]
DEALS = range(2**32, 2**33)


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return tmp_path / "minari"


def replayed(name):
    """Step the recovered environment through every episode, compare all that it gives, and return the replays."""
    dataset, replays = minari.load_dataset(name), []
    env = dataset.recover_environment()
    for episode, notes in zip(dataset, dataset.storage.get_episode_metadata(dataset.episode_indices), strict=True):
        observation, info = env.reset(seed=notes["seed"], options=notes["options"])
        for t in range(len(episode) + 1):
            if t:
                assert info["action_mask"][episode.actions[t - 1]]
                observation, reward, terminated, truncated, info = env.step(episode.actions[t - 1])
                assert (reward, terminated) == (episode.rewards[t - 1], episode.terminations[t - 1])
                assert episode.truncations[t - 1] == (truncated or (t == len(episode) and not terminated))
            stored = episode.observations
            stored = {key: part[t] for key, part in stored.items()} if isinstance(stored, dict) else stored[t]
            np.testing.assert_equal(observation, stored)
            assert all(np.array_equal(value, episode.infos[key][t]) for key, value in info.items())
        replays.append(env.unwrapped.replay())
    assert dataset.total_steps == sum(len(replay.moves) for replay in replays)
    return replays


def written(cli, words):
    status, out, err = cli(f"dataset {words} --id mine-v0 --json")
    assert status == 0, err
    return json.loads(out), replayed("mine-v0"), err


def wander(game, moves):
    for _ in range(moves):
        game.play(game.legal_moves()[0])
    return game


def won_game():
    games = spider_agents.evaluate(spider_agents.make("heuristic"), 1, DEALS[:5]).games
    return next(game.replay for game in games if game.won)


def files_in(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def test_agents_games_are_those_of_an_evaluation_on_training_deals(cli, monkeypatch):
    monkeypatch.setattr(datasets, "_STEPS_A_WRITE", 300)
    summary, replays, _ = written(cli, "random ppo --suits 1 4 --games 3")
    games = [
        game
        for name in ("random", "ppo")
        for suits in (1, 4)
        for game in spider_agents.evaluate(spider_agents.make(name), suits, DEALS[:3]).games
    ]
    assert [(replay.final().suits, replay.deal, replay.moves) for replay in replays] == [
        (game.replay.final().suits, game.deal, game.replay.moves) for game in games
    ]
    notes = minari.load_dataset("mine-v0").storage.get_episode_metadata(range(12))
    assert [(note["agent"], note["ending"]) for note in notes] == [(game.replay.agent, game.ending) for game in games]
    assert (summary["episodes"], summary["wins"]) == (12, sum(game.won for game in games))
    assert (summary["environment"]["patience"], summary["environment"]["max_episode_steps"]) == (100, 1000)


def test_a_run_plays_the_suit_counts_that_it_trained_on(cli):
    shutil.copytree(ROOT / "tests/fixtures/ppo-run-v1", "run")
    assert written(cli, "run random --games 1")[0]["environment"]["suits"] == 1


def test_a_bug_in_a_reward_shows_its_traceback(crashed, mine):
    mine("import spider_gym\ndef reward(t): spider_gym.Game(3)")
    assert 'mine.py", line 2, in reward' in crashed("dataset random --id mine --reward mine:reward")


def test_seed_observation_and_workers(cli):
    options = "random --games 5 --seed 1 --observation features --reward shaped"
    _, alone, _ = written(cli, options)
    assert [replay.deal for replay in alone] == list(range(2**33, 2**33 + 5))
    assert minari.load_dataset("mine-v0")[0].observations.dtype == np.float32
    assert written(cli, f"{options} --workers 2 --overwrite")[1] == alone


CUSTOM = """
import numpy as np
from gymnasium.spaces import Box, Dict
from spider_gym import Observation

def reward(t):
    return (t.before.hidden - t.after.hidden).sum(1) / 4

def paint(views):
    return np.resize(views.top.astype(np.uint8), (len(views), 32, 32, 3))

top = Box(0, 127, (10,), np.int8)
tops = Observation(lambda views: views.top, top)
picture = Box(0, 255, (32, 32, 3), np.uint8)
parts = Observation(lambda views: {"top": views.top, "picture": paint(views)}, Dict(top=top, picture=picture))
slashed = Observation(lambda views: {"a/b": views.top}, Dict({"a/b": top}))
"""


@pytest.mark.parametrize("observation", ["grid", "text", "mine:tops", "mine:parts"])
def test_custom_rewards_and_observations_are_stored_exactly_and_by_name(cli, mine, observation):
    mine(CUSTOM)
    written(cli, f"greedy --games 2 --observation {observation} --reward mine:reward")
    del sys.modules["mine"]
    dataset = minari.load_dataset("mine-v0")
    assert (dataset.env_spec.kwargs["observation"], dataset.env_spec.kwargs["reward"]) == (observation, "mine:reward")
    assert 0.25 in dataset[0].rewards
    assert "mine" not in sys.modules


def test_a_faulty_reward_or_observation_fails_before_any_game(mine, refused, crashed):
    mine(CUSTOM + "def agent(view): raise SystemError\ndef wrong(t): return np.zeros(3)")
    assert "mine:wrong must return" in crashed("dataset mine:agent --id mine --reward mine:wrong")
    assert "'a/b'" in refused("dataset mine:agent --id mine --observation mine:slashed")


def test_the_example_imports_no_module_that_only_the_dataset_names(cli, mine, monkeypatch, capsys):
    mine(CUSTOM)
    cli("dataset random --games 1 --observation mine:tops --id mine")
    del sys.modules["mine"]
    monkeypatch.setattr(sys, "argv", ["from_dataset.py", "mine-v0"])
    with pytest.raises(SystemExit):
        runpy.run_path(str(ROOT / "examples/from_dataset.py"))
    assert "give --observation mine:tops" in capsys.readouterr().err
    assert "mine" not in sys.modules


def test_a_flag_that_changes_nothing_and_replays_left_out_are_noted(cli):
    for suits in (1, 2):
        wander(Game(suits, 50_000), 1).replay().save(f"games/{suits}.json")
    err = written(cli, "games --suits 1 --seed 3")[2]
    assert "--seed changes nothing" in err and "other suit counts, left out: 1" in err
    assert "--reward sets that" in written(cli, "ppo --games 1 --env reward=win --overwrite")[2]


def test_undos_are_kept_or_dropped(cli):
    game = Game(2, 50_000)
    first = game.legal_moves()[0]
    for move in (DEAL, DEAL, UNDO, UNDO, first):
        game.play(move)
    game.replay().save("a.json")
    summary, (replay,), err = written(cli, "a.json")
    assert (summary["environment"]["undo"], replay.moves, replay.final().score) == (True, game.replay().moves, 495)
    assert "--drop-undos" in err
    assert next(minari.load_dataset("mine-v0").storage.get_episode_metadata([0]))["ending"] == "unfinished"
    summary, (replay,), _ = written(cli, "a.json --drop-undos --overwrite")
    assert (summary["environment"]["undo"], replay.moves) == (False, [first])


def test_an_episode_ends_at_a_win_that_was_undone(cli):
    won = won_game()
    game = won.final()
    game.undo()
    game.replay().save("a.json")
    summary, (replay,), _ = written(cli, "a.json")
    assert (summary["wins"], summary["environment"]["undo"], replay.moves) == (1, False, won.moves)


def test_a_move_outside_the_compact_set_widens_the_actions(cli):
    won = won_game()
    game, move = next(
        (game, move)
        for game in map(won.at, range(len(won.moves)))
        for move in game.legal_moves()
        if game.view().to_action(move, "full") >= 211
    )
    game.play(move)
    game.undo()
    game.replay().save("a.json")
    summary, (replay, _), err = written(cli, "a.json random --games 1")
    assert (summary["environment"]["actions"], replay.moves[-2:]) == ("full", [move, UNDO])
    assert 'actions="full"' in err


def test_games_from_positions(cli):
    first = wander(Game.from_pysol(7, 4), 3).replay()
    env = gymnasium.make("SpiderSolitaire-v0")
    env.reset(options={"game": wander(Game(1, 50_000), 2)})  # This keeps the deal's number.
    env.step(100)
    first.save("games/a.json")
    env.unwrapped.replay().save("games/more/b.json")
    _, replays, _ = written(cli, "games games/a.json")
    assert [each.final().to_dict() for each in replays] == [first.final().to_dict(), env.unwrapped.game.to_dict()]
    assert written(cli, "games --suits 4 --overwrite")[0]["episodes"] == 1


def test_a_scoring_is_kept_if_all_games_share_it(cli):
    wander(Game(2, 50_000, scoring=Scoring(start=0, move=-7, deal=-7)), 2).replay().save("a.json")
    wander(Game(2, 50_001), 2).replay().save("b.json")
    assert written(cli, "a.json")[1][0].final().score == -14
    _, replays, err = written(cli, "a.json b.json --overwrite")
    assert [replay.final().score for replay in replays] == [498, 498]
    assert "default scoring" in err


def test_limits_are_raised_to_fit_a_long_game(cli):
    game = Game(2, 50_000)
    game.play(DEAL)
    for _ in range(600):
        game.undo()
        game.play(DEAL)
    game.replay().save("a.json")
    shuffler = spider_agents.evaluate(spider_agents.make("random"), 2, DEALS[:9], patience=150).games
    next(each for each in shuffler if each.ending == "patience").replay.save("b.json")
    summary, replays, _ = written(cli, "a.json b.json")
    assert len(replays[0].moves) == summary["environment"]["max_episode_steps"] == 1201
    assert (summary["environment"]["patience"], replays[1].ending) == (150, "patience")


def test_games_without_a_move_are_left_out(cli, mine, refused, root):
    mine("def agent(view): print('thinking')")
    summary, _, err = written(cli, "mine:agent random --games 2")
    assert (summary["episodes"], summary["left_out"]) == (2, 2)
    assert "left out: 2" in err
    Game(1, 50_000).replay().save("a.json")
    assert "nothing to write" in refused("dataset a.json --id other")
    assert [path.name for path in root.iterdir()] == ["mine-v0"]


def test_a_replay_of_a_benchmark_deal_must_be_asked_for(cli, refused):
    wander(Game(2, 7), 1).replay().save("a.json")
    assert "a.json is of deal 7" in refused("dataset a.json --id mine")
    assert written(cli, "a.json --allow-benchmark")[1][0].deal == 7
    wander(Game.from_dict(Game(4, 19_999).to_dict()), 1).replay().save("unnumbered.json")
    assert "unnumbered.json is of deal 19999" in refused("dataset unnumbered.json --id other")


def test_an_id_gets_a_version_and_a_namespace(cli):
    assert "Wrote spider/few/mine-v0 in" in cli("dataset random --games 1 --id spider/few/mine").out
    assert list(minari.list_local_datasets()) == ["spider/few/mine-v0"]
    assert minari.namespace.list_local_namespaces() == ["spider", "spider/few"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("random --id old-v0/mine-v0", "old-v0 is a dataset"),
        ("random --id old", "--overwrite"),
        ("random --id folder-v0 --overwrite", "is not a dataset"),
        ("random --id ../mine-v0", "not a dataset id"),
        ("random --id /mine-v0", "not a dataset id"),
        ("random --id data/mine-v0", "not a dataset id"),
        ("random --id spider/z-v01", "reads its version as -v1"),
        ("random --id x/one-v0", "two characters or more"),
        ("random --id x/yy/one-v0", "two characters or more"),
        ("random --id mine --observation nowhere:tops", "cannot import nowhere:tops"),
        ("random --id mine --suits 3", "suits must be"),
        ("random --id mine --reward points", "reward must be"),
        ("missing.json --id mine", "missing.json: No such file"),
        ("missing.json --id mine --games 3", "for agents"),
        ("minari/folder-v0 --id mine", "holds no replay"),
        ("minari/old-v0 --id mine", "cannot load the replay"),
    ],
)
def test_a_mistake_changes_nothing(cli, refused, root, words, message):
    cli("dataset random --games 1 --id old")
    (root / "folder-v0").mkdir()
    before = files_in(root)
    assert message in refused(f"dataset {words}")
    assert files_in(root) == before


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "No space left"), 2)])
@pytest.mark.parametrize("stage", ["writing", "moving"])
def test_a_failed_run_leaves_the_old_dataset_whole(cli, root, monkeypatch, error, status, stage):
    cli("dataset random --games 1 --id mine")
    before, rename = files_in(root), Path.rename

    def fail(*_):
        raise error

    if stage == "writing":
        monkeypatch.setattr("minari.dataset._storages.hdf5_storage.HDF5Storage.update_episode_metadata", fail)
    else:
        monkeypatch.setattr(Path, "rename", lambda path, to: fail() if path.name == "new" else rename(path, to))
    assert cli("dataset random --games 2 --id mine --overwrite").status == status
    assert cli("dataset random --games 2 --id " + ("some/other" if stage == "writing" else "other")).status == status
    assert files_in(root) == before


@pytest.mark.parametrize("limit", [100, 100_000, 1_000_000])
def test_a_full_disk_gives_one_line_and_leaves_nothing(cli, refused, root, monkeypatch, limit):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(datasets, "_STEPS_A_WRITE", 100)
    cli("dataset greedy --games 1 --id mine")
    before, limits = files_in(root), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
    try:
        message = refused("dataset greedy --games 30 --id mine --overwrite")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"cannot write the dataset in {root}: File too large" in message
    assert files_in(root) == before


@pytest.mark.parametrize("observation", ["cards", "text", "mine:parts"])
def test_hdf5_never_needs_more_than_was_reserved_and_gives_back_the_rest(cli, mine, root, monkeypatch, observation):
    sizes, reserve = [], datasets._reserve

    def measured(file, size):
        sizes.append(file.stat().st_size)
        reserve(file, size)
        sizes.append(file.stat().st_size)

    mine(CUSTOM)
    monkeypatch.setattr(datasets, "_reserve", measured)
    monkeypatch.setattr(datasets, "_EPISODES_A_WRITE", 1)
    assert cli(f"dataset greedy --games 10 --observation {observation} --id mine").status == 0
    assert len(sizes) == 42 and all(used < room for room, used in zip(sizes[1::2], sizes[2::2], strict=False))


def test_what_a_killed_command_left_is_removed_a_day_later(cli, root):
    for name in ("dead/new", "swapping/old", "running/new"):
        (root / f".partial-{name}").mkdir(parents=True)
    for path in [*root.rglob("*")]:
        if "running" not in str(path):
            os.utime(path, (0, 0))
    cli("dataset random --games 1 --id mine")
    assert sorted(path.name for path in root.glob(".*")) == [".partial-running", ".partial-swapping"]


def test_a_missing_extra_is_named(refused, monkeypatch):
    monkeypatch.delattr(spider_agents, "datasets")
    monkeypatch.delitem(sys.modules, "spider_agents.datasets")
    monkeypatch.setitem(sys.modules, "minari", None)
    assert 'pip install ".[data]"' in refused("dataset random --id mine")


def test_a_version_1_dataset_still_replays(root):
    shutil.copytree(ROOT / "tests/fixtures/dataset-v1", root / "fixture-v0")
    assert [(replay.deal, replay.moves[-1]) for replay in replayed("fixture-v0")] == [(50_000, UNDO), (None, DEAL)]


@pytest.mark.slow
def test_the_example_passes_its_check_of_learning_only_after_training(cli, monkeypatch, capsys):
    def clone(epochs):
        monkeypatch.setattr(sys, "argv", ["from_dataset.py", "mine-v0", "--epochs", str(epochs), "--games", "100"])
        runpy.run_path(str(ROOT / "examples/from_dataset.py"))
        return {line.split(":")[0]: float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()}

    assert cli("dataset ppo --suits 1 --games 200 --observation features --id mine").status == 0
    runs = clone(2)
    assert runs["cloned"] > runs["random"] + 1
    with pytest.raises(SystemExit, match="did not learn"):
        clone(0)
