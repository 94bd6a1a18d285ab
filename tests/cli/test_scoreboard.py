"""The baselines' data, and runs that are checked against the protocol and placed among them."""

import contextlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import spider_agents
from spider_agents import protocol, scoreboard, tensors
from spider_agents.training import RelationalNetwork, Run, load_weights, train_ppo

TINY = {"num_envs": 8, "n_steps": 4, "batch_size": 32, "width": 8, "validation_games": 1, "threads": 1, "steps": 32}
ROWS = [(name, steps, suits) for name, each in scoreboard.BASELINES.items() for steps in each for suits in (1, 2, 4)]


def custom_run(folder, counted=100, network=None, options=None, stop=False, **settings):
    """A loop that learns nothing, and says that it took these steps."""
    settings = {"steps": counted, "validation_games": 1} | settings
    torch.manual_seed(settings.get("seed", 0))
    run, network = Run(folder, **settings), network or RelationalNetwork(width=4)
    with contextlib.suppress(KeyboardInterrupt), run.training(network, lambda: network.agent(**options or {})):
        run.advance(counted)
        if stop:
            raise KeyboardInterrupt


def placed(cli, words):
    status, out, err = cli(f"scoreboard {words} --games 3 --json")
    assert status == 0, err
    return [row for row in json.loads(out)["rows"] if row["yours"]], err


class TestBaselines:
    @pytest.mark.parametrize(("name", "steps", "suits"), ROWS)
    def test_each_has_every_deal_from_runs_within_the_budget(self, name, steps, suits):
        runs = scoreboard._read(name, steps)[str(suits)]["runs"]
        assert [run["seed"] for run in runs] == list(range(5))
        assert all(steps <= run["steps"] <= 1.05 * steps and len(run["moves"]) == 2000 for run in runs)
        assert all(run["curve"][0][-1] == run["steps"] for run in runs)

    def test_one_pairs_with_an_evaluation_and_agrees_with_its_row(self):
        pqn = spider_agents.baseline("pqn", suits=2, steps=1e6)
        (row,) = (row for row in scoreboard.shipped_rows([2]) if (row.agent, row.budget) == ("pqn", 10**6))
        records = pqn.to_records()
        assert (len(pqn.evaluations), len(records), records[-1]["deal"]) == (5, 10_000, 1999)
        assert all(game["won"] == (game["runs"] == 8) for game in records)
        assert (row.wins.mean(), row.mean_score) == pytest.approx(
            (pqn.win_rate, np.mean([g["score"] for g in records]))
        )
        resigning = spider_agents.evaluate(lambda view: None, 2, range(2000))
        assert spider_agents.compare(pqn, resigning).difference == pytest.approx(pqn.win_rate)
        assert spider_agents.aggregate(pqn.evaluations[:3]).win_rates == pqn.win_rates[:3]
        with pytest.raises(ValueError, match="no replays"):
            pqn.evaluations[0].save("never.jsonl")

    def test_stored_games_are_those_that_were_played(self, tmp_path, monkeypatch):
        monkeypatch.setattr(scoreboard, "RESULTS", tmp_path)
        monkeypatch.setattr(scoreboard, "DEALS", range(10_000, 10_010))
        custom_run(tmp_path / "run")
        run = protocol.FinishedRun.read(tmp_path / "run")
        played = spider_agents.evaluate(spider_agents.make("ppo"), 1, scoreboard.DEALS)
        for _ in range(2):  # The second takes the place of the first.
            scoreboard.store("ppo", 10**6, run, played)
        (stored,) = spider_agents.baseline("ppo", suits=1, steps=10**6).evaluations
        unstored = {"agent": None, "seconds": None}
        assert [each | unstored for each in stored.to_records()] == [each | unstored for each in played.to_records()]

    def test_the_score_teaches_two_suits(self):
        assert spider_agents.baseline("ppo-score", suits=2, steps=10**7).interval[0] > 0.5

    def test_all_the_data_is_under_a_megabyte(self):
        assert 0 < sum(path.stat().st_size for path in scoreboard.RESULTS.iterdir()) < 10**6

    @pytest.mark.parametrize(
        ("name", "suits", "steps", "words"),
        [("dqn", 2, 10**6, "'pqn'"), ("ppo", 3, 10**6, "1, 2 or 4"), ("sb3-mlp", 1, 10**7, "steps=1_000_000, not")],
    )
    def test_one_that_does_not_exist_names_those_that_do(self, name, suits, steps, words):
        with pytest.raises(ValueError, match=words):
            spider_agents.baseline(name, suits=suits, steps=steps)


def test_alone_it_shows_the_baselines_and_the_bundled_agents(cli):
    rows = json.loads(cli("scoreboard --json").out)["rows"]
    assert {(row["agent"], row["budget"], row["suits"]) for row in rows if row["budget"]} == set(ROWS)
    tracks = {row["agent"]: row["track"] for row in rows}
    assert (tracks["ppo-score"], tracks["pqn"], tracks["planner@fast"]) == ("score", "shaped", "open")
    lines = [line.split()[:4] for line in cli("scoreboard --suits 4").out.splitlines()]
    assert ["4", "open", "open", "heuristic"] in lines
    assert not [line for line in lines if line[:1] == ["2"]]


def test_runs_are_placed_by_their_final_weights_with_a_table_and_a_figure(cli):
    for seed in range(2):
        train_ppo(f"runs/a_b-{seed}", seed=seed, **TINY)
        shutil.copy(tensors.BUNDLED / "ppo.safetensors", f"runs/a_b-{seed}/best.safetensors")
    status, out, _ = cli("scoreboard runs/a_b-* --games 3 --table t.tex --plot c.png")
    assert status == 0
    assert "Provisional: it has 2 of the 5 seeds and 3 of the 2,000 deals" in out
    assert r"1 & 1M & shaped & a\_b (yours, provisional) & 2 & 3 &" in Path("t.tex").read_text()
    assert Image.open("c.png").width > 500

    rows = json.loads(cli("scoreboard runs/a_b-0 runs/a_b-1 --games 3 --json").out)["rows"]
    (mine,) = (row for row in rows if row["yours"])
    final = [spider_agents.make("ppo", path=f"runs/a_b-{seed}/checkpoint.safetensors") for seed in range(2)]
    assert mine["mean_runs"] == np.mean([spider_agents.evaluate(each, 1, range(3)).mean_runs for each in final]) < 7
    (ppo,) = (row for row in rows if (row["agent"], row["budget"]) == ("ppo", 10**6))
    theirs = [
        game.won for run in spider_agents.baseline("ppo", suits=1, steps=10**6).evaluations for game in run.games[:3]
    ]
    assert ppo["your_lead"] == pytest.approx(mine["win_rate"] - np.mean(theirs))
    assert {row["budget"] for row in rows if "your_lead" in row} == {10**6}


@pytest.mark.parametrize(
    ("run", "budget", "track", "said"),
    [
        ({"counted": 1_048_576, "steps": 10**6, "options": {"reward": "score"}}, 10**6, "score", ""),
        ({"counted": 999_424, "steps": 10**6}, 10**6, "shaped", ""),
        ({"counted": 2**20}, 10**7, "shaped", "the class above 1,000,000"),
        ({"counted": 2 * 10**7, "options": {"reward": "win"}}, None, "shaped", ""),
    ],
)
def test_the_records_give_the_budget_and_the_track(cli, run, budget, track, said):
    custom_run("run", **run)
    (row,), err = placed(cli, "run")
    assert (row["budget"], row["track"]) == (budget, track)
    assert said in err


def test_steps_that_a_run_did_not_count_put_it_in_the_open_class(cli, refused):
    load_weights(network := RelationalNetwork("medium"), "ppo")
    custom_run("loaded", network=network, options={"reward": "score"})
    train_ppo("started", starts=[2**32], **TINY)
    train_ppo("taught", teacher="planner", budget=5, **TINY)
    for name, cause, track in (
        ("loaded", "began with the weights of ppo", "shaped"),
        ("started", "given starts", "shaped"),
        ("taught", "the planner's search", "open"),
    ):
        (row,), err = placed(cli, name)
        assert (row["budget"], row["track"]) == (None, track)
        assert cause in err
    assert "belongs in the open track" in refused("scoreboard taught --track shaped")


def test_runs_of_other_tasks_and_budgets_get_rows_of_their_own(cli):
    for name, run in {"a": {"suits": 1}, "b": {"suits": 2}, "c": {"suits": [1, 2], "counted": 10**7}}.items():
        custom_run(f"runs/{name}", **run)
    rows, _ = placed(cli, "runs/*")
    assert [(row["suits"], row["budget"]) for row in rows] == [(1, 10**6), (1, 10**7), (2, 10**6), (2, 10**7)]
    assert [row["suits"] for row in placed(cli, "runs/a --suits 4")[0]] == [4]


@pytest.mark.parametrize(
    ("second", "flags", "rule"),
    [
        ({"seed": 0}, "", "each from its own seed"),
        ({"config": {"rate": 2}}, "", "differ in rate, 1 and 2"),
        ({"options": {"undo": True, "avoid_repeats": False}}, "", "undo and open_cards are out"),
        ({"steps": 101, "stop": True}, "", "stopped at 100 steps, before its end"),
        ({}, "--track score", "learned from the reward shaped"),
    ],
)
def test_a_run_that_breaks_the_protocol_is_told_which_rule(refused, second, flags, rule):
    for seed, changes in enumerate([{}, second]):
        shared = {"seed": seed, "options": {"reward": "shaped"}, "config": {"rate": 1, "out": f"runs/r{seed}"}}
        custom_run(f"runs/r{seed}", **shared | changes)
    message = refused(f"scoreboard runs/r* {flags}")
    assert rule in message
    assert "The protocol's rule" in message


def test_runs_in_folders_that_are_named_by_seed_are_one_recipe(cli):
    for seed in (0, 1):
        custom_run(f"mine/{seed}", seed=seed, config={"n_epochs": 1, "seed": seed, "out": f"mine/{seed}"})
    assert [(row["agent"], row["seeds"]) for row in placed(cli, "mine/*")[0]] == [("mine", 2)]


@pytest.mark.parametrize("damage", [{"steps": "many"}, {"config": [1]}, {"suits": 3}], ids=str)
def test_a_damaged_record_is_named(refused, damage):
    custom_run("run")
    stored, metadata = tensors.read(path := "run/checkpoint.safetensors")
    metadata["run"]["settings"] |= damage
    tensors.save(path, stored, metadata)
    assert "cannot read the run run" in refused("scoreboard run")


def test_a_file_of_weights_is_no_run(refused):
    assert "is no run folder" in refused(["scoreboard", tensors.BUNDLED / "ppo.safetensors"])
    assert "are for your runs" in refused("scoreboard --track open")


MINE = """
import torch, spider_agents
from spider_agents.training import load_weights

def agent_of(network, **options):
    def policy(observations, masks):
        return (network.bias.detach().numpy() + 9 * masks).argmax(1)
    return spider_agents.from_policy(policy, **options)

def load(path, **options):
    load_weights(network := torch.nn.Linear(1, 211), path)
    return agent_of(network, **options)

def search(path):
    return load(path, observation="views")

def peek(path):
    return load(path, open_cards=True)
"""


def test_a_network_of_ones_own_plays_through_a_function_that_is_named(cli, refused, mine):
    mine(MINE)
    exec(MINE, module := {})
    for name, options in {"fair": {}, "open": {"open_cards": True}}.items():
        run, network = Run(name, steps=1, validation_games=1), torch.nn.Linear(1, 211)
        with run.training(network, module["agent_of"](network, **options)):
            run.advance(1)
    assert "add --agent" in refused("scoreboard fair")
    assert [placed(cli, f"fair --agent mine:{name}")[0][0]["track"] for name in ("load", "search")] == [
        "shaped",
        "open",
    ]
    assert "the agent of fair has open_cards on" in refused("scoreboard fair --agent mine:peek")
    assert "open has open_cards on" in refused("scoreboard open --agent mine:load")
