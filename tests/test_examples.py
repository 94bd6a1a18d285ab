"""The example agents, and the training examples' check. `make examples` runs the training itself."""

import importlib
import json
import sys
from pathlib import Path

import pytest
import torch

import spider_agents
from positions import endgame
from spider_app.cli import main
from spider_gym import DEAL, Game, IllegalMove, Move

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.syspath_prepend(ROOT)


def example(name):
    return importlib.import_module(f"examples.{name}")


@pytest.mark.parametrize("name", ["examples.rollout_agent:RolloutAgent", "examples.text_agent:TextAgent"])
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


class TestTextAgent:
    def converse(self, *replies):
        """The agent's move on a position where 1->0 is legal and 0->1 is not, and the prompts that it sent."""
        prompts, view = [], endgame("KS..2S", "AS").view()
        agent = example("text_agent").TextAgent(lambda prompt: prompts.append(prompt) or replies[len(prompts) - 1])
        agent.reset(0)
        move = agent.act(view)
        assert str(view) in prompts[0]
        return move, prompts

    def test_it_reads_the_last_line_of_a_reply(self):
        move, prompts = self.converse("Not 0->2, I think.\r\n**1->0**\r\n")
        assert (move, len(prompts)) == (Move(1, 0, 1), 1)

    @pytest.mark.parametrize("bad", ["", None, "no idea", "0->1", "12->3", "deal", "undo", "x" * 100_000], ids=range(8))
    def test_a_bad_reply_is_sent_back_with_the_reason(self, bad):
        move, prompts = self.converse(bad, "1->0")
        assert move == Move(1, 0, 1)
        with pytest.raises(IllegalMove) as refusal:
            endgame("KS..2S", "AS").view().parse_move(bad or "")
        assert str(refusal.value) in prompts[1]
        assert len(prompts[1]) < len(prompts[0]) + 300

    def test_it_gives_up_after_three_bad_replies(self):
        move, prompts = self.converse("a", "b", "c", "1->0")
        assert (move, len(prompts)) == (None, 3)

    def test_a_long_reply_is_cut_to_fit_the_replay(self):
        agent = example("text_agent").TextAgent(lambda prompt: "hmm " * 10_000 + "\ndeal")
        (game,) = spider_agents.evaluate(agent, deals=[Game(1, 10_000)]).games
        assert (game.replay.moves, game.ending) == ([DEAL] * 5, "gave up")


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
