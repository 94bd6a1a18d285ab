import collections

import numpy as np
import pytest

from positions import endgame
from spider_agents import evaluate, from_policy, make
from spider_gym import UNDO, Game, IllegalMove, Scoring, SpiderEnv, UsageError

DEALS = range(10_000, 10_008)


def first_action(observations, masks):
    return masks.argmax(1)


def by_observation(observations, masks):
    """A choice that any difference in the observation or the mask would upset."""
    keys = observations.astype(np.float64).sum(1, keepdims=True).round() * np.arange(1, masks.shape[1] + 1) % 97
    return np.where(masks, keys, -1).argmax(1)


class Sampler:
    def reset(self, seed):
        self.rng = np.random.default_rng(seed)

    def __call__(self, observations, masks):
        return (self.rng.random(masks.shape) * masks).argmax(1)


def moves(result):
    return [game.replay.moves for game in result.games]


@pytest.mark.parametrize("options", [{}, {"avoid_repeats": True}, {"actions": "full"}, {"observation": "features"}])
def test_a_batch_plays_as_one_view_at_a_time_does(options):
    agent = from_policy(by_observation, **options)

    class OneAtATime:
        reset, act = agent.reset, agent.act

    assert moves(evaluate(agent, 1, DEALS)) == moves(evaluate(OneAtATime(), 1, DEALS))


class RandomSearch:
    """A function of views that uses its seed, the games' indices and a determinization."""

    def reset(self, seed):
        self.rng, self.steps = np.random.default_rng(seed), collections.Counter()

    def __call__(self, views, masks, games):
        self.steps.update(games.tolist())
        rows, actions = masks.nonzero()
        children, scores = views.sample(self.rng).take(rows), np.full(masks.shape, -np.inf)
        children.step(actions)
        scores[rows, actions] = children.views().progress
        return scores.argmax(1)


@pytest.mark.parametrize("options", [{}, {"avoid_repeats": True}])
def test_a_function_of_views_gets_the_positions_and_masks_that_a_policy_does(options):
    agent = from_policy(lambda views, masks: by_observation(views.observe(), masks), observation="views", **options)

    class OneAtATime:
        reset, act = agent.reset, agent.act

    expected = moves(evaluate(from_policy(by_observation, **options), 1, DEALS))
    assert moves(evaluate(agent, 1, DEALS)) == moves(evaluate(OneAtATime(), 1, DEALS)) == expected
    assert agent.env_options == options


def test_a_search_is_seeded_and_told_its_games():
    agent = from_policy(search := RandomSearch(), observation="views", avoid_repeats=True)
    first, again, other = (evaluate(agent, 2, DEALS, seed) for seed in (0, 0, 1))
    assert moves(first) == moves(again) != moves(other)
    assert search.steps == {index: game.moves for index, game in enumerate(other.games)}


@pytest.mark.slow
def test_a_search_plays_the_same_on_workers():
    agent, deals = from_policy(RandomSearch(), observation="views"), range(10_000, 10_260)
    assert moves(evaluate(agent, 2, deals, workers=2, max_steps=5)) == moves(evaluate(agent, 2, deals, max_steps=5))


def test_views_are_for_from_policy_alone_and_show_no_hidden_card():
    with pytest.raises(UsageError, match="open_cards cannot go with"):
        from_policy(first_action, observation="views", open_cards=True)
    for mistake in (SpiderEnv, lambda **options: make("ppo", **options)):
        with pytest.raises(UsageError, match=r'from_policy\(fn, observation="views"\)'):
            mistake(observation="views")


def test_the_bundled_policy_names_the_discount_and_the_reward_that_its_values_use():
    policy = make("ppo")
    assert (policy.gamma, policy.env_options["reward"]) == (0.998, "shaped")


def test_the_policy_gets_live_games_alone_in_fixed_batches():
    sizes = []

    def policy(observations, masks):
        assert masks.dtype == bool
        assert masks.any(1).all()
        sizes.append(len(observations))
        return masks.argmax(1)

    result = evaluate(from_policy(policy, patience=5), 4, range(10_000, 10_300))
    assert max(sizes) == 250
    assert sum(sizes) == sum(game.moves for game in result.games)


def test_the_options_apply_but_the_evaluation_picks_the_games():
    options = {"suits": [1, 4], "deals": [5], "patience": 3, "scoring": Scoring(start=0)}
    agent = from_policy(first_action, **options)
    agent.name = "mine"
    result = evaluate(agent, 2, DEALS)
    assert agent.env_options == options
    assert (result.agent, result.patience) == ("mine", 3)
    for game, deal in zip(result.games, DEALS, strict=True):
        assert (game.replay.final().suits, game.deal, game.replay.agent) == (2, deal, "mine")
        assert game.score == -game.moves


def test_a_sampling_policy_is_reproduced_by_the_seed():
    agent = from_policy(Sampler())
    first, again, other = (moves(evaluate(agent, 2, DEALS, seed)) for seed in (0, 0, 1))
    assert first == again != other


def test_a_masked_action_raises_or_forfeits_that_game_alone():
    def always_deal_in_the_first_game(observations, masks):
        actions = masks.argmax(1)
        if len(actions) == len(DEALS):
            actions[0] = 100
        return actions

    agent = from_policy(always_deal_in_the_first_game, strict=True)
    with pytest.raises(IllegalMove, match=r"move 6 of 2-suit deal 10000: .*the stock is empty"):
        evaluate(agent, 2, DEALS)
    result = evaluate(agent, 2, DEALS, on_illegal="forfeit")
    assert (result.games[0].ending, result.games[0].moves, result.endings["illegal"]) == ("illegal", 5, 1)
    assert moves(result)[1:] == moves(evaluate(from_policy(first_action), 2, DEALS))[1:]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda observations, masks: masks, "bool of shape"),
        (lambda observations, masks: masks.argmax(1) / 1, "float64"),
        (lambda observations, masks: None, "not None"),
        (lambda observations, masks: (masks.argmax(1), None), "one whole number a game"),
        (lambda observations, masks: np.full(len(masks), 211), "from 0 to 210"),
    ],
)
def test_an_answer_that_is_no_action_always_raises(policy, message):
    with pytest.raises(ValueError, match=message):
        evaluate(from_policy(policy), deals=DEALS, on_illegal="forfeit")


def test_bad_options_are_refused_at_once():
    with pytest.raises(ValueError, match="no option 'obs'"):
        from_policy(first_action, obs="features")
    with pytest.raises(ValueError, match="needs a function"):
        from_policy("model.zip")


def test_a_view_cannot_serve_a_policy_that_sees_every_card():
    with pytest.raises(ValueError, match="open_cards=True"):
        from_policy(first_action, open_cards=True).act(Game().view())


def test_a_policy_may_undo_only_what_it_played():
    agent, game = from_policy(lambda _, masks: 211 - masks[:, ::-1].argmax(1), undo=True), Game(1, 10_000)
    for _ in range(4):
        game.play(agent.act(game.view()))
    assert game.replay().moves == ["deal", UNDO, "deal", UNDO]
    assert moves(evaluate(agent, 1, [10_000], max_steps=4)) == [game.replay().moves]


def test_act_refuses_a_repeat_that_the_policy_insists_on():
    game = Game(1, 10_000)
    unmasked = from_policy(lambda *_: [game.view().action_mask().argmax()], avoid_repeats=True)
    with pytest.raises(IllegalMove, match="repeats a position"):
        for _ in range(200):
            game.play(unmasked.act(game.view()))


def test_a_policy_with_memory_is_told_which_game_each_row_is():
    class Counter:
        """Its choice depends on how many moves it has made in that game."""

        def reset(self, seed):
            self.moves = collections.Counter()

        def __call__(self, observations, masks, games):
            self.moves.update(games.tolist())
            legal = [np.flatnonzero(mask) for mask in masks]
            return [actions[self.moves[game] % len(actions)] for actions, game in zip(legal, games, strict=True)]

    agent, deals = from_policy(policy := Counter(), patience=5), range(10_000, 10_260)

    class OneAtATime:
        reset, act, patience = agent.reset, agent.act, 5

    together = evaluate(agent, 4, deals)
    assert policy.moves == {index: together.games[index].moves for index in range(250, 260)}
    assert moves(together)[240:] == moves(evaluate(OneAtATime(), 4, deals[240:]))


def test_a_start_whose_every_move_repeats_it_is_lost_as_other_agents_lose_it():
    starts = [Game(4, 10_000), endgame("KS", "8S", "3S", stock="QS..9S 7S..4S 2S AS"), Game(4, 10_001)]
    ours, greedy = (evaluate(make(name), deals=starts) for name in ("ppo", "greedy"))
    assert (ours.games[1].ending, ours.games[1].moves, greedy.games[1].won) == ("no moves", 0, False)
    assert moves(ours)[::2] == moves(evaluate(make("ppo"), deals=starts[::2]))
    assert evaluate(make("ppo"), deals=starts[1:2]).games[0].ending == "no moves"
