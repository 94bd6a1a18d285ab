"""Views and Games agree with View and Game, row by row."""

import copy
import pickle
from collections import Counter

import numpy as np
import pytest

from envs import make_vec
from positions import endgame, midgame, playable, position, reshuffled
from spider_agents import evaluate, make
from spider_gym import ACTIONS, DEAL, Game, Games, IllegalMove, Move, Scoring, UsageError, View, Views

RANKS, SUITS = "A23456789TJQK", "SHDC"
ARRAYS = ("cards", "height", "hidden", "top", "movable", "unseen", "deals_left", "suits", "completed", "score", "won")


@pytest.fixture(scope="module")
def games():
    tall = endgame("KS..2S KH..2H KD..2D AS AH AD")
    return [tall, *playable(range(60)), *(midgame(suits, 10_000 + deal) for suits in (1, 2, 4) for deal in range(5))]


def rng(seed=0):
    return np.random.default_rng(seed)


def code(card):
    return -1 if card.islower() else 16 * SUITS.index(card[1]) + RANKS.index(card[0]) + 1


def test_the_arrays_describe_each_game(games):
    views = Games.of(games).views()
    assert list(views) == [game.view() for game in games]
    for row, game in enumerate(games):
        record = game.to_dict()
        columns = [[code(card) for card in column] for column in record["columns"]]
        assert views.cards[row].tolist() == [column + [0] * (104 - len(column)) for column in columns]
        assert views.height[row].tolist() == [len(column) for column in columns]
        assert views.hidden[row].tolist() == [column.count(-1) for column in columns]
        assert views.top[row].tolist() == [column[-1] if column else 0 for column in columns]
        assert tuple(views.movable[row]) == game.movable
        unseen = Counter(card.upper() for pile in record["columns"] for card in pile if card.islower())
        unseen.update(record["stock"])
        assert views.unseen[row].tolist() == [[unseen[rank + suit] for rank in RANKS] for suit in SUITS]
        assert game.view().unseen == unseen
        for name in ("deals_left", "suits", "completed", "score", "won"):
            assert getattr(views, name)[row] == getattr(game, name)


def test_views_never_change():
    batch = Games.of([Game(2, 10_000)])
    views = batch.views()
    batch.step([100])
    assert (views.deals_left[0], batch.views().deals_left[0]) == (5, 4)
    for name in (*ARRAYS, "progress"):
        with pytest.raises(ValueError, match="read-only"):
            getattr(pickle.loads(pickle.dumps(views)), name)[0] = 0


def test_ordinary_arithmetic_on_the_arrays_does_not_wrap(games):
    views = Games.of(games).views()
    for name in ARRAYS[:-1]:
        values = getattr(views, name)
        assert np.array_equal(-1000 * values**2, -1000 * values.astype(float) ** 2), name


def test_sums_of_the_arrays_can_be_negated_and_scaled():
    views = Views.of([Game(1, 10_000).view(), endgame("KS..2S", "AS").view()])
    assert (-views.hidden.sum(1)).tolist() == [-44, 0]
    assert (30 * views.hidden)[0].tolist() == [150] * 4 + [120] * 6
    assert (100 * views.completed).tolist() == [0, 700]


@pytest.mark.parametrize("rows", [[2, 2, -1], slice(1, None), [True, False, True], []])
def test_rows_are_taken_as_numpy_takes_them(games, rows):
    batch, expected = Games.of(games[:3]), np.arange(3)[rows]
    assert [game.to_dict() for game in batch.take(rows)] == [games[row].to_dict() for row in expected]
    assert list(batch.views()[rows]) == [games[row].view() for row in expected]


def test_copies_are_independent():
    game = Game(2, 10_000, scoring=Scoring(deal=-7))
    batch = Games.of([game])
    copies = batch.take([0]), copy.copy(batch), pickle.loads(pickle.dumps(batch))
    batch.step([100])
    assert [game.score, batch[0].score, *(other[0].score for other in copies)] == [500, 493, 500, 500, 500]
    assert batch.views()[0].sample(rng()).scoring == game.scoring


def test_a_batch_of_samples_is_that_many_samples():
    view, one_by_one = midgame(4, 10_000).view(), rng()
    expected = [view.sample(one_by_one).to_dict() for _ in range(5)]
    assert [game.to_dict() for game in view.sample_batch(5, rng())] == expected


def test_a_sample_of_each_row_fits_its_view_and_knows_no_hidden_card(games):
    views, one_by_one = Games.of(games).views(), rng()
    twins = Games.of(reshuffled(game, 0) for game in games).views()
    expected = [game.view().sample(one_by_one).to_dict() for game in games]
    assert [game.to_dict() for game in views.sample(rng())] == expected
    assert [game.to_dict() for game in twins.sample(rng())] == expected
    assert list(views.sample(rng()).views()) == list(views)
    assert np.array_equal(twins.progress, views.progress) and np.array_equal(twins.key(), views.key())


def random_play(games, steps):
    """Before each step of random play under avoid_repeats: the live rows, their views and masks; then what followed."""
    options = {"observation": "features", "reward": "shaped", "avoid_repeats": True, "autoreset_mode": "Disabled"}
    envs, choices = make_vec(len(games), deals=games, **options).unwrapped, rng()
    masks, live = envs.reset(seed=0)[1]["action_mask"] != 0, np.arange(len(games))
    for _ in range(steps):
        before = envs.views()
        _, rewards, terminated, truncated, infos = envs.step((masks * choices.random(masks.shape)).argmax(1))
        yield live, before[live], masks[live], envs.views()[live], rewards[live]
        masks, live = infos["action_mask"] != 0, np.flatnonzero(~(terminated | truncated))


def test_the_change_in_progress_is_the_shaped_reward(games):
    wins = 0
    for _, before, _, after, rewards in random_play([*games, *[endgame("KS..2S", "AS")] * 20], 60):
        assert np.array_equal(after.progress - before.progress, rewards)
        wins += after.won.sum()
    assert wins


def test_avoid_repeats_masks_the_actions_that_lead_to_a_key_that_the_game_has_had(games):
    seen, repeats = set(), 0  # It is never cleared, though the games pass reveals, runs and deals.
    for live, views, masks, _, _ in random_play(games, 60):
        seen.update(zip(live, views.key(), strict=True))
        rows, actions = views.action_masks().nonzero()
        children = views.sample(rng()).take(rows)
        children.step(actions)
        repeated = [child in seen for child in zip(live[rows], children.views().key(), strict=True)]
        assert repeated == (~masks[rows, actions]).tolist()
        repeats += sum(repeated)
    assert repeats > 1000


def test_keys_are_equal_where_the_keys_of_single_views_are(games):
    record = midgame(4, 10_000).view().to_dict()
    spades = {"columns": [["??"] * 12 + ["AS"]] + [[]] * 9, "stock": [], "suits": 2}
    records = [
        record,
        record | {"columns": record["columns"][::-1], "score": 7},
        spades | {"foundations": list("SSSHHHH")},
        spades | {"foundations": list("HHHHSSS")},
        spades | {"foundations": list("SSSSSSS"), "suits": 1},
        spades | {"foundations": list("SHHDDCC"), "suits": 4},
    ]
    two_runs = {"columns": [["??"] * 25 + ["AS"]] + [[]] * 9, "stock": [], "suits": 2}
    records += [two_runs | {"foundations": list(lifted)} for lifted in ("SSHHHH", "SSSHHH")]
    views = [*map(View.from_dict, records), *(game.view() for game in games)]
    keys = Views.of(views).key()
    assert keys.dtype == np.uint64 and keys[0] == keys[1] and keys[2] == keys[3]
    assert (keys[:, None] == keys).tolist() == [[one.key() == other.key() for other in views] for one in views]


def test_a_search_may_be_left_with_an_empty_batch():
    views = Views.of([])
    children = views.sample(rng())
    children.step([])
    assert len(children) == len(children.views()) == 0
    assert views.progress.shape == views.key().shape == (0,)
    probabilities, values = make("ppo").predict(views.observe("pieces"), children.action_masks())
    assert (probabilities.shape, values.shape) == ((0, 211), (0,))


def test_stepping_a_batch_is_playing_each_game(games):
    games, batch, choices = [game.copy() for game in games], Games.of(games), rng()
    for _ in range(30):
        masks = batch.action_masks()
        assert np.array_equal(masks, [game.view().action_mask() for game in games])
        assert np.array_equal(masks, batch.views().action_masks())
        actions, where = (masks * choices.random(masks.shape)).argmax(1), choices.random(len(games)) < 0.9
        batch.step(actions, where)
        for row in np.flatnonzero(where & masks.any(1)):
            games[row].play(games[row].view().to_move(actions[row]))
        assert [game.to_dict() for game in batch] == [game.to_dict() for game in games]
    assert batch.won.tolist() == [game.won for game in games]
    assert batch.won.any()


def test_a_masked_action_names_its_row_and_steps_no_game():
    batch = Games.of([Game(1, 10_000), position("", "5S", stock="AS")])
    with pytest.raises(IllegalMove, match="game 1: action 100 is masked: cannot deal: column 0 is empty"):
        batch.step([100, 100])
    assert batch[0].deals_left == 5


def test_a_random_playout_draws_evenly_from_the_legal_actions(games):
    for game in games[::4]:
        view, expected = game.view(), Counter()
        for action in np.flatnonzero(view.action_mask()):
            after = game.copy()
            after.play(view.to_move(action))
            expected[after.view()] += 100
        batch = Games.of([game]).take([0] * expected.total())
        batch.playout(1, rng())
        _, first, counts = np.unique(
            batch.views().cards.reshape(len(batch), -1).view("V4160"), return_index=True, return_counts=True
        )
        found = {batch[row].view(): count for row, count in zip(first, counts, strict=True)}
        assert found.keys() == expected.keys()
        assert all(0.55 < found[after] / expected[after] < 1.5 for after in found)


def test_a_playout_is_seeded_and_stops_at_its_depth_or_the_end():
    def played(seed):
        batch = Games.of([Game(4, 10_000), endgame("KS..2S", "AS")])
        return batch.playout(20, rng(seed), "greedy" if seed is None else "random").tolist(), batch[0].to_dict()

    assert played(1) == played(1) != played(2)
    assert played(None)[0] == [20, 1]


def test_a_greedy_playout_is_the_greedy_agents_game(games):
    for suits in (1, 2, 4):
        starts = [Game(suits, 10_000 + deal) for deal in range(10)] + [game for game in games if game.suits == suits]
        results, batch = evaluate(make("greedy"), deals=starts, patience=None).games, Games.of(starts)
        assert batch.playout(1000, rng(), "greedy").tolist() == [result.moves for result in results]
        assert [game.to_dict() for game in batch] == [result.replay.final().to_dict() for result in results]


def test_the_table_of_actions_describes_their_moves(games):
    assert len(ACTIONS) == 211 and tuple(ACTIONS[100]) == (-1, -1, -1)
    for view in Games.of(games).views():
        for action in np.flatnonzero(view.action_mask()):
            if (move := view.to_move(action)) != DEAL:
                src, dst, count = ACTIONS.src[action], ACTIONS.dst[action], ACTIONS.count[action]
                assert (src, dst, count) == ((move.src, move.dst, -1) if action < 100 else (move.src, -1, move.count))


def test_a_view_can_follow_a_move_only_if_it_shows_no_card():
    game = position("|4H 5S", "6S", "9H 5D", stock="AS")
    view = game.view()
    assert view.after(Move(0, 1, 1)) is None and view.after(DEAL) is None
    game.play(Move(2, 1, 1))
    assert view.after(Move(2, 1, 1)) == game.view()
    assert (game.moves, game.move_count) == ([Move(2, 1, 1)], 1)
    with pytest.raises(IllegalMove, match="one rank higher"):
        view.after(Move(1, 0, 1))


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda batch: Games.of([batch[0].view()]), UsageError, "item 0 is a View"),
        (lambda batch: Views.of([batch[0]]), UsageError, r"item 0 is a Game: game.view\(\)"),
        (lambda batch: Games.of(batch[0]), UsageError, "a list of Games"),
        (lambda batch: Games.of([batch[0], Game(scoring=Scoring(run=1))]), UsageError, "one scoring"),
        (lambda batch: batch[2], IndexError, "no row 2"),
        (lambda batch: batch[:1], TypeError, "take"),
        (lambda batch: batch.take([0, -3]), IndexError, "no row -3"),
        (lambda batch: batch.take([0.5]), UsageError, "whole numbers"),
        (lambda batch: batch.take([0, [1]]), UsageError, "rows must be an array"),
        (lambda batch: batch.step([100, [100]]), UsageError, "actions must be an array"),
        (lambda batch: batch.take([True]), UsageError, "2 bools"),
        (lambda batch: batch.step([100]), UsageError, r"shape \(2,\)"),
        (lambda batch: batch.step([100, 211]), UsageError, "game 1: an action must be from 0 to 210"),
        (lambda batch: batch.step([100, -1]), UsageError, "not -1"),
        (lambda batch: batch.playout(-1, rng()), UsageError, "depth"),
        (lambda batch: batch.playout(1, 0), UsageError, "default_rng"),
        (lambda batch: batch.playout(1, rng(), "best"), UsageError, "'greedy'"),
        (lambda batch: batch.views().sample(0), UsageError, "default_rng"),
        (lambda batch: batch[0].view().sample_batch(10**9, rng()), UsageError, "count"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(mistake, error, words):
    batch = Games.of([Game(1, 10_000), Game(1, 10_001)])
    with pytest.raises(error, match=words):
        mistake(batch)
    assert batch.views().score.tolist() == [500, 500]
