"""`predict` and `explain`."""

import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN

import spider_agents
from positions import midgame, reshuffled
from spider_gym import DEAL, UNDO, Game, Replay
from spider_gym.env import SpiderEnv
from spider_gym.sb3 import make_vec_env


@pytest.fixture(scope="module")
def ppo():
    return spider_agents.make("ppo")


def played(agent, deal=10_000):
    return spider_agents.evaluate(agent, 2, [deal]).games[0].replay


def test_an_explanation_is_what_the_policy_saw_in_the_environment(ppo):
    replay = played(ppo)
    notes, env = ppo.explain(replay).annotations, SpiderEnv(suits=2, **ppo.env_options)
    observation, info = env.reset(options={"deal": 10_000})
    narrower = 0
    for t, move in enumerate(replay.moves):
        view = env.game.view()
        (probabilities,), (value,) = ppo.predict(observation[None], info["action_mask"][None])
        assert notes[t]["moves"][0][0] == move
        assert notes[t]["value"] == pytest.approx(value, rel=1e-3)
        for listed, probability in notes[t]["moves"]:
            assert probability == pytest.approx(probabilities[view.to_action(listed)], abs=1e-4)
            assert info["action_mask"][view.to_action(listed)]
        narrower += (info["action_mask"] != view.action_mask()).any()
        observation, *_, info = env.step(view.to_action(move))
    assert narrower > 5
    assert not replay.annotations


def test_anyones_game_is_explained_even_where_it_repeats_and_undoes(ppo, tmp_path):
    game = Game(2, 10_000)
    first = game.legal_moves()[0]
    for move in (first, UNDO, first, DEAL, UNDO):
        game.play(move)
    replay = game.replay()
    replay.annotate(1, text="mine")
    explained = ppo.explain(replay, moves=1)
    assert [len(note["moves"]) for note in explained.annotations.values()] == [1] * 6
    assert explained.annotations[1]["text"] == "mine"
    explained.save(tmp_path / "replay.json")
    assert Replay.load(tmp_path / "replay.json") == explained


def test_hidden_cards_change_no_explanation(ppo):
    game = Game.from_dict(midgame(2, 2**32).to_dict())
    ours, theirs = (ppo.explain(each.replay()).annotations for each in (game, reshuffled(game, 1)))
    assert ours == theirs != {}


@pytest.mark.parametrize("algorithm", [MaskablePPO, DQN])
def test_a_zip_predicts_what_its_model_does(tmp_path, algorithm):
    env = make_vec_env(3, seed=0, open_cards=True)
    model = algorithm("MlpPolicy", env, seed=0, **{"buffer_size": 3} if algorithm is DQN else {})
    model.save(tmp_path / "model.zip")
    agent, observations, masks = spider_agents.make("ppo", path=tmp_path / "model.zip"), env.reset(), env.action_masks()
    masks[2] = False
    probabilities, values = agent.predict(observations, masks)
    np.testing.assert_allclose(probabilities.sum(1), [1, 1, 0], atol=1e-6)
    assert not probabilities[~masks].any()
    inputs = model.policy.obs_to_tensor(observations[:1])[0]
    value = model.q_net(inputs)[0][masks[0]].max() if algorithm is DQN else model.policy.predict_values(inputs)
    assert values[0] == pytest.approx(value.item(), abs=1e-5)
    replay = spider_agents.evaluate(agent, 1, [10_000], max_steps=5).games[0].replay
    assert [note["moves"][0][0] for note in agent.explain(replay).annotations.values()][:5] == replay.moves


def test_what_is_no_batch_or_no_replay_is_refused(ppo):
    view = Game(2, 10_000).view()
    with pytest.raises(ValueError, match=r"observation\[None\]"):
        ppo.predict(view.observe("features"), view.action_mask())
    with pytest.raises(ValueError, match="env_options"):
        ppo.predict(view.observe("cards")[None], view.action_mask()[None])
    with pytest.raises(ValueError, match="takes a Replay"):
        ppo.explain(Game(2, 10_000))
