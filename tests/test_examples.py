"""The example agents, and the training examples' check. `make examples` runs the training itself."""

import importlib
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import spider_agents
from positions import endgame, playable
from spider_agents.training import RelationalNetwork, load_weights
from spider_app.cli import main
from spider_gym import Views

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.syspath_prepend(ROOT)


def example(name):
    return importlib.import_module(f"examples.{name}")


@pytest.mark.parametrize("name", ["examples.rollout_agent:RolloutAgent", "examples.policy_search:agent"])
def test_an_agent_plays_whole_games_from_the_command_line(name, capsys):
    assert main(["eval", name, "--suits", "1", "--games", "1", "--validation", "--json"]) == 0
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert result["games"] == 1
    assert result["mean_moves"] > 50


class TestRolloutAgent:
    def test_it_finds_a_win_among_moves_to_empty_columns(self):
        agent = example("rollout_agent").RolloutAgent()
        result = spider_agents.evaluate(agent, deals=[endgame("KS..5S", "4S 3S", "|AS 2S")])
        assert (result.wins, result.mean_moves) == (1, 3)

    def test_its_seed_fixes_its_play(self):
        agent = example("rollout_agent").RolloutAgent()
        first, again, other = (
            spider_agents.evaluate(agent, 1, [10_000], seed, max_steps=12).games[0].replay.moves for seed in (0, 0, 1)
        )
        assert first == again != other


class TestPolicySearch:
    def moves(self, agent, seed=0):
        result = spider_agents.evaluate(agent, 2, range(10_000, 10_004), seed, max_steps=40)
        return [game.replay.moves for game in result.games]

    def test_its_seed_fixes_its_play(self):
        agent = example("policy_search").agent()
        assert self.moves(agent) == self.moves(agent) != self.moves(agent, seed=1)

    def test_it_departs_from_the_policy_only_where_it_searches(self):
        agent, ppo = example("policy_search").agent, spider_agents.make("ppo")
        assert self.moves(agent(min_prior=0.6)) == self.moves(ppo) != self.moves(agent())

    def test_it_masks_a_child_as_the_environment_then_does(self):
        class Checked(example("policy_search").PolicySearch):
            def __call__(self, views, masks, games):
                if self.seen:  # A position that it foresaw comes before the search has noted it.
                    assert np.array_equal(self.masks(views.sample(self.rng), games), masks)
                    repeats.append((views.action_masks() & ~masks).sum())
                return super().__call__(views, masks, games)

        search, repeats = Checked(spider_agents.make("ppo")), []
        self.moves(spider_agents.from_policy(search, observation="views", avoid_repeats=True))
        assert sum(repeats) > 0


class TestTheCheckOfLearning:
    def test_the_single_file_fails_without_training(self, monkeypatch):
        monkeypatch.setattr(sys, "argv", ["single_file_ppo.py", "--steps", "0"])
        monkeypatch.setattr(example("single_file_ppo"), "VALIDATION", range(10_000, 10_050))
        with pytest.raises(SystemExit, match="did not learn"):
            example("single_file_ppo").main()

    def test_the_shared_one_needs_a_lead_over_the_untrained_policy_too(self, monkeypatch):
        torch.manual_seed(0)
        common = example("common")
        monkeypatch.setattr(common, "VALIDATION", range(10_000, 10_050))
        untrained = common.validate(common.ColumnNetwork(), "untrained")
        strong = spider_agents.evaluate(spider_agents.make("greedy"), 1, common.VALIDATION)
        common.require_learning(strong, untrained)
        with pytest.raises(SystemExit, match="above greedy's"):
            common.require_learning(strong, strong)


def test_pqn_resumes_and_its_run_plays_the_action_of_the_highest_value(tmp_path):
    pqn, words = example("pqn"), ["--suits", "1", "--validation-games", "1", "--out", str(tmp_path)]
    pqn.main([*words, "--steps", "1"])
    pqn.main([*words, "--steps", "4097", "--resume"])
    curve = json.loads((tmp_path / "run.json").read_text())["curve"]
    assert [point["steps"] for point in curve] == [4096, 8192]
    load_weights(network := RelationalNetwork(), tmp_path)
    views = Views.of([game.view() for game in playable(range(20))])
    batch, policy = (views.observe("pieces"), views.action_masks()), spider_agents.make("ppo", path=tmp_path)
    values = pqn.q_values(network, *batch, 0.1).detach().numpy()
    assert values[range(len(views)), policy.choose(*batch)] == pytest.approx(values.max(1), abs=1e-6)
    assert policy.gamma == pqn.Config.gamma
