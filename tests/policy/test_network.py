"""The column network, in torch and in NumPy, and files of weights."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO

import spider_agents
from positions import endgame, midgame, playable, reshuffled
from spider_agents import tensors
from spider_agents.policy import columns, network
from spider_agents.training import SpiderPolicy
from spider_gym import DEAL, Game
from spider_gym.sb3 import make_vec_env

OPTIONS = {"observation": "features", "reward": "shaped", "avoid_repeats": True}


def random_policy(**options):
    env = make_vec_env(1, observation="features", reward="shaped", **options)
    torch.manual_seed(0)
    policy = SpiderPolicy(env.observation_space, env.action_space, lambda _: 0.0, width=16)
    for parameter in policy.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    return policy


def weights_of(policy):
    return {name: tensor.numpy() for name, tensor in policy.layers.state_dict().items()}


def inputs(games, actions="compact"):
    views = [game.view() for game in games]
    return np.stack([v.observe("features") for v in views]), np.stack([v.action_mask(actions) for v in views]) != 0


@pytest.mark.parametrize(("actions", "undo"), [("compact", False), ("compact", True), ("full", False), ("full", True)])
def test_numpy_and_torch_give_the_same_probabilities(actions, undo):
    policy = random_policy(actions=actions, undo=undo)
    features, masks = inputs(playable(range(40)), actions)
    masks = np.pad(masks, ((0, 0), (0, int(undo))), constant_values=True)
    expected = torch.softmax(torch.tensor(network.NumpyNetwork(weights_of(policy))(features, masks)[0]), 1)
    with torch.no_grad():
        distribution = policy.get_distribution(torch.tensor(features), masks)
        chosen, values, log_probs = policy(torch.tensor(features), action_masks=masks)
        again, same_log_probs, entropy = policy.evaluate_actions(torch.tensor(features), chosen, torch.tensor(masks))
    assert masks[np.arange(len(masks)), chosen].all()
    torch.testing.assert_close(distribution.distribution.probs, expected)
    torch.testing.assert_close(log_probs, distribution.log_prob(chosen))
    torch.testing.assert_close((again, same_log_probs), (values, log_probs))
    torch.testing.assert_close(entropy, torch.special.entr(expected).sum(1))


def test_samples_follow_the_probabilities():
    policy, (features, masks) = random_policy(), inputs([Game(1, 2**32)])
    expected = torch.softmax(torch.tensor(network.NumpyNetwork(weights_of(policy))(features, masks)[0]), 1)[0].numpy()
    with torch.no_grad():
        chosen = policy(torch.tensor(features.repeat(5000, 0)), action_masks=masks.repeat(5000, 0))[0]
    np.testing.assert_allclose(np.bincount(chosen, minlength=211) / 5000, expected, atol=0.03)


def test_the_naming_of_suits_and_the_order_of_columns_make_no_difference():
    weights, game = weights_of(random_policy()), midgame(4, 2**32 + 1, 15)
    record, renamed = game.to_dict(), str.maketrans("SHDCshdc", "HDCShdcs")
    piles = [[card.translate(renamed) for card in pile] for pile in reversed(record["columns"])]
    other = Game.from_dict({"columns": piles, "stock": [card.translate(renamed) for card in record["stock"]]})
    ours, theirs = network.NumpyNetwork(weights)(*inputs([game, other]))[0]
    assert np.isfinite(ours[:100]).sum() > 1
    np.testing.assert_allclose(ours[:100], theirs[:100][::-1], atol=1e-5)


def test_a_move_is_described_by_its_suits_and_its_run():
    game = endgame("KS..8S", "7S..AS", "KH..5H", "4H..AH")
    choices = columns.list_choices(*inputs([game]))
    described = dict(zip(choices.actions.tolist(), choices.pairs.tolist(), strict=False))
    assert described[10] == pytest.approx([1, 1, 1, 1, 7 / 13, 1, 1, 0])  # the whole run, in suit, completing it
    assert described[12] == pytest.approx([0, 0, 0, 0, 4 / 13, 4 / 13, 0, 0])  # 4S..AS onto 5H
    assert described[101 + 11 + 1] == pytest.approx([0, 0, 0, 0, 2 / 13, 2 / 13, 0, 1])  # two cards to an empty column


@pytest.mark.parametrize("actions", ["compact", "full"])
def test_each_action_is_described_as_the_kernel_plays_it(actions):
    for game in playable(range(150)):
        view, choices = game.view(), columns.list_choices(*inputs([game], actions))
        moves = [view.to_move(action) for action in choices.actions.tolist()]
        assert moves[len(choices.pairs) :] == [DEAL] * (DEAL in view.legal_moves())
        for move, source, target, pair in zip(moves, choices.sources, choices.targets, choices.pairs, strict=False):
            assert (source, round(13 * pair[4])) == (move.src, move.count)
            assert target == move.dst or view.columns[target] == view.columns[move.dst] == ()


def test_the_policy_names_the_observation_that_it_needs():
    with pytest.raises(ValueError, match='observation="features"'):
        MaskablePPO(SpiderPolicy, make_vec_env(2))


@pytest.mark.slow
def test_the_bundled_policy_wins_and_needs_no_torch():
    code = "import spider_agents as a, sys; result = a.evaluate(a.make('ppo'), 1, range(10_000, 10_020))"
    code += "; print(result.wins, 'torch' in sys.modules)"
    wins, imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert int(wins) > 10
    assert imported == "False"


def test_hidden_cards_change_none_of_the_bundled_policys_moves():
    agent = spider_agents.make("ppo")
    for game in (midgame(2, 2**32 + deal) for deal in range(10)):
        moves = []
        for version in (game, reshuffled(game, 1)):
            agent.reset(0)
            moves.append(agent.act(version.view()))
        assert moves[0] == moves[1]


def test_version_1_weights_still_play_the_same_game(pytestconfig):
    agent = spider_agents.make("ppo", path=pytestconfig.rootpath / "tests/fixtures/ppo-run-v1")
    assert agent.env_options == OPTIONS | {"patience": 100}
    moves = spider_agents.evaluate(agent, 1, [10_000]).games[0].replay.moves
    assert [str(move) for move in moves[:5]] == ["8->9 x1", "7->4 x1", "7->9 x1", "4->2 x2", "2->8 x3"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights, metadata: metadata.update(version=3), "upgrade spider-gym"),
        (lambda weights, metadata: metadata.update(format="other"), "not a spider-gym-policy file"),
        (lambda weights, metadata: metadata.update(architecture="other"), "architecture must be one of"),
        (lambda weights, metadata: metadata.update(layers=10**9), "layers must be"),
        (lambda weights, metadata: metadata.update(width=8), "should be float32"),
        (lambda weights, metadata: weights.pop("move.bias"), "move.bias .* is missing"),
        (lambda weights, metadata: weights["value.bias"].fill(np.nan), "NaN"),
    ],
)
def test_weights_that_do_not_fit_are_refused(tmp_path, change, message):
    weights, metadata = tensors.read(tensors.BUNDLED / "ppo.safetensors")
    weights = {name: array.copy() for name, array in weights.items()}
    change(weights, metadata)
    tensors.save(tmp_path / "p.safetensors", weights, metadata)
    with pytest.raises(ValueError, match=message):
        spider_agents.make("ppo", path=tmp_path / "p.safetensors")


@pytest.mark.parametrize("name", ["p.safetensors", "p.zip"])
def test_a_truncated_file_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes((tensors.BUNDLED / "ppo.safetensors").read_bytes()[:5000])
    with pytest.raises(ValueError, match="cut short"):
        spider_agents.make("ppo", path=tmp_path / name)


def test_weights_refuse_another_observation():
    with pytest.raises(ValueError, match="trained with observation='pieces'"):
        spider_agents.make("ppo", observation="cards")
