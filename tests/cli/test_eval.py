import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import spider_agents
from spider_agents import tensors
from spider_agents.policy import weights as checkpoints
from spider_gym import Replay

CUSTOM_AGENTS = """
import spider_agents
from spider_gym import DEAL

def function(view):
    print("thinking")
    return DEAL if view.deals_left else None

class Class:
    def __init__(self, unused=1): pass
    def reset(self, seed): pass
    def act(self, view): return function(view)

class Needy(Class):
    def __init__(self, depth): pass

instance = Class()
def factory(): return Class()
def policy(observations, masks): return masks.argmax(1)
def babbler(view): return view.parse_move("=cmd() \\x1b[2J [bold]")
def broken(view): return int("x")
number = 3
"""


def test_json_holds_what_evaluate_finds(cli):
    status, out, err = cli("eval greedy random --suits 1 4 --games 5 --seed 3 --validation --json")
    document = json.loads(out)
    assert (status, err) == (0, "")
    assert document["deals"] == {"set": "validation", "first": 10_000, "last": 10_004}
    results = [
        spider_agents.evaluate(spider_agents.make(name), suits, range(10_000, 10_005), 3)
        for suits in (1, 4)
        for name in ("greedy", "random")
    ]
    for printed, result in zip(document["results"], results, strict=True):
        assert printed == result.summary() | {"seconds_per_game": printed["seconds_per_game"]}
    assert document["comparisons"] == [spider_agents.compare(results[at + 1], results[at]).summary() for at in (0, 2)]


def test_a_policy_is_labelled_with_what_it_learned_from(cli):
    assert "ppo learned from rewards alone." in cli("eval ppo random --games 1").out
    assert json.loads(cli("eval ppo random --games 1 --json").out)["learned_from"] == {"ppo": "rewards"}


def test_the_tables_rank_the_agents_on_the_benchmark_deals(cli):
    out = cli("eval random greedy --suits 1 --games 10").out
    assert out.startswith("Benchmark deals 0 to 9, seed 0")
    assert out.index("greedy") < out.index("random")
    assert all(part in out for part in ("0.0 to 27.8", "gave up", "patience", "A - B"))


def test_the_limits_can_be_changed_or_turned_off(cli):
    (result,) = json.loads(cli("eval random --games 2 --patience 0 --max-steps 30 --json").out)["results"]
    assert (result["patience"], result["endings"]["step limit"], result["mean_moves"]) == (None, 2, 30)


@pytest.mark.parametrize("name", ["mine:function", "mine:Class", "mine:instance", "mine:factory", "./mine.py:Class"])
def test_a_users_agent_comes_from_the_current_folder_and_may_print(cli, mine, name):
    mine(CUSTOM_AGENTS)
    _, out, err = cli(f"eval {name} --games 2 --json")
    (result,) = json.loads(out)["results"]
    assert (result["agent"], result["mean_moves"]) == (name, 5)
    assert "thinking" in err


def test_what_an_agent_prints_in_a_worker_stays_out_of_the_json(cli, mine):
    mine(CUSTOM_AGENTS)
    words = "eval mine:function --games 1 --workers 2 --json"
    command = [sys.executable, "-m", "spider_app.cli", *words.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300)
    assert json.loads(done.stdout)["results"][0]["mean_moves"] == 5
    assert "thinking" in done.stderr


def test_a_checkpoint_goes_to_ppo_with_its_options(cli, monkeypatch):
    loaded = []

    def load(path, **options):
        loaded.append((path, options))
        return spider_agents.make("greedy")

    monkeypatch.setattr(checkpoints, "load", load)
    Path("model.zip").touch()
    options = "--sample --env observation=features --env avoid-repeats=True --env patience=50"
    assert cli(f"eval model.zip random --games 1 {options}").status == 0
    expected = {"observation": "features", "avoid_repeats": True, "patience": 50, "deterministic": False}
    assert loaded == [(Path("model.zip"), expected)]


def test_the_exports_hold_every_game(cli):
    assert cli("eval greedy random --suits 1 2 --games 3 --csv a/b.csv --save-replays kept --plot p.png").status == 0
    rows = list(csv.DictReader(Path("a/b.csv").read_text().splitlines()))
    assert len(rows) == len(list(Path("kept").glob("*/*"))) == 12
    for row in rows:
        replay = Replay.load(f"kept/{row['agent']}/{row['suits']}suit-0000{row['deal']}.json")
        found = replay.agent, replay.ending, str(replay.final().score), str(len(replay.moves))
        assert found == (row["agent"], row["ending"], row["score"], row["moves"])
    with Image.open("p.png") as picture:
        assert len(picture.getcolors(2**24)) > 50


def test_users_text_stays_text(cli, mine, monkeypatch):
    mine(CUSTOM_AGENTS)
    monkeypatch.setattr(checkpoints, "load", lambda path: spider_agents.make("greedy"))
    name = "=[red]$\\x$é\x1b[2J.zip"
    Path(name).touch()
    options = ["--games", "1", "--on-illegal", "forfeit", "--csv", "g.csv", "--plot", "p.svg", "--save-replays", "kept"]
    status, out, _ = cli(["eval", name, "mine:babbler", *options])
    assert (status, "\x1b" in out, "=[red]" in out) == (0, False, True)
    first, second = csv.DictReader(Path("g.csv").read_text("utf-8").splitlines())
    assert first["agent"] == "'=[red]$\\x$é\\x1b[2J.zip"
    assert (second["ending"], second["error"][:11]) == ("illegal", "cannot read")
    assert {Replay.load(path).agent for path in Path("kept").glob("*/*")} == {name, "mine:babbler"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("gready", "not an agent. Give random, greedy"),
        ("greedy --suits 3", "1, 2 or 4"),
        ("greedy --games 10001", "10000"),
        ("greedy --workers 0", "--workers"),
        ("greedy --reuse", "give --results too"),
        ("greedy --sample", "for ppo and checkpoints"),
        ("ppo --env features", "KEY=VALUE"),
        ("ppo --env obs=features", "no option 'obs'"),
        ("lost.safetensors", "lost.safetensors"),
        ("nowhere:Agent", "No module named 'nowhere'"),
        ("../up.py:Agent", "names nothing to import"),
        ("mine:Missing", "defines no Missing"),
        ("mine:Needy", "needs the arguments depth"),
        ("mine:policy", "from_policy"),
        ("mine:number", "3 is not an agent"),
        ("mine:babbler", "--on-illegal forfeit"),
        # An agent that would fail shows that the paths are checked first.
        ("mine:broken --csv .", "it is a folder"),
        ("mine:broken --csv mine.py/games.csv", "cannot write"),
        ("mine:broken --save-replays mine.py", "cannot write"),
        ("mine:broken --csv same --results ./same", "named twice"),
        ("mine:broken --plot p.doc", ".png"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(refused, mine, words, message):
    mine(CUSTOM_AGENTS)
    assert message in refused(f"eval {words}")
    assert [path.name for path in Path().iterdir()] == ["mine.py"]


def test_runs_play_the_suit_counts_that_they_trained_on(cli, pytestconfig):
    def suits(*words):
        out = cli(["eval", *words, "--games", 1, "--max-steps", 1, "--json"]).out
        return sorted({result["suits"] for result in json.loads(out)["results"]})

    one = pytestconfig.rootpath / "tests/fixtures/ppo-run-v1"
    weights, metadata = tensors.read(one / "best.safetensors")
    tensors.save("four.safetensors", weights, metadata | {"training": {"settings": {"suits": [4, 4]}}})
    assert suits(one, "ppo", "greedy") == [1]
    assert suits(one, "--group", "mine=four.safetensors") == [1, 4]
    assert suits("ppo") == suits(one, "--suits", 2) == [2]


def test_every_output_shows_the_limits_the_marks_and_a_gain_with_one_sign(cli, mine):
    mine(CUSTOM_AGENTS + "peeker = spider_agents.from_policy(policy, open_cards=True, patience=5)")
    words = "eval mine:peeker heuristic --suits 1 --games 4 --validation"
    out = cli(f"{words} --table t.md --plot p.svg --csv g.csv").out
    (pair,) = json.loads(cli(f"{words} --json").out)["comparisons"]
    assert pair["difference"] > 0 and pair["unequal"] == {"patience": [100, 5], "open_cards": [False, True]}
    for shown in (out, Path("t.md").read_text(), Path("p.svg").read_text()):
        assert all(part in shown for part in (f"+{100 * pair['difference']:.1f}", "(open cards)", "patience", "10,003"))
    assert "heuristic and mine:peeker played with different patience (100 and 5)" in out
    rows = csv.DictReader(Path("g.csv").read_text().splitlines())
    assert {(row["open_cards"], row["patience"]) for row in rows} == {("1", "5"), ("0", "100")}


@pytest.mark.parametrize("command", ["eval greedy --games 1 --csv", "watch greedy --save"])
@pytest.mark.parametrize(
    "stored", ["results-v1.jsonl", "evaluation-v1.jsonl", "ppo-run-v1/best.safetensors", "ppo-run-v1/run.json"]
)
def test_an_output_never_replaces_stored_work(refused, pytestconfig, command, stored):
    Path("kept").write_bytes(content := (pytestconfig.rootpath / "tests/fixtures" / stored).read_bytes())
    assert "writing there would erase it" in refused(f"{command} kept")
    assert Path("kept").read_bytes() == content


def test_a_plot_without_matplotlib_names_the_extra(refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "'plot' extra" in refused("eval greedy --plot p.png")
