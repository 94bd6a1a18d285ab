import collections
import hashlib

import pytest

from positions import endgame, midgame, playable, position, reshuffled
from spider_agents import Agent, compare, evaluate, make
from spider_gym import DEAL, Game, Move

BASELINES = ["random", "greedy", "heuristic"]
ADVISED = ["greedy", "heuristic"]


def first_move(name, game):
    agent = make(name)
    agent.reset(0)
    return agent.act(game.view())


def play_out(name, game, most=2000):
    """The moves that an agent plays until it gives up, with the view before each."""
    agent, played = make(name), []
    agent.reset(0)
    while len(played) < most and (move := agent.act(view := game.view())) is not None:
        game.play(move)
        played.append((view, move))
    return played


@pytest.mark.parametrize("name", BASELINES)
def test_make_gives_an_agent_of_that_name(name):
    assert isinstance(make(name), Agent)
    assert make(name).name == name


def test_make_lists_the_agents_and_their_options():
    with pytest.raises(ValueError, match=r"'greedy', 'heuristic'.*not 'gready'"):
        make("gready")
    with pytest.raises(ValueError, match=r"greedy .*'depth'; its options are: none"):
        make("greedy", depth=3)


@pytest.mark.parametrize("name", BASELINES)
@pytest.mark.parametrize("suits", [1, 2, 4])
def test_the_hidden_cards_change_no_move_of_an_evaluation(name, suits):
    """Two games that differ only in hidden cards are played alike, up to and with the first move that shows one."""
    starts = [game for game in playable(range(40)) if game.suits == suits]
    starts += [midgame(suits, deal) for deal in range(10_000, 10_010)]
    differing = 0
    for game in starts:
        twin = reshuffled(game, 1)
        differing += twin.to_dict() != game.to_dict()
        ours, theirs = (evaluate(make(name), deals=[start], max_steps=60).games[0].replay for start in (game, twin))
        for index, move in enumerate(ours.moves):
            assert theirs.moves[index] == move
            if ours.at(index + 1).view() != theirs.at(index + 1).view():
                break
    assert differing >= 10


@pytest.mark.parametrize(("name", "digest"), [("greedy", "7dbfc015129a9b7b"), ("heuristic", "46772a679cbf9f91")])
def test_the_moves_are_those_of_the_published_results(name, digest):
    games = [Game(suits, deal) for suits in (1, 2, 4) for deal in range(10_000, 10_010)]
    moves = " ".join(str(move) for game in games for _, move in play_out(name, game))
    assert hashlib.sha256(moves.encode()).hexdigest()[:16] == digest


@pytest.mark.parametrize(("name", "visits"), [("greedy", 2), ("heuristic", 1)])
def test_the_advised_agents_never_loop(name, visits):
    """Greedy may come back to a position once, as it fills a column that it emptied, and then it deals."""
    for game in [Game(suits, deal) for suits in (1, 2, 4) for deal in range(10_000, 10_012)] + playable(range(100)):
        played = play_out(name, game)
        assert len(played) < 1000
        assert max(collections.Counter(view.key() for view, _ in played).values(), default=0) <= visits


@pytest.mark.parametrize("name", BASELINES)
def test_every_move_has_a_compact_action(name):
    played = [pair for game in playable(range(60)) for pair in play_out(name, game, 60)]
    actions = [view.to_action(move) for view, move in played]
    assert 100 < max(actions) <= 210


def test_each_baseline_beats_the_one_before():
    random, greedy, heuristic = (evaluate(make(name), 1, range(10_000, 10_060)) for name in BASELINES)
    assert compare(greedy, random).interval[0] > 0.1
    assert compare(heuristic, greedy).interval[0] > 0.1
    for result in (greedy, heuristic):
        assert result.endings["patience"] == result.endings["step limit"] == 0


def test_greedy_builds_in_suit_before_it_flips():
    assert first_move("greedy", position("|2C 9H", "TS", "KD 4D", "5D")) == Move(2, 3, 1)


def test_greedy_flips_before_it_empties_a_column():
    assert first_move("greedy", position("9H", "TS", "|2C 4H", "5S")) == Move(2, 3, 1)


def test_greedy_deals_rather_than_shuffle_a_card_between_equal_places():
    assert first_move("greedy", position("8S 7H", "8C", stock="2S")) == DEAL


@pytest.mark.parametrize("name", ADVISED)
def test_runs_are_split_to_fill_the_empty_columns_for_a_deal(name):
    game = endgame("KS..2S", "KH..TH", stock="AS 9H..AH", suits=2)
    assert DEAL in [move for _, move in play_out(name, game)]


@pytest.mark.parametrize("name", ADVISED)
def test_the_advised_agents_finish_a_won_ending(name):
    game = endgame("KS..8S 3S..AS", "7S..4S", suits=1)
    play_out(name, game)
    assert game.won


@pytest.mark.parametrize("name", ADVISED)
def test_the_advised_agents_give_up_when_too_few_cards_are_left_to_deal(name):
    game = endgame("KS..JS", stock="TS..AS", suits=1)
    assert len(play_out(name, game)) < 5
    assert game.deals_left == 1


def test_the_heuristic_looks_past_a_move_that_gains_nothing():
    game = position("|2C 9H 8S", "|3C KS 9D", "|4C KH TC", stock="2S")
    assert game.view().hidden[0] == 1
    moves = [move for _, move in play_out("heuristic", game, 3)]
    assert game.view().hidden[0] == 0
    assert DEAL not in moves[:2]


def test_the_heuristic_drops_its_line_when_the_position_is_another():
    agent = make("heuristic")
    for game in (midgame(2, deal) for deal in range(10_000, 10_030)):
        assert agent.act(game.view()) == first_move("heuristic", game)


def test_the_heuristic_does_not_lift_a_run_that_would_leave_too_few_cards_to_deal_on():
    game = endgame("KS..2S", "AS", "KS..JS", stock="TS..AS", suits=1)
    play_out("heuristic", game)
    assert game.deals_left == 0
