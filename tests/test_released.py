"""Programs and pickles of the first release keep working. Both fixtures were written by that release."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import spider_agents
from spider_gym import DEAL, Game, IllegalMove, Move, Scoring

FIXTURES = Path(__file__).parent / "fixtures"
PICKLES = pickle.loads((FIXTURES / "objects-v1.pickle").read_bytes())


def test_the_trainers_are_reached_from_the_package_which_loads_no_torch():
    code = (
        "import spider_agents, sys; assert 'train_ppo' in spider_agents.training.__all__ and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def loaded(name):
    return pickle.loads(PICKLES[name])


def test_a_pickled_game_and_its_parts():
    game = Game(2, 10_007, scoring=Scoring(start=400))
    for _ in range(3):
        game.play(game.legal_moves()[0])
    assert loaded("outcome") == game.play(DEAL)
    assert (loaded("game").to_dict(), loaded("view"), loaded("replay")) == (game.to_dict(), game.view(), game.replay())
    assert loaded("beside")._repr_html_() == game.replay().beside(game.replay())._repr_html_()
    assert (loaded("move"), loaded("deal"), type(loaded("error"))) == (Move(1, 2, 3), DEAL, IllegalMove)


def test_pickled_agents_and_their_results():
    greedy, random = (spider_agents.evaluate(loaded(name), 1, [10_000, 10_001]) for name in ("greedy", "random"))
    assert (loaded("evaluation"), loaded("comparison")) == (greedy, spider_agents.compare(greedy, random))
    assert loaded("advice")._asdict() == {"moves": [DEAL], "chance": 0.5}


@pytest.mark.parametrize("name", ["env", "envs"])
def test_a_pickled_environment_plays_on(name):
    env = loaded(name)
    info = env.step(100 if name == "env" else np.full(2, 100))[-1]
    assert np.all(info["score"] == (498 if name == "env" else 499))
