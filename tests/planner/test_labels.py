"""The planner as a teacher: every position that has an allowed action gets a good one, inside its mask."""

import gymnasium
import numpy as np
import pytest

import spider_agents
from positions import endgame, midgame, playable, position
from spider_gym import DEAL, Game, Move, Views

ID = "spider_gym:SpiderSolitaire-v0"


@pytest.fixture(scope="module")
def teacher():
    return spider_agents.make("planner", budget=200)


def good_moves(teacher, game, without=()):
    view = game.view()
    mask = view.action_mask()
    mask[[view.to_action(move) for move in without]] = 0
    good, _ = teacher.label(Views.of([view]), [mask])
    return {view.to_move(action) for action in np.flatnonzero(good[0])}


def random_of(choices, rng):
    return (choices * (1 + rng.random(choices.shape))).argmax(1)


@pytest.mark.parametrize("budget", [200, 7000])
def test_with_no_mask_the_planners_own_move_is_good_and_its_estimate_the_same(budget):
    teacher = spider_agents.make("planner", budget=budget)
    views = [midgame(suits, 10_000 + deal, 5).view() for suits in (1, 2, 4) for deal in range(12)]
    views = [view for view in views if teacher.advise(view).chance > 0.2]  # A hopeless one gets a shorter search.
    good, probabilities = teacher.label(Views.of(views))
    assert (good.dtype, good.shape) == (np.bool_, (len(views), 211))
    assert len(views) > 20
    for view, row, probability in zip(views, good, probabilities, strict=True):
        moves, chance = teacher.advise(view)
        assert row[view.to_action(moves[0])]
        assert probability == chance


def test_a_careless_student_gets_a_good_action_inside_its_mask_at_every_step(teacher):
    envs = gymnasium.make_vec(ID, 16, suits=[1, 2, 4], avoid_repeats=True, autoreset_mode="SameStep")
    rng, (_, infos), narrowed, lost = np.random.default_rng(0), envs.reset(seed=0), 0, 0
    for _ in range(200):
        views, masks = envs.unwrapped.views(), infos["action_mask"] != 0
        good, probabilities = teacher.label(views, masks)
        assert good.any(1).all()
        assert not (good & ~masks).any()
        assert ((probabilities >= 0) & (probabilities <= 1)).all()
        narrowed, lost = narrowed + (masks != views.action_masks()).any(1).sum(), lost + (probabilities == 0).sum()
        *_, infos = envs.step(random_of(np.where(rng.random((16, 1)) < 0.5, masks, good), rng))
    assert narrowed > 500
    assert lost > 10


def test_any_mask_at_all_gets_a_good_action_where_it_holds_a_legal_one(teacher):
    views, rng = Views.of(game.view() for game in playable(range(300))), np.random.default_rng(0)
    for share in (0.1, 0.5, 0.9):
        masks = rng.random((len(views), 211)) < share
        good, allowed = teacher.label(views, masks)[0], masks & views.action_masks()
        assert np.array_equal(good.any(1), allowed.any(1))
        assert not (good & ~allowed).any()


def after_following_labels(teacher, suits, games):
    options = {"suits": suits, "avoid_repeats": True, "deals": range(10_000, 10_000 + games)}
    envs = gymnasium.make_vec(ID, games, autoreset_mode="Disabled", **options)
    (_, infos), rng, live = envs.reset(seed=0), np.random.default_rng(0), np.ones(games, np.bool_)
    while live.any():
        good, _ = teacher.label(envs.unwrapped.views(), infos["action_mask"] * live[:, None])
        _, _, terminated, truncated, infos = envs.step(random_of(good, rng))
        live &= ~(terminated | truncated)
    return envs.unwrapped.views()


def test_following_the_labels_wins(teacher):
    assert after_following_labels(teacher, 2, 20).won.sum() >= 10  # With no network the planner wins a third.


def test_following_the_labels_does_not_put_off_the_last_deal(teacher):
    assert (after_following_labels(teacher, 1, 100).deals_left > 0).sum() <= 2


def test_with_the_best_move_masked_the_search_finds_another_way_to_the_reveal(teacher):
    # The nine can go to the ten of spades, or to the ten of hearts once the five has left it.
    game = position("|* 9S", "TS", "TH 5C", "6D", "AS", "AH", "AD", "AC", "KS", "KH")
    assert Move(0, 1, 1) in good_moves(teacher, game)
    assert good_moves(teacher, game, without=[Move(0, 1, 1)]) == {Move(2, 3, 1)}


def test_moves_that_the_line_could_make_in_either_order_are_both_good(teacher):
    game = endgame("KS..7S", "6S..AS", "KH..7H", "6H..AH")
    assert good_moves(teacher, game) == {Move(1, 0, 6), Move(3, 2, 6)}


def test_every_empty_column_is_as_good_as_the_leftmost(teacher):
    game = position("|* KS", "", "AS", "", "AH", "AD", "AC", "AS", "AH", "AD")
    assert good_moves(teacher, game) == {Move(0, 1, 1), Move(0, 3, 1)}
    assert good_moves(teacher, game, without=[Move(0, 1, 1)]) == {Move(0, 3, 1)}


def test_with_the_best_way_to_fill_a_column_masked_another_fills_it(teacher):
    game = endgame("KS..2S", "KH..TH", stock="AS 9H..AH")
    best = good_moves(teacher, game)
    others = good_moves(teacher, game, without=best)
    assert others
    assert DEAL not in best | others
    for move in others:
        assert Views.of([game.view().after(move)]).height.astype(bool).sum() == 3


def test_a_lost_position_gets_a_move_and_no_hope_and_a_finished_one_gets_no_move(teacher):
    lost = position("|* KS", "7S 6S", "7H", "KH", "KD", "KC", "AS", "AH", "AD", "AC")
    won = endgame("KS..2S", "AS")
    won.play(Move(1, 0, 1))
    good, probabilities = teacher.label(Views.of([lost.view(), won.view()]), np.ones((2, 211), np.bool_))
    assert good.sum(1).tolist() == [1, 0]
    assert probabilities.tolist() == [0, 1]


def test_a_label_depends_on_no_other_row_and_a_long_batch_is_labelled_whole():
    teacher = spider_agents.make("planner", budget=1)
    views = Views.of(game.view() for game in playable(range(30)))
    rows = np.random.default_rng(0).integers(len(views), size=5100)
    for few, many in zip(teacher.label(views), teacher.label(views[rows]), strict=True):
        assert np.array_equal(few[rows], many)
    assert [part.shape for part in teacher.label(Views.of([]))] == [(0, 211), (0,)]


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        (np.ones(211), r"must be \[1, 211\]"),
        (np.ones((2, 211)), r"float64 \[2, 211\]"),
        (np.ones((1, 212), np.int8), r"give masks\[:, :211\]"),
        (np.full((1, 211), -np.inf), "zeros and ones"),
        ("legal", "must be"),
    ],
)
def test_a_bad_mask_is_told_the_right_shape(teacher, masks, message):
    with pytest.raises(ValueError, match=message):
        teacher.label(Views.of([Game(1, 10_000).view()]), masks)


@pytest.mark.parametrize("views", [Game(1, 10_000), [Game(1, 10_000).view()], np.zeros((1, 672))])
def test_it_labels_only_views(teacher, views):
    with pytest.raises(ValueError, match=r"Views\.of"):
        teacher.label(views)
