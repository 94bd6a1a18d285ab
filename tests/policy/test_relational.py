"""The relational network: its graph, its symmetries, and its two backends."""

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO

import spider_agents
from positions import endgame, midgame, playable, position, reshuffled
from spider_agents.policy import relational
from spider_agents.policy.network import Architecture, NumpyNetwork, with_exact_ties
from spider_agents.policy.relational_features import MoveFeatures
from spider_agents.training import SpiderPolicy, load_weights, save_weights
from spider_agents.training.network import PolicyNetwork
from spider_agents.training.weights import to_arrays
from spider_gym import DEAL, Game, Move, split_observation
from spider_gym.core._numba.records import dtype_of
from spider_gym.sb3 import make_vec_env


def random_network(layers=2):
    torch.manual_seed(0)
    network = PolicyNetwork(Architecture("relational", 16, layers))
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    return network


def in_numpy(network):
    return NumpyNetwork(to_arrays(network.state_dict()))


def inputs(games, actions="compact"):
    views = [game.view() for game in games]
    return np.stack([v.observe("pieces") for v in views]), np.stack([v.action_mask(actions) for v in views]) != 0


def listed(bags):
    return [sorted(bag.tolist()) for bag in np.split(bags.indices, bags.offsets[1:-1])]


@pytest.mark.parametrize("layers", [1, 3])
@pytest.mark.parametrize(("actions", "undo"), [("compact", False), ("full", True)])
def test_numpy_and_torch_agree(layers, actions, undo):
    network, (observations, masks) = random_network(layers), inputs(playable(range(40)), actions)
    masks = np.pad(masks, ((0, 0), (0, int(undo))), constant_values=True)
    logits, values = in_numpy(network)(observations, masks)
    policy, torch_values = network.policy_and_values(network.inputs(observations, masks))
    assert (np.isfinite(logits) == masks).all()
    torch.testing.assert_close(policy.dense(masks.shape[1]).exp(), torch.tensor(logits).softmax(1))
    torch.testing.assert_close(torch_values, torch.tensor(values))


@pytest.mark.parametrize("layers", [4, 16])
def test_a_new_network_starts_with_small_values_however_deep(layers):
    torch.manual_seed(0)
    values = PolicyNetwork(Architecture("relational", 32, layers))(*inputs(playable(range(40))))[1]
    assert 0 < values.abs().max() < 1


def test_the_gradients_are_those_of_torchs_own_sums():
    network, batch = random_network(), inputs(playable(range(10)))
    with torch.no_grad():
        plain = network.inputs(*batch)  # It has no transposed bags, so autograd goes through embedding_bag.
    ours, theirs = (
        torch.autograd.grad(
            torch.cat(network._run(each.expand(torch.float32))).square().sum(), list(network.parameters())
        )
        for each in (network.inputs(*batch), plain)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-5)


def test_a_position_is_judged_the_same_alone_and_in_a_batch():
    network, (observations, masks) = in_numpy(random_network()), inputs(playable(range(20)))
    alone = [network(observations[[row]], masks[[row]])[0][0] for row in range(len(masks))]
    np.testing.assert_allclose(network(observations, masks)[0], alone, atol=1e-5)


def test_of_moves_that_look_alike_the_policy_takes_the_first_in_any_batch():
    games = [position("|4H 5S", *["|9S 6S"] * 4, suits=2), *playable(range(70))]
    policy, (observations, masks) = spider_agents.make("ppo"), inputs(games)
    alike = [games[0].view().to_action(Move(0, target, 1)) for target in (1, 2, 3, 4)]
    masks[0] = np.isin(np.arange(211), alike)
    for before in range(len(games)):
        rows = np.arange(before + 1)[::-1]
        probabilities = policy.predict(observations[rows], masks[rows])[0][-1]
        assert probabilities[alike].tolist() == [0.25] * 4
        assert policy.choose(observations[rows], masks[rows])[-1] == alike[0]


def test_only_rounding_counts_as_a_tie_at_any_scale():
    logits, masks = np.float32([[0.999, 0.9999999, 1, -1e8], [-1e8] * 4]), np.array([[1, 1, 1, 0], [0] * 4])
    for scale in (1e-4, 1, 1e4):
        assert with_exact_ties(scale * logits, masks).argmax(1).tolist() == [1, 0]


@pytest.mark.parametrize("deal", range(5))
def test_the_naming_of_suits_and_the_order_of_columns_make_no_difference(deal):
    game, rng = midgame(4, 2**32 + deal, 25), np.random.default_rng(deal)
    record, renamed, order = game.to_dict(), str.maketrans("SHDCshdc", "HDCShdcs"), rng.permutation(10)
    columns = [[card.translate(renamed) for card in record["columns"][column]] for column in order]
    other = Game.from_dict({"columns": columns, "stock": [card.translate(renamed) for card in record["stock"]]})
    (ours, theirs), values = in_numpy(random_network())(*inputs([game, other]))
    np.testing.assert_allclose(ours[:100].reshape(10, 10)[order][:, order].ravel(), theirs[:100], atol=1e-5)
    np.testing.assert_allclose([ours[100], values[0]], [theirs[100], values[1]], atol=1e-5)


def test_buried_cards_count_and_hidden_ones_do_not():
    network, game = in_numpy(random_network()), midgame(4, 2**32)
    hidden = network(*inputs([game]))[1], network(*inputs([reshuffled(game, 1)]))[1]
    buried = [endgame(f"{under} KS..8S", "7S..AS", "KH..QH", "8H..AH") for under in ("JH 9H TH", "9H JH TH")]
    assert hidden[0] == hidden[1]
    assert np.ptp(network(*inputs(buried))[1]) > 1e-5


def test_the_edges_are_the_relations_between_the_pieces():
    for game in playable(range(60)):
        observations, masks = inputs([game])
        parts = split_observation(observations[0])
        pieces = parts["pieces"][: parts["count"]].tolist()
        expected = []
        for entry, (suit, low, high, column, above, *_) in enumerate(pieces):
            bags = [[entry]] + [[] for _ in range(relational.RELATIONS - 1)]
            for other, (its_suit, its_low, its_high, its_column, its_above, *_) in enumerate(pieces):
                if its_column == column and other != entry:
                    bags[1 if its_above < above else 2 if its_above == above + 1 else 3].append(other)
                elif its_column != column and low and its_low:
                    bags[4 + 2 * (its_suit == suit)] += [other] * (its_low == high + 1)
                    bags[5 + 2 * (its_suit == suit)] += [other] * (its_high == low - 1)
            expected += bags
        built = relational.build(observations, masks, relate_buried=True)
        assert listed(built.relations)[: len(expected)] == expected
        assert listed(built.top_relations) == expected[: 10 * relational.RELATIONS]


@pytest.mark.parametrize("actions", ["compact", "full"])
def test_each_action_is_described_as_the_kernel_plays_it(actions):
    for game in playable(range(150)):
        view, built = game.view(), relational.build(*inputs([game], actions), relate_buried=False)
        moves = [view.to_move(action) for action in built.actions.tolist()]
        described, ends = built.moves.view(dtype_of(MoveFeatures))[:, 0], built.ends.indices.reshape(-1, 2) // 2
        assert moves[len(ends) :] == [DEAL] * (DEAL in view.legal_moves())
        for move, (source, target), facts in zip(moves, ends, described, strict=False):
            assert (source, facts["count"]) == (move.src, move.count)
            assert target == move.dst or view.columns[target] == view.columns[move.dst] == ()
            game.play(move)
            assert facts["completes"] == (len(game.view().columns[move.dst]) < len(view.columns[move.dst]) + move.count)
            game.pop()


def test_bytes_that_no_game_gives_are_refused_or_stay_in_bounds():
    space, rng = make_vec_env(1, observation="pieces").observation_space, np.random.default_rng(0)
    noise, masks = rng.integers(0, space.high.astype(int) + 1, (200, *space.shape)), np.ones((200, 1092), bool)
    noise[:, -1] = -1
    network = in_numpy(random_network())
    with pytest.raises(ValueError, match='not "pieces" observations'):
        network(noise, masks)
    noise[:, -1], noise[:, relational._COUNT_AT] = 0, rng.integers(10, 105, 200)
    assert np.isfinite(network(noise, masks)[0]).all()


def test_a_spider_policy_on_pieces_plays_from_its_zip_and_from_its_weights(tmp_path):
    env = make_vec_env(4, seed=0, observation="pieces", reward="shaped", avoid_repeats=True)
    model = MaskablePPO(SpiderPolicy, env, n_steps=8, batch_size=16, policy_kwargs={"width": 8, "layers": 2}).learn(32)
    model.save(tmp_path / "p.zip")
    save_weights(model, tmp_path / "p.safetensors")
    observations, masks = env.reset(), env.action_masks()
    expected = model.policy.get_distribution(torch.tensor(observations), masks).distribution.probs.numpy(force=True)
    for name in ("p.zip", "p.safetensors"):
        played = spider_agents.make("ppo", path=tmp_path / name).predict(observations, masks)[0]
        np.testing.assert_allclose(played, expected, atol=1e-6)
        with pytest.raises(ValueError, match=r'policy_kwargs=\{"width": 8\}'):
            load_weights(MaskablePPO(SpiderPolicy, env, policy_kwargs={"width": 16, "layers": 2}), tmp_path / name)


def test_the_bundled_policy_is_one_network():
    env = make_vec_env(4, seed=0, observation="features")
    with pytest.raises(ValueError, match='they read observation="pieces"'):
        load_weights(MaskablePPO(SpiderPolicy, env), "ppo")
    with pytest.raises(ValueError, match="trained with observation='pieces'"):
        spider_agents.make("ppo", observation="features")
    with pytest.raises(ValueError, match="env_options"):
        spider_agents.make("ppo").predict(env.reset(), env.action_masks())


def test_a_won_position_is_worth_nothing_more():
    game = endgame("KS..2S", "AS")
    before = inputs([game])
    game.play(Move(1, 0, 1))
    values = [spider_agents.make("ppo").predict(*batch)[1][0] for batch in (before, inputs([game]))]
    assert values[0] > 0.5
    assert values[1] == 0


def test_version_2_weights_still_give_the_same_values(pytestconfig):
    agent = spider_agents.make("ppo", path=pytestconfig.rootpath / "tests/fixtures/ppo-run-v2")
    probabilities, values = agent.predict(*inputs([midgame(suits, 2**32) for suits in (1, 2, 4)]))
    expected = [[0.95317, 0.88682, 0.88115], [0.06633, 0.06715, 0.05215]]
    np.testing.assert_allclose([probabilities.max(1), values], expected, atol=1e-4)
