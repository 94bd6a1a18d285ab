import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import spider_agents
from spider_agents.policy import weights as checkpoints
from spider_gym import DEAL, Replay

FIXTURE = Path(__file__).parents[1] / "fixtures" / "results-v1.jsonl"
DEALER = "def agent(view):\n    return view.legal_moves()[-1]\n"
RANDOM = """
import os, signal, time
from pathlib import Path
import numpy as np
import spider_agents

class Agent:
    fingerprint = "1"
    games = 0
    def reset(self, seed):
        self.games += 1
        if self.games == 4 and "STOP" in os.environ:
            while "games" not in Path("r").read_text():
                time.sleep(0.01)
            os.killpg(0, signal.SIGINT) if os.environ["STOP"] == "interrupt" else os.kill(os.getpgid(0), signal.SIGKILL)
            time.sleep(600)
        with open("played", "a") as file:
            file.write("x")
        self.rng = np.random.default_rng(seed)
    def act(self, view):
        moves = view.legal_moves()
        return moves[self.rng.integers(len(moves))]

class Sampler:
    def reset(self, seed):
        self.rng = np.random.default_rng(seed)
    def __call__(self, observations, masks):
        return (self.rng.random(masks.shape) * masks).argmax(1)

policy = spider_agents.from_policy(Sampler(), patience=5, scoring={"start": 0})
policy.fingerprint = "1"
"""


def figures(ran):
    assert ran.status == 0, ran.err
    return [result | {"seconds_per_game": 0} for result in json.loads(ran.out)["results"]]


def played():
    count = len(Path("played").read_text()) if Path("played").exists() else 0
    Path("played").unlink(missing_ok=True)
    return count


@pytest.mark.skipif(os.name != "posix", reason="uses process groups")
@pytest.mark.parametrize(("stop", "status"), [("kill", -9), ("interrupt", 130)])
def test_an_evaluation_that_is_stopped_leaves_no_worker_and_resumes(cli, mine, stop, status):
    mine(RANDOM)
    words = "eval mine:Agent --games 12 --json"
    command = [sys.executable, "-m", "spider_app.cli", *words.split(), "--results", "r", "--workers", "2"]
    # In a session of its own, so that the agent's signals reach this command alone.
    process = subprocess.Popen(command, env=os.environ | {"STOP": stop}, stderr=subprocess.PIPE, start_new_session=True)
    try:
        _, err = process.communicate(timeout=300)  # The pipe stays open for as long as any worker lives.
    except subprocess.TimeoutExpired:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        raise
    assert process.returncode == status
    assert stop == "kill" or err.decode() == "The finished games are in r. The same command goes on from there.\n"
    played()
    resumed = figures(cli(f"{words} --results r"))
    assert 0 < played() < 12
    assert resumed == figures(cli(words))


def test_a_line_that_was_cut_off_is_played_again(cli, mine):
    mine(RANDOM)
    words = "eval mine:Agent --games 4 --json --results r"
    whole = figures(cli(words))
    for cut, replayed in [(1, 0), (30, 1), (0, 0)]:
        played()
        os.truncate("r", Path("r").stat().st_size - cut)
        assert (figures(cli(words)), played()) == (whole, replayed)


@pytest.mark.parametrize(("agent", "counts"), [("mine:Agent", (3, 6, 2)), ("mine:policy", (255, 260, 10))])
def test_the_number_of_games_may_change_between_runs(cli, mine, agent, counts):
    mine(RANDOM)
    for games in counts:
        words = f"eval {agent} --games {games} --json"
        assert figures(cli(f"{words} --results r")) == figures(cli(words))


def test_agents_and_suit_counts_may_be_added(cli, mine):
    mine(RANDOM)
    cli("eval mine:Agent --games 3 --results r")
    assert len(figures(cli("eval greedy mine:Agent --suits 1 2 --games 3 --results r --json"))) == 4
    assert played() == 6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("--seed 1", "seed 0, not 1"),
        ("--validation", "first_deal 0, not 10000"),
        ("--patience 7", "patience 100, not 7"),
        ("--max-steps 0", "max_steps 1000, not None"),
    ],
)
def test_other_terms_are_refused_and_the_file_stays(cli, refused, change, message):
    cli("eval greedy --games 2 --results r")
    before = Path("r").read_bytes()
    assert message in refused(f"eval random greedy --games 3 --results r {change}")
    assert Path("r").read_bytes() == before


def test_games_are_reused_and_counted_only_if_the_agent_is_known_to_be_the_same(cli, refused, mine, monkeypatch):
    monkeypatch.setattr(checkpoints, "load", lambda path, **options: spider_agents.make("greedy"))
    mine(DEALER)
    Path("p.safetensors").write_text("old")
    assert cli("eval p.safetensors mine:agent --games 1 --results r").status == 0
    assert "Reused 1 of the 2 games of p.safetensors" in cli("eval p.safetensors --games 2 --results r").err
    assert "other weights, code or options" in refused("eval p.safetensors --games 1 --results r --sample")
    Path("p.safetensors").write_text("new")
    assert "other weights, code or options" in refused("eval p.safetensors --games 1 --results r")
    assert "cannot tell whether custom code has changed" in refused("eval mine:agent --games 1 --results r")
    assert "Reused 1 of the 3 games of mine:agent" in cli("eval mine:agent --games 3 --results r --reuse").err


def test_a_stored_forfeit_does_not_hide_an_illegal_move(cli, mine):
    mine("def agent(view): return 'pass'")
    assert cli("eval mine:agent --games 1 --results r --on-illegal forfeit").status == 0
    status, _, err = cli("eval mine:agent --games 1 --results r --reuse")
    assert status == 2 and "illegal move" in err and "With --reuse, the command goes on" in err


@pytest.mark.parametrize("saved", [bytes, lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n\r\n")])
def test_version_1_still_resumes(cli, mine, saved):
    mine(DEALER)
    Path("r").write_bytes(content := saved(FIXTURE.read_bytes()))
    words = "eval mine:agent --games 3 --patience 5 --json"
    assert figures(cli(f"{words} --results r --reuse")) == figures(cli(words))
    assert Path("r").read_bytes() == content


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":1', '"version":2', "upgrade spider-gym"),
        ('{"format"', "notes", "not a spider-gym-results file"),
        ('"start":1,', '"start":1,,', "line 4 is damaged"),
        ('"start":1,', "", "line 4 is damaged"),
        ('"moves":"', '"moves":"001 ', "to itself"),
        ('"ending":"patience"', '"ending":"won"', "does not fit its moves"),
        ('"score":', '"score":1', "does not fit its moves"),
        ('"terms"', '"other"', "no earlier line gives its terms"),
    ],
)
def test_a_damaged_file_is_refused_and_stays(refused, old, new, message):
    Path("r").write_text(damaged := FIXTURE.read_text().replace(old, new))
    assert message in refused("eval greedy --games 1 --results r")
    assert Path("r").read_text() == damaged


def test_the_results_file_keeps_likely_moves_and_advice(cli, mine):
    mine(
        "class Agent:\n"
        "    def reset(self, seed): pass\n"
        "    def act(self, view):\n"
        "        move = view.legal_moves()[-1]\n"
        "        self.annotation = {'moves': [(move, 0.5)], 'advice': view.legal_moves()[0]}\n"
        "        return move if view.deals_left > 3 else None\n"
    )
    for folder in ("played", "resumed"):
        assert cli(f"eval mine:Agent --games 1 --results log.jsonl --reuse --save-replays {folder}").status == 0
    played, resumed = (Replay.load(next(Path(folder).rglob("*.json"))) for folder in ("played", "resumed"))
    assert resumed == played
    assert resumed.annotations[0]["moves"] == [(DEAL, 0.5)]
