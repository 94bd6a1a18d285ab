import pickle
import pickletools
from pathlib import Path

import pytest

from spider_agents import Evaluation, aggregate, compare, evaluate, from_policy, make
from spider_gym import Game

FIXTURES = Path(__file__).parents[1] / "fixtures"
FIXTURE = FIXTURES / "evaluation-v1.jsonl"


class Dealer:
    """It deals until that is illegal."""

    def reset(self, seed):
        pass

    def act(self, view):
        self.annotation = {"value": view.deals_left / 5, "text": "é"}
        return "deal"


def dealt():
    return evaluate(Dealer(), deals=[10_000, Game.from_pysol(1, 2)], seed=3, on_illegal="forfeit", patience=None)


def test_a_saved_evaluation_comes_back_whole(tmp_path):
    policy = from_policy(lambda observations, masks: masks.argmax(1), scoring={"start": 0}, patience=3)
    for result in (dealt(), evaluate(policy, 4, range(10_000, 10_003))):
        result.save(tmp_path / "new/result.jsonl")
        loaded = Evaluation.load(tmp_path / "new/result.jsonl")
        assert (loaded, loaded.summary()) == (result, result.summary())
        assert compare(loaded, result).difference == 0


def peeked():
    policy = from_policy(lambda observations, masks: masks.argmax(1), open_cards=True, undo=True)
    return evaluate(policy, 1, [10_000], max_steps=2)


def test_version_2_still_loads():
    loaded = Evaluation.load(FIXTURES / "evaluation-v2.jsonl")
    assert (loaded, loaded.open_cards, loaded.undo) == (peeked(), True, True)


def test_saving_replaces_an_evaluation_and_never_a_results_log(tmp_path):
    for result in (peeked(), dealt()):
        result.save(tmp_path / "saved")
    assert Evaluation.load(tmp_path / "saved") == result
    result = evaluate(lambda view: None, deals=[10_000], results=tmp_path / "log")
    before = (tmp_path / "log").read_bytes()
    with pytest.raises(ValueError, match="is a results log"):
        result.save(tmp_path / "log")
    assert (tmp_path / "log").read_bytes() == before


def test_results_pickle_under_public_names():
    first, second = (evaluate(make("random"), deals=[10_000], seed=seed, max_steps=5) for seed in (0, 1))
    recipe = aggregate([first, second])
    results = [first, first.games[0], recipe, compare(recipe, first), recipe.interval]
    pickled = pickle.dumps(results)
    assert pickle.loads(pickled) == results
    words = [word for _, word, _ in pickletools.genops(pickled) if isinstance(word, str)]
    assert "spider_agents" in words and not [word for word in words if word.startswith(("_", "spider_agents."))]


@pytest.mark.parametrize("saved", [bytes, lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n\r\n")])
def test_version_1_still_loads(tmp_path, saved):
    (tmp_path / "copy").write_bytes(saved(FIXTURE.read_bytes()))
    assert Evaluation.load(tmp_path / "copy") == dealt()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":1,"agent":"Dealer","suits"', '"version":3,"agent":"Dealer","suits"', "upgrade spider-gym"),
        ('"games":2', '"games":3', "cut short, after 2 of its 3 games"),
        ('"games":2', '"games":1', "line 3 is damaged: the first line announces only 1"),
        ('"suits":2,"seed"', '"suits":4,"seed"', "line 2 is damaged: the game's ending or suit count"),
        ('"ending":"illegal"', '"ending":"won"', "does not fit its moves"),
        ('"moves":["deal"', '"moves":["deal","deal"', "move 6 is not legal"),
        ('"seconds":', '"seconds":-', "seconds must be"),
        ("spider-gym-evaluation", "spider-gym-results", "it is a results log"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, old, new, message):
    (tmp_path / "copy").write_text(FIXTURE.read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        Evaluation.load(tmp_path / "copy")
