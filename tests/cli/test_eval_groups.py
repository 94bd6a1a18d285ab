import json
from pathlib import Path
from types import SimpleNamespace

import pytest

import spider_agents
from spider_agents import tensors
from spider_agents.policy import weights as checkpoints
from spider_app.cli.agents import AgentName

CUSTOM = """
import sys

def dealer(view, times=5):
    return "deal" if view.deals_left > 5 - times else None

class Dealer:
    def __init__(self, times): self.times = times
    def reset(self, seed): pass
    def act(self, view): return dealer(view, self.times)

made = Dealer(1)
def leave(): sys.exit(0)
async def ask(prompt): return "Answer: deal"
"""


def stand_in(weights):
    """An agent for the weights "a1", "b2" and so on: each plays its own games, and those of "a" are better."""
    inner = spider_agents.make({"a": "greedy", "b": "random"}[weights[0]])
    return SimpleNamespace(
        reset=inner.reset, act=lambda view: "deal" if view.deals_left > 5 - int(weights[1]) else inner.act(view)
    )


@pytest.fixture
def runs(cli, monkeypatch):
    for name in ("a1", "a2", "a3", "b1", "b2"):
        Path("runs", name).mkdir(parents=True)
        Path("runs", name, "best.safetensors").write_text(name)
    Path("runs/a1.log").touch()
    loaded = []
    monkeypatch.setattr(checkpoints, "load", lambda path, **given: loaded.append(given) or stand_in(path.read_text()))
    return loaded


def test_groups_are_compared_over_their_runs(cli, runs):
    words = "eval --group base=runs/b*:patience=7 --group mine=runs/a* --suits 1 --games 6 --validation"
    status, out, err = cli(f"{words} --json --table t.tex")
    assert (status, err, runs) == (0, "", [{"patience": 7}] * 2 + [{}] * 3)
    mine, base = (
        spider_agents.aggregate([spider_agents.evaluate(stand_in(run), 1, range(10_000, 10_006)) for run in each], name)
        for name, each in (("mine", ["a1", "a2", "a3"]), ("base", ["b1", "b2"]))
    )
    document = json.loads(out)
    assert document["groups"][1] == mine.summary() | {"runs": ["runs/a1", "runs/a2", "runs/a3"]}
    assert document["comparisons"] == [spider_agents.compare(mine, base).summary()]
    assert Path("t.tex").read_text() == spider_agents.table([base, mine], "latex", baseline="base") + "\n"
    assert "over seeds and deals" in cli(f"{words} random --plot p.svg --table t.md").out
    assert "| random | 1 | validation 10,000 to 10,005 | 1 | 6 | 0.0 |" in Path("t.md").read_text()


def test_a_run_that_would_count_twice_is_refused(refused, runs):
    assert "runs/a1 in x and runs/a1 in y are the same" in refused("eval --group x=runs/a* --group y=runs/?1")
    Path("runs/a3/best.safetensors").write_text("a1")
    assert "runs/a1 in x and runs/a3 in x are the same agent" in refused("eval --group x=runs/a*")


def test_runs_from_one_seed_or_with_other_limits_are_refused(cli, refused):
    weights, metadata = tensors.read(tensors.locate(None, "ppo.safetensors"))
    for name, seed in (("a", 3), ("b", 4), ("c", 3)):
        tensors.save(f"{name}.safetensors", weights, metadata | {"training": {"settings": {"seed": seed}, "id": name}})
    assert "a.safetensors and c.safetensors were trained from one seed, 3" in refused("eval --group x=*.s*")
    assert "differ in patience, 100 and 7" in refused("eval --group x=a.s* --group x=b.s*:patience=7")
    assert cli("eval --group x=[ab].s* --games 1 --max-steps 1")[::2] == (0, "")


def test_many_agents_are_each_compared_with_the_first(cli, mine):
    mine(CUSTOM)
    words = "eval random mine:dealer mine:made greedy --games 1"
    rows = cli(words).out.partition("A against B")[2].splitlines()
    assert [row.split()[1:3] for row in rows if " to " in row] == [
        [other, "random"] for other in ("mine:dealer", "mine:made", "greedy")
    ]
    assert len(json.loads(cli(f"{words} --json").out)["comparisons"]) == 6


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("mine:Agent", ("mine:Agent", "", {})),
        ("planner@fast", ("planner", "fast", {})),
        (
            "mine:Agent:depth=3,sizes=[1,2]:on-top=true",
            ("mine:Agent", "", {"depth": 3, "sizes": [1, 2], "on_top": True}),
        ),
        (r"C:\runs\lr=3,seed=1", (r"C:\runs\lr=3,seed=1", "", {})),
        (r"C:\a@fast:path=D:\b@c", (r"C:\a", "fast", {"path": r"D:\b@c"})),
        ('text:model=mine:ask,prompt="a,b=c"', ("text", "", {"model": "mine:ask", "prompt": "a,b=c"})),
    ],
)
def test_a_name_splits_into_its_source_budget_and_options(name, parts):
    assert AgentName.parse(name) == parts


def test_options_reach_classes_functions_and_the_text_agent(cli, mine):
    mine(CUSTOM)
    out = cli("eval mine:Dealer:times=2 mine:dealer:times=3 text:model=mine:ask --games 3 --concurrency 2 --json").out
    assert [result["mean_moves"] for result in json.loads(out)["results"]] == [2, 3, 5]
    assert "moves 2," in cli("watch mine:Dealer:times=2").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--group runs/a*", "NAME=PATTERN"),
        ("--group x=runs/c*", "matches no run folder"),
        ("greedy --group greedy=random", "both a group and an agent"),
        ("greedy --table t.html", ".md for Markdown"),
        ("greedy --concurrency 2 --workers 2", "only one kind"),
        ("greedy:depth=2", "its options are: none"),
        ("mine:Dealer:depth=2", "its options are: times"),
        ("mine:Dealer:times=1,times=2", "an option twice"),
        ("mine:made:times=2", "takes no options"),
        ("planner@fast:budget=9", "two budgets"),
        ("text", "text:model=my_module:ask"),
    ],
)
def test_a_mistake_is_named(refused, mine, words, message):
    mine(CUSTOM)
    assert message in refused(f"eval {words}")


def test_a_factory_that_exits_is_named(crashed, mine):
    mine(CUSTOM)
    assert "SystemExit: 0\nmine:leave failed as it was made, in " in crashed("eval mine:leave")
